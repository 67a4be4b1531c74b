package state

import "github.com/volclaim/volclaim/structs"

func (t *txn) expandVolume(c *structs.ExpandVolume) error {
	v, err := t.readyVolume(c.Volume)
	if err != nil {
		return err
	}
	v = t.firstName(v)
	if v.Status.Validation == structs.ValidationRejected {
		return structs.Errorf(structs.ErrConflict, "volume %s was rejected by its plugin: %s", c.Volume, v.Status.Failure.Message)
	}
	if c.Capacity.MinBytes < v.Status.CapacityBytes {
		return structs.Errorf(structs.ErrConflict, "volume %s has %d bytes, and can't shrink to %d",
			c.Volume, v.Status.CapacityBytes, c.Capacity.MinBytes)
	}
	return t.growVolume(v, func(v *structs.Volume) {
		if t.checksChanges() {
			rememberRegistered(v)
		}
		t.wantCapacity(&v.Status, c.Capacity, isFinal(v.Status.Failure) || t.checksChanges())
		v.Spec.Capacity, v.Status.Failure = c.Capacity, nil
	})
}

// growVolume stores a change that asks for a larger size, if the quota allows it.
func (t *txn) growVolume(v *structs.Volume, change func(*structs.Volume)) error {
	return t.withinQuota(v.Key(), func() error {
		t.putVolumeQuietly(changed(v, change))
		return nil
	})
}

// wantCapacity raises the size to expand to, or replaces it if it may be lowered. Should a
// call for the larger size have taken effect, the plugin's next answer tells the real one.
func (t *txn) wantCapacity(status *structs.VolumeStatus, want structs.CapacityRange, mayLower bool) {
	if mayLower {
		status.ExpandTo = structs.CapacityRange{}
	}
	if want.MinBytes > max(status.CapacityBytes, status.ExpandTo.MinBytes) {
		status.ExpandTo, status.Since = want, t.entry.Time
	}
}

// finishExpand records the disk's new size. If the file system must grow too, the nodes
// that write to the volume are told to do that.
func (t *txn) finishExpand(c *structs.FinishExpand) {
	v := t.volumeByRef(c.Volume)
	if v == nil || v.Status.State != structs.VolumeReady || c.CapacityBytes <= v.Status.CapacityBytes {
		return
	}
	next := changed(v, func(v *structs.Volume) { v.Status.CapacityBytes = c.CapacityBytes })
	if v.Status.Validation != structs.ValidationRejected {
		next.Status.Failure = nil
	}
	if c.CapacityBytes >= v.Status.ExpandTo.MinBytes {
		next.Status.ExpandTo = structs.CapacityRange{}
	}
	if c.OnNodes {
		next.Status.NodeExpandBytes = c.CapacityBytes
		t.changeAttachments(next, func(a *structs.Attachment) {
			if !a.ReadOnly {
				a.ExpandBytes = c.CapacityBytes
			}
		})
	} else {
		t.emit(structs.Event{Kind: structs.EventExpanded, Volume: v.Key()})
	}
	t.putVolumeQuietly(next)
}

// finishNodeExpand ends the expansion once the last node that was told to grow the file
// system has.
func (t *txn) finishNodeExpand(c *structs.FinishNodeExpand) {
	p, a := t.attachmentByRef(c.Attachment)
	if a == nil || a.ExpandBytes == 0 || c.Bytes < a.ExpandBytes {
		return
	}
	t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.ExpandBytes, a.Failure = 0, nil }))
	if t.anyIn(expandingAttachmentsOf(p.volume)) {
		return
	}
	t.putVolumeQuietly(changed(p.volume, func(v *structs.Volume) { v.Status.NodeExpandBytes = 0 }))
	t.emit(attachmentEvent(structs.EventExpanded, a))
}
