package jobs

import (
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

func (sub *submission) addOtherClasses(files *spec.Bundle) error {
	for i, class := range files.OtherClasses {
		if err := sub.add(&structs.RegisterClass{Class: class}); err != nil {
			return fmt.Errorf("%s: %w", files.OtherClassPosition(&files.OtherClasses[i]), err)
		}
	}
	return nil
}

// addSnapshots leaves a group that has been taken its volumes. What its selector matches
// changes with the other files, and that is no wish to change the group.
func (sub *submission) addSnapshots(files *spec.Bundle) error {
	snapshots := slices.Clone(files.Snapshots)
	for i := range snapshots {
		declared := &snapshots[i]
		stored := sub.registered.VolumeSnapshot(declared.Key())
		if len(declared.Volumes) == 0 || stored == nil || len(stored.Members) == 0 || stored.State == structs.SnapshotPending {
			continue
		}
		var held []structs.VolumeID
		for _, member := range sub.registered.MembersOf(stored) {
			held = append(held, member.Volume)
		}
		if at := slices.IndexFunc(declared.Volumes, func(id structs.VolumeID) bool { return !slices.Contains(held, id) }); at >= 0 {
			sub.unapplied = append(sub.unapplied, spec.Warning{Position: files.SnapshotPosition(stored.Key), Text: fmt.Sprintf(
				"group snapshot %s was taken without volume %q; give a new one another name", stored.Key, declared.Volumes[at])})
		}
		declared.Volumes = held
	}
	return addRows(sub, snapshots, func(rows []structs.SnapshotSpec) structs.Command { return &structs.RegisterSnapshots{Snapshots: rows} },
		func(s *structs.SnapshotSpec) spec.Position { return files.SnapshotPosition(s.Key()) })
}

// waitingSnapshots warns of the snapshots that wait for something which neither the state
// nor the requests will bring, lest a user count on one.
func (sub *submission) waitingSnapshots(files *spec.Bundle) (warnings []spec.Warning) {
	if len(files.Snapshots) == 0 {
		return nil
	}
	claimed := map[structs.VolumeKey]bool{}
	for _, r := range sub.requests {
		for i := range r.Volumes {
			claimed[r.Volumes[i].VolumeKey(r.Owner)] = true
		}
	}
	for i := range files.Snapshots {
		declared := &files.Snapshots[i]
		if sub.registered.VolumeSnapshot(declared.Key()).State != structs.SnapshotPending {
			continue
		}
		if what := awaitedBy(declared, sub.registered, claimed); what != "" {
			warnings = append(warnings, spec.Warning{Position: files.SnapshotPosition(declared.Key()),
				Text: fmt.Sprintf("snapshot %s is not taken yet: it waits for %s", declared.Key(), what)})
		}
	}
	return warnings
}

func awaitedBy(declared *structs.SnapshotSpec, s *state.Snapshot, claimed map[structs.VolumeKey]bool) string {
	kind, volumes := structs.ClassForGroupSnapshots, declared.Volumes
	if len(volumes) == 0 {
		kind, volumes = structs.ClassForSnapshots, []structs.VolumeID{declared.Volume}
	}
	if declared.Class != "" && s.ClassOfKind(kind, declared.Class) == nil {
		return fmt.Sprintf("its class %s, which isn't registered", declared.Class)
	}
	for _, id := range volumes {
		key := structs.VolumeKey{Namespace: declared.Key().Namespace, ID: id}
		switch v := s.Volume(key); {
		case claimed[key]:
		case v == nil:
			return fmt.Sprintf("volume %s, which doesn't exist", key)
		case v.AwaitsNode(s.Plugin(v.Spec.Plugin)) || v.Status.State == structs.VolumePending && v.Spec.Plugin == "":
			return fmt.Sprintf("volume %s, which has no disk yet", key)
		}
	}
	return ""
}

// untakenSnapshots returns those of the snapshots that have failed, or are still being taken.
func untakenSnapshots(declared []structs.SnapshotSpec, s *state.Snapshot) (untaken []*structs.VolumeSnapshot) {
	for i := range declared {
		if stored := s.VolumeSnapshot(declared[i].Key()); stored != nil && (stored.State == structs.SnapshotCreating || stored.Failure != nil) {
			untaken = append(untaken, stored)
		}
	}
	return untaken
}

// beingTaken reports whether a controller is at work on a snapshot that isn't ready.
func beingTaken(s *state.Snapshot, snapshot *structs.VolumeSnapshot) bool {
	return snapshot.State == structs.SnapshotCreating && (snapshot.Failure == nil || !snapshot.Failure.Final) &&
		s.Plugin(snapshot.Plugin).HealthyControllers > 0
}

// takingSnapshots reports whether that holds for any, such as one that an earlier call recorded.
func takingSnapshots(s *state.Snapshot) bool {
	for snapshot := range s.UnsettledSnapshots() {
		if beingTaken(s, snapshot) {
			return true
		}
	}
	return false
}
