package state

import (
	"cmp"
	"hash/maphash"
	"iter"

	"github.com/volclaim/volclaim/structs"
)

// spread has two views of how groups are spread over nodes. An order of nodes for each group would
// change in many places with each allocation; levels instead tells a walk through the nodes by load
// when no node with fewer of the group is still to come.
type spread struct {
	groupSeed maphash.Seed
	// groups is by the generation of a node.
	groups hashMap[sorted[groupEntry]]
	levels hashMap[groupLevels]
}

// group names the allocations that are spread over nodes together.
type group struct {
	job, name string
	namespace structs.Namespace
}

// groupOf returns the zero value for an owner without job and group, which stands alone.
func groupOf(owner structs.Owner) group {
	if owner.Job == "" && owner.Group == "" {
		return group{}
	}
	return group{owner.Job, owner.Group, owner.Namespace.OrDefault()}
}

func (g *group) compare(member *structs.Owner) int {
	if order := cmp.Compare(g.job, member.Job); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(g.name, member.Group), cmp.Compare(g.namespace, member.Namespace.OrDefault()))
}

// groupEntry counts one group's allocations on one node. It names the group by an owner that is or
// was in it, since most groups have one allocation, and a copy of the name would cost as much again.
// Entries are in the order of their hashes first, so that a search loads no other group's name.
type groupEntry struct {
	member *structs.Owner
	hash   uint32
	count  int32
}

// hashedGroup is a group with its hash, for many lookups.
type hashedGroup struct {
	group
	hash uint64
}

func (s *spread) hashed(owner *structs.Owner) hashedGroup {
	g := groupOf(*owner)
	return hashedGroup{g, maphash.Comparable(s.groupSeed, g)}
}

func (g *hashedGroup) place(e groupEntry) int {
	if e.hash != uint32(g.hash) {
		return cmp.Compare(e.hash, uint32(g.hash))
	}
	return -g.compare(e.member)
}

type groupLevels struct {
	member *structs.Owner
	// A group of one allocation needs only the kind of its node, and has no list.
	only structs.NodeKind
	list *sorted[levelEntry]
}

func newGroupLevels(member *structs.Owner, levels sorted[levelEntry]) groupLevels {
	if len(levels.items) == 1 && levels.items[0].count == 1 && levels.items[0].nodes == 1 {
		return groupLevels{member: member, only: levels.items[0].kind}
	}
	return groupLevels{member: member, list: new(levels)}
}

func (l *groupLevels) levels() sorted[levelEntry] {
	switch {
	case l.list != nil:
		return *l.list
	case l.member != nil:
		return sortedOf([]levelEntry{{l.only, 1, 1}})
	}
	return sorted[levelEntry]{}
}

func (g *group) is(l *groupLevels) bool { return g.compare(l.member) == 0 }

// levelEntry counts the nodes of a kind that have count allocations of a group.
// There is none for a count of zero.
type levelEntry struct {
	kind         structs.NodeKind
	count, nodes int32
}

func (l levelEntry) place(e levelEntry) int {
	return cmp.Or(e.kind.Compare(l.kind), cmp.Compare(e.count, l.count))
}

func (s *spread) sameSpread(other *spread) bool {
	sameGroup := func(a, b *structs.Owner) bool { return groupOf(*a) == groupOf(*b) }
	return equalHashMaps(s.groups, other.groups, func(a, b *sorted[groupEntry]) bool {
		return equalSorted(*a, *b, func(a, b groupEntry) bool { return a.count == b.count && sameGroup(a.member, b.member) })
	}) && equalHashMaps(s.levels, other.levels, func(a, b *groupLevels) bool {
		return sameGroup(a.member, b.member) && equalSorted(a.levels(), b.levels(), identical)
	})
}

// countInGroup follows each allocation that a node gains or loses. The owner must never change.
func (s *spread) countInGroup(e txnID, owner *structs.Owner, node *structs.NodeFacts, delta int) {
	g, hash := s.hashed(owner), hashOf(node.Node().Generation)
	if g.group == (group{}) {
		return
	}
	onNode := s.groups.edit(e, hash, nil)
	old, _ := onNode.find(g.place)
	next := groupEntry{owner, uint32(g.hash), old.count + int32(delta)}
	if *onNode = onNode.keepIf(next.count > 0, g.place, next); onNode.empty() {
		s.groups.delete(e, hash, nil)
	}
	s.countLevel(e, old, node.Kind(), -1)
	s.countLevel(e, next, node.Kind(), 1)
}

// countGroupsOf follows each node that joins or leaves a kind.
func (s *spread) countGroupsOf(e txnID, node *structs.NodeFacts, delta int) {
	if onNode := s.groups.find(hashOf(node.Node().Generation), nil); onNode != nil {
		for entry := range onNode.all() {
			s.countLevel(e, entry, node.Kind(), delta)
		}
	}
}

func (s *spread) countLevel(e txnID, onNode groupEntry, kind structs.NodeKind, delta int) {
	if onNode.count == 0 {
		return
	}
	g, level := s.hashed(onNode.member), levelEntry{kind: kind, count: onNode.count}
	found := s.levels.edit(e, g.hash, g.is)
	levels := found.levels()
	old, _ := levels.find(level.place)
	level.nodes = old.nodes + int32(delta)
	levels = levels.keepIf(level.nodes > 0, level.place, level)
	if *found = newGroupLevels(onNode.member, levels); levels.empty() {
		s.levels.delete(e, g.hash, g.is)
	}
}

func (s *spread) inGroup(g hashedGroup, node structs.Generation) int {
	if g.group == (group{}) {
		return 0
	}
	onNode := s.groups.find(hashOf(node), nil)
	if onNode == nil {
		return 0
	}
	entry, _ := onNode.find(g.place)
	return int(entry.count)
}

func (s *spread) levelsOf(g hashedGroup) *groupLevels { return s.levels.find(g.hash, g.is) }

// levelsIn yields a group's levels in one kind, from the lowest count up.
func (s *spread) levelsIn(g hashedGroup, kind structs.NodeKind) iter.Seq[levelEntry] {
	return func(yield func(levelEntry) bool) {
		if found := s.levelsOf(g); found != nil {
			for level := range found.levels().from(levelEntry{kind: kind}.place) {
				if level.kind != kind || !yield(level) {
					return
				}
			}
		}
	}
}
