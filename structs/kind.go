package structs

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unique"
)

// NodeKind is a class of nodes that are the same to admission: they have the same plugins,
// health, widely shared topology segments and so on. A large cluster has few kinds, so the search for a node can
// rule out thousands with one check. [Admission.Exceptions] lists the nodes that a request
// treats differently from their kind.
//
// Kinds compare with ==, and mean nothing outside the process. Hosts don't need this.
type NodeKind struct{ name unique.Handle[string] }

// Compare gives kinds an order, which is the same in every process.
func (k NodeKind) Compare(other NodeKind) int {
	if k == other {
		return 0
	}
	return strings.Compare(k.name.Value(), other.name.Value())
}

// fewSlots is the most free attach slots that a kind counts. To count them all
// would move a node to another kind with each attachment.
const fewSlots = 4

// nearLimit reports whether so few attach slots are free that their number is part of the
// kind.
func (p *pluginFacts) nearLimit() bool {
	return p.reported && p.limit > 0 && p.limit-p.used <= fewSlots
}

// Kind returns the node's kind. Hosts don't need this.
func (n *NodeFacts) Kind() NodeKind { return n.kind }

// representativeID is no node's, since no ID holds a NUL.
const representativeID NodeID = "\x00"

// classify gives a node its kind, and a representative to check in place of the whole
// kind: an imaginary node that has no name, no attachment and room for anything. Whatever
// Check reads of a node must be in the kind's name, or be covered by Exceptions or
// CheckKind. common gives the segments of each report that aren't rare.
func (n *NodeFacts) classify(common func(report int) segments) {
	representative := &NodeFacts{node: &Node{ID: representativeID}, closed: n.closed, onlyDescribed: n.onlyDescribed, level: n.level}
	name := fmt.Appendf(nil, "%t %t %t %d", n.closed, n.onlyDescribed, len(n.node.Room) > 0, n.level)
	for i, report := range n.node.Plugins {
		p := n.plugins[i]
		if !p.nearLimit() {
			p.used, p.limit = 0, 0
		}
		p.topology = common(i)
		representative.plugins = append(representative.plugins, p)
		name = fmt.Appendf(name, " %q %t %t %t %t %t %d %q", report.ID, p.reported, p.healthy, p.reachesAll,
			p.features.Has(FeatureNeedsController), p.limit > 0, p.limit-p.used, p.topology.sorted())
	}
	n.kind, n.representative = NodeKind{unique.Make(string(name))}, representative
}

func (s segments) sorted() []string {
	parts := make([]string, len(s))
	for i, part := range s {
		parts[i] = fmt.Sprintf("%q=%s", part.Value().key, part.Value().value)
	}
	slices.Sort(parts)
	return parts
}

// Crowded yields the generations of the multi-node volumes that are attached under
// a plugin with few slots left. The result changes only when the kind does.
//
// Hosts don't need this.
func (n *NodeFacts) Crowded() iter.Seq[Generation] {
	return func(yield func(Generation) bool) {
		if !slices.ContainsFunc(n.plugins, func(p pluginFacts) bool { return p.nearLimit() }) {
			return
		}
		for a := range n.attached.all {
			if a.multiNode && n.plugin(a.settings.Value().plugin).nearLimit() && !yield(a.volume) {
				return
			}
		}
	}
}

// Exceptions says which nodes may get another verdict than their kind: those that
// have one of these volumes attached, and those with one of these names, if any.
func (a *Admission) Exceptions() (inUse []VolumeFacts, named []NodeID) {
	if a.choice != nil && a.choice.hosts != nil {
		named = slices.Clone(a.choice.hosts.only)
	}
	for i := range a.volumes {
		d := &a.volumes[i]
		if d.Usage.Nodes > 0 {
			inUse = append(inUse, d.VolumeFacts)
		}
		if d.onlyNode != "" {
			named = append(named, d.onlyNode)
		}
		if index, ok := a.facts.(placeFacts); ok {
			named = d.addRareNodes(named, index)
		}
		for j := range d.fullTopologies {
			named = append(named, d.Volume.Status.NoRoom[j].Node)
		}
	}
	return inUse, named
}

// KindVerdict is admission's answer for the nodes of a kind, less the exceptions.
//
// Hosts don't need this.
type KindVerdict struct {
	// If the verdict doesn't fit, none of them does.
	Verdict
	// Exact means that each of them gets this very verdict.
	Exact bool
	// FitsIfAttached means that the verdict doesn't fit, but that one of the kind
	// may if it has the request's volumes attached already.
	FitsIfAttached bool
	// Volume is the one that is objected to then.
	Volume VolumeKey
}

// CheckKind judges the kind of a node. It is inexact where the verdict may depend on what
// the kind leaves out: a node's free space, its free disks, its holds, more than a few
// free attach slots, or its rare segments where a volume lists too many places to name their nodes.
func (a *Admission) CheckKind(node *NodeFacts) KindVerdict {
	if c := a.choice; c != nil && c.hosts != nil && c.hosts.few {
		return KindVerdict{Verdict: a.Check(node.representative), Exact: len(c.hosts.names) == 1}
	} else if c != nil {
		return KindVerdict{}
	}
	for i := range a.volumes {
		if a.volumes[i].places.manyNodes {
			return KindVerdict{}
		}
	}
	verdict := KindVerdict{Verdict: a.Check(node.representative), Exact: true}
	if a.Hopeless() {
		return verdict
	}
	for i := range a.volumes {
		d := &a.volumes[i]
		if d.earlierOnPlugin >= fewSlots || d.uncreated && len(node.node.Room) > 0 {
			verdict.Exact = false
		}
	}
	if a.holds != nil && verdict.Fits() {
		verdict.Exact = false
	}
	if causes[verdict.cause].scope == ofAttachment {
		// Try the best case: a node of the kind that has each volume attached as the
		// request needs it.
		withVolumes := *node.representative
		for i := range a.volumes {
			if d := &a.volumes[i]; d.Usage.Nodes > 0 {
				withVolumes.attached = withVolumes.attached.with(attachmentFacts{volume: d.generation, settings: d.settings})
			}
		}
		verdict.FitsIfAttached, verdict.Volume = a.Check(&withVolumes).Fits(), a.volumes[verdict.volume].Volume.Key()
	}
	return verdict
}

// Alike reports whether both admissions give the same verdict on each node that is
// the same in the facts of both.
func (a *Admission) Alike(other *Admission) bool {
	if a.onAllNodes != other.onAllNodes || a.nodeLevel != other.nodeLevel || a.agentLevel != other.agentLevel ||
		len(a.volumes) != len(other.volumes) || !a.choosesAlike(other) {
		return false
	}
	for i := 0; i < len(a.volumes) && !a.Hopeless(); i++ {
		if !a.volumes[i].alike(&other.volumes[i]) {
			return false
		}
	}
	return true
}

func (d *requestedVolume) alike(other *requestedVolume) bool {
	spec, otherSpec := &d.Volume.Spec, &other.Volume.Spec
	return d.later == nil && other.later == nil && (d.generation == other.generation || d.Usage.Nodes+other.Usage.Nodes == 0) && d.comparablePart == other.comparablePart &&
		d.places.equal(&other.places) && len(d.fullTopologies)+len(other.fullTopologies) == 0 &&
		(!d.uncreated || spec.Class == otherSpec.Class && spec.Capacity == otherSpec.Capacity)
}
