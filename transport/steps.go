package transport

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// submitSteps serves a node's steps of which some are void; see [authorize]. The others go
// into the log, and each void one gets the answer that it would have got alone. Both parts
// have empty steps in the other's places, so that all positions stay as the node gave them.
func (s *Server) submitSteps(ctx context.Context, from caller, latest *state.Snapshot, proposal structs.Proposal, all *structs.ReportSteps) (structs.Result, error) {
	if err := cmp.Or(limits.Check(all), proposal.Validate()); err != nil {
		return structs.Result{}, err
	}
	logged, void := slices.Clone(all.Steps), make([]structs.ReportedStep, len(all.Steps))
	for i := range logged {
		if command := logged[i].Command(); command != nil {
			if nodes, _ := nodesOf(latest, command); len(nodes) == 0 {
				logged[i], void[i] = void[i], logged[i]
			}
		}
	}
	_, err := latest.With(&structs.ReportSteps{Steps: void})
	failed, partly := errors.AsType[*structs.PartialError](err)
	if err != nil && !partly {
		return structs.Result{}, err
	}
	proposal.Command, proposal.Time = &structs.ReportSteps{Steps: logged}, structs.TimestampOf(time.Now())
	if stepsIn(proposal.Command) == 0 {
		return structs.Result{Index: latest.Index(), Partial: failed}, nil
	}
	if err := s.checkAgent(ctx, from, proposal.Command); err != nil {
		return structs.Result{}, err
	}
	result, err := s.backend.Submit(ctx, proposal)
	if err == nil && result.Error == nil && partly {
		result.Partial = mergeSkipped(result.Partial, failed)
	}
	return result, err
}

// mergeSkipped prefers the log's answer, which for a repeat is that of the first attempt. It may be nil.
func mergeSkipped(logged, void *structs.PartialError) *structs.PartialError {
	if logged == nil {
		return void
	}
	all := slices.Concat(logged.Skipped, void.Skipped)
	slices.SortStableFunc(all, func(a, b structs.SkippedStep) int { return cmp.Compare(a.Step, b.Step) })
	return &structs.PartialError{Skipped: slices.CompactFunc(all, func(a, b structs.SkippedStep) bool { return a.Step == b.Step })}
}
