package structs

import (
	"reflect"
	"slices"
)

// mountsAs reports whether a claim that satisfies v is also mounted as v asks, given its
// volume and its attachment. New mount options of the volume itself don't count against a
// claim that has none of its own, so repeating a request never remounts anything.
func (c *Claim) mountsAs(v *VolumeRequest, spec *VolumeSpec, a *Attachment) bool {
	cannotWrite := spec.ReadOnly || c.Capability.AccessMode.ReaderOnly() || v.Capability.AccessMode.ReaderOnly()
	// A claim from level 1 has no description of its pod, and its mount is none the worse.
	samePublish := c.Publish.Equal(v.Publish) || c.Publish == nil && v.Publish.asksNothing()
	sameMount := c.Capability.AttachmentMode != FileSystem || !c.OwnMount && v.Mount.Equal(MountOptions{}) ||
		a.Mount.Equal(v.Mount.withDefaults(spec.Mount))
	return c.ReadOnly == (cannotWrite || v.Intent == IntentRead) && samePublish && sameMount && c.Root.equal(v.Root)
}

func (r *RootAccess) equal(other *RootAccess) bool {
	unset := func(r *RootAccess) bool { return r == nil || *r == RootAccess{} }
	return unset(r) && unset(other) || reflect.DeepEqual(r, other)
}

// sameClaims reports whether two holds keep the same claims. The other may be nil.
func (h *Hold) sameClaims(other *Hold) bool {
	return other != nil && slices.EqualFunc(h.Claims, other.Claims, func(a, b Claim) bool {
		return a.Name == b.Name && a.Source() == b.Source() && a.Capability == b.Capability && a.ReadOnly == b.ReadOnly &&
			a.Root.equal(b.Root) && a.Publish.Equal(b.Publish)
	}) && slices.EqualFunc(h.Attachments, other.Attachments, func(a, b Attachment) bool { return a.Mount.Equal(b.Mount) })
}

// stored returns a deep copy for [Hold.Update]. Of the templates it keeps only the inline
// ones, since all other volumes exist by then.
func (r *Request) stored() Request {
	stored := *r
	stored.Volumes, stored.IfVersion = slices.Clone(r.Volumes), nil
	for i := range stored.Volumes {
		v := &stored.Volumes[i]
		v.Mount, v.Root, v.Publish = v.Mount.withDefaults(MountOptions{}), v.Root.clone(), v.Publish.clone()
		if v.Template == nil || !v.Template.Inline {
			v.Template, v.Ephemeral = nil, false
			continue
		}
		template := new(v.Template.Normalized()).compacted()
		template.Name, v.Template = v.Template.Name, &template
	}
	return stored
}

// afterDrops makes the admission that of an update which drops claims. An agent of the first
// release would stop the whole workload for one of them, and then take it for released.
func (a *Admission) afterDrops(node *NodeFacts) {
	if a.updatedNode = node; node != nil && node.level < 2 && !node.onlyDescribed {
		a.agentLevel = 2
	}
}

// asUpdated returns the node as the request would find it.
func (a *Admission) asUpdated(node *NodeFacts) *NodeFacts {
	if a.updatedNode != nil && node != nil && node.node.ID == a.updatedNode.node.ID {
		return a.updatedNode
	}
	return node
}
