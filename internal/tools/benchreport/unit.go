package main

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// unit is the heading of a benchmark's column.
type unit string

const (
	nsPerOp     unit = "ns/op"
	nsPerNode   unit = "ns/node"
	nsPerClaim  unit = "ns/claim"
	allocsPerOp unit = "allocs/op"
	livesPerSec unit = "lives/s"
	cpuPerMount unit = "cpu-us/mount"
	timesChain  unit = "x-chain"
	peakMemory  unit = "peak-MiB"
)

// isCount is true of bytes and allocations, which don't depend on the machine's speed.
func (u unit) isCount() bool { return u == allocsPerOp || strings.Contains(string(u), "B/") }

func (u unit) isRate() bool { return strings.HasSuffix(string(u), "/s") }

// scale is what a value is divided by to hold on a machine of any speed: a time by a
// lookup, and a rate by the rate of lookups.
func (u unit) scale(lookupNanoseconds float64) float64 {
	switch {
	case u.isCount():
		return 1
	case u.isRate():
		return 1e9 / lookupNanoseconds
	case u == cpuPerMount:
		return lookupNanoseconds / 1e3
	}
	return lookupNanoseconds
}

// format gives nothing for a value that was not measured.
func (u unit) format(value float64) string {
	switch {
	case math.IsNaN(value):
		return ""
	case strings.HasPrefix(string(u), "ns/"):
		return duration(value)
	case u == cpuPerMount:
		return duration(value * 1e3)
	case u == allocsPerOp:
		return rounded(value) + " allocations"
	case u.isCount():
		return humanize.Comma(int64(math.Round(value))) + " B"
	case u.isRate():
		return rounded(value) + "/s"
	case u == peakMemory:
		return rounded(value) + " MiB"
	case u == timesChain:
		return rounded(value) + "×"
	}
	return rounded(value)
}

func duration(nanoseconds float64) string {
	value, units := nanoseconds, []string{"ns", "µs", "ms", "s"}
	for value >= 999.5 && len(units) > 1 {
		value, units = value/1000, units[1:]
	}
	return rounded(value) + " " + units[0]
}

// rounded keeps three digits, or all those before the point.
func rounded(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
