package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// A node's kind leaves out its rare topology segments, such as its host or its rack, so that
// a cluster has few kinds. This index says which segments are rare, and finds their nodes. It
// changes only when a node reports another topology.
//
// Whether a segment is rare follows from the rows alone, so a restored state has the same
// kinds. When a segment crosses the line, only its few nodes change their kind.

// fewSharers is how many nodes may share a rare segment. A search judges so many singly for
// each rare place of a volume, and one key gives at most one kind for every so many nodes.
const fewSharers = 128

// segmentIndex is part of [derived].
type segmentIndex struct {
	segments tree[segmentEntry]
	// topologySets remembers the last few long lists of topologies that were indexed, since each
	// placement admits its volumes several times. All snapshots of a state share it.
	topologySets *lru.Cache
}

// topologySegment is one part of a plugin's topology.
type topologySegment struct {
	plugin     structs.PluginID
	key, value string
}

// segmentOf spells the key as admission compares it.
func segmentOf(plugin structs.PluginID, key, value string) topologySegment {
	return topologySegment{plugin, structs.Internal(private.Access{}).SegmentKey(key), value}
}

// segmentEntry is a node that has a segment. Before those comes an entry without a node,
// which counts them.
type segmentEntry struct {
	topologySegment
	node  structs.Generation
	id    structs.NodeID
	count int
}

func segmentLess(a, b segmentEntry) bool {
	// Values differ most often.
	if order := strings.Compare(a.value, b.value); order != 0 {
		return order < 0
	}
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.plugin, b.plugin), cmp.Compare(a.node, b.node)) < 0
}

func newSegmentIndex() segmentIndex {
	const remembered = 16
	sets, _ := lru.New(remembered) // It fails only for a size below one.
	return segmentIndex{newTree(segmentLess), sets}
}

func (x *segmentIndex) sharers(segment topologySegment) int {
	entry, _ := readTree(x.segments).Get(segmentEntry{topologySegment: segment})
	return entry.count
}

func (x *segmentIndex) isRare(plugin structs.PluginID, key, value string) bool {
	return x.sharers(segmentOf(plugin, key, value)) <= fewSharers
}

// factsFor returns the facts for a node's row. old may be nil.
func (x *segmentIndex) factsFor(node *structs.Node, old *structs.NodeFacts) *structs.NodeFacts {
	return structs.Internal(private.Access{}).WithRareSegments(old, node, x.isRare)
}

func (x *segmentIndex) nodesWith(segment topologySegment) (nodes []segmentEntry) {
	for entry := range itemsFrom(&x.segments, segmentEntry{topologySegment: segment, node: 1}) {
		if entry.topologySegment != segment {
			break
		}
		nodes = append(nodes, entry)
	}
	return nodes
}

func segmentsOf(node *structs.Node) map[topologySegment]bool {
	found := make(map[topologySegment]bool)
	for i := 0; node != nil && i < len(node.Plugins); i++ {
		for key, value := range node.Plugins[i].Topology {
			found[segmentOf(node.Plugins[i].ID, key, value)] = true
		}
	}
	return found
}

// indexSegments gives the other nodes their new kinds, and leaves this one's to the caller.
func (t *txn) indexSegments(old, next *structs.Node) {
	if old != nil && next != nil && slices.EqualFunc(old.Plugins, next.Plugins, func(a, b structs.PluginReport) bool {
		return a.ID == b.ID && maps.Equal(a.Topology, b.Topology)
	}) {
		return
	}
	node, before, after := cmp.Or(next, old), segmentsOf(old), segmentsOf(next)
	var moved []structs.Generation
	count := func(segments, unchanged map[topologySegment]bool, delta int) {
		for segment := range segments {
			if unchanged[segment] {
				continue
			}
			was := t.sharers(segment)
			keepIf(was+delta > 0, &t.segments, t.txnID, segmentEntry{topologySegment: segment, count: was + delta})
			keepIf(delta > 0, &t.segments, t.txnID, segmentEntry{topologySegment: segment, node: node.Generation, id: node.ID})
			if min(was, was+delta) == fewSharers {
				for _, entry := range t.nodesWith(segment) {
					moved = append(moved, entry.node)
				}
			}
		}
	}
	count(before, after, -1)
	count(after, before, 1)
	slices.Sort(moved)
	for _, other := range slices.Compact(moved) {
		if other != node.Generation {
			facts := t.nodeAt(other)
			t.replaceFacts(facts, t.factsFor(facts.Node(), facts))
		}
	}
}

// rareNodesIn returns the nodes that have the rarest segment of a place, if that is rare.
// Any other node lies in the place only if its whole kind does.
func (x *segmentIndex) rareNodesIn(plugin structs.PluginID, place structs.Topology) (nodes []structs.NodeID) {
	var rarest topologySegment
	fewest := fewSharers + 1
	for key, value := range place {
		segment := segmentOf(plugin, key, value)
		if count := x.sharers(segment); count < fewest {
			rarest, fewest = segment, count
		}
	}
	if fewest <= fewSharers {
		for _, entry := range x.nodesWith(rarest) {
			nodes = append(nodes, entry.id)
		}
	}
	return nodes
}

// topologySet finds a place in a long list.
type topologySet = interface{ First(structs.Topology) int }

// placeFacts show the index to admission. Package structs says what each method is for.
type placeFacts interface {
	NodeCount() int
	RareNodesIn(structs.PluginID, structs.Topology) []structs.NodeID
	TopologySet([]structs.Topology) topologySet
}

func (f facts) NodeCount() int { return f.s.NodeCount() }

func (f facts) RareNodesIn(plugin structs.PluginID, place structs.Topology) []structs.NodeID {
	return f.s.rareNodesIn(plugin, place)
}

// TopologySet knows a list by its address, since what is stored never changes.
func (f facts) TopologySet(list []structs.Topology) topologySet {
	type address struct {
		first  *structs.Topology
		length int
	}
	key := address{&list[0], len(list)}
	if set, found := f.s.topologySets.Get(key); found {
		return set.(topologySet)
	}
	set := structs.Internal(private.Access{}).NewTopologySet(list)
	f.s.topologySets.Add(key, set)
	return set
}
