package main

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

type bound string

const (
	atMost   bound = "≤"
	atLeast  bound = "≥"
	reported bound = ""
)

// target bounds one metric, divided by another unless per is zero.
type target struct {
	name    string
	of, per metric
	bound   bound
	limit   float64
}

func nsPerOp(benchmark string) metric { return metric{benchmark, "ns/op"} }

func feasible(nodes, claims int, unit string) metric {
	return metric{fmt.Sprintf("Feasible/nodes=%d/claims=%d", nodes, claims), unit}
}

func targets() []target {
	lookup := nsPerOp("MemdbLookup")
	var list []target
	for _, nodes := range []int{1000, 10000} {
		idle, busy := feasible(nodes, 0, "ns/node"), feasible(nodes, 10000, "ns/node")
		name := fmt.Sprintf("Feasible, %d nodes: ", nodes)
		list = append(list,
			target{name + "lookups a node, 0 claims", idle, lookup, atMost, 0.15},
			target{name + "lookups a node, 10000 claims", busy, lookup, atMost, 0.15},
			target{name + "10000 claims / 0 claims", busy, idle, atMost, 1.3})
	}
	return append(list, []target{
		{"Feasible: allocations, 10000 nodes / 1000", feasible(10000, 0, "allocs/op"), feasible(1000, 0, "allocs/op"), atMost, 1},
		{"Place: 10000 nodes / 1000", nsPerOp("Place/nodes=10000"), nsPerOp("Place/nodes=1000"), atMost, 3},
		{"Claim: lookups, 0 claims", nsPerOp("Claim/claims=0"), lookup, atMost, 90},
		{"Claim: 10000 claims / 100", nsPerOp("Claim/claims=10000"), nsPerOp("Claim/claims=100"), atMost, 2},
		{"Commit: rate of claim / floor", nsPerOp("Commit/floor"), nsPerOp("Commit/claim"), atLeast, 0.7},
		{"Commit: rate of claim / noop", nsPerOp("Commit/noop"), nsPerOp("Commit/claim"), reported, 0},
		{"Snapshot: 1000000 claims / 100000", nsPerOp("Snapshot/claims=1000000"), nsPerOp("Snapshot/claims=100000"), atMost, 15},
		{"Restore: 1000000 claims / 100000", nsPerOp("Restore/claims=1000000"), nsPerOp("Restore/claims=100000"), atMost, 15},
		{"Restore: heap bytes a claim, 100000", metric{"Restore/claims=100000", "heap-B/claim"}, metric{}, atMost, 3072},
		{"Restore: heap bytes a claim, 1000000", metric{"Restore/claims=1000000", "heap-B/claim"}, metric{}, atMost, 3072},
		{"Wake: 10000 waiters / 100", nsPerOp("Wake/waiters=10000"), nsPerOp("Wake/waiters=100"), atMost, 2},
		{"Mount: spread / its serial chain", metric{"Mount/spread", "x-chain"}, metric{}, atMost, 1.5},
		{"Mount: spread on 10 nodes / its serial chain", metric{"Mount/tenth", "x-chain"}, metric{}, reported, 0},
		{"Mount: shared / its serial chain", metric{"Mount/shared", "x-chain"}, metric{}, atMost, 1.5},
		{"Command: time, 10000 nodes / 1000", nsPerOp("Command/nodes=10000"), nsPerOp("Command/nodes=1000"), atMost, 15},
		{"Command: memory, 10000 nodes / 1000", metric{"Command/nodes=10000", "peak-MiB"}, metric{"Command/nodes=1000", "peak-MiB"}, atMost, 15},
	}...)
}

func (t target) value(measured results) float64 {
	of, per := measured.median(t.of), measured.median(t.per)
	switch {
	case t.per == metric{}:
		return of
	case of == 0 && per == 0:
		return 1
	}
	return of / per
}

func report(w io.Writer, measured results, targets []target) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RATIO\tMEASURED\tTARGET\tRESULT")
	failed := 0
	for _, t := range targets {
		value, goal, result := t.value(measured), fmt.Sprintf("%s %g", t.bound, t.limit), "met"
		switch {
		case math.IsNaN(value):
			result = "NOT MEASURED"
			failed++
		case t.bound == reported:
			goal, result = "none", "reported"
		case t.bound == atMost && value > t.limit, t.bound == atLeast && value < t.limit:
			result = "MISSED"
			failed++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", t.name, rounded(value), goal, result)
	}
	if err := table.Flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d of %d targets were not met", failed, len(targets))
}

// rounded keeps three digits, and never uses an exponent.
func rounded(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
