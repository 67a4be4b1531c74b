package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestSnapshotOutlivesItsVolumeAndIsKeptWhileItIsRestored(t *testing.T) {
	c := newCluster(t, disk("data"), with(newDisk("copy"), func(s *structs.VolumeSpec) { s.Source.Snapshot = "monday" }))
	equal(t, c.refuses(reserve("a", "n1", "copy"), structs.CodeVolumeNotReady).Message, `volume "copy" waits for its source "monday"`)
	take, restore := &structs.CreateSnapshot{Volume: key("data"), ID: "monday"}, &structs.BeginCreate{Volume: c.volume("copy").Ref()}
	c.do(take)
	c.ignores(take)
	snapshot := c.snapshot("monday").Ref()
	c.fails(&structs.DeleteVolume{Volume: key("data")}, structs.ErrInUse, `snapshot "monday" is being taken`)

	uploading := &structs.FinishSnapshot{Snapshot: snapshot, ExternalID: "snap-1"}
	c.do(uploading)
	c.ignores(uploading)
	c.fails(restore, structs.ErrStale, "not to be created")
	c.do(&structs.FinishSnapshot{Snapshot: snapshot, ExternalID: "snap-1", Ready: true}, &structs.DeleteVolume{Volume: key("data")}, restore)
	equal(t, c.volume("copy").Status.Source, structs.ContentSource{ExternalSnapshot: "snap-1"})

	remove := &structs.DeleteSnapshot{Snapshot: snapshot.Key}
	c.fails(remove, structs.ErrInUse, `volume "copy" is being restored`)
	c.settle()
	c.ignores(&structs.FinishSnapshotDelete{Snapshot: snapshot})
	c.do(remove, &structs.FinishSnapshotDelete{Snapshot: snapshot})
	c.fails(remove, structs.ErrNotFound, `snapshot "monday" doesn't exist`)
}

func TestSnapshotNeedsAReadyVolumeAndAFreeName(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"), newDisk("unmade"))
	c.do(&structs.CreateSnapshot{Volume: key("data"), ID: "monday"})
	c.fails(&structs.CreateSnapshot{Volume: key("logs"), ID: "monday"}, structs.ErrConflict, `exists already, of volume "data"`)
	c.fails(&structs.CreateSnapshot{Volume: key("unmade"), ID: "friday"}, structs.ErrConflict, "is pending, not ready")
}

func TestSnapshotThatIsDeletedEarlyNeverBecomesReady(t *testing.T) {
	c := newCluster(t, disk("data"))
	take := &structs.CreateSnapshot{Volume: key("data"), ID: "monday"}
	c.do(take)
	old := c.snapshot("monday").Ref()
	done := &structs.FinishSnapshot{Snapshot: old, ExternalID: "snap-1", Ready: true}
	c.do(&structs.DeleteSnapshot{Snapshot: old.Key}, done)
	equal(t, []string{string(c.snapshot("monday").State), string(c.snapshot("monday").ExternalID)}, []string{"deleting", "snap-1"})

	c.do(&structs.FinishSnapshotDelete{Snapshot: old}, take)
	c.ignores(done)
}

func TestAskingAgainRetriesASnapshotThatFailedForGood(t *testing.T) {
	c := newCluster(t, disk("data"))
	take := &structs.CreateSnapshot{Volume: key("data"), ID: "monday"}
	c.do(take)
	c.do(&structs.FailSnapshot{Snapshot: c.snapshot("monday").Ref(), State: structs.SnapshotCreating, Failure: broken("quota", true)})
	equal(t, c.snapshot("monday").Failure.Message, "quota")
	c.do(take)
	equal(t, c.snapshot("monday").Failure, nil)
}

func TestOriginalIsKeptWhileItIsCloned(t *testing.T) {
	c := newCluster(t, with(newDisk("clone"), func(s *structs.VolumeSpec) { s.Source.Volume = "data" }))
	equal(t, c.Snapshot().Creatable(c.volume("clone")), false)
	c.do(register(disk("data")), &structs.BeginCreate{Volume: c.volume("clone").Ref()})
	equal(t, c.volume("clone").Status.Source, structs.ContentSource{ExternalVolume: "ext-data"})
	c.fails(&structs.DeleteVolume{Volume: key("data")}, structs.ErrInUse, `being cloned to volume "clone"`)
	c.settle()
	c.do(&structs.DeleteVolume{Volume: key("data")})
}
