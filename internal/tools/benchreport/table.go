package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
)

func (f figure) isShown() bool { return f.bound != watched || f.verdict == regressed }

func (f figure) name() string { return strings.TrimPrefix(f.of.benchmark, hostPackage) }

func (f figure) releaseText() string {
	if f.estimated && !f.of.unit.isCount() {
		return "~" + f.of.unit.format(f.releaseCost)
	}
	return f.of.unit.format(f.releaseCost)
}

func (f figure) ratioText() string {
	if f.per == itself || math.IsNaN(f.value) {
		return ""
	}
	return rounded(f.value) + f.per.label
}

// format shows a number that is in the target's unit.
func (t target) format(value float64) string {
	if t.per == itself || math.IsNaN(value) {
		return t.of.unit.format(value)
	}
	return rounded(value)
}

func (t target) limitText() string {
	if t.bound == reported || t.bound == watched {
		return ""
	}
	return string(t.bound) + " " + t.format(t.limit)
}

func printText(w io.Writer, figures []figure) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BENCHMARK\tUNIT\tCOST\tRELEASE\tRATIO\tTARGET\tRECORDED\tRESULT")
	for _, f := range figures {
		if f.isShown() {
			fmt.Fprintln(table, strings.Join([]string{
				f.name(), string(f.of.unit), f.of.unit.format(f.cost), f.releaseText(), strings.ReplaceAll(f.ratioText(), "`", ""),
				f.limitText(), f.format(f.recorded), string(f.verdict),
			}, "\t"))
		}
	}
	return table.Flush()
}

// printMarkdown leaves out what was not run, since its table is for the manual.
func printMarkdown(w io.Writer, figures []figure) error {
	table := "| Benchmark | Work | Cost | Last release | Ratio | Target | Result |\n|---|---|--:|--:|---|---|---|\n"
	for _, f := range figures {
		if f.isShown() && f.verdict != notRun {
			table += "| " + strings.Join([]string{
				"`" + f.name() + "`", f.work, f.of.unit.format(f.cost), f.releaseText(), f.ratioText(), f.limitText(), string(f.verdict),
			}, " | ") + " |\n"
		}
	}
	_, err := io.WriteString(w, table)
	return err
}

// summarize counts the verdicts, and returns an error that names each failure.
func summarize(w io.Writer, figures []figure) error {
	count := map[verdict]int{}
	var failures []string
	unrecorded := 0
	for _, f := range figures {
		count[f.verdict]++
		switch {
		case f.verdict == regressed:
			failures = append(failures, fmt.Sprintf("%s has regressed from %s to %s", f.key(), f.format(f.recorded), f.format(f.value)))
		case f.verdict == missing:
			failures = append(failures, f.key()+" is missing from its benchmark's output")
		case f.bound != reported && !math.IsNaN(f.value) && math.IsNaN(f.recorded):
			unrecorded++
		}
	}
	fmt.Fprintf(w, "\n%d met, %d missed, %d regressed, %d not judged.\n",
		count[met], count[missed], count[regressed], count[notRun]+count[noRelease]+count[missing])
	if unrecorded > 0 {
		fmt.Fprintf(w, "Figures that can't regress until they are recorded (make bench-report RECORD=1): %d.\n", unrecorded)
	}
	if len(failures) > 0 {
		return fmt.Errorf("the benchmarks have failed:\n\t%s", strings.Join(failures, "\n\t"))
	}
	return nil
}
