package raftfsm

import (
	"context"
	"errors"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// answerReport gives the result of a node's report without a write, if it would change
// nothing. Every agent reports when it starts, and a refused one goes on reporting.
func (s *Server) answerReport(ctx context.Context, r *leadership, command structs.Command) (_ structs.Result, answered bool) {
	report, ok := command.(*structs.ReportNodes)
	before := s.Store().Snapshot()
	if !ok || slices.ContainsFunc(report.Nodes, func(n structs.NodeReport) bool { return before.Node(n.ID) == nil }) {
		return structs.Result{}, false
	}
	after, err := before.With(report)
	result := structs.Result{Index: before.Index()}
	if result.Error, ok = errors.AsType[*structs.Error](err); !ok {
		// The state keeps a node's row if the report changes nothing.
		changed := func(n structs.NodeReport) bool { return before.Node(n.ID).Node() != after.Node(n.ID).Node() }
		if err != nil || slices.ContainsFunc(report.Nodes, changed) {
			return structs.Result{}, false
		}
	}
	// A deposed leader's state may be old. While a majority is in its term, no other has committed anything.
	return result, s.majority(ctx, s.Peers(), func(a probeAnswer) bool { return a.term == uint64(r.term) })
}
