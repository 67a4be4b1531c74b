package csimanager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/csimanager/internal/mountpoint"
	"github.com/volclaim/volclaim/structs"
)

// verify takes no plugin's word for a mount: one that was made in another mount
// namespace would leave the workload writing to the machine's own disk.
func (n *Node) verify(a *mounter.Action) mounter.Result {
	found, err := n.inspect(a)
	if err == nil {
		err = checkWritable(found, a.Target.ReadOnly, a.Attachment)
	}
	if err != nil {
		return mounter.Result{Err: n.notVisible(a, err)}
	}
	if found.ReadOnly || found.Block {
		return mounter.Result{}
	}
	warning, err := n.applyFSGroup(a)
	if warning != "" {
		n.cfg.Logger.Warn("a mount is not quite as claimed", "node", n.id, "volume", a.Disk.Volume, "owner", a.Claim.Owner, "warning", warning)
	}
	if err == nil && a.Claim.Root != nil {
		ctx, cancel := context.WithTimeout(n.ctx, n.cfg.ProbeTimeout)
		defer cancel()
		err = n.dir.table.SetRoot(ctx, n.dir.resolved(targetPath(a.Target)), a.Claim.Root)
	}
	if err != nil {
		return mounter.Result{Err: &structs.Failure{Code: structs.CodePluginError, Message: "set the owner and mode of the volume's files: " + err.Error()}}
	}
	return mounter.Result{Warning: warning}
}

// errWritableDevice isn't mended by the node: to set the device read-only would also stop
// the writers that share it.
var errWritableDevice = errors.New("the device is writable, and the claim is read-only")

func checkWritable(found mountpoint.Mount, readOnly bool, a *structs.Attachment) error {
	if found.ReadOnly && !readOnly && !slices.ContainsFunc(a.Mount.Flags, asksReadOnly) {
		return errors.New("it is read-only, and the claim is a writer's")
	}
	return nil
}

func asksReadOnly(flag structs.Secret) bool {
	return slices.Contains(strings.Split(flag.Reveal(), ","), "ro")
}

func (n *Node) notVisible(a *mounter.Action, cause error) error {
	path, pluginPath := targetPath(a.Target), "its target"
	if p, err := n.cfg.Plugins.lookup(a.Disk.Plugin); err == nil {
		if seen, err := n.dir.seenBy(p, path, a.Target.At); err == nil {
			pluginPath = fmt.Sprintf("%q", seen)
		}
	}
	advice := "check the plugin, and that mount propagation hands its flags on"
	if errors.Is(cause, errWritableDevice) {
		advice = "the plugin must set the device itself read-only, since a read-only mount doesn't protect one"
	} else if errors.Is(cause, mountpoint.ErrSourceDeleted) {
		advice = "bring the directory back, and stop the volume's other workloads on the node so that it is staged afresh"
	} else if errors.Is(cause, mounter.ErrGone) {
		advice = fmt.Sprintf("give the plugin the host's %q with shared (bidirectional) mount propagation, and check its path mapping", n.dir.real)
	}
	return &structs.Failure{Code: structs.CodeMountNotVisible, Message: fmt.Sprintf(
		"plugin %q says that it mounted the volume at %s, which is %q on the host, but %v; %s",
		a.Disk.Plugin, pluginPath, n.dir.resolved(path), cause, advice)}
}

func (n *Node) probe(a *mounter.Action) error {
	if _, err := n.inspect(a); err != nil {
		return fmt.Errorf("the mount at %q is lost: %w", n.dir.resolved(targetPath(a.Target)), err)
	}
	return nil
}

func (n *Node) inspect(a *mounter.Action) (mountpoint.Mount, error) {
	ctx, cancel := context.WithTimeout(n.ctx, n.cfg.ProbeTimeout)
	defer cancel()
	found, err := n.dir.table.Inspect(ctx, n.dir.resolved(targetPath(a.Target)))
	if err == nil {
		err = checkAsClaimed(found, a.Disk.Block, a.Target.ReadOnly)
	}
	return found, err
}

func checkAsClaimed(found mountpoint.Mount, block, readOnly bool) (err error) {
	switch {
	case found.Block && !block:
		err = errors.New("it is a block device, and the claim is for a file system")
	case !found.Block && block:
		err = errors.New("it is a directory, and the claim is for a block device")
	case !readOnly:
	case !found.ReadOnly && found.Block:
		err = errWritableDevice
	case !found.ReadOnly:
		err = errors.New("it is writable, and the claim is read-only")
	case found.WritableBelow != "":
		err = fmt.Errorf("the mount %q inside it is writable, and the claim is read-only", found.WritableBelow)
	}
	return err
}

// removeUnmounted ends an undo. Data in the directory was written beside the volume
// and not to it, so it is left for a person and doesn't hold the volume up.
// Each path lies in the next.
func (n *Node) removeUnmounted(paths ...mountPath) error {
	// The kernel removes no mount point and no directory with entries. So if the last
	// goes, nothing was mounted in it, and the mount table needn't be read.
	var err error
	for _, path := range paths {
		err = syscall.Rmdir(n.dir.resolved(path))
	}
	if err == nil {
		return nil
	}
	for _, path := range paths {
		err := n.dir.table.Remove(n.dir.resolved(path))
		if errors.Is(err, mountpoint.ErrHoldsData) {
			n.cfg.Logger.Warn("leaving an unmounted directory that holds data", "node", n.id, "path", n.dir.resolved(path))
			return nil
		}
		if err != nil {
			return fmt.Errorf("the plugin says that it has let go of the volume, but %w", err)
		}
	}
	return nil
}
