package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

const defaultTimeout = 2 * time.Minute

type placeCommand struct {
	input   input
	target  target
	format  format
	wait    bool
	timeout time.Duration
}

func newPlace() *cobra.Command {
	var p placeCommand
	cmd := &cobra.Command{
		Use:   "place FILE...",
		Short: "Register the files' volumes, place their workloads and reserve the claims",
		Long: "Register the volumes in Nomad or Kubernetes files, place their workloads and reserve the claims,\n" +
			"or say why they don't fit. Without --address no storage is touched, and a volume that has yet to\n" +
			"be created is taken as created. A FILE may be a directory, or - for standard input.",
		Args: needFiles,
		RunE: p.run,
	}
	p.input.addFlags(cmd)
	p.target.addFlags(cmd)
	p.format.addFlags(cmd)
	cmd.Flags().BoolVar(&p.wait, "wait", false, "with --address, queue for slots that are taken")
	cmd.Flags().DurationVar(&p.timeout, "timeout", defaultTimeout, "with --address, how long to wait for volumes and slots")
	cmd.MarkFlagsMutuallyExclusive("nodes", "address")
	return cmd
}

func (p *placeCommand) run(cmd *cobra.Command, paths []string) error {
	if p.wait && !p.target.remote.given() {
		return errors.New("--wait needs --address, since nothing else can free a slot meanwhile")
	}
	files, err := p.input.read(cmd, paths)
	if err != nil {
		return err
	}
	place := p.imagine
	if p.target.remote.given() {
		place = p.onCluster
	}
	r, err := place(cmd, files)
	if err != nil {
		return err
	}
	return p.format.print(cmd, r)
}

// imagine places the workloads on nodes that don't exist.
func (p *placeCommand) imagine(cmd *cobra.Command, files *spec.Bundle) (_ *report, err error) {
	var nodes []structs.NodeReport
	var sub *submission
	l, err := p.target.openChecked(cmd, func(s *state.Snapshot) (err error) {
		nodes = p.input.imaginedNodes(files, s)
		sub, err = newSubmission(files, idsOf(nodes), s)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	sub.warn(cmd, files)

	commands, filter := retireOthers(idsOf(nodes), sub.registered)
	for chunk := range slices.Chunk(nodes, rowsPerCommand) {
		commands = append(commands, &structs.ReportNodes{Nodes: chunk})
	}
	if err := proposeAll(cmd.Context(), l, append(commands, sub.registrations...)); err != nil {
		return nil, err
	}
	outcomes, err := l.PlaceAll(cmd.Context(), sub.requests, scheduler.Options{Early: true, Filter: filter})
	if err != nil {
		return nil, err
	}
	return reportOutcomes(l.Store().Snapshot(), outcomes), nil
}

func (p *placeCommand) onCluster(cmd *cobra.Command, files *spec.Bundle) (_ *report, err error) {
	if len(files.Nodes) > 0 {
		return nil, errors.New("a nodes file can't be used with --address, since a cluster's agents report its nodes")
	}
	b, err := p.target.open(cmd)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	s, err := b.Snapshot(cmd.Context())
	if err != nil {
		return nil, err
	}
	sub, err := newSubmission(files, openNodes(s), s)
	if err != nil {
		return nil, err
	}
	sub.warn(cmd, files)
	if err := proposeAll(cmd.Context(), b, sub.registrations); err != nil {
		return nil, err
	}

	options := scheduler.Options{Wait: scheduler.WaitWhilePassing}
	if p.wait {
		options.Wait = scheduler.WaitUntilFits
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), p.timeout)
	defer cancel()
	outcomes, err := placeUntil(ctx, cmd.Context(), b, sub.requests, options)
	if err == nil {
		s, err = b.Snapshot(cmd.Context())
	}
	if err != nil {
		return nil, err
	}
	return reportOutcomes(s, outcomes), nil
}

func openNodes(s *state.Snapshot) []structs.NodeID {
	var ids []structs.NodeID
	for facts := range s.Nodes() {
		if facts.Node().Open() {
			ids = append(ids, facts.Node().ID)
		}
	}
	return ids
}

// placeUntil waits until the patience ends. It then asks once more without waiting,
// so that each request has an outcome, and a commit under way is accounted for.
func placeUntil(patience, ctx context.Context, b backend, requests []structs.Request, options scheduler.Options) ([]scheduler.Outcome, error) {
	outcomes, err := b.PlaceAll(patience, requests, options)
	if err != nil && patience.Err() != nil && ctx.Err() == nil {
		options.Wait = scheduler.WaitNever
		return b.PlaceAll(ctx, requests, options)
	}
	return outcomes, err
}
