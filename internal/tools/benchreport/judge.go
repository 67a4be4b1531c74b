package main

import "math"

const (
	// Each of two times may vary by a half, so their ratio may vary by 1.5 × 1.5.
	timeMargin = 2.25
	// Counts vary only with the length of a run and the version of Go.
	countMargin = 1.15
)

type verdict string

const (
	met      verdict = "met"
	missed   verdict = "missed"
	noTarget verdict = "reported"
	notRun   verdict = "not run"
	// noRelease says that the release's figure was neither measured nor recorded.
	noRelease verdict = "needs the release"
	regressed verdict = "REGRESSED"
	// missing says that the benchmark ran, and didn't give the figure.
	missing verdict = "MISSING"
)

// comparison has all that a target is judged by.
type comparison struct {
	build, release results
	recorded       record
}

// figure is a target with what was measured for it. What is unknown is NaN.
type figure struct {
	target
	// cost and releaseCost are in the metric's unit; value and recorded in the target's.
	cost, releaseCost, value, recorded float64
	// estimated says that releaseCost comes from the record, scaled to this machine.
	estimated bool
	verdict   verdict
}

func (c comparison) releaseCost(m metric) (cost float64, estimated bool) {
	if len(c.release[m]) > 0 {
		return c.release.median(m), false
	}
	cost = get(c.recorded.Release, m.String()) * m.unit.scale(c.build.median(yardstick))
	return cost, !math.IsNaN(cost)
}

func (c comparison) judge(t target) figure {
	f := figure{target: t, cost: c.build.median(t.of), recorded: get(c.recorded.Figures, t.key())}
	f.releaseCost, f.estimated = c.releaseCost(t.of)
	switch t.per {
	case itself:
		f.value = f.cost
	case theRelease:
		f.value = f.cost / f.releaseCost
	default:
		f.value = f.cost / c.build.median(t.per.metric)
	}
	switch {
	case math.IsNaN(f.cost) && !c.build.lacks(t.of):
		f.verdict = notRun
	case t.per == theRelease && !math.IsNaN(f.cost) && math.IsNaN(f.releaseCost) && !c.release.lacks(t.of):
		f.verdict = noRelease
	case math.IsNaN(f.value):
		f.verdict = missing
	case f.hasRegressed():
		f.verdict = regressed
	case t.bound == reported || t.bound == watched:
		f.verdict = noTarget
	case f.isWorseThan(t.limit, 1):
		f.verdict = missed
	default:
		f.verdict = met
	}
	return f
}

// hasRegressed spares a time that still meets its target, or else one lucky run in the
// record would fail those after it.
func (f figure) hasRegressed() bool {
	if f.of.unit.isCount() {
		return f.isWorseThan(f.recorded, countMargin)
	}
	return f.isWorseThan(f.limit, 1) && f.isWorseThan(f.recorded, timeMargin)
}

// isWorseThan is false if other is NaN.
func (f figure) isWorseThan(other, margin float64) bool {
	if f.bound == atLeast {
		return f.value*margin < other
	}
	return f.value > other*margin
}
