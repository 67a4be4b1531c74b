//go:build linux

package localplugin

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ephemeralKey is "true" in the context of an inline volume, by Kubernetes' convention. Such a volume has no call
// but its publish, which creates it, and its unpublish, which deletes it.
const ephemeralKey = "csi.storage.k8s.io/ephemeral"

func (p *plugin) publishInline(m *mounts, target string, a access) error {
	v, err := p.store.loadVolume(m.VolumeID)
	c := p.store.volumeContent(m.VolumeID)
	switch {
	case err != nil:
		return err
	case a.Block:
		return status.Error(codes.InvalidArgument, "an inline volume can't be a block device")
	case v != nil && !v.Inline, v == nil && (c.hasFiles() || c.hasDisk()):
		return status.Errorf(codes.AlreadyExists, "volume %q exists, and is not inline", m.VolumeID)
	case v == nil:
		if err := p.store.saveVolume(&volume{ID: m.VolumeID, Inline: true}); err != nil {
			return err
		}
	}
	if err := c.makeFiles(); err != nil {
		return err
	}
	return p.publish(m, target, a)
}

// deleteIfInline deletes an inline volume that is no longer published.
func (p *plugin) deleteIfInline(m *mounts) error {
	v, err := p.store.loadVolume(m.VolumeID)
	if v == nil || !v.Inline || len(m.Published) > 0 {
		return err
	}
	return p.store.removeVolume(v.ID)
}
