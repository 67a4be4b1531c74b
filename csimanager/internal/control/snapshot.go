package control

import (
	"context"
	"maps"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// The calls about volume snapshots.
const (
	OpSnapshot       Op = "snapshot"        // CreateSnapshot
	OpDeleteSnapshot Op = "delete-snapshot" // DeleteSnapshot
)

func init() {
	registerKind(kind{
		op: OpSnapshot, send: sendCreateSnapshot, secret: structs.SecretForSnapshot, capturesMoment: true,
		features: featureMap{csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT: structs.FeatureSnapshot},
	})
	registerKind(kind{op: OpDeleteSnapshot, send: sendDeleteSnapshot, secret: structs.SecretForSnapshot, undoes: true})
}

// snapshotRow is the part that the tasks about a volume snapshot share.
type snapshotRow struct{ *structs.VolumeSnapshot }

// snapshotTask returns the next task for a volume snapshot, or nil if it needs none.
func snapshotTask(s *structs.VolumeSnapshot) task {
	row, group := snapshotRow{s}, len(s.Members) > 0
	switch create := s.State == structs.SnapshotCreating || s.ExternalID == ""; {
	case create && s.Imported:
		return findSnapshot{row}
	case create && group:
		return createGroup{createSnapshot{row}}
	case create:
		return createSnapshot{row}
	case s.State == structs.SnapshotDeleting && group:
		return deleteGroup{deleteSnapshot{row}}
	}
	return when(s.State == structs.SnapshotDeleting, deleteSnapshot{row})
}

func (s snapshotRow) failure() *structs.Failure  { return s.Failure }
func (s snapshotRow) controller(*Core) instance  { return instance{s.Plugin, s.Node} }
func (snapshotRow) intent(*Core) structs.Command { return barrier() }

func (s snapshotRow) locks() lockSet {
	if s.Volume == "" {
		return lockSet{{kind: onSnapshot, scope: string(s.Key.Namespace), key: string(s.Key.ID)}}
	}
	return lockSet{volumeLock(structs.VolumeKey{Namespace: s.Key.Namespace, ID: s.Volume}), diskLock(s.Plugin, s.VolumeExternalID, s.Node)}
}

func (s snapshotRow) reread(c *Core) task {
	if current := c.state.VolumeSnapshot(s.Key); current != nil && current.Generation == s.Generation {
		return snapshotTask(current)
	}
	return nil
}

func (s snapshotRow) fail(_ *Core, failure structs.Failure) structs.Command {
	return &structs.FailSnapshot{Snapshot: s.Ref(), State: s.State, Failure: failure}
}

// createSnapshot has the plugin take a volume snapshot, and repeats the call until that
// is ready for use. Like [createVolume], it also finds the ID of one that is to be deleted.
type createSnapshot struct{ snapshotRow }

func (createSnapshot) op() Op { return OpSnapshot }

func (s createSnapshot) plan(c *Core, to route) (structs.Command, bool) {
	return s.planWith(c, to, structs.FeatureSnapshot, "take or delete snapshots")
}

func (s createSnapshot) planWith(c *Core, to route, need structs.Features, action string) (structs.Command, bool) {
	if s.State == structs.SnapshotDeleting && to.wait == "" && !to.nodeUnknown && !to.features.Has(need) {
		return &structs.FinishSnapshotDelete{Snapshot: s.Ref()}, false // It can't have been taken.
	}
	return c.requireFeatures(s, to, need, action)
}

func (s createSnapshot) call(*Core) *Call {
	return &Call{ExternalID: s.VolumeExternalID, Name: s.CreateName, Parameters: s.parameters("volumesnapshot"), Secrets: s.Secrets}
}

// parameters adds the metadata that Kubernetes gives for an object of the kind.
func (s createSnapshot) parameters(object string) map[string]string {
	if !s.Metadata {
		return s.Parameters
	}
	key := "csi.storage.k8s.io/" + object
	all := map[string]string{key + "/name": string(s.Key.ID), key + "/namespace": string(s.Key.Namespace), key + "content/name": s.CreateName}
	maps.Copy(all, s.Parameters)
	return all
}

func sendCreateSnapshot(ctx context.Context, r Request) (Reply, error) {
	reply, err := r.Service.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{
		SourceVolumeId: string(r.ExternalID), Name: r.Name, Secrets: r.CSISecrets, Parameters: r.Parameters,
	})
	snapshot := reply.GetSnapshot()
	return Reply{ExternalID: structs.ExternalID(snapshot.GetSnapshotId()), Bytes: snapshot.GetSizeBytes(), Ready: snapshot.GetReadyToUse()}, err
}

func (s createSnapshot) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	return s.resultOf(c, OpSnapshot, reply, failure)
}

func (s createSnapshot) resultOf(c *Core, op Op, reply Reply, failure *structs.Failure) structs.Command {
	unsure := c.noteCreateOutcome(s.Generation, s.settleTime(c), reply.Outcome)
	switch absent := s.State == structs.SnapshotDeleting && reply.Outcome.madeNothing(); {
	case failure == nil:
		c.backOff(timerKey{op, s.Generation}) // If it isn't ready yet, ask less and less often.
		return &structs.FinishSnapshot{Snapshot: s.Ref(), ExternalID: reply.ExternalID, SizeBytes: reply.Bytes, Ready: reply.Ready, Unsure: unsure}
	case absent && unsure:
		c.retryLater(failure)
	case absent:
		return &structs.FinishSnapshotDelete{Snapshot: s.Ref()}
	case reply.Outcome == NoRoom:
		// If it were taken once there is room again, it would not show the moment that was asked for.
		failure.Final, failure.RetryAt = true, 0
	}
	return s.fail(c, *failure)
}

// deleteSnapshot has the plugin destroy a volume snapshot.
type deleteSnapshot struct{ snapshotRow }

func (deleteSnapshot) op() Op { return OpDeleteSnapshot }

func (s deleteSnapshot) plan(c *Core, to route) (structs.Command, bool) {
	return s.planWith(c, to, structs.FeatureSnapshot, "take or delete snapshots")
}

func (s deleteSnapshot) planWith(c *Core, to route, need structs.Features, action string) (structs.Command, bool) {
	if !c.createSettled(s.Generation, s.settleTime(c), s.Unsure, s.UnsureAt) {
		return c.postpone(s, waitForCreate)
	}
	return c.requireFeatures(s, to, need, action)
}

func (s deleteSnapshot) call(*Core) *Call { return &Call{ExternalID: s.ExternalID, Secrets: s.Secrets} }

func sendDeleteSnapshot(ctx context.Context, r Request) (Reply, error) {
	_, err := r.Service.DeleteSnapshot(ctx, &csi.DeleteSnapshotRequest{SnapshotId: string(r.ExternalID), Secrets: r.CSISecrets})
	return Reply{}, err
}

func (s deleteSnapshot) result(c *Core, _ Reply, failure *structs.Failure) structs.Command {
	if failure != nil {
		return s.fail(c, *failure)
	}
	return &structs.FinishSnapshotDelete{Snapshot: s.Ref()}
}
