package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func declare(specs ...structs.SnapshotSpec) *structs.RegisterSnapshots {
	return &structs.RegisterSnapshots{Snapshots: specs}
}

func snapshotClass(change func(*structs.Class)) *structs.RegisterClass {
	class := structs.Class{ID: "offsite", Kind: structs.ClassForSnapshots, Plugin: "disk", Parameters: tier("cold")}
	change(&class)
	return &structs.RegisterClass{Class: class}
}

func dropSnapshot(id structs.SnapshotID, destroy bool) *structs.DeleteSnapshot {
	return &structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: id}, Destroy: destroy}
}

func TestDeclaredSnapshotIsTakenOnceInAnyOrder(t *testing.T) {
	commands := map[rune]structs.Command{
		'c': snapshotClass(func(*structs.Class) {}), 'v': register(newDisk("data")),
		's': declare(structs.SnapshotSpec{ID: "monday", Volume: "data", Class: "offsite"}),
	}
	for _, order := range []string{"cvs", "csv", "vcs", "vsc", "scv", "svc"} {
		c := newCluster(t)
		for _, step := range order {
			if s := c.snapshot("monday"); s != nil {
				equal(t, s.State, structs.SnapshotPending)
			}
			c.do(commands[step])
			c.settle()
		}
		s := c.snapshot("monday")
		equal(t, s.State, structs.SnapshotReady)
		equal(t, s.VolumeExternalID, c.volume("data").Status.ExternalID)
		equal(t, s.Parameters, tier("cold"))
		c.ignores(commands['c'], commands['v'], commands['s'])
	}
}

func TestTakenSnapshotRefusesWhatWouldChangeItsData(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"))
	c.do(declare(structs.SnapshotSpec{ID: "monday", Volume: "mistyped"}), declare(structs.SnapshotSpec{ID: "monday", Volume: "data"}))
	c.settle()
	for what, spec := range map[string]structs.SnapshotSpec{
		"volumes":     {ID: "monday", Volume: "logs"},
		"class":       {ID: "monday", Volume: "data", Class: "offsite"},
		"parameters":  {ID: "monday", Volume: "data", Parameters: tier("hot")},
		"plugin":      {ID: "monday", Volume: "data", Plugin: "nfs"},
		"external ID": {ID: "monday", Plugin: "disk", ExternalID: "another"},
	} {
		c.fails(declare(spec), structs.ErrConflict, "can't change its "+what)
	}
	c.do(declare(structs.SnapshotSpec{ID: "monday", Volume: "data", Reclaim: structs.ReclaimRetain}), dropSnapshot("monday", false))
	equal(t, c.snapshot("monday"), nil)
}

func TestSnapshotTakesItsPluginsDefaultClassAndThatClassesNewSecrets(t *testing.T) {
	named := func(name string) *structs.RegisterClass {
		return snapshotClass(func(c *structs.Class) {
			c.Default = true
			c.Secrets.Refs = map[structs.SecretUse]structs.SecretRef{structs.SecretForSnapshot: {Namespace: "${volumesnapshot.namespace}", Name: name}}
		})
	}
	c := newCluster(t, withPassword(disk("data"), "volume's"), with(disk("share"), func(s *structs.VolumeSpec) { s.Plugin = "nfs" }))
	c.do(named("old"), declare(structs.SnapshotSpec{ID: "monday", Volume: "data"}, structs.SnapshotSpec{ID: "other", Volume: "share"}))
	equal(t, c.snapshot("other").Class, "")
	c.fails(declare(structs.SnapshotSpec{ID: "wrong", Volume: "share", Class: "offsite"}), structs.ErrConflict, `is for plugin "disk"`)
	c.settle()
	c.do(dropSnapshot("monday", false))
	c.reports("", named("key-${volumesnapshot.name}"))
	equal(t, c.snapshot("monday").Secrets, structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{
		structs.SecretForSnapshot: {Namespace: "default", Name: "key-monday"},
	}})
	c.reports("for new snapshots only", snapshotClass(func(c *structs.Class) { c.Parameters = nil }))
}

func TestRetriedSnapshotKeepsItsClass(t *testing.T) {
	spec := declare(structs.SnapshotSpec{ID: "monday", Volume: "data", Class: "offsite"})
	for _, retry := range []structs.Command{spec, &structs.CreateSnapshot{Volume: key("data"), ID: "monday"}} {
		c := newCluster(t, disk("data"))
		c.do(snapshotClass(func(*structs.Class) {}), spec)
		c.do(&structs.FailSnapshot{Snapshot: c.snapshot("monday").Ref(), State: structs.SnapshotCreating, Failure: broken("no such tier", true)},
			snapshotClass(func(c *structs.Class) { c.Parameters = tier("corrected") }), retry)
		equal(t, c.snapshot("monday").Parameters, tier("corrected"))
		equal(t, c.snapshot("monday").Failure, nil)
	}
}

func TestImportedDataIsDeletedOnlyOnRequestAndUnderItsLastName(t *testing.T) {
	c := newCluster(t, with(newDisk("copy"), func(s *structs.VolumeSpec) { s.Source.Snapshot = "golden" }))
	named := func(id structs.SnapshotID) structs.Command {
		return declare(structs.SnapshotSpec{ID: id, Plugin: "disk", ExternalID: "snap-1"})
	}
	c.do(named("golden"), named("twin"))
	equal(t, c.Snapshot().Creatable(c.volume("copy")), false)
	c.settle()
	equal(t, c.volume("copy").Status.Source.ExternalSnapshot, "snap-1")

	c.fails(dropSnapshot("golden", true), structs.ErrInUse, `same data as snapshot "twin"`)
	c.do(dropSnapshot("twin", false), dropSnapshot("golden", true))
	equal(t, c.snapshot("twin"), nil)
	equal(t, c.snapshot("golden").State, structs.SnapshotDeleting)
	c.fails(named("late"), structs.ErrInUse, "is being deleted")
}

func TestGroupWaitsForAllItsVolumesAndEndsAsAWhole(t *testing.T) {
	c := newCluster(t, disk("data"), with(newDisk("copy"), func(s *structs.VolumeSpec) { s.Source.Snapshot = "nightly-logs" }))
	group := declare(structs.SnapshotSpec{ID: "nightly", Volumes: []structs.VolumeID{"logs", "data"}})
	c.do(group)
	equal(t, c.snapshot("nightly").State, structs.SnapshotPending)
	c.do(register(disk("logs")))
	c.fails(&structs.DeleteVolume{Volume: key("logs")}, structs.ErrInUse, "is being taken")

	partial := groupStep(c.Snapshot(), c.snapshot("nightly"))
	partial.Members = partial.Members[:1]
	c.fails(partial, structs.ErrInvalid, `no snapshot of volume "logs"`)
	c.settle()
	equal(t, c.volume("copy").Status.Source.ExternalSnapshot, "snap-nightly-logs")
	c.ignores(group)

	c.fails(dropSnapshot("nightly-data", false), structs.ErrConflict, "is part of group snapshot")
	c.do(dropSnapshot("nightly", false))
	c.settle()
	equal(t, c.snapshot("nightly-data"), nil)
}

func TestGroupThatOneCallCannotTakeIsRefused(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"), with(disk("share"), func(s *structs.VolumeSpec) { s.Plugin = "nfs" }))
	c.fails(declare(structs.SnapshotSpec{ID: "all", Volumes: []structs.VolumeID{"data", "share"}}), structs.ErrConflict, "plugins or nodes differ")
	c.do(&structs.CreateSnapshot{Volume: key("logs"), ID: "all-logs"})
	c.fails(declare(structs.SnapshotSpec{ID: "all", Volumes: []structs.VolumeID{"data", "logs"}}), structs.ErrConflict, `needs the name "all-logs"`)
}
