package csiconn

import (
	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// NodeCapability converts a capability for the node service of a plugin with the
// given features.
func NodeCapability(c structs.Capability, mount structs.MountOptions, features structs.Features) *csi.VolumeCapability {
	if !features.Has(structs.FeatureMountGroup) {
		mount.Group = ""
	}
	return capability(c, mount, features.Has(structs.FeatureNodeMultiWriter))
}

func capability(c structs.Capability, mount structs.MountOptions, multiWriter bool) *csi.VolumeCapability {
	converted := &csi.VolumeCapability{AccessMode: &csi.VolumeCapability_AccessMode{Mode: accessMode(c.AccessMode, multiWriter)}}
	if c.AttachmentMode == structs.BlockDevice {
		converted.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
		return converted
	}
	volume := &csi.VolumeCapability_MountVolume{FsType: mount.FSType, VolumeMountGroup: mount.Group}
	for _, flag := range mount.Flags {
		volume.MountFlags = append(volume.MountFlags, flag.Reveal())
	}
	converted.AccessType = &csi.VolumeCapability_Mount{Mount: volume}
	return converted
}

// accessMode gives a service without SINGLE_NODE_MULTI_WRITER the one
// single-node writer mode that it knows.
func accessMode(mode structs.AccessMode, multiWriter bool) csi.VolumeCapability_AccessMode_Mode {
	switch {
	case mode == structs.SingleNodeReaderOnly:
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY
	case mode == structs.MultiNodeReaderOnly:
		return csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	case mode == structs.MultiNodeSingleWriter:
		return csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER
	case mode == structs.MultiNodeMultiWriter:
		return csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	case mode == structs.SingleNodeSingleWriter && multiWriter:
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	case mode == structs.SingleNodeMultiWriter && multiWriter:
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
	}
	return csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
}
