package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type bound string

const (
	atMost  bound = "≤"
	atLeast bound = "≥"
	// reported is for a figure that has no target.
	reported bound = "none"
	// watched is for one that is shown only when it regresses.
	watched bound = "watched"
)

// divisor is what a metric is measured in. The zero value leaves it in its own unit.
type divisor struct {
	metric metric
	// label follows the ratio in a table.
	label string
}

// target bounds one metric, or its ratio to another.
type target struct {
	work  string
	of    metric
	per   divisor
	bound bound
	limit float64
}

// key names the target's figure in the record.
func (t target) key() string {
	if t.per == (divisor{}) {
		return t.of.String()
	}
	return t.of.String() + " in " + strings.TrimLeft(t.per.label, "× ")
}

const hostPackage = "hostbench."

func host(benchmark string, u unit) metric { return metric{hostPackage + benchmark, u} }

// times is a case of the same benchmark, which differs in the given part of its name.
func times(m metric, part string) divisor { return divisor{m, "× `" + part + "`"} }

var (
	yardstick  = host("Yardstick", "ns/lookup")
	lookups    = divisor{yardstick, " lookups"}
	theRelease = divisor{label: "× the release"}
	itself     = divisor{}
)

// The figures that both a target and the plot show.
var (
	checkByID       = host("Feasible/shared/by-id", nsPerNode)
	placeInZone     = host("Place/zone/nodes=10000", nsPerOp)
	placeWithHosts  = host("Place/host-segment/nodes=10000", nsPerOp)
	placeWithFilter = host("Place/filter/nodes=10000", nsPerOp)
	wholeLife       = host("Claim/whole-life/beside=0", nsPerOp)
	heapWithVolume  = host("Heap/100000x1", "B/claim+volume")
	snapshotBytes   = host("Snapshot/write", "file-B/claim")
	snapshotWrite   = host("Snapshot/write", nsPerClaim)
	snapshotRestore = host("Snapshot/restore", nsPerClaim)
	livesOnRaft     = host("Raft", livesPerSec)
	livesEndToEnd   = host("Lives", livesPerSec)
	mountCPU        = metric{"csimanager.Mount/spread", cpuPerMount}
)

func targetsFor(measured results) []target {
	return slices.Concat(hostTargets(), growthTargets(measured), partTargets(), allocationTargets(measured))
}

func hostTargets() []target {
	return []target{
		{"A lookup", yardstick, itself, reported, 0},
		{"Check a node, given its ID", checkByID, lookups, atMost, 0.25},
		{"Check all 10,000 that way", host("Feasible/shared/by-id", allocsPerOp), itself, atMost, 0},
		{"Check a node, walking the state's records", host("Feasible/shared/own-records", nsPerNode), theRelease, atMost, 1.3},
		{"Choose and reserve; half the nodes are in the volume's zone", placeInZone, theRelease, atMost, 1},
		{"The same, with a topology segment for each node", placeWithHosts, times(placeInZone, "zone"), atMost, 1.5},
		{"The same, with a filter that turns down 90%", placeWithFilter, theRelease, atMost, 0.2},
		{"Choose by the host's score, and reserve", host("Score/nodes=10000", nsPerOp), lookups, atMost, 800},
		{"A claim's life, in nine commits", wholeLife, theRelease, atMost, 0.4},
		{"The same, on a volume with 10,000 claims", host("Claim/whole-life/beside=10000", nsPerOp), times(wholeLife, "beside=0"), atMost, 1.3},
		{"Heap for a claim", host("Heap/100000x1", "B/claim"), itself, atMost, 1600},
		{"Heap for a claim with its volume", heapWithVolume, itself, atMost, 2800},
		{"A raft snapshot's size, for a claim with its volume", snapshotBytes, itself, atMost, 350},
		{"Write it, for each claim", snapshotWrite, theRelease, atMost, 0.25},
		{"Restore it, for each claim", snapshotRestore, theRelease, atMost, 0.25},
		{"Whole lives on three servers", livesOnRaft, theRelease, atLeast, 2},
		{"Whole lives through `csimanager`", livesEndToEnd, theRelease, atLeast, 3},
		{"CPU for a mount, with 10 volumes on each of 100 nodes", mountCPU, theRelease, atMost, 0.5},
	}
}

var growthName = regexp.MustCompile(`^(\w+\.Growth/.+/n=)(\d+)$`)

// growthTargets holds each shape of a BenchmarkGrowth to 20 times the cost for 10 times
// the size. Linear work costs 10 times as much, and quadratic work 100.
func growthTargets(measured results) (targets []target) {
	for _, m := range sortedMetrics(measured) {
		name := growthName.FindStringSubmatch(m.benchmark)
		if name == nil || m.unit != nsPerOp {
			continue
		}
		n, _ := strconv.Atoi(name[2]) // It is all digits.
		at := func(n int) metric { return metric{fmt.Sprint(name[1], n), nsPerOp} }
		// A size without a partner gets a target too, which then shows as missing.
		if len(measured[at(10*n)]) > 0 || len(measured[at(n/10)]) == 0 {
			targets = append(targets, target{"Ten times the size", at(10 * n), times(m, fmt.Sprint("n=", n)), atMost, 20})
		}
	}
	return targets
}

// partTargets are for the benchmarks that single packages have of their own work.
func partTargets() []target {
	op := func(benchmark string) metric { return metric{benchmark, nsPerOp} }
	check := func(nodes, claims int) metric {
		return metric{fmt.Sprintf("scheduler.Feasible/nodes=%d/claims=%d", nodes, claims), nsPerNode}
	}
	// These have numbered IDs, and so a lookup of their own.
	lookupsOf := func(pkg string) divisor { return divisor{op(pkg + ".MemdbLookup"), " lookups of numbered IDs"} }
	// scaled bounds the ratio of two sizes of a benchmark.
	scaled := func(work, benchmark, large, small string, u unit, limit float64) target {
		return target{work, metric{benchmark + "/" + large, u}, times(metric{benchmark + "/" + small, u}, small), atMost, limit}
	}
	commits := func(fsm string) metric { return metric{"raftfsm.Commit/" + fsm, "commits/s"} }
	return []target{
		{"Check a node; half are refused", check(1000, 0), lookupsOf("scheduler"), atMost, 0.15},
		{"The same among 10,000", check(10_000, 0), lookupsOf("scheduler"), atMost, 0.15},
		{"The same, for a volume with 10,000 claims", check(10_000, 10_000), times(check(10_000, 0), "claims=0"), atMost, 1.3},
		scaled("Choose and reserve; 90% of nodes don't fit", "scheduler.Place", "nodes=10000", "nodes=1000", nsPerOp, 3),
		scaled("Free a slot while requests wait", "scheduler.Wake", "waiters=10000", "waiters=100", nsPerOp, 2),
		{"Reserve and release on an unused volume", op("state.Claim/claims=0"), lookupsOf("state"), atMost, 90},
		scaled("The same on a shared one", "state.Claim", "claims=10000", "claims=100", nsPerOp, 2),
		{"Reserve on three servers, against bare go-memdb inserts", commits("claim"), times(commits("floor"), "floor"), atLeast, 0.7},
		{"The same, against raft with an empty FSM", commits("claim"), times(commits("noop"), "noop"), reported, 0},
		{"Mount one volume on 100 nodes, against the calls that must run in sequence", metric{"csimanager.Mount/shared", timesChain}, itself, atMost, 1.5},
		{"The same for 10 volumes on each of 10 nodes", metric{"csimanager.Mount/tenth", timesChain}, itself, reported, 0},
		scaled("Write a raft snapshot", "raftfsm.Snapshot", "claims=1000000", "claims=100000", nsPerOp, 15),
		scaled("Restore it", "raftfsm.Restore", "claims=1000000", "claims=100000", nsPerOp, 15),
		{"Heap for a reserved claim, restored", metric{"raftfsm.Restore/claims=1000000", "heap-B/claim"}, itself, atMost, 3072},
		scaled("`volclaim place` with 100,000 allocations", "cli.Command", "nodes=10000", "nodes=1000", nsPerOp, 15),
		scaled("Its peak memory", "cli.Command", "nodes=10000", "nodes=1000", peakMemory, 15),
	}
}

// allocationTargets catch what the wide margin of a time lets through. Benchmarks of
// rates are left out, since their batches, and so their allocations, depend on timing.
func allocationTargets(measured results) (targets []target) {
	for _, m := range sortedMetrics(measured) {
		isHosts := strings.HasPrefix(m.benchmark, hostPackage) && m.function() != hostPackage+"Heap"
		if isHosts && m.unit == allocsPerOp && len(measured[metric{m.benchmark, livesPerSec}]) == 0 {
			targets = append(targets, target{"Allocations", m, itself, watched, 0})
		}
	}
	return targets
}

func sortedMetrics(measured results) []metric {
	return slices.SortedFunc(maps.Keys(measured), func(a, b metric) int { return cmp.Compare(a.String(), b.String()) })
}
