package state

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// A group snapshot is one row for the group, which the controller works on, and one for
// each volume, which a new volume can be restored from. The members always have the
// group's state and failure, and end with it.

func (t *txn) addMembers(group *structs.VolumeSnapshot, spec *structs.SnapshotSpec) error {
	for _, volume := range spec.Volumes {
		member := t.newSnapshot(structs.SnapshotKey{Namespace: spec.Namespace, ID: spec.MemberID(volume)}, volume)
		if t.VolumeSnapshot(member.Key) != nil {
			return structs.Errorf(structs.ErrConflict, "group snapshot %s needs the name %s, which another snapshot has", group.Key, member.Key)
		}
		member.Group, group.Members = spec.ID, append(group.Members, member.Key.ID)
		t.putVolumeSnapshot(member)
	}
	return nil
}

// MembersOf returns the snapshots of a group's volumes, and nothing for any other snapshot.
func (s *Snapshot) MembersOf(group *structs.VolumeSnapshot) []*structs.VolumeSnapshot {
	var members []*structs.VolumeSnapshot
	for _, id := range group.Members {
		members = append(members, s.VolumeSnapshot(structs.SnapshotKey{Namespace: group.Key.Namespace, ID: id}))
	}
	return members
}

// partsOf returns the rows that hold a snapshot's data: a group's members, or else itself.
func (s *Snapshot) partsOf(whole *structs.VolumeSnapshot) []*structs.VolumeSnapshot {
	if len(whole.Members) > 0 {
		return s.MembersOf(whole)
	}
	return []*structs.VolumeSnapshot{whole}
}

// wholeOf returns a member's group, and any other snapshot itself.
func (s *Snapshot) wholeOf(part *structs.VolumeSnapshot) *structs.VolumeSnapshot {
	if part.Group != "" {
		return s.VolumeSnapshot(structs.SnapshotKey{Namespace: part.Key.Namespace, ID: part.Group})
	}
	return part
}

func memberError(s *structs.VolumeSnapshot) error {
	return structs.Errorf(structs.ErrConflict, "snapshot %s is part of group snapshot %q, and changes or ends only with that", s.Key, s.Group)
}

// startMembers fixes the disks of a group. It changes nothing if one call can't cover them.
func (t *txn) startMembers(group *structs.VolumeSnapshot, members []*structs.VolumeSnapshot, sources []*structs.Volume) error {
	first, seen := sources[0], make(map[structs.ExternalID]*structs.Volume)
	for _, v := range sources {
		if v.Spec.Plugin != first.Spec.Plugin || localNodeOf(v) != localNodeOf(first) {
			return structs.Errorf(structs.ErrConflict, "group snapshot %s can't hold both volume %s and volume %s: their plugins or nodes differ",
				group.Key, first.Key(), v.Key())
		}
		if twin := seen[v.Status.ExternalID]; twin != nil {
			return structs.Errorf(structs.ErrConflict, "group snapshot %s can't hold both volume %s and volume %s: they are one disk",
				group.Key, twin.Key(), v.Key())
		}
		seen[v.Status.ExternalID] = v
	}
	for i, member := range members {
		t.putVolumeSnapshot(changed(member, func(s *structs.VolumeSnapshot) { setOriginal(s, sources[i]) }))
	}
	return nil
}

// updateMembers gives the members their group's state and failure.
func (t *txn) updateMembers(group *structs.VolumeSnapshot) {
	for _, member := range t.MembersOf(group) {
		t.putVolumeSnapshot(changed(member, func(s *structs.VolumeSnapshot) { s.State, s.Since, s.Failure = group.State, group.Since, group.Failure }))
		if group.State == structs.SnapshotReady && member.State != structs.SnapshotReady {
			t.wakeCopiesOf(member.Key.Namespace, structs.ContentSource{Snapshot: member.Key.ID})
		}
	}
}

func (t *txn) finishSnapshotGroup(c *structs.FinishSnapshotGroup) error {
	group := t.volumeSnapshotByRef(c.Group.Snapshot)
	if group == nil || len(group.Members) == 0 || group.State == structs.SnapshotReady {
		return nil
	}
	for _, member := range t.MembersOf(group) {
		at := slices.IndexFunc(c.Members, func(m structs.TakenMember) bool { return m.Disk == member.VolumeExternalID })
		if at < 0 && c.Group.Ready && group.State != structs.SnapshotDeleting {
			return structs.Errorf(structs.ErrInvalid, "the group has no snapshot of volume %q", member.Volume)
		}
		if at >= 0 && (member.ExternalID != c.Members[at].ExternalID || member.SizeBytes != c.Members[at].SizeBytes) {
			t.putVolumeSnapshot(changed(member, func(s *structs.VolumeSnapshot) {
				s.ExternalID, s.SizeBytes = c.Members[at].ExternalID, c.Members[at].SizeBytes
			}))
		}
	}
	t.recordSnapshot(group, &c.Group)
	return nil
}

// groupProblem checks that a group and its members name each other.
func (s *Snapshot) groupProblem(row *structs.VolumeSnapshot) string {
	if whole := s.wholeOf(row); whole == nil || row.Group != "" && !slices.Contains(whole.Members, row.Key.ID) {
		return "is not listed by its group"
	}
	for _, member := range s.MembersOf(row) {
		if member == nil || member.Group != row.Key.ID || member.State != row.State {
			return "has a member that is missing, or in another group or state"
		}
	}
	return ""
}
