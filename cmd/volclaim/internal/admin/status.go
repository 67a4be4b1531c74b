package admin

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// NewStatus returns `volclaim status`.
func NewStatus() *cobra.Command {
	var t target.Flags
	var f output.Format
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show volumes, disks, claims and free slots",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := target.Use(cmd, &t, func(b target.Backend) (*output.Report, error) { return status(cmd, b) })
			if err != nil {
				return err
			}
			return f.Print(cmd, r)
		},
	}
	subcommand.AddFlags(cmd, &t, &f)
	return cmd
}

func status(cmd *cobra.Command, b target.Backend) (*output.Report, error) {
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
	r, replaced := output.NewStatusReport(s), make(map[structs.NodeID]bool)
	for _, p := range problems {
		if _, isLocal := b.(*local.DataDir); isLocal && p.Kind == structs.ProblemLevelBehind {
			continue // It is this command that holds the level.
		}
		r.Problems = append(r.Problems, output.Problem{Kind: p.Kind, Node: p.Node, Server: p.Server, Message: p.Message})
		replaced[p.Node] = replaced[p.Node] || p.Kind == structs.ProblemSecondAgent
	}
	for _, n := range silent {
		// With a second agent running, the advice to start one would mislead.
		if facts := s.Node(n.Node); facts != nil && facts.Node().Fence == "" && !replaced[n.Node] {
			r.Problems = append(r.Problems, output.Problem{Node: n.Node, Message: fmt.Sprintf(
				"node %q has been silent for %s, and keeps the claims of its %s; start its agent, or free them with `volclaim fence`",
				n.Node, n.For.Round(time.Second), output.Plural(facts.Allocations(), "allocation"))})
		}
	}
	r.Problems = append(r.Problems, unschedulableNodes(s)...)
	return r, nil
}

func unschedulableNodes(s *state.Snapshot) []output.Problem {
	var problems []output.Problem
	for facts := range s.Nodes() {
		var message string
		switch node := facts.Node(); {
		case node.Fence != "":
			message = "is fenced; it takes claims again once its agent has cleaned up"
		case node.Awaited:
			message = "has yet to rejoin after the restore; start its agent, or turn it off and use `volclaim fence --off`"
		case node.Draining:
			message = "is draining, and has " + output.Plural(facts.Allocations(), "allocation")
		default:
			continue
		}
		problems = append(problems, output.Problem{Node: facts.Node().ID, Message: fmt.Sprintf("node %q %s", facts.Node().ID, message)})
	}
	return problems
}
