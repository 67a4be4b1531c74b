package state

import (
	"hash/maphash"

	"github.com/volclaim/volclaim/structs"
)

// ranking holds the orders that let the scheduler look at few nodes. It sorts them by
// kind, so that one verdict rules out a whole kind, and within a kind by load. Which
// node is best is for the scheduler to say.
type ranking struct {
	kinds tree[kindEntry]
	loads tree[loadEntry]
	spread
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

type crowdedEntry struct {
	kind         structs.NodeKind
	volume, node structs.Generation
}

func newRanking(seed maphash.Seed) ranking {
	return ranking{
		kinds: newTree(func(a, b kindEntry) bool { return a.kind.Compare(b.kind) < 0 }),
		loads: newTree(func(a, b loadEntry) bool {
			if a.kind != b.kind {
				return a.kind.Compare(b.kind) < 0
			}
			return a.allocations < b.allocations || a.allocations == b.allocations && a.node < b.node
		}),
		spread: spread{groupSeed: seed},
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
		equalTrees(r.loads, other.loads, identical) && r.sameSpread(&other.spread) && equalTrees(r.crowded, other.crowded, identical)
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
	r.countGroupsOf(e, node, delta)
	for volume := range node.Crowded() {
		keepIf(delta > 0, &r.crowded, e, crowdedEntry{kind, volume, generation})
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

// GroupAllocations counts the allocations of the owner's group on a node. An owner
// without job and group has none.
func (s *Snapshot) GroupAllocations(owner structs.Owner, node *structs.NodeFacts) int {
	return s.ranking.inGroup(s.ranking.hashed(&owner), node.Node().Generation)
}

// groupIsPlaced reports whether any node has an allocation of the owner's group.
func (s *Snapshot) groupIsPlaced(owner structs.Owner) bool {
	return s.ranking.levelsOf(s.ranking.hashed(&owner)) != nil
}
