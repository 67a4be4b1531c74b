package control

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// The calls of the GroupController service.
const (
	OpSnapshotGroup       Op = "snapshot-group"        // CreateVolumeGroupSnapshot
	OpDeleteSnapshotGroup Op = "delete-snapshot-group" // DeleteVolumeGroupSnapshot
)

const cannotGroup = "take group snapshots; stop the workload, and take a snapshot of each volume"

func init() {
	registerKind(kind{op: OpSnapshotGroup, send: sendCreateGroup, secret: structs.SecretForSnapshot, capturesMoment: true, timedAs: OpSnapshot})
	registerKind(kind{op: OpDeleteSnapshotGroup, send: sendDeleteGroup, secret: structs.SecretForSnapshot, undoes: true, timedAs: OpDeleteSnapshot})
}

// memberLocks returns the locks of each volume that a group's call is about, and nothing
// for any other task.
func (c *Core) memberLocks(t task) (locks []lockSet) {
	if group, ok := t.(createGroup); ok {
		for _, member := range c.state.MembersOf(group.VolumeSnapshot) {
			locks = append(locks, snapshotRow{member}.locks())
		}
	}
	return locks
}

// createGroup is like [createSnapshot], for several volumes at one moment.
type createGroup struct{ createSnapshot }

func (createGroup) op() Op { return OpSnapshotGroup }

func (s createGroup) plan(c *Core, to route) (structs.Command, bool) {
	return s.planWith(c, to, structs.FeatureGroupSnapshot, cannotGroup)
}

func (s createGroup) call(c *Core) *Call {
	call := &Call{Name: s.CreateName, Parameters: s.parameters("volumegroupsnapshot"), Secrets: s.Secrets}
	for _, member := range c.state.MembersOf(s.VolumeSnapshot) {
		call.Members = append(call.Members, member.VolumeExternalID)
	}
	return call
}

func sendCreateGroup(ctx context.Context, r Request) (Reply, error) {
	response, err := r.Groups.CreateVolumeGroupSnapshot(ctx, &csi.CreateVolumeGroupSnapshotRequest{
		Name: r.Name, SourceVolumeIds: r.memberIDs(), Secrets: r.CSISecrets, Parameters: r.Parameters,
	})
	group := response.GetGroupSnapshot()
	reply := Reply{ExternalID: structs.ExternalID(group.GetGroupSnapshotId()), Ready: group.GetReadyToUse()}
	for _, s := range group.GetSnapshots() {
		reply.Members = append(reply.Members, structs.TakenMember{
			Disk: structs.ExternalID(s.GetSourceVolumeId()), ExternalID: structs.ExternalID(s.GetSnapshotId()), SizeBytes: s.GetSizeBytes(),
		})
	}
	return reply, err
}

func (r Request) memberIDs() (ids []string) {
	for _, id := range r.Members {
		ids = append(ids, string(id))
	}
	return ids
}

func (s createGroup) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	command := s.resultOf(c, OpSnapshotGroup, reply, failure)
	if taken, ok := command.(*structs.FinishSnapshot); ok {
		return &structs.FinishSnapshotGroup{Group: *taken, Members: reply.Members}
	}
	return command
}

// deleteGroup has the plugin destroy a group snapshot with its members.
type deleteGroup struct{ deleteSnapshot }

func (deleteGroup) op() Op { return OpDeleteSnapshotGroup }

func (s deleteGroup) plan(c *Core, to route) (structs.Command, bool) {
	return s.planWith(c, to, structs.FeatureGroupSnapshot, "delete group snapshots")
}

func (s deleteGroup) call(c *Core) *Call {
	call := &Call{ExternalID: s.ExternalID, Secrets: s.Secrets}
	for _, member := range c.state.MembersOf(s.VolumeSnapshot) {
		if member.ExternalID != "" {
			call.Members = append(call.Members, member.ExternalID)
		}
	}
	return call
}

func sendDeleteGroup(ctx context.Context, r Request) (Reply, error) {
	_, err := r.Groups.DeleteVolumeGroupSnapshot(ctx, &csi.DeleteVolumeGroupSnapshotRequest{
		GroupSnapshotId: string(r.ExternalID), SnapshotIds: r.memberIDs(), Secrets: r.CSISecrets,
	})
	return Reply{}, err
}
