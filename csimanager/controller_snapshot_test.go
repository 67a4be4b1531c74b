//go:build linux

package csimanager_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const (
	createGroupCall csifault.Method = "CreateVolumeGroupSnapshot"
	deleteGroupCall csifault.Method = "DeleteVolumeGroupSnapshot"
)

// newSnapshotRig has the volumes "data" and "logs", each with a file that holds its name.
func newSnapshotRig(t *testing.T, cfg localplugin.Config) *controlRig {
	r := newChangeRig(t)
	r.addHost("a", cfg)
	r.lead(impatient())
	for _, id := range []structs.VolumeID{"data", "logs"} {
		r.register(diskSpec(id, structs.SingleNodeWriter))
		r.must(os.WriteFile(r.fileOf(id), []byte(id), 0o600))
	}
	return r
}

func (r *controlRig) fileOf(id structs.VolumeID) string {
	return filepath.Join(r.dir, "root", "volumes", string(r.settle().Volume(diskKey(id)).Status.ExternalID), "file")
}

// declare returns the snapshot once it is ready or has failed.
func (r *controlRig) declare(spec structs.SnapshotSpec) *structs.VolumeSnapshot {
	r.t.Helper()
	r.do(&structs.RegisterSnapshots{Snapshots: []structs.SnapshotSpec{spec}})
	return r.await("the snapshot is ready or fails", func(s *state.Snapshot) bool {
		now := s.VolumeSnapshot(spec.Key())
		return now.State == structs.SnapshotReady || now.Failure != nil
	}).VolumeSnapshot(spec.Key())
}

func (r *controlRig) wantRestored(from structs.SnapshotID, want string) {
	r.t.Helper()
	spec := diskSpec("from-"+structs.VolumeID(from), structs.SingleNodeWriter)
	spec.Source.Snapshot = from
	r.register(spec)
	if got, err := os.ReadFile(r.fileOf(spec.ID)); string(got) != want {
		r.t.Errorf("snapshot %s holds %q (%v), want %q", from, got, err, want)
	}
}

func TestGroupIsTakenOnceRestoredByMemberAndDeletedWhole(t *testing.T) {
	r := newSnapshotRig(t, localplugin.Config{})
	r.hosts["a"].On(createGroupCall, 1, csifault.DropReply())
	r.hosts["a"].On(deleteGroupCall, 1, csifault.DropReply())
	group := r.declare(structs.SnapshotSpec{ID: "nightly", Volumes: []structs.VolumeID{"logs", "data"}})
	r.must(os.WriteFile(r.fileOf("logs"), []byte("later"), 0o600))
	r.wantStored(2, 2)
	r.wantRestored("nightly-data", "data")
	r.wantRestored("nightly-logs", "logs")

	r.do(&structs.DeleteSnapshot{Snapshot: group.Key})
	r.settle()
	r.wantStored(4, 0)
	if calls := r.calls.Calls(csifault.CreateSnapshot, csifault.DeleteSnapshot); len(calls) > 0 {
		t.Errorf("members were handled one by one: %v", calls)
	}
}

func TestGroupFailsWhereThePluginCannotTakeItAtOneMoment(t *testing.T) {
	r := newSnapshotRig(t, localplugin.Config{Disable: localplugin.GroupSnapshots})
	group := r.declare(structs.SnapshotSpec{ID: "nightly", Volumes: []structs.VolumeID{"logs", "data"}})
	if f := group.Failure; f == nil || !f.Final || !strings.Contains(f.Message, "take a snapshot of each volume") {
		t.Errorf("got the failure %v", f)
	}
	r.do(&structs.DeleteSnapshot{Snapshot: group.Key})
	r.settle()
	r.wantStored(2, 0)
}

func TestImportedSnapshotIsRestoredAndKeptUnlessDestroyed(t *testing.T) {
	for name, cfg := range map[string]localplugin.Config{"listed": {}, "unlisted": {Disable: localplugin.Listing}} {
		t.Run(name, func(t *testing.T) {
			r := newSnapshotRig(t, cfg)
			taken := r.declare(structs.SnapshotSpec{ID: "monday", Volume: "data", Reclaim: structs.ReclaimRetain})
			r.do(&structs.DeleteSnapshot{Snapshot: taken.Key})
			golden := structs.SnapshotSpec{ID: "golden", Plugin: "disk", ExternalID: taken.ExternalID}
			r.declare(golden)
			r.do(&structs.DeleteSnapshot{Snapshot: golden.Key()})
			r.declare(golden)
			r.wantRestored("golden", "data")
			r.do(&structs.DeleteSnapshot{Snapshot: golden.Key(), Destroy: true})
			r.settle()
			r.wantStored(3, 0)
		})
	}
}

func TestImportOfASnapshotThatTheStorageLacksFails(t *testing.T) {
	r := newSnapshotRig(t, localplugin.Config{})
	if f := r.declare(structs.SnapshotSpec{ID: "golden", Plugin: "disk", ExternalID: "mistyped"}).Failure; f == nil || !strings.Contains(f.Message, "has no snapshot") {
		t.Errorf("got the failure %v", f)
	}
}

func TestSnapshotIsNamedToThePluginOnRequestOrForATemplate(t *testing.T) {
	r := newSnapshotRig(t, localplugin.Config{})
	names := func(object string, s *structs.VolumeSnapshot) map[string]string {
		key := "csi.storage.k8s.io/" + object
		return map[string]string{key + "/name": string(s.Key.ID), key + "/namespace": "default", key + "content/name": s.CreateName}
	}
	r.declare(structs.SnapshotSpec{ID: "plain", Volume: "data"})
	if got := lastRequest[*csi.CreateSnapshotRequest](r, csifault.CreateSnapshot).GetParameters(); len(got) > 0 {
		t.Errorf("a plain snapshot got %v", got)
	}

	tag := map[string]string{"tag": "name={{ .VolumeSnapshotName }}"}
	want := names("volumesnapshot", r.declare(structs.SnapshotSpec{ID: "tagged", Volume: "data", Parameters: tag}))
	maps.Copy(want, tag)
	if got := lastRequest[*csi.CreateSnapshotRequest](r, csifault.CreateSnapshot).GetParameters(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	r.do(&structs.RegisterClass{Class: structs.Class{
		ID: "all", Kind: structs.ClassForGroupSnapshots, Plugin: "disk", Default: true, SendMetadata: true,
		Secrets: secretNamed(structs.SecretForSnapshot, "key-${volumegroupsnapshot.name}"),
	}})
	want = names("volumegroupsnapshot", r.declare(structs.SnapshotSpec{ID: "nightly", Volumes: []structs.VolumeID{"data", "logs"}}))
	got := lastRequest[*csi.CreateVolumeGroupSnapshotRequest](r, createGroupCall)
	if !maps.Equal(got.GetParameters(), want) || got.GetSecrets()["token"] != "key-nightly" {
		t.Errorf("got %v, want %v and the class's secret", got, want)
	}
}
