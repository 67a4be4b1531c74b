package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// fewNodes is how many nodes are sooner judged one by one than searched for.
const fewNodes = 8

// BestNode returns the node with the lowest [structs.Rank] among those that fit
// and that allow accepts, or nil. allow may be nil, and is asked only about nodes
// that would lead. The admission must come from this snapshot.
func (s *Snapshot) BestNode(admission *structs.Admission, allow func(*structs.NodeFacts) bool) *structs.NodeFacts {
	if admission.Hopeless() {
		return nil
	}
	c := choice{Snapshot: s, admission: admission, allow: allow, group: groupOf(admission.Owner())}
	inUse, named := admission.Exceptions()
	for _, id := range named {
		if node := s.Node(id); node != nil {
			c.consider(node)
		}
	}
	attachmentsHelp := false
	s.ranking.kinds.items.Scan(func(k kindEntry) bool {
		verdict := admission.CheckKind(k.sample)
		if verdict.Fits() || verdict.FitsIfAttached && !c.considerCrowded(k.kind, verdict, inUse) {
			c.search(k)
		}
		attachmentsHelp = attachmentsHelp || verdict.FitsIfAttached
		return true
	})
	for _, v := range inUse {
		if attachmentsHelp && v.Usage.Nodes <= fewNodes {
			for a := range s.AttachmentsOfVolume(v.Volume.Key()) {
				c.consider(s.Node(a.Node))
			}
		}
	}
	return c.best
}

// choice is a search for the best node.
type choice struct {
	*Snapshot
	admission *structs.Admission
	allow     func(*structs.NodeFacts) bool
	group     group

	best *structs.NodeFacts
	rank structs.Rank
}

func (c *choice) beats(rank structs.Rank) bool { return c.best == nil || rank.Compare(c.rank) < 0 }

func (c *choice) consider(node *structs.NodeFacts) {
	verdict := c.admission.Check(node)
	if !verdict.Fits() {
		return
	}
	rank := verdict.Rank(node, c.ranking.inGroup(c.group, node.Node().Generation))
	if c.beats(rank) && (c.allow == nil || c.allow(node)) {
		c.best, c.rank = node, rank
	}
}

// considerCrowded considers the nodes of a refused kind that have a widely shared
// volume attached. It reports whether it found them all.
func (c *choice) considerCrowded(kind structs.NodeKind, verdict structs.KindVerdict, inUse []structs.VolumeFacts) bool {
	left := fewNodes
	for _, v := range inUse {
		if v.Usage.Nodes <= fewNodes {
			continue
		}
		if verdict.Code() != structs.CodeAttachLimit {
			if v.Volume.Key() == verdict.Volume {
				return false
			}
			continue
		}
		for e := range c.ranking.crowded.from(crowdedEntry{kind: kind, volume: v.Volume.Status.Generation}) {
			if e.kind != kind || e.volume != v.Volume.Status.Generation {
				break
			}
			if left--; left < 0 {
				return false
			}
			c.consider(c.factsAt(e.node))
		}
	}
	return true
}

// search goes through a kind's nodes from the least loaded up, until even one with
// the lowest count of the group that is still to come couldn't win.
func (c *choice) search(k kindEntry) {
	ahead := c.ranking.levelsOf(c.group, k)
	for e := range c.ranking.loadsOf(k.kind) {
		for ahead[0].nodes == 0 {
			ahead = ahead[1:]
		}
		rank := structs.Rank{InGroup: ahead[0].count, Allocations: e.allocations, Node: e.node}
		if !c.beats(rank) {
			return
		}
		rank.InGroup = c.ranking.inGroup(c.group, e.node)
		at, _ := slices.BinarySearchFunc(ahead, rank.InGroup, func(l levelEntry, count int) int { return cmp.Compare(l.count, count) })
		ahead[at].nodes--
		if c.beats(rank) {
			c.consider(c.factsAt(e.node))
		}
	}
}

// levelsOf counts a kind's nodes by how many of the group they have, from zero up.
func (r *ranking) levelsOf(g group, k kindEntry) []levelEntry {
	levels := append(make([]levelEntry, 0, 4), levelEntry{nodes: k.nodes})
	for level := range r.levels.from(levelEntry{group: g, kind: k.kind}) {
		if level.group != g || level.kind != k.kind {
			break
		}
		levels = append(levels, level)
		levels[0].nodes -= level.nodes
	}
	return levels
}

func (r *ranking) loadsOf(kind structs.NodeKind) iter.Seq[loadEntry] {
	return func(yield func(loadEntry) bool) {
		r.loads.items.Ascend(loadEntry{kind: kind}, func(e loadEntry) bool { return e.kind == kind && yield(e) })
	}
}

func (d *derived) factsAt(node structs.Generation) *structs.NodeFacts {
	entry, _ := d.nodeFacts.items.Get(nodeEntry{node: node})
	return entry.facts
}

// Census yields some nodes, each with the number of nodes that get its verdict and
// that it stands for. The numbers cover each node once, as [structs.Admission.Refuse]
// needs. The admission must come from this snapshot.
func (s *Snapshot) Census(admission *structs.Admission) iter.Seq2[*structs.NodeFacts, int] {
	return func(yield func(*structs.NodeFacts, int) bool) {
		if admission.Hopeless() {
			if first, ok := s.nodeFacts.items.Min(); ok {
				yield(first.facts, s.nodeFacts.items.Len())
			}
			return
		}
		counted, inKind := make(map[structs.Generation]bool), make(map[structs.NodeKind]int)
		for node := range s.exceptions(admission) {
			if generation := node.Node().Generation; !counted[generation] {
				counted[generation] = true
				if inKind[node.Kind()]++; !yield(node, 1) {
					return
				}
			}
		}
		s.ranking.kinds.items.Scan(func(k kindEntry) bool {
			left, each := k.nodes-inKind[k.kind], 1
			if admission.CheckKind(k.sample).Exact {
				each = left
			}
			for e := range s.ranking.loadsOf(k.kind) {
				if left == 0 {
					break
				}
				if !counted[e.node] {
					if left -= each; !yield(s.factsAt(e.node), each) {
						return false
					}
				}
			}
			return true
		})
	}
}

// exceptions yields the nodes that a request singles out, some more than once.
func (s *Snapshot) exceptions(admission *structs.Admission) iter.Seq[*structs.NodeFacts] {
	return func(yield func(*structs.NodeFacts) bool) {
		inUse, named := admission.Exceptions()
		for _, v := range inUse {
			for a := range s.AttachmentsOfVolume(v.Volume.Key()) {
				named = append(named, a.Node)
			}
		}
		for _, id := range named {
			if node := s.Node(id); node != nil && !yield(node) {
				return
			}
		}
	}
}
