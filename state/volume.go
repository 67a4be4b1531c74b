package state

import (
	"cmp"
	"fmt"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

func (t *txn) existingVolume(k structs.VolumeKey) (*structs.Volume, error) {
	if v := t.Volume(k); v != nil && !v.Status.Unnamed {
		return v, nil
	}
	return nil, structs.Errorf(structs.ErrNotFound, "volume %s doesn't exist", k)
}

func (t *txn) readyVolume(k structs.VolumeKey) (*structs.Volume, error) {
	v, err := t.existingVolume(k)
	if err == nil && v.Status.State != structs.VolumeReady {
		return nil, structs.Errorf(structs.ErrConflict, "volume %s is %s, not ready", k, v.Status.State)
	}
	if err == nil && v.Spec.Inline {
		return nil, structs.Errorf(structs.ErrConflict, "volume %s is inline, so no controller knows it", k)
	}
	return v, err
}

// unusedVolume returns a volume that nothing depends on.
func (t *txn) unusedVolume(k structs.VolumeKey) (*structs.Volume, error) {
	v, err := t.existingVolume(k)
	if err != nil {
		return nil, err
	}
	if t.claimedByName(v) {
		return nil, structs.Errorf(structs.ErrInUse, "volume %s is %s", k, t.describeUse(v))
	}
	if clone := t.beingCreatedFrom(v.Spec.Namespace, structs.ContentSource{Volume: v.Spec.ID}); clone != nil {
		return nil, structs.Errorf(structs.ErrInUse, "volume %s is being cloned to volume %s", k, clone.Key())
	}
	for s := range volumeSnapshots.scan(t.tx, bySource, volumeKey(v.Key())) {
		if s.State != structs.SnapshotPending && s.ExternalID == "" && (s.Failure == nil || !s.Failure.Final) {
			return nil, structs.Errorf(structs.ErrInUse, "snapshot %s is being taken of volume %s", s.Key, k)
		}
	}
	return v, nil
}

func (s *Snapshot) describeUse(name *structs.Volume) string {
	v := s.firstName(name)
	usage, first := s.usageOf(v), cmp.Or(firstOf(s.claimsByName(name)), firstOf(s.claimsFrom(v, false)))
	use := fmt.Sprintf("claimed by %s on %s", s.Allocation(first.Owner).Owner, first.Node)
	if others := usage.Writers + usage.Readers - 1; others > 0 {
		use += fmt.Sprintf(" and %d more", others)
	}
	return use
}

// volumeByRef returns the volume that ref means, unless it is gone.
func (t *txn) volumeByRef(ref structs.VolumeRef) *structs.Volume {
	if v := t.Volume(ref.Key); v != nil && v.Status.Generation == ref.Generation {
		return v
	}
	return nil
}

func (t *txn) deregisterVolume(c *structs.DeregisterVolume) error {
	v, err := t.unusedVolume(c.Volume)
	if err != nil {
		return err
	}
	// A plugin that fails each create never tells the ID to delete, so an operator may give that up.
	calls := v.Status.Calls
	givenUp := calls.Begun > 0 && calls.Answered == calls.Begun
	if state := v.Status.State; state == structs.VolumeCreating && !allRefused(calls) || state == structs.VolumeDeleting && !givenUp {
		return structs.Errorf(structs.ErrInUse, "volume %s is %s, and its disk would be lost track of", c.Volume, state)
	}
	t.dropVolume(v)
	return nil
}

// deleteVolume refuses to destroy a disk that another volume uses under another context.
func (t *txn) deleteVolume(c *structs.DeleteVolume) error {
	v, err := t.unusedVolume(c.Volume)
	if err != nil {
		return err
	}
	if hasDisk(v) && destroys(v, c.Destroy) {
		for twin := range t.volumesOnDisk(diskKey(v)) {
			// One name of a share can go without its disk.
			if twin.Key() != v.Key() && (c.Destroy || !namesOfOneShare(v, twin)) {
				return structs.Errorf(structs.ErrInUse, "volume %s has the same disk as volume %s", c.Volume, twin.Key())
			}
		}
	}
	if d := t.otherDiskOn(v); d != nil && c.Destroy {
		return structs.Errorf(structs.ErrInUse, "volume %s has the same storage as disk %s; deregister that first", c.Volume, d.Spec.ID)
	}
	if err := cmp.Or(checkNotDeclared(v, c.Destroy), t.checkOwnDirectory(v, c.Destroy)); err != nil {
		return err
	}
	t.endVolume(v, c.Destroy)
	return nil
}

// destroys reports whether deleting v deletes a disk. One that was never ready
// holds no data, so retain doesn't keep it.
func destroys(v *structs.Volume, destroy bool) bool {
	if v.Status.State != structs.VolumeReady {
		return v.Status.State != structs.VolumePending && !allRefused(v.Status.Calls)
	}
	return destroy && !v.Spec.Inline || v.Status.CreateName != "" && v.Spec.Reclaim != structs.ReclaimRetain
}

// endVolume ends an unclaimed volume. Repeating it retries a delete that failed for good.
func (t *txn) endVolume(v *structs.Volume, destroy bool) {
	switch {
	case !destroys(v, destroy) || len(t.twoTwinsOf(v)) > 0 || t.otherDiskOn(v) != nil || !destroy && t.directorySharer(v) != nil:
		t.dropVolume(v)
	case v.Status.State != structs.VolumeDeleting || v.Status.Failure != nil && v.Status.Failure.Final:
		next := t.volumeInState(v, structs.VolumeDeleting)
		next.Status.Validation, next.Status.ExpandTo, next.Status.Modification = "", structs.CapacityRange{}, nil
		t.putVolume(next)
	}
}

func (t *txn) finishDelete(c *structs.FinishDelete) {
	v := t.volumeByRef(c.Volume)
	if v == nil || v.Status.State != structs.VolumeDeleting {
		return
	}
	t.dropSweeps(t.sweepsOfVolume(v.Key()), func(a *structs.Attachment) bool { return a.ExternalID == v.Status.ExternalID })
	t.dropVolume(v)
	t.emit(structs.Event{Kind: structs.EventDeleted, Volume: v.Key()})
}

func (t *txn) pauseVolume(c *structs.PauseVolume) error {
	v, err := t.existingVolume(c.Volume)
	if err == nil && v.Status.Paused != c.Paused {
		t.putVolume(changed(v, func(v *structs.Volume) { v.Status.Paused = c.Paused }))
	}
	return err
}

// volumeInState returns v at the start of a new step.
func (t *txn) volumeInState(v *structs.Volume, state structs.VolumeState) *structs.Volume {
	return changed(v, func(v *structs.Volume) { v.Status.State, v.Status.Since, v.Status.Failure = state, t.entry.Time, nil })
}

// putVolume stores a change, and wakes the requests that it may help or fail.
func (t *txn) putVolume(v *structs.Volume) {
	t.putVolumeQuietly(v)
	status := &v.Status
	// A request gains nothing from the steps of a creation, unless that fails for good.
	underWay := status.State == structs.VolumeCreating || status.State == structs.VolumeDeleting
	if !status.Paused && !underWay || status.Failure != nil && status.Failure.Final {
		t.wake(VolumeOpenedTopic(v.Key()))
	}
	if status.State == structs.VolumeReady {
		t.wakeCopiesOf(v.Spec.Namespace, structs.ContentSource{Volume: v.Spec.ID})
	}
}

// putVolumeQuietly stores a change that can't help a refused request.
func (t *txn) putVolumeQuietly(v *structs.Volume) {
	if v.Status.SameAs != nil || v.Status.Shared {
		t.noteName(v)
	}
	v = t.versionedVolume(v)
	t.indexVolume(t.Volume(v.Key()), v)
	volumes.put(t.tx, v)
	t.reviewHoldsOf(v, false)
	t.wake(VolumeTopic(v.Key()))
	t.wakeWork(change.OfVolume(v.Key()))
	if v.Status.ExternalID != "" && t.checksChanges() {
		t.updateSnapshotsOf(v)
	}
}

func (t *txn) dropVolume(v *structs.Volume) {
	if t.usageOf(v) != (structs.Usage{}) {
		// The claims are those of its second names. It goes with the last of them.
		t.unname(v)
		return
	}
	t.indexVolume(t.Volume(v.Key()), nil)
	t.reviewHoldsOf(v, true)
	volumes.drop(t.tx, v)
	t.setConditions(structs.Condition{Volume: v.Key()}, nil)
	t.leaveShare(v)
	t.releaseDisks(v)
	// A request with a template can now make the volume anew.
	t.wake(VolumeTopic(v.Key()), VolumeOpenedTopic(v.Key()))
	t.wakeWork(change.OfVolume(v.Key()))
}
