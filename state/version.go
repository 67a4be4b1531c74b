package state

import (
	"fmt"
	"maps"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// newVersion returns the version of whatever the entry changes. It is the entry's index,
// so it needs no counter and is never reused. A restore may repeat indexes, which the
// epoch then sets apart.
func (t *txn) newVersion() structs.Version {
	if !t.hasVersions() {
		return 0
	}
	return structs.Version(t.epoch) + structs.Version(t.entry.Index)
}

// versionedVolume returns next with the version that it is to be stored under. That moves
// with what an operator can write, and not with the steps of a controller or a claim.
func (t *txn) versionedVolume(next *structs.Volume) *structs.Volume {
	if !t.hasVersions() {
		return next
	}
	version := t.newVersion()
	if old := t.Volume(next.Key()); old != nil && old.Status.Version != 0 && old.Status.Generation == next.Status.Generation &&
		old.Status.Paused == next.Status.Paused && ending(old) == ending(next) && old.Spec.Equal(&next.Spec) {
		version = old.Status.Version
	}
	if next.Status.Version == version {
		return next
	}
	return changed(next, func(v *structs.Volume) { v.Status.Version = version })
}

func ending(v *structs.Volume) bool {
	return v.Status.State == structs.VolumeDeleting || v.Status.Unnamed
}

// putClass stores a class under a new version, unless it is the same as before.
func (t *txn) putClass(class *structs.Class) {
	version := t.newVersion()
	if old := t.ClassOfKind(class.Kind, class.ID); old != nil && old.Version != 0 && sameClass(old, class) {
		version = old.Version
	}
	classes.put(t.tx, changed(class, func(c *structs.Class) { c.Version = version }))
	t.noteWork(change.OfClass(class.ID))
}

// sameClass compares the volumes that two classes make, since a spec knows that an empty
// list is the same as none, which a replica that has loaded a snapshot can't tell apart.
func sameClass(a, b *structs.Class) bool {
	x, y := a.Fill(structs.VolumeSpec{}), b.Fill(structs.VolumeSpec{})
	return a.Default == b.Default && a.Static == b.Static && x.Equal(&y) && sameSecrets(a.Secrets, b.Secrets)
}

// versionedDisk returns next with the version that it is to be stored under. That moves
// with the disk's state too: whoever reuses a disk must know whose data it holds.
func (t *txn) versionedDisk(old, next *structs.Disk) *structs.Disk {
	version := t.newVersion()
	if old != nil && old.State == next.State && old.Volume == next.Volume && sameDiskSpec(&old.Spec, &next.Spec) {
		version = old.Version
	}
	return changed(next, func(d *structs.Disk) { d.Version = version })
}

func sameDiskSpec(a, b *structs.DiskSpec) bool {
	return a.ReservedFor == b.ReservedFor && a.ReservedUID == b.ReservedUID && a.Reusable == b.Reusable && a.Released == b.Released &&
		maps.Equal(a.Labels, b.Labels) && a.Volume.Equal(&b.Volume)
}

// giveVersions gives one to each row from before there were any.
func (t *txn) giveVersions() {
	for v := range volumes.all(t.tx) {
		next := t.versionedVolume(v)
		t.indexVolume(v, next)
		volumes.put(t.tx, next)
		t.wake(VolumeTopic(v.Key()))
		t.wakeWork(change.OfVolume(v.Key()))
	}
	for class := range classes.all(t.tx) {
		t.putClass(class)
		t.wake(WorkTopic())
	}
	for a := range t.Allocations() {
		t.changeAllocation(a.Owner.ID, func(a *structs.Allocation) { a.Version = t.newVersion() })
	}
}

// checkVersions holds a command to its conditions, before any of it is applied. A request
// is held to its own when it is admitted, so that a plan fails as its commit would.
func (s *Snapshot) checkVersions(command structs.Command) error {
	switch c := command.(type) {
	case *structs.RegisterVolumes:
		return checkEach(c.IfVersions, func(i int, want *structs.Version) error { return s.checkVolume(c.Volumes[i].Key(), want) })
	case *structs.DeregisterVolume:
		return s.checkVolume(c.Volume, c.IfVersion)
	case *structs.DeleteVolume:
		return s.checkVolume(c.Volume, c.IfVersion)
	case *structs.ExpandVolume:
		return s.checkVolume(c.Volume, c.IfVersion)
	case *structs.ModifyVolume:
		return s.checkVolume(c.Volume, c.IfVersion)
	case *structs.PauseVolume:
		return s.checkVolume(c.Volume, c.IfVersion)
	case *structs.ForgetVolume:
		return s.checkVolume(c.Volume, c.IfVersion)
	case *structs.RegisterClass:
		return s.checkClass(c.Class.Kind, c.Class.ID, c.IfVersion)
	case *structs.DeregisterClass:
		return s.checkClass(c.Kind, c.Class, c.IfVersion)
	case *structs.RegisterDisks:
		return checkEach(c.IfVersions, func(i int, want *structs.Version) error { return s.checkDisk(c.Disks[i].ID, want) })
	case *structs.DeregisterDisk:
		return s.checkDisk(c.Disk, c.IfVersion)
	case *structs.ReuseDisk:
		return s.checkDisk(c.Disk, c.IfVersion)
	case *structs.Release:
		return checkEach(c.IfVersions, func(i int, want *structs.Version) error { return s.checkOwner(structs.Owner{ID: c.Owners[i]}, want) })
	}
	return nil
}

func checkEach(versions []structs.Version, check func(int, *structs.Version) error) error {
	for i := range versions {
		if err := check(i, &versions[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) checkVolume(key structs.VolumeKey, want *structs.Version) error {
	if want == nil {
		return nil
	}
	var have structs.Version
	if v := s.Volume(key); v != nil && !v.Status.Unnamed {
		have = v.Status.Version
	}
	return compareVersions("volume", key, have, *want)
}

func (s *Snapshot) checkClass(kind structs.ClassKind, id structs.ClassID, want *structs.Version) error {
	if want == nil {
		return nil
	}
	var have structs.Version
	if class := s.ClassOfKind(kind, id); class != nil {
		have = class.Version
	}
	return compareVersions("class", id, have, *want)
}

func (s *Snapshot) checkDisk(id structs.DiskID, want *structs.Version) error {
	if want == nil {
		return nil
	}
	var have structs.Version
	if d := s.Disk(id); d != nil {
		have = d.Version
	}
	return compareVersions("disk", id, have, *want)
}

func (s *Snapshot) checkOwner(owner structs.Owner, want *structs.Version) error {
	if want == nil {
		return nil
	}
	var have structs.Version
	if a := s.Allocation(owner.ID); a != nil {
		owner, have = a.Owner, a.Version
	}
	return compareVersions("allocation", owner, have, *want)
}

func compareVersions(noun string, name fmt.Stringer, have, want structs.Version) error {
	var problem string
	switch {
	case have == want:
		return nil
	case have == 0:
		problem = fmt.Sprintf("doesn't exist, and the write is for version %d", want)
	case want == 0:
		problem = fmt.Sprintf("exists already, at version %d", have)
	default:
		problem = fmt.Sprintf("has changed: it is at version %d, and the write is for version %d", have, want)
	}
	return &structs.Error{Kind: structs.ErrChanged, Message: fmt.Sprintf("%s %s %s", noun, name, problem), Version: have}
}
