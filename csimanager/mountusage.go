package csimanager

import (
	"context"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// Space is the size of a mounted volume, and how much of it is taken. A figure that
// isn't known is 0; a block device has only Bytes.
type Space struct {
	Bytes, UsedBytes, FreeBytes    int64
	Inodes, UsedInodes, FreeInodes int64
}

// Usage measures the volume of a claim that Mount has returned; any other claim
// gives [structs.ErrNotFound]. The figures are the plugin's, or the kernel's if the
// plugin has none.
func (n *Node) Usage(ctx context.Context, claim structs.ClaimKey) (Space, error) {
	ctx, cancel := n.bound(ctx, n.cfg.CallTimeout)
	defer cancel()
	m, err := n.mounted(claim)
	if err != nil {
		return Space{}, err
	}
	unlock, err := n.disks.lock(ctx, m.Disk)
	if err != nil {
		return Space{}, err
	}
	defer unlock()
	// The call that held the lock may have been the unpublish.
	if _, err := n.mounted(claim); err != nil {
		return Space{}, err
	}
	space, err := n.measure(ctx, m)
	if err != nil {
		return Space{}, fmt.Errorf("measure volume %s: %w", m.Disk.Volume, err)
	}
	return space, nil
}

func (n *Node) mounted(claim structs.ClaimKey) (mounter.Mount, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	m, ok := n.core.Mounted(claim)
	switch {
	case n.ctx.Err() != nil:
		return m, n.closedError()
	case !ok:
		return m, structs.Errorf(structs.ErrNotFound, "claim %q of %q is not mounted on node %q", claim.Name, claim.Owner, n.id)
	}
	return m, nil
}

func (n *Node) measure(ctx context.Context, m mounter.Mount) (Space, error) {
	if p, err := n.cfg.Plugins.lookup(m.Disk.Plugin); err != nil || !p.last.Load().report.Features.Has(structs.FeatureStats) {
		space, err := n.dir.table.Measure(ctx, n.dir.resolved(targetPath(m.Target)))
		return Space(space), err
	}
	c, err := n.prepareCall(m.Disk, m.Target)
	if err != nil {
		return Space{}, err
	}
	reply, err := c.client.NodeGetVolumeStats(ctx, &csi.NodeGetVolumeStatsRequest{
		VolumeId: c.volume, VolumePath: c.target, StagingTargetPath: c.staging,
	})
	var space Space
	for _, u := range reply.GetUsage() {
		switch u.GetUnit() {
		case csi.VolumeUsage_BYTES:
			space.Bytes, space.UsedBytes, space.FreeBytes = u.GetTotal(), u.GetUsed(), u.GetAvailable()
		case csi.VolumeUsage_INODES:
			space.Inodes, space.UsedInodes, space.FreeInodes = u.GetTotal(), u.GetUsed(), u.GetAvailable()
		}
	}
	return space, err
}
