package structs

import (
	"cmp"
	"maps"
	"strconv"
)

// BindingMode says when a volume is created. The default is [BindImmediately].
type BindingMode string

// The binding modes.
const (
	BindImmediately BindingMode = "immediate"
	// BindOnFirstUse waits for a scheduler to choose a node, and makes the
	// volume in that node's topology.
	BindOnFirstUse BindingMode = "first-use"
)

func (m BindingMode) validate() error {
	return checkOneOf("the binding mode", m, BindImmediately, BindOnFirstUse)
}

// ReclaimPolicy says what [DeleteVolume] does to a disk that volclaim created.
// The default is [ReclaimDelete].
type ReclaimPolicy string

// The reclaim policies.
const (
	ReclaimDelete ReclaimPolicy = "delete"
	ReclaimRetain ReclaimPolicy = "retain"
)

func (p ReclaimPolicy) validate() error {
	return checkOneOf("the reclaim policy", p, ReclaimDelete, ReclaimRetain)
}

// Class is a recipe for volumes. A volume copies it once, so a later change to
// the class gives the volume only its new secrets.
type Class struct {
	ID ClassID `json:"id"`
	// Kind makes this a class for something other than new volumes.
	Kind ClassKind `json:"kind,omitempty" level:"2"`
	// Default makes this the class of volumes that name none. It takes that
	// role from any other class.
	Default    bool              `json:"default,omitempty"`
	Plugin     PluginID          `json:"plugin"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Mount      MountOptions      `json:"mount,omitempty"`
	// SendMetadata sets [VolumeSpec.SendMetadata], or [VolumeSnapshot.Metadata].
	SendMetadata bool `json:"send_metadata,omitempty" level:"2"`
	// Secrets may hold templates in a reference: ${pvc.name} and ${pvc.namespace} for the
	// volume's ID and namespace, ${pvc.annotations['KEY']}, and ${pv.name} for its
	// [VolumeStatus.CreateName], or for its ID if it took the class at level 1.
	Secrets Secrets `json:"secrets,omitempty"`
	// Topologies lists the places where a volume may be made.
	Topologies []Topology    `json:"topologies,omitempty"`
	Binding    BindingMode   `json:"binding,omitempty"`
	Reclaim    ReclaimPolicy `json:"reclaim,omitempty"`
	// Static makes a class without a plugin, which creates nothing. Its volumes bind to
	// the registered disks of the class, when Binding says.
	Static bool `json:"static,omitempty" level:"2"`
	// Version is set by the state, and moves when another field changes. A command's is ignored.
	Version Version `json:"version,omitempty" level:"2"`
}

// String quotes the ID.
func (id ClassID) String() string { return strconv.Quote(string(id)) }

// Validate returns an [ErrInvalid] if no state could accept the class.
func (c *Class) Validate() error {
	if err := checkID("the class's ID", c.ID); err != nil {
		return err
	}
	plugin := checkID("the plugin", c.Plugin)
	if c.Static {
		plugin = require(c.Plugin == "", "a static class has no plugin")
	}
	return invalidIn("class", c.ID, plugin, c.Mount.validate(), c.Secrets.validate(),
		c.Binding.validate(), c.Reclaim.validate(), c.validateKind())
}

// Clone returns a deep copy.
func (c *Class) Clone() *Class {
	n := *c
	n.Parameters, n.Secrets, n.Topologies = maps.Clone(c.Parameters), c.Secrets.clone(), cloneTopologies(c.Topologies)
	n.Mount = c.Mount.withDefaults(MountOptions{})
	return &n
}

// Fill returns spec with the class's value for each field that it leaves out.
//
// Hosts don't need this.
func (c *Class) Fill(spec VolumeSpec) VolumeSpec {
	spec.Class, spec.Plugin = c.ID, cmp.Or(spec.Plugin, c.Plugin)
	spec.Binding, spec.Reclaim = cmp.Or(spec.Binding, c.Binding), cmp.Or(spec.Reclaim, c.Reclaim)
	spec.Mount = spec.Mount.withDefaults(c.Mount)
	if c.Static && spec.Node == "" {
		spec.Match = cmp.Or(spec.Match.clone(), &DiskMatch{})
		spec.Match.OrCreate = false
	}
	if len(spec.Topologies) == 0 {
		spec.Topologies = c.Topologies
	}
	spec.Parameters, spec.SendMetadata = overlay(c.Parameters, spec.Parameters), spec.SendMetadata || c.SendMetadata
	spec.Secrets.Inline = overlay(c.Secrets.Inline, spec.Secrets.Inline)

	refs := maps.Clone(c.Secrets.Refs)
	for use, ref := range refs {
		refs[use] = spec.fillRef(ref)
	}
	spec.Secrets.Refs = overlay(refs, spec.Secrets.Refs)
	return spec
}

// overlay returns base with top's entries laid over it, and changes neither.
func overlay[K comparable, V any](base, top map[K]V) map[K]V {
	if len(top) == 0 {
		return base
	}
	merged := make(map[K]V, len(base)+len(top))
	maps.Copy(merged, base)
	maps.Copy(merged, top)
	return merged
}
