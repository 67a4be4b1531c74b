package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func newStatus() *cobra.Command {
	var t target
	var f format
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show volumes, claims and free slots",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, err := t.open(cmd)
			if err != nil {
				return err
			}
			r, err := status(cmd, b)
			if err := errors.Join(err, b.Close()); err != nil {
				return err
			}
			return f.print(cmd, r)
		},
	}
	t.addFlags(cmd)
	f.addFlags(cmd)
	return cmd
}

func status(cmd *cobra.Command, b backend) (*report, error) {
	s, err := b.Snapshot(cmd.Context())
	if err != nil {
		return nil, err
	}
	silent, err := b.SilentNodes(cmd.Context())
	if err != nil {
		return nil, err
	}
	problems, err := b.Problems(cmd.Context())
	if err != nil {
		return nil, err
	}
	r, replaced := newStatusReport(s), make(map[structs.NodeID]bool)
	for _, p := range problems {
		if _, local := b.(*volclaim.Cluster); local && p.Kind == structs.ProblemLevelBehind {
			continue // It is this command that holds the level.
		}
		r.Problems = append(r.Problems, problem{Kind: p.Kind, Node: p.Node, Server: p.Server, Message: p.Message})
		replaced[p.Node] = replaced[p.Node] || p.Kind == structs.ProblemSecondAgent
	}
	for _, n := range silent {
		// With a second agent running, the advice to start one would mislead.
		if facts := s.Node(n.Node); facts != nil && facts.Node().Fence == "" && !replaced[n.Node] {
			r.Problems = append(r.Problems, problem{Node: n.Node, Message: fmt.Sprintf(
				"node %q has been silent for %s, and keeps the claims of its %s; start its agent, or free them with `volclaim fence`",
				n.Node, n.For.Round(time.Second), plural(facts.Allocations(), "allocation"))})
		}
	}
	r.Problems = append(r.Problems, closedNodes(s)...)
	return r, nil
}

func closedNodes(s *state.Snapshot) []problem {
	var problems []problem
	for facts := range s.Nodes() {
		var message string
		switch node := facts.Node(); {
		case node.Fence != "":
			message = "is fenced; it takes claims again once its agent has cleaned up"
		case node.Awaited:
			message = "has yet to rejoin after the restore; start its agent, or turn it off and use `volclaim fence --off`"
		case node.Draining:
			message = "is draining, and has " + plural(facts.Allocations(), "allocation")
		default:
			continue
		}
		problems = append(problems, problem{Node: facts.Node().ID, Message: fmt.Sprintf("node %q %s", facts.Node().ID, message)})
	}
	return problems
}
