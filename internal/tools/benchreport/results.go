package main

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// metric is one column of one benchmark, such as {"state.Claim/claims=0", "ns/op"}.
// The name begins with the package, since several have a benchmark of one name.
type metric struct {
	benchmark string
	unit      unit
}

func (m metric) String() string { return m.benchmark + " " + string(m.unit) }

// function is the benchmark without the names of its cases.
func (m metric) function() string {
	name, _, _ := strings.Cut(m.benchmark, "/")
	return name
}

// results holds a value for each run.
type results map[metric][]float64

// readResults reads the *.txt files of a folder, which need not exist.
func readResults(dir string) (results, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	measured := make(results)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".txt" {
			continue
		}
		output, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		measured.add(string(output))
	}
	return measured, nil
}

var benchmarkName = regexp.MustCompile(`^Benchmark(\S+?)(-\d+)?$`)

func (r results) add(output string) {
	var pkg string
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) == 2 && fields[0] == "pkg:" {
			pkg = path.Base(fields[1])
		}
		if len(fields) < 4 {
			continue
		}
		name := benchmarkName.FindStringSubmatch(fields[0])
		for i := 2; name != nil && i+1 < len(fields); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				m := metric{pkg + "." + name[1], unit(fields[i+1])}
				r[m] = append(r[m], value)
			}
		}
	}
}

// median is NaN for a metric that was not measured, so that no target is met by it.
func (r results) median(m metric) float64 {
	runs := slices.Sorted(slices.Values(r[m]))
	if len(runs) == 0 {
		return math.NaN()
	}
	return (runs[(len(runs)-1)/2] + runs[len(runs)/2]) / 2
}

// lacks reports that the metric's benchmark ran and didn't give it, as after a renaming.
func (r results) lacks(m metric) bool {
	for other := range r {
		if other.function() == m.function() {
			return len(r[m]) == 0
		}
	}
	return false
}
