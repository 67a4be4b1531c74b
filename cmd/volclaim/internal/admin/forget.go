package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// NewForget returns `volclaim forget`.
func NewForget() *cobra.Command {
	cmd := subcommand.Group("forget", "Drop what can never be undone, since its machine or disk is gone",
		newForgetOf("claim VOLUME ALLOCATION", "Drop a claim, and its attachment if no other is on it", 2, forgetClaims),
		newForgetOf("attachment VOLUME NODE", "Drop an attachment with its claims", 2,
			func(_ *state.Snapshot, volume structs.VolumeKey, args []string) (*operation, error) {
				return withoutStorage(&structs.ForgetAttachment{Attachment: structs.AttachmentKey{Volume: volume, Node: structs.NodeID(args[1])}}), nil
			}),
		conditional(newForgetOf("volume VOLUME", "Drop a volume with its attachments and claims", 1,
			func(_ *state.Snapshot, volume structs.VolumeKey, _ []string) (*operation, error) {
				return withoutStorage(&structs.ForgetVolume{Volume: volume}), nil
			})),
		newForgetOf("snapshot SNAPSHOT", "Drop a snapshot", 1,
			func(_ *state.Snapshot, key structs.VolumeKey, args []string) (*operation, error) {
				return withoutStorage(&structs.ForgetSnapshot{Snapshot: structs.SnapshotKey{Namespace: key.Namespace, ID: structs.SnapshotID(args[0])}}), nil
			}),
		newNodeChange("node NODE", "Drop a node that is empty or fenced; its volumes are still detached",
			func(node structs.NodeID) *operation { return withoutStorage(&structs.RemoveNode{Node: node}) }))
	cmd.Long = "Drop a row from the state without telling any plugin, and free its slots at once.\n" +
		"If the disk is in fact still in use there, it can get a second writer. Try `volclaim fence` first."
	return cmd
}

// newForgetOf gives plan the first argument as a key in the namespace, and all arguments.
func newForgetOf(use, short string, args int, plan func(*state.Snapshot, structs.VolumeKey, []string) (*operation, error)) *cobra.Command {
	return newChange(use, short, args, func(s *state.Snapshot, namespace structs.Namespace, args []string) (*operation, error) {
		return plan(s, structs.VolumeKey{Namespace: namespace, ID: structs.VolumeID(args[0])}, args)
	})
}

// forgetClaims takes an allocation by the name that status shows.
func forgetClaims(s *state.Snapshot, volume structs.VolumeKey, args []string) (*operation, error) {
	var commands []structs.Command
	for c := range s.ClaimsOfVolume(volume) {
		if s.Allocation(c.Owner).Owner.String() == args[1] {
			commands = append(commands, &structs.ForgetClaim{Claim: c.Key()})
		}
	}
	if len(commands) == 0 {
		return nil, fmt.Errorf("%q has no claim on volume %s; `volclaim status` shows who has", args[1], volume)
	}
	return withoutStorage(commands...), nil
}
