package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// rowsPerCommand keeps log entries small.
const rowsPerCommand = 1000

// submission is what a set of files changes. It is tried on a private copy of the
// state first, so that bad input changes nothing.
type submission struct {
	// registrations hold the classes and volumes.
	registrations []structs.Command
	// registered is the state as it would be after them.
	registered *state.Snapshot
	requests   []structs.Request
}

func newSubmission(files *spec.Bundle, nodes []structs.NodeID, s *state.Snapshot) (*submission, error) {
	sub := &submission{registered: s}
	for _, class := range files.Classes {
		if err := sub.add(&structs.RegisterClass{Class: class}); err != nil {
			return nil, fmt.Errorf("%s: %w", files.ClassPosition(class.ID), err)
		}
	}
	for volumes := range slices.Chunk(files.Volumes, rowsPerCommand) {
		if sub.add(&structs.RegisterVolumes{Volumes: volumes}) == nil {
			continue
		}
		// One at a time, to learn which of them is refused.
		for i := range volumes {
			if err := sub.add(&structs.RegisterVolumes{Volumes: volumes[i : i+1]}); err != nil {
				return nil, fmt.Errorf("%s: %w", files.VolumePosition(volumes[i].Key()), err)
			}
		}
	}
	var err error
	sub.requests, err = requestsOf(files.Workloads, nodes, sub.registered)
	return sub, err
}

func (sub *submission) add(command structs.Command) error {
	next, err := sub.registered.With(command)
	if err == nil {
		sub.registered, sub.registrations = next, append(sub.registrations, command)
	}
	return err
}

// warn tells of what is missing, and of volumes that may be one disk.
func (sub *submission) warn(cmd *cobra.Command, files *spec.Bundle) {
	warnOfEach(cmd, stillMissing(files, sub.registered))
	var warnings []spec.Warning
	inFiles := make(map[structs.VolumeKey]bool)
	for i := range files.Volumes {
		inFiles[files.Volumes[i].Key()] = true
	}
	for i := range files.Volumes {
		key := files.Volumes[i].Key()
		twins := sub.registered.Twins(sub.registered.Volume(key))
		// The reader has told of the twins that are among the files.
		if at := slices.IndexFunc(twins, func(v *structs.Volume) bool { return !inFiles[v.Key()] }); at >= 0 {
			warnings = append(warnings, spec.Warning{Position: files.VolumePosition(key), Text: fmt.Sprintf(
				"volume %s has the same external ID as volume %s; their contexts differ, so they count as two volumes", key, twins[at].Key())})
		}
	}
	warnOfEach(cmd, warnings)
}

func proposeAll(ctx context.Context, b scheduler.Proposer, commands []structs.Command) error {
	for _, command := range commands {
		if _, err := b.Propose(ctx, command); err != nil {
			return err
		}
	}
	return nil
}

func reportOutcomes(s *state.Snapshot, outcomes []scheduler.Outcome) *report {
	r := newReport(s)
	for _, outcome := range outcomes {
		if outcome.Placement != nil {
			r.addPlaced(outcome.Placement)
		} else {
			r.addBlocked(outcome.Refusal)
		}
	}
	return r
}
