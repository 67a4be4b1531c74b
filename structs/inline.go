package structs

import (
	"cmp"
	"slices"
)

// inlineCapability is the only one of an inline volume. It allows one claim, since the
// first unpublish removes the volume.
var inlineCapability = Capability{AccessMode: SingleNodeWriter, AttachmentMode: FileSystem}

func (s *VolumeSpec) validateInline() error {
	if !s.Inline {
		return nil
	}
	// Whatever else a spec can say is for a controller.
	allowed := VolumeSpec{
		Namespace: s.Namespace, ID: s.ID, Name: s.Name, Plugin: s.Plugin, Capabilities: s.Capabilities, Owner: s.Owner, Inline: true,
		ReadOnly: s.ReadOnly, Mount: s.Mount, Context: s.Context, Secrets: s.Secrets,
	}
	return cmp.Or(require(s.Plugin != "", "an inline volume needs a plugin"),
		require(s.Owner != "", "an inline volume must be ephemeral"),
		require(slices.Equal(s.Capabilities, []Capability{inlineCapability}), "an inline volume is a single-node-writer file system"),
		require(s.Equal(&allowed), "an inline volume has only a plugin, a capability, mount options, context and secrets"))
}

// acceptsInline reports whether a stored volume is the inline one that v describes, if it
// describes one. Any other template yields to a volume that exists.
func (v *VolumeRequest) acceptsInline(stored *VolumeSpec) bool {
	if v.Template == nil || !v.Template.Inline {
		return true
	}
	asked := *v.Template
	asked.Namespace, asked.ID, asked.Owner = stored.Namespace, stored.ID, stored.Owner
	return new(asked.Normalized()).Equal(stored)
}
