package state

import (
	"cmp"

	"github.com/volclaim/volclaim/structs"
)

// ranking is what a scheduler needs to choose among the nodes that fit.
type ranking struct {
	groups tree[groupEntry]
}

// groupEntry counts one group's allocations on one node.
type groupEntry struct {
	namespace  structs.Namespace
	job, group string
	node       structs.Generation
	count      int
}

func groupEntryOf(owner structs.Owner, node *structs.Node) groupEntry {
	return groupEntry{namespace: owner.Namespace.OrDefault(), job: owner.Job, group: owner.Group, node: node.Generation}
}

func newRanking() ranking {
	return ranking{groups: newTree(func(a, b groupEntry) bool {
		return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.group, b.group), cmp.Compare(a.namespace, b.namespace),
			cmp.Compare(a.node, b.node)) < 0
	})}
}

func (r *ranking) equal(other *ranking) bool { return r.groups.equal(&other.groups, identical) }

// replaceNode follows each change to a node's facts. Either side may be nil.
func (r *ranking) replaceNode(_ edition, _, _ *structs.NodeFacts) {}

func (r *ranking) countAllocation(e edition, owner structs.Owner, node *structs.Node, delta int) {
	entry := groupEntryOf(owner, node)
	old, _ := r.groups.items.Get(entry)
	if entry.count = old.count + delta; entry.count == 0 {
		r.groups.edit(e).Delete(entry)
	} else {
		r.groups.edit(e).Set(entry)
	}
}

// GroupAllocations counts the allocations of the owner's group on a node.
func (s *Snapshot) GroupAllocations(owner structs.Owner, node *structs.NodeFacts) int {
	entry, _ := s.ranking.groups.items.Get(groupEntryOf(owner, node.Node()))
	return entry.count
}
