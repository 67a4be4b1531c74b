package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

type runCommand struct {
	input   input
	target  target
	storage storage
	format  format
	script  string
	trace   string
	timeout time.Duration

	files *spec.Bundle
	nodes []structs.NodeReport
	sub   *submission
}

func newRun() *cobra.Command {
	var r runCommand
	cmd := &cobra.Command{
		Use:   "run FILE...",
		Short: "Place the files' workloads, mount their volumes, run a command in each and undo the mounts",
		Long: "Place as `place` does; then create, attach and mount the volumes, run --exec for each allocation,\n" +
			"and undo the mounts. The local plugin stands in for each plugin that --plugin doesn't name.\n\n" +
			"The command gets VOLCLAIM_ALLOC, VOLCLAIM_NODE, VOLCLAIM_MOUNT and VOLCLAIM_VOLUME_<NAME>.",
		Args: needFiles,
		RunE: r.run,
	}
	r.input.addFlags(cmd)
	r.target.addDataDirFlag(cmd)
	r.storage.addFlags(cmd)
	r.format.addFlags(cmd)
	cmd.Flags().StringVar(&r.script, "exec", "", "run this shell `command` for all allocations at once")
	cmd.Flags().StringVar(&r.trace, "trace", "", "write a JSON line for each CSI call to this `file`")
	cmd.Flags().DurationVar(&r.timeout, "timeout", defaultTimeout, "how long to wait for the mounts")
	return cmd
}

func (r *runCommand) run(cmd *cobra.Command, paths []string) (err error) {
	if r.timeout <= 0 {
		return errors.New("--timeout must be above zero")
	}
	// This comes before standard input is read. A real plugin mounts by itself,
	// and in a namespace of our own we might not see that.
	if len(r.storage.endpoints) == 0 {
		if err := ensureMayMount(cmd.Context()); err != nil {
			return err
		}
	}
	if r.files, err = r.input.read(cmd, paths); err != nil {
		return err
	}
	if len(r.storage.endpoints) > 0 && !r.input.nodesGiven {
		r.input.nodes, r.input.nodesGiven = 1, true
	}
	l, err := r.target.openChecked(cmd, r.check)
	if err != nil {
		return err
	}
	r.warn(cmd)
	result, err := r.runOn(cmd, l)
	if closeErr := l.Close(); closeErr != nil && err == nil {
		result.fail(cmd, "%v", closeErr)
	}
	if err != nil {
		return err
	}
	if err := r.format.print(cmd, result.report); err != nil || !result.failed {
		return err
	}
	return errBlocked
}

// check finds all that is wrong with the input, before anything changes.
func (r *runCommand) check(s *state.Snapshot) (err error) {
	r.nodes = r.input.imaginedNodes(r.files, s)
	if r.sub, err = newSubmission(r.files, idsOf(r.nodes), s); err != nil {
		return err
	}
	if missing := stillMissing(r.files, r.sub.registered); len(missing) > 0 {
		return errors.New(missing[0].String())
	}
	s, err = r.sub.registered.With(&structs.Release{Owners: r.owners()})
	if err != nil {
		return err
	}
	if err := r.storage.check(r.target.dataDir, r.nodes, s); err != nil {
		return err
	}
	named, _ := r.storage.plugins()
	for id := range pluginsInUse(r.files, state.NewStore().Snapshot()) {
		if _, ok := named[id]; !ok && len(named) > 0 {
			if err := checkMayMount(); err != nil {
				return fmt.Errorf("plugin %q has no --plugin, and %w", id, err)
			}
		}
	}
	return nil
}

func (r *runCommand) warn(cmd *cobra.Command) {
	r.sub.warn(cmd, r.files)
	named, _ := r.storage.plugins()
	used := pluginsInUse(r.files, r.sub.registered)
	for id := range named {
		if !used[id] {
			warnf(cmd, "no volume uses the plugin %q that --plugin names", id)
		}
	}
}

func (r *runCommand) owners() []structs.OwnerID {
	owners := make([]structs.OwnerID, len(r.sub.requests))
	for i := range r.sub.requests {
		owners[i] = r.sub.requests[i].Owner.ID
	}
	return owners
}

func (r *runCommand) runOn(cmd *cobra.Command, l *local) (_ *trial, err error) {
	t := &trial{script: r.script, requests: r.sub.requests}
	config := siteConfig{nodes: r.nodes, secrets: r.files.Secrets, stop: t.workloads.stop, lost: t.workloads.lost}
	if r.trace != "" {
		trace, createErr := createTrace(r.trace)
		if createErr != nil {
			return nil, createErr
		}
		defer func() { err = errors.Join(err, trace.Close()) }()
		config.trace = trace.record
	}
	// Claims from `place` were made without storage, and those of a run that was
	// killed are to be undone, so the allocations start afresh.
	owners := r.owners()
	earlier := slices.DeleteFunc(slices.Clone(owners), func(id structs.OwnerID) bool { return r.sub.registered.Allocation(id) == nil })
	removals, filter := retireOthers(idsOf(r.nodes), r.sub.registered)
	if err := proposeAll(cmd.Context(), l, slices.Concat(releases(earlier), removals)); err != nil {
		return nil, err
	}
	if t.site, err = r.storage.open(cmd, l, config); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.site.Close()) }()
	defer t.undo(cmd, owners, max(r.timeout, minUndoTime))

	if err := proposeAll(cmd.Context(), l, r.sub.registrations); err != nil {
		return nil, err
	}
	patience, cancel := context.WithTimeout(cmd.Context(), r.timeout)
	defer cancel()
	return t, t.run(patience, cmd, filter)
}
