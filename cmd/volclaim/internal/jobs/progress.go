package jobs

import (
	"context"
	"slices"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// stuck reports whether waiting would do nothing for a volume that is not settled.
func stuck(s *state.Snapshot, v *structs.Volume) bool {
	plugin, failure := s.Plugin(v.Spec.Plugin), v.Status.Failure
	return failure != nil && failure.Final || plugin.HealthyControllers == 0 || v.Spec.Unavailable != "" ||
		v.Status.State == structs.VolumePending && (v.AwaitsNode(plugin) || !s.Creatable(v))
}

// unfinished reports whether a volume's creation has begun and not ended, or its last call failed.
func unfinished(v *structs.Volume) bool {
	return v.Status.State == structs.VolumeCreating || v.Status.Failure != nil
}

// awaitDeclared waits until a cluster has created, grown and modified the volumes and taken the
// snapshots, as far as it can without a workload, or until waitCtx ends. Otherwise a volume that no workload claims
// could fail unseen. It returns the last state, and the volumes that are unfinished there.
func awaitDeclared(waitCtx, ctx context.Context, b target.Backend, files *spec.Bundle) (*state.Snapshot, []*structs.Volume, error) {
	those := func(s *state.Snapshot, are func(*structs.Volume) bool) (found []*structs.Volume) {
		for i := range files.Volumes {
			if v := s.Volume(files.Volumes[i].Key()); v != nil && are(v) {
				found = append(found, v)
			}
		}
		return found
	}
	done := func(s *state.Snapshot) bool {
		taking := slices.ContainsFunc(untakenSnapshots(files.Snapshots, s), func(v *structs.VolumeSnapshot) bool { return beingTaken(s, v) })
		return !taking && len(those(s, func(v *structs.Volume) bool {
			// Some plugins grow a volume only once it is detached, which may be days away.
			growing := v.Status.ExpandTo != structs.CapacityRange{} &&
				(s.Usage(v.Key()).Nodes == 0 || !s.Plugin(v.Spec.Plugin).Features.Has(structs.FeatureExpandOffline))
			modifying := v.Status.Modification != nil && v.Status.ExpandTo == structs.CapacityRange{}
			return (growing || modifying || slices.Contains([]structs.VolumeState{structs.VolumePending, structs.VolumeCreating}, v.Status.State)) && !stuck(s, v)
		})) == 0
	}
	s, err := target.Await(waitCtx, b, done)
	if err != nil && waitCtx.Err() != nil {
		s, err = b.Snapshot(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	return s, those(s, unfinished), nil
}
