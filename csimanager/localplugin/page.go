//go:build linux

package localplugin

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A token holds the digest of the next record's name. Pages are in the order of those digests, so a token is short
// whatever the ID, and stays good while records come and go.
const tokenPrefix = "from:"

type pageRequest interface {
	GetMaxEntries() int32
	GetStartingToken() string
}

// page returns the next records in dir that keep accepts, and the token for the rest.
func page[T any](dir string, req pageRequest, keep func(*T) bool) (records []*T, next string, err error) {
	from, ok := strings.CutPrefix(req.GetStartingToken(), tokenPrefix)
	if !ok && from != "" {
		return nil, "", status.Error(codes.Aborted, "starting_token is not valid")
	}
	if req.GetMaxEntries() < 0 {
		return nil, "", status.Error(codes.InvalidArgument, "max_entries is negative")
	}
	names, err := list(dir)
	if err != nil {
		return nil, "", err
	}
	for i, name := range names {
		names[i] = digest(name) + "/" + name
	}
	slices.Sort(names)
	start, _ := slices.BinarySearch(names, from)
	for _, entry := range names[start:] {
		position, name, _ := strings.Cut(entry, "/")
		record, err := load[T](filepath.Join(dir, name))
		switch {
		case err != nil:
			return nil, "", err
		case record == nil || !keep(record):
		case len(records) > 0 && len(records) == int(req.GetMaxEntries()):
			return records, tokenPrefix + position, nil
		default:
			records = append(records, record)
		}
	}
	return records, "", nil
}

func (p *plugin) ListVolumes(_ context.Context, req *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	volumes, next, err := page(p.store.path(volumeRecords), req, func(v *volume) bool { return !v.Partial })
	reply := &csi.ListVolumesResponse{NextToken: next}
	for _, v := range volumes {
		reply.Entries = append(reply.Entries, &csi.ListVolumesResponse_Entry{
			Volume: v.toCSI(),
			Status: &csi.ListVolumesResponse_VolumeStatus{PublishedNodeIds: v.attachedNodes()},
		})
	}
	return reply, err
}

func (p *plugin) ListSnapshots(_ context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	id, volumeID := req.GetSnapshotId(), req.GetSourceVolumeId()
	snapshots, next, err := page(p.store.path(snapshotRecords), req, func(s *snapshot) bool {
		return (id == "" || id == s.ID) && (volumeID == "" || volumeID == s.VolumeID)
	})
	reply := &csi.ListSnapshotsResponse{NextToken: next}
	for _, s := range snapshots {
		reply.Entries = append(reply.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: s.toCSI()})
	}
	return reply, err
}
