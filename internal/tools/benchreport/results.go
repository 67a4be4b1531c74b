package main

import (
	"bufio"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// metric is one column of one benchmark, such as {"Claim/claims=0", "ns/op"}.
type metric struct{ benchmark, unit string }

// results holds a value for each run.
type results map[metric][]float64

var benchmarkName = regexp.MustCompile(`^Benchmark(\S+?)(-\d+)?$`)

func parse(r io.Reader) (results, error) {
	measured := make(results)
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 {
			continue
		}
		name := benchmarkName.FindStringSubmatch(fields[0])
		for i := 2; name != nil && i+1 < len(fields); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				m := metric{name[1], fields[i+1]}
				measured[m] = append(measured[m], value)
			}
		}
	}
	return measured, lines.Err()
}

// median is NaN for a metric that was not measured, so that no target is met by it.
func (r results) median(m metric) float64 {
	runs := slices.Sorted(slices.Values(r[m]))
	if len(runs) == 0 {
		return math.NaN()
	}
	return (runs[(len(runs)-1)/2] + runs[len(runs)/2]) / 2
}
