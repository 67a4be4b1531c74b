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
}

func isOwnSnapshotID(id string) bool { return strings.HasPrefix(id, snapshotPrefix) }

func (s *snapshot) toCSI() *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId:     s.ID,
		SourceVolumeId: s.VolumeID,
		SizeBytes:      s.Size,
		CreationTime:   timestamppb.New(s.Taken),
		ReadyToUse:     true,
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
		snap, err = p.takeSnapshot(ctx, id, volumeID)
	}
	if err != nil {
		return nil, err
	}
	if snap.VolumeID != volumeID {
		return nil, status.Errorf(codes.AlreadyExists, "a snapshot named %q exists, of volume %q", req.GetName(), snap.VolumeID)
	}
	return &csi.CreateSnapshotResponse{Snapshot: snap.toCSI()}, nil
}

func (p *plugin) takeSnapshot(ctx context.Context, id, volumeID string) (*snapshot, error) {
	v, err := p.useVolume(volumeID)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{ID: id, VolumeID: v.ID, Size: v.Size, Taken: time.Now().UTC()}
	c := p.store.snapshotContent(id)
	if err := c.copyFrom(ctx, p.store.volumeContent(v.ID)); err != nil {
		_ = c.remove() // If this fails too, the next attempt clears what is left.
		return nil, err
	}
	return snap, save(p.store.path(snapshotRecords, id), snap)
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
	if err := ignoreMissing(os.Remove(p.store.path(snapshotRecords, id))); err != nil {
		return nil, err
	}
	return &csi.DeleteSnapshotResponse{}, p.store.snapshotContent(id).remove()
}
