package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// newNodeChange returns a command that makes one operation for the node that it is given.
func newNodeChange(use, short string, plan func(structs.NodeID) *operation) *cobra.Command {
	cmd := newChange(use, short, 1, func(s *state.Snapshot, _ structs.Namespace, args []string) (*operation, error) {
		if id := structs.NodeID(args[0]); s.Node(id) != nil {
			return plan(id), nil
		}
		return nil, fmt.Errorf("node %q doesn't exist", args[0])
	})
	cobra.CheckErr(cmd.Flags().MarkHidden("namespace"))
	return cmd
}

// untilEmpty makes an operation that is done when nothing is placed on the node or attached to it.
func untilEmpty(node structs.NodeID, command structs.Command, unfinished string) *operation {
	return &operation{commands: []structs.Command{command}, unfinished: unfinished, done: func(s *state.Snapshot) (bool, *structs.Failure) {
		view := s.NodeView(node)
		return len(view.Allocations)+len(view.Attachments) == 0, nil
	}}
}

// NewFence returns `volclaim fence`.
func NewFence() *cobra.Command {
	var off bool
	cmd := newNodeChange("fence NODE", "Free the claims of a silent node", func(node structs.NodeID) *operation {
		fence := &structs.FenceNode{Node: node, Reason: structs.FenceOperator}
		if off {
			fence.Reason = structs.FenceOff
		}
		op := untilEmpty(node, fence, "its volumes have yet to be detached; if they never can be, see `volclaim forget`")
		// A live agent rejoins at once, and may get new allocations.
		empty := op.done
		op.done = func(now *state.Snapshot) (bool, *structs.Failure) {
			if facts := now.Node(node); facts == nil || facts.Node().Fence == "" {
				return true, nil
			}
			return empty(now)
		}
		return op
	})
	cmd.Long = "Release all allocations of a node without waiting for its unmounts, and detach its volumes.\n" +
		"Whatever still runs there loses its disks. The node takes claims again once its agent has cleaned up."
	cmd.Flags().BoolVar(&off, "off", false, "give your word that the machine is off, which a plugin without an attach step needs")
	return cmd
}

// NewDrain returns `volclaim drain`.
func NewDrain() *cobra.Command {
	var undo, wait bool
	cmd := newNodeChange("drain NODE", "Stop placing on a node", func(node structs.NodeID) *operation {
		drain := &structs.DrainNode{Node: node, Draining: !undo}
		if wait {
			return untilEmpty(node, drain, "the node isn't empty yet; `volclaim stop` its jobs")
		}
		return withoutStorage(drain)
	})
	cmd.Long = "Make a node refuse new claims. Its allocations stay until they are stopped.\n" +
		"Once --wait has returned with status 0, its agent and then its plugins may go."
	cmd.Flags().BoolVar(&undo, "undo", false, "take new claims again")
	cmd.Flags().BoolVar(&wait, "wait", false, "with --address, wait until all is unmounted and detached")
	cmd.MarkFlagsMutuallyExclusive("wait", "undo")
	cmd.MarkFlagsMutuallyExclusive("wait", "data-dir")
	return cmd
}
