package admin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// untilSnapshot makes an operation that is done when the snapshot is gone or ready.
func untilSnapshot(key structs.SnapshotKey, command structs.Command, unfinished string) *operation {
	return &operation{commands: []structs.Command{command}, unfinished: unfinished, done: func(s *state.Snapshot) (bool, *structs.Failure) {
		if now := s.VolumeSnapshot(key); now != nil && now.State != structs.SnapshotReady {
			return false, now.Failure
		}
		return true, nil
	}}
}

func snapshot(v *structs.Volume, args []string) (*operation, error) {
	key := structs.SnapshotKey{Namespace: v.Spec.Namespace, ID: structs.SnapshotID(args[0])}
	return untilSnapshot(key, &structs.CreateSnapshot{Volume: v.Key(), ID: key.ID}, "the snapshot isn't ready yet"), nil
}

func registerSnapshot(spec structs.SnapshotSpec) *operation {
	return untilSnapshot(spec.Key(), &structs.RegisterSnapshots{Snapshots: []structs.SnapshotSpec{spec}}, "the snapshot isn't ready yet")
}

func newSnapshotDelete() *cobra.Command {
	var destroy bool
	cmd := newChange("delete-snapshot SNAPSHOT", "Drop a snapshot or a group, and delete its data as its reclaim policy says", 1,
		func(_ *state.Snapshot, namespace structs.Namespace, args []string) (*operation, error) {
			key := structs.SnapshotKey{Namespace: namespace, ID: structs.SnapshotID(args[0])}
			return untilSnapshot(key, &structs.DeleteSnapshot{Snapshot: key, Destroy: destroy}, "the plugin has yet to delete the snapshot"), nil
		})
	cmd.Flags().BoolVar(&destroy, "destroy", false, "delete the data even if it is retained, or was only imported")
	return cmd
}

func newSnapshotImport() *cobra.Command {
	var node string
	cmd := newChange("import-snapshot NEW-SNAPSHOT PLUGIN EXTERNAL-ID", "Give a name to a snapshot that the storage has", 3,
		func(_ *state.Snapshot, namespace structs.Namespace, args []string) (*operation, error) {
			return registerSnapshot(structs.SnapshotSpec{
				Namespace: namespace, ID: structs.SnapshotID(args[0]),
				Plugin: structs.PluginID(args[1]), ExternalID: structs.ExternalID(args[2]), Node: structs.NodeID(node),
			}), nil
		})
	cmd.Flags().StringVar(&node, "node", "", "for a node-local plugin, the `node` that has the snapshot")
	return cmd
}

func newSnapshotGroup() *cobra.Command {
	var job string
	cmd := newChange("snapshot-group NEW-SNAPSHOT [VOLUME...]", "Take a snapshot of several volumes at one moment", 1,
		func(s *state.Snapshot, namespace structs.Namespace, args []string) (*operation, error) {
			spec := structs.SnapshotSpec{Namespace: namespace, ID: structs.SnapshotID(args[0])}
			if (job == "") == (len(args) == 1) {
				return nil, errors.New("give either volumes, or --job")
			}
			for _, id := range args[1:] {
				spec.Volumes = append(spec.Volumes, structs.VolumeID(id))
			}
			if job != "" {
				if spec.Volumes = volumesOfJob(s, namespace, job); len(spec.Volumes) == 0 {
					return nil, fmt.Errorf("job %q claims no volume in namespace %q", job, namespace)
				}
			}
			// The state would wait for a volume, and take the group at a moment that nobody chose.
			for _, id := range spec.Volumes {
				key := structs.VolumeKey{Namespace: namespace, ID: id}
				if v := s.Volume(key); v == nil || v.Status.State != structs.VolumeReady {
					return nil, fmt.Errorf("volume %s doesn't exist, or isn't ready; `volclaim volume list` shows which are", key)
				}
			}
			slices.Sort(spec.Volumes)
			spec.Volumes = slices.Compact(spec.Volumes)
			return registerSnapshot(spec), nil
		})
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.Flags().StringVar(&job, "job", "", "take all volumes that the `job` or Kubernetes workload claims")
	return cmd
}

// volumesOfJob leaves out inline volumes, of which there can be no snapshot.
func volumesOfJob(s *state.Snapshot, namespace structs.Namespace, job string) (volumes []structs.VolumeID) {
	for c := range s.Claims() {
		key := c.Source()
		if v := s.Volume(key); key.Namespace == namespace && isOfJob(s.Allocation(c.Owner).Owner, job) && !v.Spec.Inline {
			volumes = append(volumes, key.ID)
		}
	}
	return volumes
}
