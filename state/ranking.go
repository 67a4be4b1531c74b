package state

import (
	"cmp"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// ranking holds the orders that let the scheduler look at few nodes. It sorts them by
// kind, so that one verdict rules out a whole kind, and within a kind by load. Which
// node is best is for the scheduler to say.
type ranking struct {
	kinds tree[kindEntry]
	loads tree[loadEntry]
	// groups and levels are two views of how groups are spread over nodes. An order for
	// each group would change in many places with each allocation; levels instead tells a
	// walk through loads when no node with fewer of the group is still to come.
	groups tree[groupEntry]
	levels tree[levelEntry]
	// crowded finds the nodes that are short of attach slots, but need none for a
	// shared volume because they have it already.
	crowded tree[crowdedEntry]
}

type kindEntry struct {
	kind structs.NodeKind
	// sample is or once was a node of the kind.
	sample *structs.NodeFacts
	nodes  int
}

type loadEntry struct {
	kind        structs.NodeKind
	allocations int
	node        structs.Generation
}

// group names the allocations that are spread over nodes together.
type group string

// groupOf returns "" for an owner without job and group, which stands alone.
func groupOf(owner structs.Owner) group {
	if owner.Job == "" && owner.Group == "" {
		return ""
	}
	return group(owner.Job + "\x00" + owner.Group + "\x00" + string(owner.Namespace.OrDefault()))
}

// groupEntry counts one group's allocations on one node.
type groupEntry struct {
	node  structs.Generation
	group group
	count int
}

// levelEntry counts the nodes of a kind that have count allocations of a group.
// There is none for a count of zero.
type levelEntry struct {
	group        group
	kind         structs.NodeKind
	count, nodes int
}

type crowdedEntry struct {
	kind         structs.NodeKind
	volume, node structs.Generation
}

func newRanking() ranking {
	return ranking{
		kinds: newTree(func(a, b kindEntry) bool { return a.kind.Compare(b.kind) < 0 }),
		loads: newTree(func(a, b loadEntry) bool {
			if a.kind != b.kind {
				return a.kind.Compare(b.kind) < 0
			}
			return a.allocations < b.allocations || a.allocations == b.allocations && a.node < b.node
		}),
		groups: newTree(func(a, b groupEntry) bool { return a.node < b.node || a.node == b.node && a.group < b.group }),
		levels: newTree(func(a, b levelEntry) bool {
			if order := strings.Compare(string(a.group), string(b.group)); order != 0 {
				return order < 0
			}
			return cmp.Or(a.kind.Compare(b.kind), a.count-b.count) < 0
		}),
		crowded: newTree(func(a, b crowdedEntry) bool {
			if a.kind != b.kind {
				return a.kind.Compare(b.kind) < 0
			}
			return a.volume < b.volume || a.volume == b.volume && a.node < b.node
		}),
	}
}

func (r *ranking) equal(other *ranking) bool {
	return equalTrees(r.kinds, other.kinds, func(a, b kindEntry) bool { return a.kind == b.kind && a.nodes == b.nodes }) &&
		equalTrees(r.loads, other.loads, identical) && equalTrees(r.groups, other.groups, identical) &&
		equalTrees(r.levels, other.levels, identical) && equalTrees(r.crowded, other.crowded, identical)
}

func loadOf(node *structs.NodeFacts) loadEntry {
	if node == nil {
		return loadEntry{}
	}
	return loadEntry{node.Kind(), node.Allocations(), node.Node().Generation}
}

// replaceNode follows each change to a node's facts. Either side may be nil.
func (r *ranking) replaceNode(e txnID, old, next *structs.NodeFacts) {
	before, after := loadOf(old), loadOf(next)
	if before == after {
		return
	}
	if old != nil {
		editTree(&r.loads, e).Delete(before)
	}
	if next != nil {
		editTree(&r.loads, e).Set(after)
	}
	if before.kind != after.kind {
		r.countInKind(e, old, -1)
		r.countInKind(e, next, 1)
	}
}

func (r *ranking) countInKind(e txnID, node *structs.NodeFacts, delta int) {
	if node == nil {
		return
	}
	kind, generation := node.Kind(), node.Node().Generation
	old, _ := readTree(r.kinds).Get(kindEntry{kind: kind})
	keepIf(old.nodes+delta > 0, &r.kinds, e, kindEntry{kind, node, old.nodes + delta})
	for g := range itemsFrom(&r.groups, groupEntry{node: generation}) {
		if g.node != generation {
			break
		}
		r.countLevel(e, levelEntry{group: g.group, kind: kind, count: g.count}, delta)
	}
	for volume := range node.Crowded() {
		keepIf(delta > 0, &r.crowded, e, crowdedEntry{kind, volume, generation})
	}
}

// countInGroup follows each allocation that a node gains or loses.
func (r *ranking) countInGroup(e txnID, owner structs.Owner, node *structs.NodeFacts, delta int) {
	entry := groupEntry{node: node.Node().Generation, group: groupOf(owner)}
	if entry.group == "" {
		return
	}
	old, _ := readTree(r.groups).Get(entry)
	entry.count = old.count + delta
	keepIf(entry.count > 0, &r.groups, e, entry)
	r.countLevel(e, levelEntry{group: entry.group, kind: node.Kind(), count: old.count}, -1)
	r.countLevel(e, levelEntry{group: entry.group, kind: node.Kind(), count: entry.count}, 1)
}

func (r *ranking) countLevel(e txnID, level levelEntry, delta int) {
	if level.count > 0 {
		old, _ := readTree(r.levels).Get(level)
		level.nodes = old.nodes + delta
		keepIf(level.nodes > 0, &r.levels, e, level)
	}
}

// keepIf stores the item, or else deletes it.
func keepIf[T any](keep bool, t *tree[T], e txnID, item T) {
	if keep {
		editTree(t, e).Set(item)
	} else {
		editTree(t, e).Delete(item)
	}
}

func (r *ranking) inGroup(g group, node structs.Generation) int {
	if g == "" {
		return 0
	}
	entry, _ := readTree(r.groups).Get(groupEntry{node: node, group: g})
	return entry.count
}

// GroupAllocations counts the allocations of the owner's group on a node. An owner
// without job and group has none.
func (s *Snapshot) GroupAllocations(owner structs.Owner, node *structs.NodeFacts) int {
	return s.ranking.inGroup(groupOf(owner), node.Node().Generation)
}

// groupIsPlaced reports whether any node has an allocation of the owner's group.
func (s *Snapshot) groupIsPlaced(owner structs.Owner) bool {
	g := groupOf(owner)
	lowest, _ := readTree(s.ranking.kinds).Min()
	level, found := firstFrom(&s.ranking.levels, levelEntry{group: g, kind: lowest.kind})
	return found && level.group == g
}

// NodeCount counts the nodes.
func (s *Snapshot) NodeCount() int { return readTree(s.ranking.loads).Len() }
