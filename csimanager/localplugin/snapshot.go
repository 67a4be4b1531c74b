//go:build linux

package localplugin

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const snapshotPrefix = "local-snap-"

// A snapshot is a full copy, so it outlives its volume. Its record exists only while its content is whole.
type snapshot struct {
	ID       string    `json:"id"`
	VolumeID string    `json:"volume_id"`
	Size     int64     `json:"size"`
	Taken    time.Time `json:"taken"`
	Topology topology  `json:"topology,omitempty"`
	GroupID  string    `json:"group_id,omitempty"`
}

func isOwnSnapshotID(id string) bool { return strings.HasPrefix(id, snapshotPrefix) }

func (s *snapshot) toCSI() *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId:      s.ID,
		GroupSnapshotId: s.GroupID,
		SourceVolumeId:  s.VolumeID,
		SizeBytes:       s.Size,
		CreationTime:    timestamppb.New(s.Taken),
		ReadyToUse:      true,
	}
}

func (p *plugin) CreateSnapshot(ctx context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	if err := checkName(req.GetName()); err != nil {
		return nil, err
	}
	id, volumeID := snapshotPrefix+digest(req.GetName()), req.GetSourceVolumeId()
	if volumeID == "" {
		return nil, missing("source_volume_id")
	}
	release, err := p.store.acquire(snapshotCall(id), controllerCall(volumeID))
	if err != nil {
		return nil, err
	}
	defer release()
	snap, err := load[snapshot](p.store.path(snapshotRecords, id))
	if err == nil && snap == nil {
		snap, err = p.takeSnapshot(ctx, snapshot{ID: id, VolumeID: volumeID})
	}
	if err != nil {
		return nil, err
	}
	if snap.VolumeID != volumeID {
		return nil, status.Errorf(codes.AlreadyExists, "a snapshot named %q exists, of volume %q", req.GetName(), snap.VolumeID)
	}
	return &csi.CreateSnapshotResponse{Snapshot: snap.toCSI()}, nil
}

// takeSnapshot completes and saves a record that has only its IDs.
func (p *plugin) takeSnapshot(ctx context.Context, snap snapshot) (*snapshot, error) {
	v, err := p.useVolume(snap.VolumeID)
	if err != nil {
		return nil, err
	}
	snap.Size, snap.Topology, snap.Taken = v.Size, v.Topology, time.Now().UTC()
	c := p.store.snapshotContent(snap.ID)
	if err := c.copyFrom(ctx, p.store.volumeContent(v.ID)); err != nil {
		_ = c.remove() // If this fails too, the next attempt clears what is left.
		return nil, err
	}
	return &snap, save(p.store.path(snapshotRecords, snap.ID), snap)
}

func (p *plugin) DeleteSnapshot(_ context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	id := req.GetSnapshotId()
	if id == "" {
		return nil, missing("snapshot_id")
	}
	release, err := p.store.acquire(snapshotCall(id))
	if err != nil {
		return nil, err
	}
	defer release()
	// A damaged record doesn't keep its snapshot from being deleted.
	if snap, _ := load[snapshot](p.store.path(snapshotRecords, id)); snap != nil && snap.GroupID != "" {
		return nil, status.Errorf(codes.InvalidArgument, "snapshot %q can only be deleted with its group %q", id, snap.GroupID)
	}
	return &csi.DeleteSnapshotResponse{}, p.store.removeSnapshot(id)
}

func (s store) removeSnapshot(id string) error {
	if err := ignoreMissing(os.Remove(s.path(snapshotRecords, id))); err != nil {
		return err
	}
	return s.snapshotContent(id).remove()
}
