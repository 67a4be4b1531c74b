package csimanager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/csimanager/internal/mountpoint"
	"github.com/volclaim/volclaim/structs"
)

// verify takes no plugin's word for a mount: one that was made in another mount
// namespace would leave the workload writing to the host's own disk.
func (n *Node) verify(a *mounter.Action) error {
	ctx, cancel := context.WithTimeout(n.ctx, n.cfg.ProbeTimeout)
	defer cancel()
	path := n.dir.resolved(targetPath(a.Target))
	found, err := n.inspect(ctx, a)
	if err == nil && found.ReadOnly && !a.Target.ReadOnly && !slices.ContainsFunc(a.Attachment.Mount.Flags, asksReadOnly) {
		err = errors.New("it is read-only, and the claim is a writer's")
	}
	if err != nil {
		return n.notVisible(a, err)
	}
	if a.Root == nil || a.Target.ReadOnly || found.ReadOnly || found.Block {
		return nil
	}
	if err := n.dir.table.SetRoot(ctx, path, a.Root); err != nil {
		return &structs.Failure{Code: structs.CodePluginError, Message: "set the owner and mode of the volume's root: " + err.Error()}
	}
	return nil
}

func asksReadOnly(flag structs.Secret) bool {
	return slices.Contains(strings.Split(flag.Reveal(), ","), "ro")
}

func (n *Node) notVisible(a *mounter.Action, cause error) error {
	path, pluginPath := targetPath(a.Target), "its target"
	if p, err := n.cfg.Plugins.lookup(a.Disk.Plugin); err == nil {
		if seen, err := n.dir.seenBy(p, path); err == nil {
			pluginPath = fmt.Sprintf("%q", seen)
		}
	}
	advice := "check the plugin, and that mount propagation hands its flags on"
	if errors.Is(cause, mounter.ErrGone) {
		advice = fmt.Sprintf("give the plugin the host's %q with shared (bidirectional) mount propagation, and check its path mapping", n.dir.real)
	}
	return &structs.Failure{Code: structs.CodeMountNotVisible, Message: fmt.Sprintf(
		"plugin %q says that it mounted the volume at %s, which is %q on the host, but %v; %s",
		a.Disk.Plugin, pluginPath, n.dir.resolved(path), cause, advice)}
}

func (n *Node) probe(a *mounter.Action) error {
	ctx, cancel := context.WithTimeout(n.ctx, n.cfg.ProbeTimeout)
	defer cancel()
	if _, err := n.inspect(ctx, a); err != nil {
		return fmt.Errorf("the mount at %q is lost: %w", n.dir.resolved(targetPath(a.Target)), err)
	}
	return nil
}

func (n *Node) inspect(ctx context.Context, a *mounter.Action) (mountpoint.Mount, error) {
	found, err := n.dir.table.Inspect(ctx, n.dir.resolved(targetPath(a.Target)))
	switch {
	case err != nil:
	case found.Block && !a.Disk.Block:
		err = errors.New("it is a block device, and the claim is for a file system")
	case !found.Block && a.Disk.Block:
		err = errors.New("it is a directory, and the claim is for a block device")
	case !found.ReadOnly && a.Target.ReadOnly:
		err = errors.New("it is writable, and the claim is read-only")
	}
	return found, err
}

// removeUnmounted ends an undo. Data in the directory was written beside the volume
// and not to it, so it is left for a person and doesn't hold the volume up.
func (n *Node) removeUnmounted(paths ...mountPath) error {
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
