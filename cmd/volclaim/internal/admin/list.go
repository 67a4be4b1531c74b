package admin

import (
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/structs"
)

const inState = "list only those in this `state`:"

// newList returns a command that prints every row of a list that its filters allow.
func newList(short string, list output.List, filters ...filterFlag) *cobra.Command {
	q := newQueryCommand("list", short, 0, filters...)
	q.cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return q.target.Stream(cmd, func(source query.Source) error {
			filter, err := resolveFilter(cmd.Context(), source, q.filter)
			if err != nil {
				return err
			}
			return list.Print(cmd, q.format, source, filter)
		})
	}
	return q.cmd
}

func newVolumeList() *cobra.Command {
	return newList("List volumes and their snapshots", output.Volumes, byNamespace, byPlugin,
		byState(inState, structs.VolumePending, structs.VolumeCreating, structs.VolumeReady, structs.VolumeDeleting))
}

func newDiskList() *cobra.Command {
	return newList("List disks, with their states and volumes", output.Disks, byPlugin,
		byState(inState, structs.DiskAvailable, structs.DiskBound, structs.DiskReleased))
}

// NewNode returns `volclaim node`.
func NewNode() *cobra.Command {
	return subcommand.Group("node", "List nodes, or show one", newNodeStatus(),
		newList("List nodes, with their states and plugins", output.Nodes, byPlugin,
			byState(inState, query.NodeReady, query.NodeDraining, query.NodeSilent, query.NodeAwaited, query.NodeFenced)))
}

// NewPluginCommands returns those under `volclaim plugin`, which by itself serves the local plugin.
func NewPluginCommands() []*cobra.Command {
	return []*cobra.Command{newPluginStatus(), newList("List the plugins that nodes run, with their health", output.Plugins)}
}

// NewSnapshot returns `volclaim snapshot`.
func NewSnapshot() *cobra.Command {
	return subcommand.Group("snapshot", "List volume snapshots",
		newList("List volume snapshots, which `volclaim volume` takes and deletes", output.Snapshots, byNamespace, byVolume, byPlugin,
			byState(inState, structs.SnapshotPending, structs.SnapshotCreating, structs.SnapshotReady, structs.SnapshotDeleting)))
}

// NewAllocation returns `volclaim allocation`.
func NewAllocation() *cobra.Command {
	return subcommand.Group("allocation", "List allocations",
		newList("List allocations, with their nodes and claims", output.Allocations, byNamespace, byVolume, byNode, byAllocation,
			byState("list only those with a claim in this `state`:",
				structs.ClaimReserved, structs.ClaimPublishing, structs.ClaimPublished, structs.ClaimReleasing)))
}

// NewWaiter returns `volclaim waiter`.
func NewWaiter() *cobra.Command {
	return subcommand.Group("waiter", "List the requests that wait",
		newList("List the requests in the leader's queue, in the order of their arrival", output.Waiters, byNamespace, byVolume, byAllocation))
}
