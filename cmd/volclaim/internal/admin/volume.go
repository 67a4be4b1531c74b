package admin

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// NewVolume returns `volclaim volume`.
func NewVolume() *cobra.Command {
	return subcommand.Group("volume", "List, show, expand, modify, snapshot, pause and delete volumes",
		newVolumeList(), newVolumeStatus(), newVolumeDelete(),
		newSnapshotDelete(), newSnapshotGroup(), newSnapshotImport(), newVolumeModify(),
		conditional(newVolumeChange("expand VOLUME SIZE", "Grow a volume to a size such as 20GiB", 2, expand)),
		newVolumeChange("snapshot VOLUME NEW-SNAPSHOT", "Take a snapshot, which a new volume can name as its source", 2, snapshot),
		conditional(newVolumeChange("pause VOLUME", "Refuse new claims, and keep the holders", 1, pause(true))),
		conditional(newVolumeChange("resume VOLUME", "Take new claims again", 1, pause(false))))
}

// volumePlan makes an operation from a volume and the arguments after its name.
type volumePlan func(v *structs.Volume, args []string) (*operation, error)

func newVolumeChange(use, short string, args int, plan volumePlan) *cobra.Command {
	return newChange(use, short, args, func(s *state.Snapshot, namespace structs.Namespace, args []string) (*operation, error) {
		key := structs.VolumeKey{Namespace: namespace, ID: structs.VolumeID(args[0])}
		if v := s.Volume(key); v != nil {
			return plan(v, args[1:])
		}
		return nil, fmt.Errorf("volume %s doesn't exist; `volclaim volume list` shows those that do", key)
	})
}

// untilVolume makes an operation that is done when the volume is gone or satisfies done.
func untilVolume(v *structs.Volume, command structs.Command, unfinished string, done func(*structs.VolumeStatus) bool) *operation {
	return &operation{commands: []structs.Command{command}, unfinished: unfinished, done: func(s *state.Snapshot) (bool, *structs.Failure) {
		now := s.Volume(v.Key())
		if now == nil || now.Ref() != v.Ref() || done(&now.Status) {
			return true, nil
		}
		return false, now.Status.Failure
	}}
}

func pause(paused bool) volumePlan {
	return func(v *structs.Volume, _ []string) (*operation, error) {
		return withoutStorage(&structs.PauseVolume{Volume: v.Key(), Paused: paused}), nil
	}
}

func expand(v *structs.Volume, args []string) (*operation, error) {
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
		return nil, fmt.Errorf("volume %s asks for %s, and can't shrink to %s", v.Key(), output.Size(v.Spec.Capacity.MinBytes), output.Size(capacity.MinBytes))
	}
	larger := v.Spec
	larger.Capacity = capacity
	command := &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{larger}}
	if version := asRead(v); version != nil {
		command.IfVersions = []structs.Version{*version}
	}
	return withoutStorage(command), nil
}

func newVolumeDelete() *cobra.Command {
	var destroy bool
	cmd := newVolumeChange("delete VOLUME", "Drop an unclaimed volume, and delete its disk as its reclaim policy says", 1,
		func(v *structs.Volume, _ []string) (*operation, error) {
			return untilVolume(v, &structs.DeleteVolume{Volume: v.Key(), Destroy: destroy}, "the plugin has yet to delete the disk",
				func(*structs.VolumeStatus) bool { return false }), nil
		})
	cmd.Flags().BoolVar(&destroy, "destroy", false, "delete the disk even if it is retained, or was only registered")
	return conditional(cmd)
}
