package state

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// Disk returns a registered disk.
func (s *Snapshot) Disk(id structs.DiskID) *structs.Disk { return disks.get(s.tx, keyOf(string(id))) }

// Disks yields all registered disks, by ID.
func (s *Snapshot) Disks() iter.Seq[*structs.Disk] { return disks.all(s.tx) }

func (t *txn) existingDisk(id structs.DiskID) (*structs.Disk, error) {
	if d := t.Disk(id); d != nil {
		return d, nil
	}
	return nil, structs.Errorf(structs.ErrNotFound, "disk %s isn't registered", id)
}

func (t *txn) registerDisks(c *structs.RegisterDisks) error {
	var offered []structs.DiskID
	for _, spec := range c.Disks {
		spec.Volume.Namespace, spec.Volume.ID, spec.Volume.Name = "", "", ""
		spec.Volume, spec.Labels = spec.Volume.Normalized(), maps.Clone(spec.Labels)
		if spec.ReservedFor.Namespace = spec.ReservedFor.Namespace.OrDefault(); spec.ReservedFor.ID == "" {
			spec.ReservedFor = structs.VolumeKey{}
		}
		if err := t.registerDisk(spec); err != nil {
			return err
		}
		offered = append(offered, spec.ID)
	}
	return t.offerDisks(offered...)
}

func (t *txn) registerDisk(spec structs.DiskSpec) error {
	if err := t.fillAttributes(&spec.Volume); err != nil {
		return err
	}
	old, next := t.Disk(spec.ID), &structs.Disk{Spec: spec, State: structs.DiskAvailable}
	known := old != nil && slices.Equal(storageKey(&old.Spec.Volume), storageKey(&spec.Volume))
	switch {
	case known:
		next.State, next.Volume, next.Request = old.State, old.Volume, old.Request
	case old != nil && old.State != structs.DiskAvailable:
		return structs.Errorf(structs.ErrInUse, "disk %s is %s, and can't change its plugin, external ID or node", spec.ID, old.State)
	default:
		if err := t.inheritState(next); err != nil {
			return err
		}
	}
	// Only the news counts, so that the same spec again doesn't undo a reuse.
	if spec.Released && next.State == structs.DiskAvailable && (!known || !old.Spec.Released) {
		next.State, next.Volume, next.Request = structs.DiskReleased, structs.VolumeKey{}, nil
	}
	if v := t.Volume(next.Volume); next.State == structs.DiskBound && next.Request == nil && isForSecondName(v, spec.ReservedFor, next) {
		// The volume had the share before the disk came, and the operator says that it is another's.
		next.State, next.Volume = structs.DiskAvailable, structs.VolumeKey{}
		t.putVolumeQuietly(changed(v, func(v *structs.Volume) { v.Status.Disk = "" }))
	}
	if next.State != structs.DiskBound {
		if v := t.volumeOn(next); v != nil {
			next.State, next.Volume, next.Request = structs.DiskBound, v.Key(), nil
			t.putVolumeQuietly(changed(v, func(v *structs.Volume) { v.Status.Disk = spec.ID }))
		}
	}
	t.putDisk(old, next)
	if next.State != structs.DiskBound {
		return nil
	}
	return t.updateBoundVolume(old, next)
}

// inheritState keeps a new ID for old storage from making it look empty.
func (s *Snapshot) inheritState(d *structs.Disk) error {
	storage := storageKey(&d.Spec.Volume)
	for _, v := range s.twinsIn(storage, twinsMadeOrDeleting(storage)) {
		if v.Status.State == structs.VolumeDeleting {
			return structs.Errorf(structs.ErrInUse, "disk %s is the storage of volume %s, which is being deleted", d.Spec.ID, v.Key())
		}
	}
	for _, twin := range s.disksAlike(storage, d.Spec.Volume.Context) {
		if twin.State == structs.DiskReleased && holdsDataOf(d, &twin.Spec.Volume, twin.Spec.Volume.Context) {
			d.State, d.Volume, d.Request = structs.DiskReleased, twin.Volume, twin.Request
		}
	}
	return nil
}

// holdsDataOf reports whether a disk on the storage of another disk or volume has data
// of that one's which is not meant for others.
func holdsDataOf(d *structs.Disk, other *structs.VolumeSpec, context map[string]string) bool {
	return !d.Spec.Reusable && sameContext(d.Spec.Volume.Context, context) && !mayShare(&d.Spec.Volume, other)
}

func (t *txn) updateBoundVolume(old, d *structs.Disk) error {
	v, spec := t.Volume(d.Volume), &d.Spec
	if err := checkReservation(d, v); err != nil {
		return err
	}
	if v.Status.Unnamed || v.Status.State == structs.VolumeDeleting && old != nil && old.Spec.Volume.Equal(&spec.Volume) {
		return nil
	}
	bound := boundSpec(d, requestOf(d, v))
	// The volume may have grown since, and an unchanged size is no wish to shrink it.
	if old != nil && old.Spec.Volume.Capacity == spec.Volume.Capacity || spec.Volume.Capacity.MinBytes < v.Status.CapacityBytes {
		bound.Capacity = v.Spec.Capacity
	}
	return t.withinQuota(v.Key(), func() error { return t.updateVolume(v, bound) })
}

func checkReservation(d *structs.Disk, v *structs.Volume) error {
	if reserved := d.Spec.ReservedFor; reserved.ID != "" && reserved != v.Key() {
		return structs.Errorf(structs.ErrInUse, "disk %s can't be both the storage of volume %s and reserved for volume %s", d.Spec.ID, v.Key(), reserved)
	}
	return nil
}

// volumeOn returns the volume that uses a disk's storage without being bound to a
// registered disk, as one does that was registered or created before the disk was.
func (s *Snapshot) volumeOn(d *structs.Disk) *structs.Volume {
	for _, v := range s.volumesAlike(&d.Spec.Volume) {
		if v.Status.Disk == "" && s.mayAdopt(v, d) {
			return v
		}
	}
	return nil
}

// adoptDisk is the converse: it binds a new volume to the registered disk whose storage
// it names, which could otherwise go to another volume with the data on it.
func (t *txn) adoptDisk(v *structs.Volume) error {
	var found *structs.Disk
	for _, d := range t.disksAlike(diskKey(v), v.Status.Context) {
		if d.State != structs.DiskBound && t.mayAdopt(v, d) && (found == nil || d.Spec.ReservedFor == v.Key()) {
			found = d
		}
	}
	if found == nil {
		return nil
	}
	v.Status.Disk = found.Spec.ID
	t.putDisk(found, &structs.Disk{Spec: found.Spec, State: structs.DiskBound, Volume: v.Key()})
	return checkReservation(found, v)
}

// mayAdopt leaves a disk alone that is to be a second name for the volume's share. An ID
// that the plugin made names one disk, whichever part of its context a spec repeats.
func (s *Snapshot) mayAdopt(v *structs.Volume, d *structs.Disk) bool {
	meantFor := d.Spec.ReservedFor
	if waiting := volumes.firstWith(s.tx, byWaiting, waitingForDisk(d.Spec.ID)); meantFor.ID == "" && waiting != nil {
		meantFor = waiting.Key()
	}
	return (v.Status.CreateName != "" || sameContext(v.Status.Context, d.Spec.Volume.Context)) && !isForSecondName(v, meantFor, d)
}

func isForSecondName(v *structs.Volume, meantFor structs.VolumeKey, d *structs.Disk) bool {
	return meantFor.ID != "" && meantFor.Namespace != v.Spec.Namespace && mayShare(&v.Spec, &d.Spec.Volume)
}

// otherDiskOn returns a registered disk that deleting a volume's storage would destroy too.
func (s *Snapshot) otherDiskOn(v *structs.Volume) *structs.Disk {
	if v.Status.ExternalID == "" {
		return nil
	}
	for d := range disks.scan(s.tx, byDisk, diskKey(v)) {
		if d.Spec.ID != v.Status.Disk {
			return d
		}
	}
	return nil
}

// checkNotRegistered refuses a disk that a plugin gives out as new, and that is an operator's.
func (s *Snapshot) checkNotRegistered(v *structs.Volume) error {
	for _, d := range s.disksAlike(diskKey(v), v.Status.Context) {
		if d.Spec.ID != v.Status.Disk && sameContext(v.Status.Context, d.Spec.Volume.Context) {
			return structs.Errorf(structs.ErrConflict, "volume %s is the same disk as disk %s: both are %q of plugin %q",
				v.Key(), d.Spec.ID, v.Status.ExternalID, v.Spec.Plugin)
		}
	}
	return nil
}

func (t *txn) deregisterDisk(c *structs.DeregisterDisk) error {
	d, err := t.existingDisk(c.Disk)
	if err != nil {
		return err
	}
	if d.State == structs.DiskBound {
		return structs.Errorf(structs.ErrInUse, "disk %s is bound to volume %s; delete that first", c.Disk, d.Volume)
	}
	t.putDisk(d, nil)
	return nil
}

func (t *txn) reuseDisk(c *structs.ReuseDisk) error {
	d, err := t.existingDisk(c.Disk)
	if err != nil {
		return err
	}
	if d.State == structs.DiskBound {
		return structs.Errorf(structs.ErrInUse, "disk %s is bound to volume %s; delete that first", c.Disk, d.Volume)
	}
	t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskAvailable})
	return t.offerDisks(c.Disk)
}

// releaseDisks follows the end of a volume. If the plugin was told to delete the storage,
// there is nothing left to offer.
func (t *txn) releaseDisks(v *structs.Volume) {
	if v.Status.ExternalID == "" {
		return
	}
	affected := t.disksAlike(diskKey(v), v.Status.Context)
	if own := t.Disk(v.Status.Disk); own != nil && !slices.Contains(affected, own) {
		affected = append(affected, own)
	}
	for _, d := range affected {
		own := d.Spec.ID == v.Status.Disk
		switch {
		case own && v.Status.State == structs.VolumeDeleting:
			t.putDisk(d, nil)
		case own && d.Spec.Reusable:
			t.putDisk(d, changed(d, func(d *structs.Disk) { d.State = structs.DiskAvailable }))
		case own:
			t.putDisk(d, changed(d, func(d *structs.Disk) { d.State = structs.DiskReleased }))
		case d.State == structs.DiskAvailable && holdsDataOf(d, &v.Spec, v.Status.Context):
			t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskReleased, Volume: v.Key()})
		}
		t.freedDisks = append(t.freedDisks, d.Spec.ID)
	}
}

// distrustFreeDisks follows a restore. A disk that was available at the time of the backup
// may have been given somebody's data since: anybody's, unless it was reserved.
func (t *txn) distrustFreeDisks() {
	for d := range t.Disks() {
		if d.State == structs.DiskAvailable && !d.Spec.Reusable {
			t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskReleased, Volume: d.Spec.ReservedFor})
		}
	}
}

// putDisk takes a row before and after a change; either may be nil.
func (t *txn) putDisk(old, next *structs.Disk) {
	if next != nil {
		next = t.versionedDisk(old, next)
		disks.put(t.tx, next)
	} else {
		disks.drop(t.tx, old)
	}
	t.indexDisk(old, next)
	t.noteWork(change.Key{Kind: change.Disks})
	// A request that was refused for the disk that it would have got may do with the next.
	if isFree(old) && !reflect.DeepEqual(old, next) {
		t.wake(freeDiskTopic(old.Spec.Volume.Class))
	}
}

// diskProblem says which rule between a disk and its volume is broken, or returns "".
func (s *Snapshot) diskProblem(d *structs.Disk) string {
	switch v := s.Volume(d.Volume); {
	case !oneOf(d.State, structs.DiskAvailable, structs.DiskBound, structs.DiskReleased):
		return "is in an unknown state"
	case d.State != structs.DiskBound:
	case v == nil || v.Status.Disk != d.Spec.ID:
		return "is bound to a volume that doesn't have it"
	case !slices.Equal(diskKey(v), storageKey(&d.Spec.Volume)):
		return "is not the storage that its volume uses"
	}
	return ""
}
