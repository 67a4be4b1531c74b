package query

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// listProblems gives the steps that have failed, then what the leader and the state know
// of, and then the nodes that can't be used.
func (q *question) listProblems(result *Result) (err error) {
	known, knownOn := q.leaderProblems(), map[structs.NodeID][]structs.Problem{}
	for _, p := range known {
		knownOn[p.Node] = append(knownOn[p.Node], p)
	}
	allowed := func(problems []structs.Problem) []structs.Problem {
		return slices.DeleteFunc(problems, func(p structs.Problem) bool {
			return !q.Filter.allowsVolume(p.Volume) || !allows(q.Filter.Node, p.Node)
		})
	}
	// A message may hold a time, so it is no part of a position.
	positionOf := func(p structs.Problem) cursor.Position {
		return cursor.Position(strings.Join([]string{string(p.Node), p.Server, string(p.Volume.Namespace), string(p.Volume.ID), string(p.Kind)}, "\x00"))
	}
	nodes := table[structs.Node](q)
	if q.Filter.Node != "" || q.Filter.Namespace != "" {
		nodes = only(q.node(q.Filter.Node))
	}
	result.Problems, err = readPage(q, result,
		sectionOf(q.state.Internal(private.Access{}).Failing, func(row state.Row) []structs.Problem { return allowed(q.failureOf(row)) }),
		sectionOf(scanOf(known, positionOf), allowed),
		sectionOf(q.state.Internal(private.Access{}).ProblemsAfter, allowed),
		sectionOf(nodes, func(n *structs.Node) []structs.Problem { return allowed(q.problemsOfNode(n, knownOn[n.ID])) }))
	return err
}

func (q *question) leaderProblems() []structs.Problem {
	if q.Problems == nil {
		return nil
	}
	return q.Problems()
}

// failureOf returns the problem of one of the state's failing rows, if it has one.
func (q *question) failureOf(row state.Row) []structs.Problem {
	failed := func(f *structs.Failure, volume structs.VolumeKey, node structs.NodeID, format string, args ...any) []structs.Problem {
		return []structs.Problem{{Kind: structs.ProblemStepFailed, Volume: volume, Node: node, Failure: f, Message: fmt.Sprintf(format, args...) + ": " + f.Message}}
	}
	switch v, s, a, c := row.Volume, row.Snapshot, row.Attachment, row.Claim; {
	case v != nil:
		return failed(v.Status.Failure, v.Key(), v.Status.Node, "volume %s is %s", v.Key(), v.Status.State)
	case s != nil:
		return failed(s.Failure, structs.VolumeKey{Namespace: s.Key.Namespace, ID: s.Volume}, s.Node, "snapshot %s is %s", s.Key, s.State)
	case a != nil:
		return failed(a.Failure, a.Volume, a.Node, "volume %s is %s on %s", a.Volume, a.State, a.Node)
	case c != nil:
		return failed(c.Failure, c.Volume, c.Node, "the claim of %s on volume %s is %s", q.state.Allocation(c.Owner).Owner, c.Volume, c.State)
	case q.state.Hold(row.Allocation.Owner.ID) != nil:
		return nil
	}
	owner := row.Allocation.Owner
	return []structs.Problem{{
		Kind: structs.ProblemUpdateLapsed, Volume: structs.VolumeKey{Namespace: owner.Namespace}, Node: row.Allocation.Node,
		Message: fmt.Sprintf("the update of %s lost its hold before it got its new claims; place the job again", owner),
	}}
}

// problemsOfNode leaves out what the known problems say better.
func (q *question) problemsOfNode(n *structs.Node, known []structs.Problem) (problems []structs.Problem) {
	add := func(kind structs.ProblemKind, format string, args ...any) {
		problems = append(problems, structs.Problem{Kind: kind, Node: n.ID, Message: fmt.Sprintf("node %q ", n.ID) + fmt.Sprintf(format, args...)})
	}
	allocations := func() string { return wording.Plural(q.state.Node(n.ID).Allocations(), "allocation") }
	if since := q.silentSince(n.ID); since != 0 && n.Fence == "" && causeOfSilence(known, n.ID) == nil {
		add(structs.ProblemNodeSilent, "has been silent since %s, and keeps the claims of its %s; start its agent, or fence the node to free them",
			formatTime(since), allocations())
	}
	switch {
	case n.Awaited:
		add(structs.ProblemNodeAwaited, "has yet to rejoin after the restore; start its agent, or turn it off and fence it as off")
	case n.Fence != "":
		add(structs.ProblemNodeFenced, "is fenced; it takes claims again once its agent has cleaned up")
		return problems
	case n.Draining:
		add(structs.ProblemNodeDraining, "is draining, and has %s", allocations())
	}
	for _, p := range n.Plugins {
		if !p.Healthy && !slices.Contains(n.Conflicts, p.ID) {
			add(structs.ProblemPluginUnhealthy, "reports plugin %q as unhealthy: %s", p.ID, wording.Cause(p.Message))
		}
	}
	return problems
}

// causeOfSilence returns a problem that keeps a node's agent out, so that the advice to start one would mislead.
func causeOfSilence(problems []structs.Problem, node structs.NodeID) *structs.Problem {
	for i, p := range problems {
		if p.Node == node && (p.Kind == structs.ProblemSecondAgent || p.Kind == structs.ProblemCertificateRefused) {
			return &problems[i]
		}
	}
	return nil
}

// failing yields the first of the state's failing rows.
func (q *question) failing() iter.Seq[state.Row] {
	return func(yield func(state.Row) bool) {
		examined := 0
		for _, row := range q.state.Internal(private.Access{}).Failing("") {
			if examined++; examined > maxExamined || !yield(row) {
				return
			}
		}
	}
}

func formatTime(t structs.Timestamp) string { return t.Time().UTC().Format("2006-01-02 15:04:05 UTC") }
