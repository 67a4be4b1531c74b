// Benchreport reads saved output of `go test -bench`, and shows each target as met or
// missed. It exits with status 1 only for a regression from the recorded figures, or
// for a benchmark that ran without giving its figure. docs/performance.md has the rules.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
)

type options struct {
	buildDir, releaseDir, recordPath, plotPath string
	record, markdown                           bool
}

func main() {
	var o options
	flag.StringVar(&o.buildDir, "build", "", "the `folder` of this build's output, in *.txt files")
	flag.StringVar(&o.releaseDir, "release", "", "the `folder` of the last release's output, if there is any")
	flag.StringVar(&o.recordPath, "recorded", "", "the `file` of recorded figures")
	flag.BoolVar(&o.record, "record", false, "first put the measured figures into that file")
	flag.BoolVar(&o.markdown, "markdown", false, "print the table as Markdown")
	flag.StringVar(&o.plotPath, "plot", "", "also write an SVG plot of this build beside the release to this `file`")
	flag.Parse()
	if err := run(os.Stdout, o); err != nil {
		fmt.Fprintln(os.Stderr, "benchreport:", err)
		os.Exit(1)
	}
}

func run(w io.Writer, o options) error {
	var c comparison
	var err error
	if c.build, err = readResults(o.buildDir); err != nil {
		return err
	}
	if len(c.build) == 0 {
		return fmt.Errorf("%q holds no benchmark's output; run make bench", o.buildDir)
	}
	if c.release, err = readResults(o.releaseDir); err != nil {
		return err
	}
	if c.recorded, err = readRecord(o.recordPath); err != nil {
		return err
	}
	targets := targetsFor(c.build)
	if o.record {
		c.record(targets)
		if err := c.recorded.write(o.recordPath); err != nil {
			return err
		}
	}
	if o.plotPath != "" {
		svg, err := plot(c)
		if err != nil {
			return err
		}
		if err := os.WriteFile(o.plotPath, svg, 0o644); err != nil {
			return err
		}
	}
	var figures []figure
	for _, t := range targets {
		figures = append(figures, c.judge(t))
	}
	printTable := printText
	if o.markdown {
		printTable = printMarkdown
	}
	if err := printTable(w, figures); err != nil {
		return err
	}
	return summarize(w, figures)
}
