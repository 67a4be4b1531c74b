package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func newVolume() *cobra.Command {
	cmd := &cobra.Command{
		Use: "volume", Short: "List, expand, snapshot, pause and delete volumes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newVolumeList(), newVolumeDelete(), newSnapshotDelete(),
		newVolumeChange("expand VOLUME SIZE", "Grow a volume to a size such as 20GiB", 2, expand),
		newVolumeChange("snapshot VOLUME SNAPSHOT", "Take a snapshot, which a new volume can name as its source", 2, snapshot),
		newVolumeChange("pause VOLUME", "Refuse new claims, and keep the holders", 1, pause(true)),
		newVolumeChange("resume VOLUME", "Take new claims again", 1, pause(false)))
	return cmd
}

func newVolumeList() *cobra.Command {
	var t target
	var f format
	var namespace string
	cmd := &cobra.Command{
		Use: "list", Short: "List volumes and their snapshots", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, err := t.open(cmd)
			if err != nil {
				return err
			}
			s, err := b.Snapshot(cmd.Context())
			if err := errors.Join(err, b.Close()); err != nil {
				return err
			}
			r := newReport(s)
			other := func(n structs.Namespace) bool { return namespace != "" && string(n) != namespace }
			r.Volumes = slices.DeleteFunc(r.Volumes, func(v volumeReport) bool { return other(v.Namespace) })
			r.Snapshots = slices.DeleteFunc(r.Snapshots, func(v snapshotReport) bool { return other(v.Namespace) })
			r.Problems = slices.DeleteFunc(r.Problems, func(p problem) bool { return other(p.Namespace) })
			r.volumesOnly = true
			return f.print(cmd, r)
		},
	}
	t.addFlags(cmd)
	f.addFlags(cmd)
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "list only this `namespace`")
	return cmd
}

// volumePlan makes a step from a volume and the arguments after its name.
type volumePlan func(v *structs.Volume, args []string) (*step, error)

func newVolumeChange(use, short string, args int, plan volumePlan) *cobra.Command {
	var c change
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(args),
		RunE: func(cmd *cobra.Command, args []string) error {
			key := structs.VolumeKey{Namespace: c.namespace(), ID: structs.VolumeID(args[0])}
			return c.run(cmd, func(s *state.Snapshot) (*step, error) {
				if v := s.Volume(key); v != nil {
					return plan(v, args[1:])
				}
				return nil, fmt.Errorf("volume %s doesn't exist; `volclaim volume list` shows those that do", key)
			})
		},
	}
	c.addFlags(cmd)
	return cmd
}

func atOnce(command structs.Command) *step {
	return &step{commands: []structs.Command{command}, done: func(*state.Snapshot) (bool, *structs.Failure) { return true, nil }}
}

// untilVolume makes a step that is done when the volume is gone or satisfies done.
func untilVolume(v *structs.Volume, command structs.Command, unfinished string, done func(*structs.VolumeStatus) bool) *step {
	return &step{commands: []structs.Command{command}, unfinished: unfinished, done: func(s *state.Snapshot) (bool, *structs.Failure) {
		now := s.Volume(v.Key())
		if now == nil || now.Ref() != v.Ref() || done(&now.Status) {
			return true, nil
		}
		return false, now.Status.Failure
	}}
}

func pause(paused bool) volumePlan {
	return func(v *structs.Volume, _ []string) (*step, error) {
		return atOnce(&structs.PauseVolume{Volume: v.Key(), Paused: paused}), nil
	}
}

func expand(v *structs.Volume, args []string) (*step, error) {
	bytes, err := humanize.ParseBytes(args[0])
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return nil, fmt.Errorf("%q is not a size; write one such as 20GiB or 500MB", args[0])
	}
	capacity := structs.CapacityRange{MinBytes: int64(bytes)}
	if v.Status.State != structs.VolumePending {
		return untilVolume(v, &structs.ExpandVolume{Volume: v.Key(), Capacity: capacity}, "the plugin has yet to grow the volume",
			func(s *structs.VolumeStatus) bool { return s.ExpandTo == structs.CapacityRange{} }), nil
	}
	// There is no disk yet, so it is simply made larger.
	if capacity.MinBytes < v.Spec.Capacity.MinBytes {
		return nil, fmt.Errorf("volume %s asks for %s, and can't shrink to %s", v.Key(), size(v.Spec.Capacity.MinBytes), size(capacity.MinBytes))
	}
	larger := v.Spec
	larger.Capacity = capacity
	return atOnce(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{larger}}), nil
}

func newVolumeDelete() *cobra.Command {
	var destroy bool
	cmd := newVolumeChange("delete VOLUME", "Drop an unclaimed volume, and delete its disk as its reclaim policy says", 1,
		func(v *structs.Volume, _ []string) (*step, error) {
			return untilVolume(v, &structs.DeleteVolume{Volume: v.Key(), Destroy: destroy}, "the plugin has yet to delete the disk",
				func(*structs.VolumeStatus) bool { return false }), nil
		})
	cmd.Flags().BoolVar(&destroy, "destroy", false, "delete the disk even if it is retained, or was only registered")
	return cmd
}

// untilSnapshot makes a step that is done when the snapshot is gone or ready.
func untilSnapshot(key structs.SnapshotKey, command structs.Command, unfinished string) *step {
	return &step{commands: []structs.Command{command}, unfinished: unfinished, done: func(s *state.Snapshot) (bool, *structs.Failure) {
		if now := s.VolumeSnapshot(key); now != nil && now.State != structs.SnapshotReady {
			return false, now.Failure
		}
		return true, nil
	}}
}

func snapshot(v *structs.Volume, args []string) (*step, error) {
	key := structs.SnapshotKey{Namespace: v.Spec.Namespace, ID: structs.SnapshotID(args[0])}
	return untilSnapshot(key, &structs.CreateSnapshot{Volume: v.Key(), ID: key.ID}, "the snapshot isn't ready yet"), nil
}

func newSnapshotDelete() *cobra.Command {
	var c change
	cmd := &cobra.Command{
		Use: "delete-snapshot SNAPSHOT", Short: "Delete a snapshot", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key := structs.SnapshotKey{Namespace: c.namespace(), ID: structs.SnapshotID(args[0])}
			return c.run(cmd, func(*state.Snapshot) (*step, error) {
				return untilSnapshot(key, &structs.DeleteSnapshot{Snapshot: key}, "the plugin has yet to delete the snapshot"), nil
			})
		},
	}
	c.addFlags(cmd)
	return cmd
}
