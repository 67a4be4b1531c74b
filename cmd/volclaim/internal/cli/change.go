package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// step is a change to the state that storage may have to follow.
type step struct {
	commands []structs.Command
	// done says whether storage has followed, or else has failed for good.
	done       func(*state.Snapshot) (bool, *structs.Failure)
	unfinished string
	// background says that a cluster is left to finish by itself, unless told to wait.
	background bool
}

// change runs a command that makes one step and then shows the status.
type change struct {
	target  target
	storage storage
	format  format
	inSpace string
	secrets []string
	timeout time.Duration
}

func (c *change) addFlags(cmd *cobra.Command) {
	c.target.addFlags(cmd)
	c.storage.addFlags(cmd)
	c.format.addFlags(cmd)
	cmd.Flags().StringVarP(&c.inSpace, "namespace", "n", string(structs.DefaultNamespace), "look in this `namespace`")
	cmd.Flags().StringArrayVar(&c.secrets, "secrets", nil, "resolve a --plugin's secrets from the Kubernetes Secrets in this `file`")
	cmd.Flags().DurationVar(&c.timeout, "timeout", defaultTimeout, "how long to wait for the storage")
	cmd.MarkFlagsMutuallyExclusive("plugin", "address")
}

func (c *change) namespace() structs.Namespace { return structs.Namespace(c.inSpace).OrDefault() }

func (c *change) run(cmd *cobra.Command, plan func(*state.Snapshot) (*step, error)) error {
	b, err := c.target.open(cmd)
	if err != nil {
		return err
	}
	var r *report
	finished, err := c.apply(cmd, b, plan)
	if err == nil {
		r, err = status(cmd, b)
	}
	if err := errors.Join(err, b.Close()); err != nil {
		return err
	}
	if err := c.format.print(cmd, r); err != nil || finished {
		return err
	}
	return errBlocked
}

func (c *change) apply(cmd *cobra.Command, b backend, plan func(*state.Snapshot) (*step, error)) (finished bool, err error) {
	s, err := b.Snapshot(cmd.Context())
	if err != nil {
		return false, err
	}
	step, err := plan(s)
	if err != nil {
		return false, err
	}
	for _, command := range step.commands {
		if s, err = s.With(command); err != nil {
			return false, err
		}
	}
	done, _ := step.done(s)
	cluster, isLocal := b.(*volclaim.Cluster)
	switch {
	case done, !isLocal && step.background && !cmd.Flags().Changed("timeout"):
		return true, proposeAll(cmd.Context(), b, step.commands)
	case !isLocal:
		return c.follow(cmd, b, step)
	case !c.storage.inUse(c.target.dataDir):
		notef(cmd, "recorded; no storage is touched until `volclaim run --data-dir`, or a call with --plugin")
		return true, proposeAll(cmd.Context(), b, step.commands)
	}

	files, err := spec.Read(c.secrets, spec.Options{})
	if err != nil {
		return false, err
	}
	nodes := (&input{nodes: 1}).imaginedNodes(&spec.Bundle{}, s)
	if err := c.storage.check(c.target.dataDir, nodes, s); err != nil {
		return false, err
	}
	site, err := c.storage.open(cmd, &local{Cluster: cluster, dir: c.target.dataDir}, siteConfig{nodes: nodes, secrets: files.Secrets})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, site.Close()) }()
	return c.follow(cmd, b, step)
}

// follow makes the step, and waits for the storage.
func (c *change) follow(cmd *cobra.Command, b backend, step *step) (finished bool, err error) {
	if err := proposeAll(cmd.Context(), b, step.commands); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	var failure *structs.Failure
	_, err = await(ctx, b, func(s *state.Snapshot) bool {
		finished, failure = step.done(s)
		return finished || failure != nil && failure.Final
	})
	switch {
	case finished:
	case err == nil:
		notef(cmd, "failed: %s", failure.Message)
	case ctx.Err() != nil:
		notef(cmd, "recorded, but %s", step.unfinished)
	default:
		return false, err
	}
	return finished, nil
}
