package state

import (
	"cmp"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func (t *txn) registerSnapshots(c *structs.RegisterSnapshots) error {
	for i := range c.Snapshots {
		spec := structs.Internal(private.Access{}).NormalizedSnapshot(&c.Snapshots[i])
		var err error
		if old := t.VolumeSnapshot(spec.Key()); old != nil {
			err = t.updateSnapshot(old, &spec)
		} else {
			err = t.addSnapshot(&spec)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *txn) newSnapshot(k structs.SnapshotKey, volume structs.VolumeID) *structs.VolumeSnapshot {
	return &structs.VolumeSnapshot{Key: k, Volume: volume, Generation: t.nextGeneration(), State: structs.SnapshotPending, Since: t.entry.Time}
}

func hasSecrets(s structs.Secrets) bool { return len(s.Inline)+len(s.Refs) > 0 }

func (t *txn) addSnapshot(spec *structs.SnapshotSpec) error {
	s := t.newSnapshot(spec.Key(), spec.Volume)
	s.Plugin, s.Class, s.Parameters, s.Reclaim = spec.Plugin, spec.Class, spec.Parameters, spec.Reclaim
	s.Metadata = namesSnapshot(spec.Parameters)
	if hasSecrets(spec.Secrets) {
		s.Secrets, s.SecretOrigin = spec.Secrets, structs.SecretsFromSpec
	}
	if spec.ExternalID != "" {
		s.State, s.Imported, s.ExternalID, s.Node = structs.SnapshotCreating, true, spec.ExternalID, spec.Node
		s.Reclaim = cmp.Or(s.Reclaim, structs.ReclaimRetain)
		if twin := t.snapshotTwin(s); twin != nil && twin.State == structs.SnapshotDeleting {
			return structs.Errorf(structs.ErrInUse, "snapshot %s can't be imported: it is being deleted as snapshot %s", s.Key, twin.Key)
		}
		t.putVolumeSnapshot(s)
		return nil
	}
	s.CreateName = t.createName("volclaim-snapshot", s.Generation)
	if err := t.addMembers(s, spec); err != nil {
		return err
	}
	t.putVolumeSnapshot(s)
	return t.startSnapshot(s)
}

// startSnapshot hands a pending snapshot or group to the controller, if its class is there
// and all its volumes are ready. It changes nothing if it fails.
func (t *txn) startSnapshot(s *structs.VolumeSnapshot) error {
	parts := t.partsOf(s)
	sources := make([]*structs.Volume, len(parts))
	for i, part := range parts {
		v := t.Volume(volumeOf(part))
		if v == nil || v.Status.State != structs.VolumeReady || v.Status.Validation == structs.ValidationRejected {
			return nil
		}
		sources[i] = v
	}
	first := sources[0]
	class := t.snapshotClassFor(s, first.Spec.Plugin)
	if class == nil && s.Class != "" {
		return nil
	}
	plugin := s.Plugin
	if class != nil && (plugin == "" || plugin == first.Spec.Plugin) {
		plugin = class.Plugin
	}
	if plugin != "" && plugin != first.Spec.Plugin {
		return structs.Errorf(structs.ErrConflict, "snapshot %s is for plugin %q, and volume %s has plugin %q",
			s.Key, plugin, first.Key(), first.Spec.Plugin)
	}
	next := changed(s, func(s *structs.VolumeSnapshot) {
		s.State, s.Since, s.Term, s.Failure = structs.SnapshotCreating, t.entry.Time, t.entry.Term, nil
		s.Plugin, s.Node = first.Spec.Plugin, localNodeOf(first)
	})
	if class != nil {
		applySnapshotClass(next, class)
	}
	if next.SecretOrigin == "" {
		next.Secrets = first.Spec.Secrets
	}
	if len(s.Members) == 0 {
		setOriginal(next, first)
	} else if err := t.startMembers(s, parts, sources); err != nil {
		return err
	}
	t.putVolumeSnapshot(next)
	return nil
}

// resumeSnapshot starts a snapshot that has waited. The command that ends the wait isn't
// to blame if that fails, so the error goes into the snapshot.
func (t *txn) resumeSnapshot(s *structs.VolumeSnapshot) {
	if err := t.startSnapshot(s); err != nil && s.Failure == nil {
		failure := t.failed(nil, structs.Failure{Code: structs.CodePluginError, Message: err.Error(), Final: true}, structs.Event{Volume: volumeOf(s)})
		t.putVolumeSnapshot(changed(s, func(s *structs.VolumeSnapshot) { s.Failure = failure }))
	}
}

// rotateSnapshotSecrets has the next call made at once. A snapshot that has failed for good
// stays so, or it would be taken at a moment that nobody chose.
func (t *txn) rotateSnapshotSecrets(s *structs.VolumeSnapshot, secrets structs.Secrets) {
	if !sameSecrets(s.Secrets, secrets) {
		t.putVolumeSnapshot(changed(s, func(s *structs.VolumeSnapshot) {
			if s.Secrets = secrets; s.State == structs.SnapshotDeleting || !isFinal(s.Failure) {
				s.Failure = nil
			}
		}))
	}
}

func setOriginal(s *structs.VolumeSnapshot, v *structs.Volume) {
	s.VolumeExternalID, s.Plugin, s.Node, s.Topologies = v.Status.ExternalID, v.Spec.Plugin, localNodeOf(v), v.Status.Topologies
}

// updateSnapshotsOf starts the snapshots that have waited for a volume, and keeps the
// secrets of those that were taken of its disk up to date.
func (t *txn) updateSnapshotsOf(v *structs.Volume) {
	for part := range volumeSnapshots.scan(t.tx, bySource, volumeKey(v.Key())) {
		switch s := t.wholeOf(part); {
		case s.State == structs.SnapshotPending:
			t.resumeSnapshot(s)
		case s.SecretOrigin != "":
		case part.VolumeExternalID == v.Status.ExternalID && part.Plugin == v.Spec.Plugin && part.Node == localNodeOf(v) &&
			(part.Group == "" || s.Members[0] == part.Key.ID):
			t.rotateSnapshotSecrets(s, v.Spec.Secrets)
		}
	}
}

func (t *txn) updateSnapshot(old *structs.VolumeSnapshot, spec *structs.SnapshotSpec) error {
	if old.Group != "" {
		return memberError(old)
	}
	// No call has been made for a pending snapshot, and none that changes anything for an import.
	if old.State == structs.SnapshotPending || old.Imported && old.State == structs.SnapshotCreating {
		if snapshotDifference(old, spec) != "" || old.Failure != nil && old.State == structs.SnapshotPending {
			t.dropVolumeSnapshot(old)
			return t.addSnapshot(spec)
		}
	}
	next := changed(old, func(s *structs.VolumeSnapshot) { s.Reclaim = cmp.Or(spec.Reclaim, s.Reclaim) })
	if hasSecrets(spec.Secrets) {
		next.Secrets, next.SecretOrigin = spec.Secrets, structs.SecretsFromSpec
	}
	retried := isFinal(old.Failure) && old.State == structs.SnapshotCreating
	if retried && old.ExternalID == "" && spec.ExternalID == "" {
		// The mistake may have been in the class, or in the choice of it.
		next.Parameters, next.Class, next.Metadata = spec.Parameters, spec.Class, namesSnapshot(spec.Parameters)
		if class := t.snapshotClassFor(next, next.Plugin); class != nil && class.Plugin == next.Plugin {
			applySnapshotClass(next, class)
		} else if next.Class != "" {
			return structs.Errorf(structs.ErrNotFound, "snapshot %s names class %s, which plugin %q doesn't have", old.Key, next.Class, next.Plugin)
		}
	}
	rotated := !sameSecrets(old.Secrets, next.Secrets)
	switch what := snapshotDifference(next, spec); {
	case what != "":
		return structs.Errorf(structs.ErrConflict, "snapshot %s is %s, and can't change its %s; give the new one another name", old.Key, old.State, what)
	case old.State == structs.SnapshotDeleting && (!rotated || next.Reclaim != old.Reclaim):
		return structs.Errorf(structs.ErrInUse, "snapshot %s is being deleted", old.Key)
	case retried || rotated:
		next.Failure = nil
	case next.Reclaim == old.Reclaim && next.SecretOrigin == old.SecretOrigin:
		return nil
	}
	t.putVolumeSnapshot(next)
	return nil
}

// snapshotDifference names what the spec would have to change about the snapshot's data.
// A spec may name a snapshot that was taken here by its external ID.
func snapshotDifference(s *structs.VolumeSnapshot, spec *structs.SnapshotSpec) string {
	switch {
	case spec.Plugin != "" && spec.Plugin != s.Plugin:
		return "plugin"
	case spec.ExternalID != "" && (spec.ExternalID != s.ExternalID || spec.Node != "" && spec.Node != s.Node):
		return "external ID or node"
	case spec.ExternalID != "":
		return ""
	case spec.Volume != s.Volume || !slices.EqualFunc(spec.Volumes, s.Members, func(v structs.VolumeID, m structs.SnapshotID) bool { return spec.MemberID(v) == m }):
		return "volumes"
	case spec.Class != "" && spec.Class != s.Class:
		return "class"
	}
	for key, value := range spec.Parameters {
		if !hasEntry(s.Parameters, key, value) {
			return "parameters"
		}
	}
	return ""
}

// snapshotTwin returns another name for the same data, as importing can make one.
func (t *txn) snapshotTwin(s *structs.VolumeSnapshot) *structs.VolumeSnapshot {
	if k := snapshotDataKey(s); k != nil {
		for other := range volumeSnapshots.scan(t.tx, byDisk, k) {
			if other.Key != s.Key {
				return other
			}
		}
	}
	return nil
}

// keepsData reports whether deleting a snapshot only drops its row. As with a disk, retain
// doesn't keep one that the plugin has yet to name.
func keepsData(s *structs.VolumeSnapshot, destroy bool) bool {
	retained := s.Reclaim == structs.ReclaimRetain && !destroy && s.ExternalID != "" && s.State != structs.SnapshotDeleting
	return s.State == structs.SnapshotPending || retained
}
