package state

import (
	"iter"
	"maps"
	"slices"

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
	old, next := t.Disk(spec.ID), &structs.Disk{Spec: spec, State: structs.DiskAvailable}
	switch {
	case old == nil:
	case slices.Equal(storageKey(&old.Spec.Volume), storageKey(&spec.Volume)):
		next.State, next.Volume, next.Request = old.State, old.Volume, old.Request
	case old.State != structs.DiskAvailable:
		return structs.Errorf(structs.ErrInUse, "disk %s is %s, and can't change its plugin, external ID or node", spec.ID, old.State)
	}
	// Only the news counts, so that the same spec again doesn't undo a reuse.
	if spec.Released && next.State == structs.DiskAvailable && (old == nil || !old.Spec.Released || !slices.Equal(storageKey(&old.Spec.Volume), storageKey(&spec.Volume))) {
		next.State, next.Volume, next.Request = structs.DiskReleased, structs.VolumeKey{}, nil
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
	v := t.Volume(next.Volume)
	if reserved := spec.ReservedFor; reserved.ID != "" && reserved != v.Key() {
		return structs.Errorf(structs.ErrInUse, "disk %s is bound to volume %s, and can't be reserved for volume %s", spec.ID, v.Key(), reserved)
	}
	if v.Status.Unnamed || v.Status.State == structs.VolumeDeleting {
		return nil
	}
	bound := boundSpec(next, requestOf(next, v))
	// The volume may have grown since, and an unchanged size is no wish to shrink it.
	if old != nil && old.Spec.Volume.Capacity == spec.Volume.Capacity || spec.Volume.Capacity.MinBytes < v.Status.CapacityBytes {
		bound.Capacity = v.Spec.Capacity
	}
	return t.updateVolume(v, bound)
}

// volumeOn returns the volume that uses a disk's storage without being bound to a
// registered disk, as one does that was registered or created before the disk was.
func (s *Snapshot) volumeOn(d *structs.Disk) *structs.Volume {
	for v := range volumes.scan(s.tx, byDisk, storageKey(&d.Spec.Volume)) {
		if v.Status.Disk == "" && s.mayAdopt(v, d) {
			return v
		}
	}
	return nil
}

// adoptDisk is the converse: it binds a new volume to the registered disk whose storage
// it names, which could otherwise go to another volume with the data on it.
func (t *txn) adoptDisk(v *structs.Volume) {
	for d := range disks.scan(t.tx, byDisk, diskKey(v)) {
		if d.State != structs.DiskBound && t.mayAdopt(v, d) {
			v.Status.Disk = d.Spec.ID
			t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskBound, Volume: v.Key()})
			return
		}
	}
}

// mayAdopt leaves a disk alone that is to be a second name for the volume's share. An ID
// that the plugin made names one disk, whichever part of its context a spec repeats.
func (s *Snapshot) mayAdopt(v *structs.Volume, d *structs.Disk) bool {
	meantFor := d.Spec.ReservedFor
	if waiting := firstOf(volumes.scan(s.tx, byWaiting, waitingFor(d.Spec.ID, ""))); meantFor.ID == "" && waiting != nil {
		meantFor = waiting.Key()
	}
	return (v.Status.CreateName != "" || sameContext(v.Status.Context, d.Spec.Volume.Context)) &&
		(meantFor.ID == "" || meantFor.Namespace == v.Spec.Namespace)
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

// releaseDisk follows the end of a disk's volume. If the plugin was told to delete the
// storage, there is nothing left to offer.
func (t *txn) releaseDisk(v *structs.Volume) {
	d := t.Disk(v.Status.Disk)
	if v.Status.State == structs.VolumeDeleting {
		t.putDisk(d, nil)
		return
	}
	next := changed(d, func(d *structs.Disk) { d.State = structs.DiskReleased })
	if d.Spec.Reusable {
		next.State = structs.DiskAvailable
	}
	t.putDisk(d, next)
	t.freedDisks = append(t.freedDisks, d.Spec.ID)
}

// distrustFreeDisks follows a restore. A disk that was available at the time of the backup
// may have been given somebody's data since.
func (t *txn) distrustFreeDisks() {
	for d := range t.Disks() {
		if d.State == structs.DiskAvailable && !d.Spec.Reusable {
			t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskReleased})
		}
	}
}

// putDisk takes a row before and after a change; either may be nil.
func (t *txn) putDisk(old, next *structs.Disk) {
	if next != nil {
		disks.put(t.tx, next)
	} else {
		disks.drop(t.tx, old)
	}
	t.indexDisk(old, next)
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
