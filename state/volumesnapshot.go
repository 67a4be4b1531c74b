package state

import (
	"maps"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// createSnapshot copies all that the plugin's calls need from the volume, because a
// snapshot may outlive it. Repeating the command retries a snapshot that failed for
// good.
func (t *txn) createSnapshot(c *structs.CreateSnapshot) error {
	k := structs.SnapshotKey{Namespace: c.Volume.Namespace.OrDefault(), ID: c.ID}
	v, err := t.readyVolume(c.Volume)
	if err != nil {
		return err
	}
	metadata := t.completesCreations() && namesSnapshot(c.Parameters)
	if old := t.VolumeSnapshot(k); old != nil {
		if old.State == structs.SnapshotDeleting || old.VolumeExternalID != v.Status.ExternalID || old.Volume != v.Spec.ID || old.Group != "" {
			return structs.Errorf(structs.ErrConflict, "snapshot %s exists already, of volume %q, and is %s", k, old.Volume, old.State)
		}
		if isFinal(old.Failure) && old.Class != "" {
			// Its class's parameters, which may ask for encryption, must not be lost.
			return t.updateSnapshot(old, &structs.SnapshotSpec{ID: c.ID, Volume: old.Volume, Class: old.Class, Parameters: maps.Clone(c.Parameters)})
		}
		if isFinal(old.Failure) {
			t.putVolumeSnapshot(changed(old, func(s *structs.VolumeSnapshot) {
				if s.Parameters, s.Metadata, s.Failure = maps.Clone(c.Parameters), metadata, nil; s.SecretOrigin == "" {
					s.Secrets = v.Spec.Secrets
				}
			}))
		} else if t.checksChanges() && len(c.Parameters) > 0 && !maps.Equal(c.Parameters, old.Parameters) {
			return structs.Errorf(structs.ErrConflict, "snapshot %s exists already, with other parameters", k)
		}
		return nil
	}
	generation := t.nextGeneration()
	t.putVolumeSnapshot(&structs.VolumeSnapshot{
		Key: k, Generation: generation, State: structs.SnapshotCreating, Since: t.entry.Time,
		Volume: v.Spec.ID, VolumeExternalID: v.Status.ExternalID, Plugin: v.Spec.Plugin,
		Node: localNodeOf(v), Topologies: v.Status.Topologies, Parameters: maps.Clone(c.Parameters), Secrets: v.Spec.Secrets,
		CreateName: t.createName("volclaim-snapshot", generation), Term: t.entry.Term, Metadata: metadata,
	})
	return nil
}

// wholeVolumeSnapshot returns a snapshot that exists, and isn't a member of a group.
func (t *txn) wholeVolumeSnapshot(k structs.SnapshotKey) (*structs.VolumeSnapshot, error) {
	switch s := t.VolumeSnapshot(k); {
	case s == nil:
		return nil, structs.Errorf(structs.ErrNotFound, "snapshot %s doesn't exist", k)
	case s.Group != "":
		return nil, memberError(s)
	default:
		return s, nil
	}
}

func (t *txn) deleteSnapshot(c *structs.DeleteSnapshot) error {
	s, err := t.wholeVolumeSnapshot(c.Snapshot)
	if err != nil {
		return err
	}
	keep := keepsData(s, c.Destroy)
	for _, part := range t.partsOf(s) {
		if v := t.beingCreatedFrom(s.Key.Namespace, structs.ContentSource{Snapshot: part.Key.ID}); v != nil {
			return structs.Errorf(structs.ErrInUse, "volume %s is being restored from snapshot %s", v.Key(), part.Key)
		}
		if twin := t.snapshotTwin(part); twin != nil && t.checksChanges() {
			if c.Destroy {
				return structs.Errorf(structs.ErrInUse, "snapshot %s has the same data as snapshot %s", part.Key, twin.Key)
			}
			keep = true
		}
	}
	if keep {
		t.dropVolumeSnapshot(s)
		return nil
	}
	t.putVolumeSnapshot(changed(s, func(s *structs.VolumeSnapshot) {
		s.State, s.Since, s.Failure = structs.SnapshotDeleting, t.entry.Time, nil
	}))
	return nil
}

// volumeSnapshotByRef returns the snapshot that ref means, unless it is gone or is not for
// a controller to work on.
func (t *txn) volumeSnapshotByRef(ref structs.SnapshotRef) *structs.VolumeSnapshot {
	if s := t.VolumeSnapshot(ref.Key); s != nil && s.Generation == ref.Generation && s.Group == "" && s.State != structs.SnapshotPending {
		return s
	}
	return nil
}

// finishSnapshot records each answer of the plugin, which is polled until the snapshot
// is ready.
func (t *txn) finishSnapshot(c *structs.FinishSnapshot) {
	if s := t.volumeSnapshotByRef(c.Snapshot); s != nil && s.State != structs.SnapshotReady && len(s.Members) == 0 {
		t.recordSnapshot(s, c)
	}
}

func (t *txn) recordSnapshot(s *structs.VolumeSnapshot, c *structs.FinishSnapshot) {
	// Waking the controller for a poll that learnt nothing would make it poll again.
	if !c.Ready && s.ExternalID == c.ExternalID && s.SizeBytes == c.SizeBytes && s.Failure == nil && (s.Unsure || !c.Unsure) {
		return
	}
	next := changed(s, func(s *structs.VolumeSnapshot) { s.ExternalID, s.SizeBytes, s.Failure = c.ExternalID, c.SizeBytes, nil })
	next.Taken = s.Taken || c.Ready
	if c.Unsure {
		next.Unsure, next.UnsureAt = true, t.entry.Time
	}
	if c.Ready && s.State == structs.SnapshotCreating {
		next.State, next.Since = structs.SnapshotReady, t.entry.Time
		t.wakeCopiesOf(s.Key.Namespace, structs.ContentSource{Snapshot: s.Key.ID})
	}
	t.putVolumeSnapshot(next)
}

func (t *txn) finishSnapshotDelete(c *structs.FinishSnapshotDelete) {
	if s := t.volumeSnapshotByRef(c.Snapshot); s != nil && s.State == structs.SnapshotDeleting {
		t.dropVolumeSnapshot(s)
	}
}

func (t *txn) failSnapshot(c *structs.FailSnapshot) {
	if s := t.volumeSnapshotByRef(c.Snapshot); s != nil && s.State == c.State {
		failure := t.failed(s.Failure, c.Failure, structs.Event{Volume: volumeOf(s)})
		t.putVolumeSnapshot(changed(s, func(s *structs.VolumeSnapshot) { s.Failure = failure }))
	}
}

func (t *txn) putVolumeSnapshot(s *structs.VolumeSnapshot) {
	indexFailing(t, t.VolumeSnapshot(s.Key), s, snapshotIfFailing)
	volumeSnapshots.put(t.tx, s)
	t.updateMembers(s)
	t.wake(VolumeTopic(volumeOf(s)))
	t.wakeWork(change.OfSnapshot(s.Key))
}

func (t *txn) dropVolumeSnapshot(s *structs.VolumeSnapshot) {
	for _, member := range t.MembersOf(s) {
		t.dropVolumeSnapshot(member)
	}
	indexFailing(t, t.VolumeSnapshot(s.Key), nil, snapshotIfFailing)
	volumeSnapshots.drop(t.tx, s)
	t.wake(VolumeTopic(volumeOf(s)))
	t.wakeWork(change.OfSnapshot(s.Key))
}

func volumeOf(s *structs.VolumeSnapshot) structs.VolumeKey {
	return structs.VolumeKey{Namespace: s.Key.Namespace, ID: s.Volume}
}
