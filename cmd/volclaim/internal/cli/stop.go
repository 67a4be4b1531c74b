package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func newStop() *cobra.Command {
	var c change
	cmd := &cobra.Command{
		Use:   "stop JOB",
		Short: "Release a job's claims",
		Long:  "Release the claims of a job or Kubernetes workload. A slot is free once its node and plugin have let go.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.run(cmd, func(s *state.Snapshot) (*step, error) { return stop(cmd, s, c.namespace(), args[0]), nil })
		},
	}
	c.addFlags(cmd)
	return cmd
}

func stop(cmd *cobra.Command, s *state.Snapshot, namespace structs.Namespace, job string) *step {
	var owners []structs.OwnerID
	var elsewhere structs.Namespace
	for a := range s.Allocations() {
		// An owner without a job is shown, and so stopped, by its ID.
		switch o := a.Owner; {
		case o.Job != job && (o.Job != "" || string(o.ID) != job):
		case o.Namespace == namespace:
			owners = append(owners, o.ID)
		default:
			elsewhere = o.Namespace
		}
	}
	switch {
	case len(owners) > 0:
	case elsewhere != "":
		warnf(cmd, "job %q has no allocation in namespace %q, but has in %q; name that with --namespace", job, namespace, elsewhere)
	default:
		warnf(cmd, "job %q has no allocation", job)
	}
	return &step{commands: releases(owners), unfinished: "its nodes and plugins have yet to let go", background: true,
		done: func(s *state.Snapshot) (bool, *structs.Failure) { return allGone(s, owners), nil }}
}

func releases(owners []structs.OwnerID) []structs.Command {
	var commands []structs.Command
	for chunk := range slices.Chunk(owners, rowsPerCommand) {
		commands = append(commands, &structs.Release{Owners: chunk})
	}
	return commands
}

// allGone reports whether the owners have let go, and their ephemeral volumes are deleted.
func allGone(s *state.Snapshot, owners []structs.OwnerID) bool {
	if slices.ContainsFunc(owners, func(id structs.OwnerID) bool { a := s.Allocation(id); return a != nil && a.Releasing }) {
		return false
	}
	for v := range s.UnsettledVolumes() {
		if v.Status.State == structs.VolumeDeleting && slices.Contains(owners, v.Spec.Owner) {
			return false
		}
	}
	return true
}
