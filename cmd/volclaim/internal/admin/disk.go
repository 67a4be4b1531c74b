package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// NewDisk returns `volclaim disk`.
func NewDisk() *cobra.Command {
	reuse := newDiskChange("reuse DISK", "Offer a released disk to any volume that matches",
		func(id structs.DiskID) structs.Command { return &structs.ReuseDisk{Disk: id} })
	reuse.Long = "Make a released disk available. Its data stays on it, and the next volume that binds to it,\n" +
		"which may be one that is waiting now, can read it. Erase the disk first unless that is what you want."
	return subcommand.Group("disk", "List, reuse and remove the disks that volumes bind to", newDiskList(), reuse,
		newDiskChange("remove DISK", "Drop a disk that isn't bound, and leave its data alone",
			func(id structs.DiskID) structs.Command { return &structs.DeregisterDisk{Disk: id} }))
}

// newDiskChange returns a command that commits one change to the disk that it is given.
func newDiskChange(use, short string, command func(structs.DiskID) structs.Command) *cobra.Command {
	cmd := newChange(use, short, 1, func(s *state.Snapshot, _ structs.Namespace, args []string) (*operation, error) {
		id := structs.DiskID(args[0])
		if s.Disk(id) == nil {
			return nil, fmt.Errorf("disk %s doesn't exist; `volclaim disk list` shows those that do", id)
		}
		return withoutStorage(command(id)), nil
	})
	cobra.CheckErr(cmd.Flags().MarkHidden("namespace"))
	return conditional(cmd)
}
