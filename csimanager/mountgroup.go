package csimanager

import (
	"cmp"
	"context"
	"fmt"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// applyFSGroup gives a writable file system's files to the claim's group, unless the plugin has.
// As in Kubernetes, the workload starts even if that can't be done, since a share whose
// server forbids it is often open to all. The warning then says so.
func (n *Node) applyFSGroup(a *mounter.Action) (warning string, err error) {
	if a.Claim.Publish == nil || a.Claim.Publish.FSGroup == nil || a.Features.Has(structs.FeatureMountGroup) {
		return "", nil
	}
	p, err := n.cfg.Plugins.lookup(a.Disk.Plugin)
	if err != nil {
		return "", err
	}
	group := a.Claim.Publish.FSGroup
	policy := cmp.Or(p.cfg.FSGroupPolicy, group.Policy, a.Driver.FSGroupPolicy)
	switch {
	case policy == "" && p.cfg.ID == structs.HostPlugin:
		// A directory has no file system type to go by, and Kubernetes applies the group to a local volume.
	case policy == structs.FSGroupNever:
		return "", nil
	case !structs.Internal(private.Access{}).AllowsFSGroup(policy, a.Attachment.Capability.AccessMode, cmp.Or(a.Attachment.Mount.FSType, p.cfg.DefaultFSType)):
		return fmt.Sprintf("fsGroup %d is not applied: the plugin's policy allows that only for a single-node volume that has a file system type", group.GID), nil
	}

	// No timeout suits every volume's size. The walk ends when the claim does, since the
	// unmount waits for it.
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	n.workers.Go(func() {
		_ = n.await(ctx, func() bool { return n.core.Abandoned(a) })
		cancel()
	})
	left, err := n.dir.table.SetGroup(ctx, n.dir.resolved(targetPath(a.Target)), group)
	if err != nil || left.Count == 0 {
		return "", err
	}
	return fmt.Sprintf("fsGroup %d is not applied to %d of the files, such as %v", group.GID, left.Count, left.First), nil
}
