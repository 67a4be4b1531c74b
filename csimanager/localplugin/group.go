//go:build linux

package localplugin

import (
	"context"
	"os"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A snapshotGroup's record is written after its members', and removed before them.
type snapshotGroup struct {
	ID      string      `json:"id"`
	Members []*snapshot `json:"members"` // by volume ID
}

func (g *snapshotGroup) toCSI() *csi.VolumeGroupSnapshot {
	out := &csi.VolumeGroupSnapshot{GroupSnapshotId: g.ID, ReadyToUse: true}
	for _, member := range g.Members {
		out.Snapshots = append(out.Snapshots, member.toCSI())
	}
	out.CreationTime = out.Snapshots[0].GetCreationTime()
	return out
}

// checkMembers refuses a list of snapshot IDs that isn't the group's.
func (g *snapshotGroup) checkMembers(ids []string) error {
	if len(ids) != len(g.Members) || slices.ContainsFunc(g.Members, func(s *snapshot) bool { return !slices.Contains(ids, s.ID) }) {
		return status.Errorf(codes.InvalidArgument, "snapshot_ids are not those of group snapshot %q", g.ID)
	}
	return nil
}

func (p *plugin) GroupControllerGetCapabilities(context.Context, *csi.GroupControllerGetCapabilitiesRequest) (*csi.GroupControllerGetCapabilitiesResponse, error) {
	return &csi.GroupControllerGetCapabilitiesResponse{Capabilities: []*csi.GroupControllerServiceCapability{{
		Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: &csi.GroupControllerServiceCapability_RPC{
			Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT,
		}},
	}}}, nil
}

func (p *plugin) CreateVolumeGroupSnapshot(ctx context.Context, req *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	if err := checkName(req.GetName()); err != nil {
		return nil, err
	}
	id, volumeIDs := "local-group-"+digest(req.GetName()), slices.Compact(slices.Sorted(slices.Values(req.GetSourceVolumeIds())))
	if len(volumeIDs) == 0 {
		return nil, missing("source_volume_ids")
	}
	locks := []lock{snapshotCall(id)}
	for _, volumeID := range volumeIDs {
		locks = append(locks, controllerCall(volumeID))
	}
	release, err := p.store.acquire(locks...)
	if err != nil {
		return nil, err
	}
	defer release()
	group, err := load[snapshotGroup](p.store.path(groupRecords, id))
	if err == nil && group == nil {
		group, err = p.takeGroup(ctx, id, volumeIDs)
	}
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(group.Members, volumeIDs, func(s *snapshot, volumeID string) bool { return s.VolumeID == volumeID }) {
		return nil, status.Errorf(codes.AlreadyExists, "a group snapshot named %q exists, of other volumes", req.GetName())
	}
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: group.toCSI()}, nil
}

func (p *plugin) takeGroup(ctx context.Context, id string, volumeIDs []string) (*snapshotGroup, error) {
	group := &snapshotGroup{ID: id}
	for _, volumeID := range volumeIDs {
		member, err := p.takeSnapshot(ctx, snapshot{ID: snapshotPrefix + digest(id, volumeID), VolumeID: volumeID, GroupID: id})
		if err != nil {
			// The caller learns no IDs to delete. If this fails too, the next attempt replaces what is left.
			for _, taken := range group.Members {
				_ = p.store.removeSnapshot(taken.ID)
			}
			return nil, err
		}
		group.Members = append(group.Members, member)
	}
	return group, save(p.store.path(groupRecords, id), group)
}

func (p *plugin) GetVolumeGroupSnapshot(_ context.Context, req *csi.GetVolumeGroupSnapshotRequest) (*csi.GetVolumeGroupSnapshotResponse, error) {
	id := req.GetGroupSnapshotId()
	if id == "" {
		return nil, missing("group_snapshot_id")
	}
	switch group, err := load[snapshotGroup](p.store.path(groupRecords, id)); {
	case err != nil:
		return nil, err
	case group == nil:
		return nil, status.Errorf(codes.NotFound, "group snapshot %q does not exist", id)
	default:
		return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: group.toCSI()}, group.checkMembers(req.GetSnapshotIds())
	}
}

func (p *plugin) DeleteVolumeGroupSnapshot(_ context.Context, req *csi.DeleteVolumeGroupSnapshotRequest) (*csi.DeleteVolumeGroupSnapshotResponse, error) {
	id := req.GetGroupSnapshotId()
	if id == "" {
		return nil, missing("group_snapshot_id")
	}
	locks := []lock{snapshotCall(id)}
	for _, memberID := range req.GetSnapshotIds() {
		locks = append(locks, snapshotCall(memberID))
	}
	release, err := p.store.acquire(locks...)
	if err != nil {
		return nil, err
	}
	defer release()
	group, err := load[snapshotGroup](p.store.path(groupRecords, id))
	if err == nil && group != nil {
		if err = group.checkMembers(req.GetSnapshotIds()); err == nil {
			err = os.Remove(p.store.path(groupRecords, id))
		}
	}
	if err != nil {
		return nil, err
	}
	// The members are taken from the call, so that a repeat finishes what a crash has cut off.
	for _, memberID := range req.GetSnapshotIds() {
		member, err := load[snapshot](p.store.path(snapshotRecords, memberID))
		if err == nil && (member == nil || member.GroupID == id) {
			err = p.store.removeSnapshot(memberID)
		}
		if err != nil {
			return nil, err
		}
	}
	return &csi.DeleteVolumeGroupSnapshotResponse{}, nil
}
