//go:build linux

package localplugin

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
)

func (h *host) snapshotGroup(name string, disks ...disk) (id string, members []string, err error) {
	req := &csi.CreateVolumeGroupSnapshotRequest{Name: name}
	for _, d := range disks {
		req.SourceVolumeIds = append(req.SourceVolumeIds, d.id)
	}
	reply, err := h.CreateVolumeGroupSnapshot(h.t.Context(), req)
	for _, s := range reply.GetGroupSnapshot().GetSnapshots() {
		members = append(members, s.GetSnapshotId())
	}
	return reply.GetGroupSnapshot().GetGroupSnapshotId(), members, err
}

func (h *host) countSnapshots() int {
	h.t.Helper()
	reply, err := h.ListSnapshots(h.t.Context(), &csi.ListSnapshotsRequest{})
	must(h.t, err)
	return len(reply.GetEntries())
}

func TestGroupSnapshotIsTakenAndDeletedWhole(t *testing.T) {
	a := newCloud(t).start("a", Config{})
	data, log := a.create("data", files(singleNodeWriter)), a.create("log", files(singleNodeWriter))
	must(t, write(a.store().volumeContent(data.id).files, "kept"), write(a.store().volumeContent(log.id).files, "kept"))

	_, _, err := a.snapshotGroup("broken", data, disk{id: "zz"})
	wantCode(t, codes.NotFound, err)
	if n := a.countSnapshots(); n != 0 {
		t.Errorf("a failed group left %d snapshots", n)
	}

	id, members, err := a.snapshotGroup("nightly", data, log)
	must(t, err)
	if again, _, err := a.snapshotGroup("nightly", log, data); again != id || len(members) != 2 {
		t.Fatalf("got the members %q, and %q (%v) for a repeat of %q", members, again, err, id)
	}
	_, _, err = a.snapshotGroup("nightly", data)
	wantCode(t, codes.AlreadyExists, err)
	for _, member := range members {
		wantText(t, a.store().snapshotContent(member).files, "kept")
	}

	remove := func(members ...string) error {
		return errOf(a.DeleteVolumeGroupSnapshot(t.Context(), &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: id, SnapshotIds: members}))
	}
	wantCode(t, codes.InvalidArgument, errOf(a.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: members[0]})))
	wantCode(t, codes.InvalidArgument, remove(members[0]))
	must(t, remove(members...), remove(members...))
	if n := a.countSnapshots(); n != 0 {
		t.Errorf("%d snapshots are left", n)
	}
}
