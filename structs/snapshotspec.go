package structs

import (
	"cmp"
	"maps"
	"slices"
)

// maxGroupVolumes is the bound that Kubernetes sets, and so the most that plugins expect.
const maxGroupVolumes = 100

// SnapshotSpec is what an operator declares about a volume snapshot. Exactly one of
// Volume, Volumes and ExternalID is set.
type SnapshotSpec struct {
	Namespace Namespace  `json:"namespace,omitempty"`
	ID        SnapshotID `json:"id"`

	// Volume is the volume to take the snapshot of. It may be registered later.
	Volume VolumeID `json:"volume,omitempty"`
	// Volumes makes this a group snapshot, which shows them all at one moment. Each gets
	// a snapshot to restore from, whose name [SnapshotSpec.MemberID] returns.
	Volumes []VolumeID `json:"volumes,omitempty"`
	// ExternalID imports a snapshot that exists. It needs a Plugin.
	ExternalID ExternalID `json:"external_id,omitempty"`

	// Class names a class of the kind [ClassForSnapshots], or [ClassForGroupSnapshots] for
	// a group, which supplies what the spec leaves out. It may be registered later. Without
	// it, the plugin's default class of that kind does, if there is one.
	Class ClassID `json:"class,omitempty"`
	// Plugin is the one that holds an imported snapshot. For any other, it is the plugin
	// that Parameters and Secrets are meant for, and a volume of another is refused.
	Plugin PluginID `json:"plugin,omitempty"`
	// Node is where an imported snapshot of a node-local plugin lives.
	Node       NodeID            `json:"node,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	// Secrets default to those of the class, or else of the volume (a group's first by
	// name), and then follow those.
	Secrets Secrets `json:"secrets,omitempty"`
	// Reclaim says what [DeleteSnapshot] does to the data. The default is to retain an
	// imported snapshot, and to delete any other.
	Reclaim ReclaimPolicy `json:"reclaim,omitempty"`
}

// Key returns the snapshot's key, with the namespace filled in.
func (s *SnapshotSpec) Key() SnapshotKey { return SnapshotKey{s.Namespace.OrDefault(), s.ID} }

// MemberID returns the name of a group's snapshot of one volume: "ID-volume".
func (s *SnapshotSpec) MemberID(volume VolumeID) SnapshotID { return s.ID + "-" + SnapshotID(volume) }

// Validate returns an [ErrInvalid] if no state could accept the spec.
func (s *SnapshotSpec) Validate() error {
	if err := checkID("the snapshot's ID", s.ID); err != nil {
		return err
	}
	var member error
	for _, id := range s.Volumes {
		member = cmp.Or(member, checkID("a volume's ID", id), checkID("a member's ID", s.MemberID(id)))
	}
	imported := s.ExternalID != ""
	return invalidIn("snapshot", s.Key(),
		checkText("the namespace", s.Namespace), checkText("the volume", s.Volume), member,
		checkText("the external ID", s.ExternalID), checkText("the plugin", s.Plugin), checkText("the node", s.Node),
		require(min(len(s.Volume), 1)+min(len(s.Volumes), 1)+min(len(s.ExternalID), 1) == 1,
			"it needs exactly one of a volume, a group of volumes and an external ID"),
		require(!imported || s.Plugin != "", "an imported snapshot needs a plugin"),
		require(!imported || len(s.Parameters) == 0 && s.Class == "", "an imported snapshot takes no parameters and no class"),
		require(len(s.Volumes) <= maxGroupVolumes, "a group has at most 100 volumes"), checkText("the class", s.Class),
		require(imported || s.Node == "", "only an imported snapshot names a node"),
		s.Secrets.validate(), s.Reclaim.validate())
}

// normalized returns a deep copy with its namespace filled in, and each volume of a group
// listed once, by name.
func (s *SnapshotSpec) normalized() SnapshotSpec {
	n := *s
	n.Namespace, n.Volumes = s.Namespace.OrDefault(), slices.Compact(slices.Sorted(slices.Values(s.Volumes)))
	n.Parameters, n.Secrets = maps.Clone(s.Parameters), s.Secrets.clone()
	return n
}
