package structs

import (
	"slices"
	"strings"
	"unique"
)

// Facts is the state as admission sees it. The state package provides it, so that this
// package needn't import that one. Hosts don't need this.
type Facts interface {
	Volume(VolumeKey) VolumeFacts
	// Holders and Nearest are called only to word a refusal.
	Holders(VolumeKey, HolderFilter) []Holder
	Nearest(VolumeKey) VolumeID
}

// VolumeFacts is all that admission needs to know of a volume.
//
// Hosts don't need this.
type VolumeFacts struct {
	// Volume is nil if there is no such volume.
	Volume *Volume
	Usage  Usage
	Plugin Plugin
	// SourceMissing and SourceBusy say that the content source of a pending
	// volume is absent, or is itself being made.
	SourceMissing, SourceBusy bool
	// SourceNode is where that source lives, if it is node-local.
	SourceNode NodeID
	// diskFree says that the volume binds on first use, and that a disk for it is free
	// somewhere. namedDisk is the one that a volume without a disk names, if it exists.
	diskFree  bool
	namedDisk *Disk
	// request is what a volume that is bound to a disk has asked for.
	request *VolumeSpec
	// overQuota is set if the source or the disk of a pending volume is too large for its quota.
	overQuota *Reason
	// pools is set for a pending volume, at a level that reserves room.
	pools roomFacts
}

// diskFacts are facts that can tell what binding on first use would come to.
type diskFacts interface {
	// BoundFor returns the facts in which each of the volumes has the disk that it would
	// get for the node, if there is one. The result is no diskFacts.
	BoundFor(volumes []VolumeKey, node *Node) Facts
}

// HolderFilter selects claims. The zero value selects all.
//
// Hosts don't need this.
type HolderFilter struct {
	Intent Intent
	Node   NodeID
	// Writable selects the claims on nodes that are attached read-write.
	Writable bool
	// Plugin selects the claims of any volume that takes one of its attach slots on Node.
	Plugin PluginID
}

// NodeFacts is all that admission needs to know of a node, laid out so that a check looks
// nothing up. It is immutable: each With method returns a copy.
//
// A host gets these from a state snapshot, and needs only [NodeFacts.Node],
// [NodeFacts.Allocations], [NodeFacts.Owners] and [NodeFacts.Attached].
type NodeFacts struct {
	node        *Node
	allocations int
	// classify sets these two.
	kind           NodeKind
	representative *NodeFacts
	// roomIn names the topology of each of the node's reports of room.
	roomIn []string
	// owners is set only on the copy that a filter or score is given.
	owners ownerIndex

	// Check reads the remaining fields. They come last so that they lie next to the
	// plugins' data, which packed puts right behind them.
	attached attachedSet
	closed   bool
	// onlyDescribed is [Node.onlyDescribed].
	onlyDescribed bool
	level         Level
	plugins       []pluginFacts
}

// pluginFacts is a node's report on one plugin, with the number of attach slots in use.
type pluginFacts struct {
	id       unique.Handle[PluginID]
	topology segments
	// reported is false if the node serves no volumes of the plugin, but still has
	// attachments or runs its controller.
	reported            bool
	healthy, reachesAll bool
	features            Features
	used, limit         int
}

// attachSettings is what the claims on one attachment must agree on. It is interned, so
// that a check compares one pointer.
type attachSettings struct {
	plugin               unique.Handle[PluginID]
	capability           Capability
	fsType, flags, group string
}

func settingsOf(a *Attachment) unique.Handle[attachSettings] {
	var flags strings.Builder
	for _, flag := range a.Mount.Flags {
		flags.WriteString(flag.Reveal())
		flags.WriteByte(0)
	}
	return unique.Make(attachSettings{unique.Make(a.Plugin), a.Capability, a.Mount.FSType, flags.String(), a.Mount.Group})
}

// Node returns the node's row.
func (n *NodeFacts) Node() *Node { return n.node }

// Allocations counts the allocations on the node.
func (n *NodeFacts) Allocations() int { return n.allocations }

// Attached counts the node's attachments of one plugin, whatever their state, less the inline ones.
func (n *NodeFacts) Attached(plugin PluginID) int {
	if p := n.plugin(unique.Make(plugin)); p != nil {
		return p.used
	}
	return 0
}

func (n *NodeFacts) plugin(id unique.Handle[PluginID]) *pluginFacts {
	for i := range n.plugins {
		if n.plugins[i].id == id {
			return &n.plugins[i]
		}
	}
	return nil
}

// WithNode returns the facts for a new row of the node. n may be nil.
//
// Hosts don't need this.
func (n *NodeFacts) WithNode(node *Node) *NodeFacts { return n.withRareSegments(node, nil) }

// withRareSegments is like [NodeFacts.WithNode], and leaves the rare segments out of the node's kind.
func (n *NodeFacts) withRareSegments(node *Node, rare rareSegments) *NodeFacts {
	next := &NodeFacts{node: node, closed: !node.Open(), onlyDescribed: node.onlyDescribed(), level: node.Level, roomIn: topologiesOfRoom(node)}
	for _, r := range node.Plugins {
		next.plugins = append(next.plugins, pluginFacts{
			id: unique.Make(r.ID), topology: r.Topology.segments(), features: r.Features, limit: r.MaxVolumes,
			reported: !r.Features.Has(FeatureControllerOnly), healthy: r.Healthy, reachesAll: r.ReachesAll,
		})
	}
	if n != nil {
		next.allocations, next.attached = n.allocations, n.attached
		for _, p := range n.plugins {
			if p.used > 0 {
				next.countAttached(p.id, p.used)
			}
		}
	}
	next.classify(next.commonSegments(rare))
	return next.packed()
}

// WithAllocations returns the facts with delta more allocations.
//
// Hosts don't need this.
func (n *NodeFacts) WithAllocations(delta int) *NodeFacts {
	next := n.packed()
	next.allocations += delta
	return next
}

// WithAttachment returns the facts with an attachment of the given generation
// of its volume added, or with delta = -1 taken out.
//
// Hosts don't need this.
func (n *NodeFacts) WithAttachment(a *Attachment, volume Generation, delta int) *NodeFacts {
	next := *n
	next.plugins = slices.Clone(n.plugins)
	plugin := unique.Make(a.Plugin)
	if !a.Inline {
		next.countAttached(plugin, delta)
	}
	if delta < 0 {
		next.attached = n.attached.without(volume)
	} else {
		row := a.Capability.AccessMode.row()
		multiNode := row >= 0 && !modeRules[row].nodes.Bounded
		next.attached = n.attached.with(attachmentFacts{volume, settingsOf(a), a.ReadOnly, a.countsAsWritable(), multiNode, a.Inline})
	}
	if p := n.plugin(plugin); p != nil && (p.nearLimit() || next.plugin(plugin).nearLimit()) {
		next.classify(n.segmentsOfKind)
	}
	return next.packed()
}

// packed returns a copy that, for a usual node, is one block of memory. A check
// over many nodes otherwise spends most of its time waiting for the parts to load.
func (n *NodeFacts) packed() *NodeFacts {
	block := &struct {
		NodeFacts
		segments [3]unique.Handle[segment]
		reports  [2]pluginFacts
	}{NodeFacts: *n}
	block.plugins = append(block.reports[:0], n.plugins...)
	free := block.segments[:]
	for i := range block.plugins {
		if p := &block.plugins[i]; len(p.topology) <= len(free) {
			size := copy(free, p.topology)
			p.topology, free = free[:size], free[size:]
		}
	}
	return &block.NodeFacts
}

func (n *NodeFacts) countAttached(id unique.Handle[PluginID], delta int) {
	if p := n.plugin(id); p != nil {
		p.used += delta
	} else {
		n.plugins = append(n.plugins, pluginFacts{id: id, used: delta})
	}
}

// Equal reports whether admission treats both alike.
//
// Hosts don't need this.
func (n *NodeFacts) Equal(other *NodeFacts) bool {
	sameUse := func(a, b *NodeFacts) bool {
		return !slices.ContainsFunc(a.plugins, func(p pluginFacts) bool { return p.used != b.Attached(p.id.Value()) })
	}
	return n.node == other.node && n.kind == other.kind && n.allocations == other.allocations && sameUse(n, other) && sameUse(other, n) &&
		slices.Equal(slices.Collect(n.attached.all), slices.Collect(other.attached.all))
}
