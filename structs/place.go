package structs

import (
	"slices"
	"unique"
)

// Most drivers give each node a segment of its own, such as its host name. In a kind, that
// would make as many kinds as there are nodes. So a kind leaves out each rare segment, which
// is one that few nodes share, and the state keeps an index of the nodes that have it. A
// volume's topology that needs a rare segment then fits no kind, and its nodes are exceptions.

// rareSegments says whether few nodes share a segment of a plugin's topology.
type rareSegments func(plugin PluginID, key, value string) bool

// placeFacts are facts whose nodes' kinds leave out rare segments.
type placeFacts interface {
	NodeCount() int
	// RareNodesIn returns the nodes that may lie in a place although their kinds don't.
	RareNodesIn(PluginID, Topology) []NodeID
	// TopologySet returns what [newTopologySet] does for a stored list, and may remember it.
	TopologySet([]Topology) interface{ First(Topology) int }
}

// fewPlaces is how many topologies are sooner compared one by one than indexed.
const fewPlaces = 32

// places are a volume's topologies. A node must lie in one of them, if there are any.
type places struct {
	list []segments
	// set is there if the list is long.
	set *topologySet
	// manyNodes says that the list is so long, for this cluster, that its nodes are sooner
	// met by trying one node after another than by looking each place up.
	manyNodes bool
}

func placesOf(facts Facts, list []Topology) (p places) {
	if len(list) <= fewPlaces {
		for _, topology := range list {
			p.list = append(p.list, topology.segments())
		}
		return p
	}
	if index, ok := facts.(placeFacts); ok {
		// To look a place up costs about as much as to judge this many nodes.
		const nodesPerLookup = 8
		p.set, p.manyNodes = index.TopologySet(list).(*topologySet), len(list)*nodesPerLookup > index.NodeCount()
	} else {
		p.set = newTopologySet(list)
	}
	p.list = p.set.list
	return p
}

func (p *places) include(node segments) bool {
	if p.set != nil {
		return p.set.first(node) >= 0
	}
	for _, place := range p.list {
		if place.within(node) {
			return true
		}
	}
	return false
}

func (p *places) equal(other *places) bool {
	return p.set != nil && p.set == other.set ||
		slices.EqualFunc(p.list, other.list, func(x, y segments) bool { return x.within(y) && y.within(x) })
}

// commonSegments returns, for each of a node's reports, the segments that its kind includes.
func (n *NodeFacts) commonSegments(rare rareSegments) func(report int) segments {
	return func(report int) segments {
		return slices.DeleteFunc(slices.Clone(n.plugins[report].topology), func(s unique.Handle[segment]) bool {
			return rare != nil && rare(n.node.Plugins[report].ID, s.Value().key, s.Value().value)
		})
	}
}

// segmentsOfKind is like commonSegments for a node whose reports haven't changed.
func (n *NodeFacts) segmentsOfKind(report int) segments {
	return n.representative.plugins[report].topology
}

// addRareNodes adds the nodes on which a rare segment may decide the verdict.
func (d *requestedVolume) addRareNodes(named []NodeID, index placeFacts) []NodeID {
	for i := 0; i < len(d.places.list) && !d.places.manyNodes; i++ {
		named = append(named, index.RareNodesIn(d.attachment.Plugin, d.Volume.Status.Topologies[i])...)
	}
	for i := range d.fullTopologies {
		named = append(named, index.RareNodesIn(d.attachment.Plugin, d.Volume.Status.NoRoom[i].Topology)...)
	}
	return named
}
