package structs

import (
	"cmp"
	"io/fs"
	"slices"
)

// MountOptions say how a file-system volume is mounted.
type MountOptions struct {
	FSType string `json:"fs_type,omitempty"`
	// Flags may hold credentials, so they are secrets.
	Flags []Secret `json:"flags,omitempty"`
	// Group is the group that a plugin with [FeatureMountGroup] gives the files.
	Group string `json:"group,omitempty"`
}

// Equal reports whether both give the same mount.
func (m MountOptions) Equal(other MountOptions) bool {
	return m.FSType == other.FSType && m.Group == other.Group && slices.Equal(m.Flags, other.Flags)
}

// withDefaults returns m, with base's value for each field that m leaves out.
func (m MountOptions) withDefaults(base MountOptions) MountOptions {
	flags := base.Flags
	if len(m.Flags) > 0 {
		flags = slices.Clone(m.Flags)
	}
	return MountOptions{FSType: cmp.Or(m.FSType, base.FSType), Flags: flags, Group: cmp.Or(m.Group, base.Group)}
}

func (m MountOptions) validate() error {
	for _, flag := range m.Flags {
		if err := flag.validate(); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("file system type", m.FSType), checkText("mount group", m.Group))
}

// RootAccess sets the owner and mode of a volume's root directory, so that a
// workload that isn't root can write to a fresh volume. A nil field is left as
// it is, and so is a volume that is claimed read-only.
type RootAccess struct {
	UID  *uint32      `json:"uid,omitempty"`
	GID  *uint32      `json:"gid,omitempty"`
	Mode *fs.FileMode `json:"mode,omitempty"`
}

func (r *RootAccess) clone() *RootAccess {
	if r == nil {
		return nil
	}
	return &RootAccess{UID: clonePointer(r.UID), GID: clonePointer(r.GID), Mode: clonePointer(r.Mode)}
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
