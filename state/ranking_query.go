package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/structs"
)

// fewNodes is how many nodes are sooner judged one by one than searched for.
const fewNodes = 8

// candidates returns every node that may fit, without judging each: some singly,
// and the others as whole kinds. A node may come more than once. The admission must
// come from this snapshot.
func (s *Snapshot) candidates(admission *structs.Admission) (nodes []structs.Generation, kinds []cursor.LoadOrder) {
	if admission.Hopeless() {
		return nil, nil
	}
	inUse, named := admission.Exceptions()
	scarce := s.scarceDisks(admission)
	named = append(named, s.nodesNamedBy(scarce)...)
	attachmentsHelp := false
	readTree(s.ranking.kinds).Scan(func(k kindEntry) bool {
		if scarce != nil && !s.kindReaches(k.sample.Node(), scarce) {
			return true
		}
		verdict := admission.CheckKind(k.sample)
		whole := verdict.Fits()
		if verdict.FitsIfAttached {
			attached, complete := s.ranking.attachedIn(k.kind, verdict, inUse)
			nodes, whole, attachmentsHelp = append(nodes, attached...), !complete, true
		}
		if whole {
			kinds = append(kinds, s.loadOrder(admission.Owner(), k))
		}
		return true
	})
	for _, v := range inUse {
		if attachmentsHelp && v.Usage.Nodes <= fewNodes {
			for a := range s.AttachmentsOfVolume(v.Volume.Key()) {
				named = append(named, a.Node)
			}
		}
	}
	for _, id := range named {
		if node := s.Node(id); node != nil {
			nodes = append(nodes, node.Node().Generation)
		}
	}
	return nodes, kinds
}

// attachedIn finds the nodes of a refused kind that have a widely shared volume attached.
// It gives up if they are many, or if the index doesn't cover the objection.
func (r *ranking) attachedIn(kind structs.NodeKind, verdict structs.KindVerdict, inUse []structs.VolumeFacts) (nodes []structs.Generation, complete bool) {
	for _, v := range inUse {
		if v.Usage.Nodes <= fewNodes {
			continue
		}
		if verdict.Code() != structs.CodeAttachLimit {
			if v.Volume.Key() == verdict.Volume {
				return nil, false
			}
			continue
		}
		for e := range itemsFrom(&r.crowded, crowdedEntry{kind: kind, volume: v.Volume.Status.Generation}) {
			if e.kind != kind || e.volume != v.Volume.Status.Generation {
				break
			}
			if nodes = append(nodes, e.node); len(nodes) > fewNodes {
				return nil, false
			}
		}
	}
	return nodes, true
}

// loadCursor is a [cursor.LoadOrder].
type loadCursor struct {
	ranking *ranking
	group   hashedGroup
	loads   btree.IterG[loadEntry]
	// ahead counts the nodes still to come by how many of the group they have, from zero up.
	// Those that were skipped stay in it, but not in left.
	ahead []levelEntry
	left  int
	// near is the part of nodes where the last skip ended.
	nodes *sorted[nodeEntry]
	near  []nodeEntry
}

func (s *Snapshot) loadOrder(owner structs.Owner, k kindEntry) *loadCursor {
	r, g := &s.ranking, s.ranking.hashed(&owner)
	o := &loadCursor{r, g, readTree(r.loads).Iter(), append(make([]levelEntry, 0, 4), levelEntry{nodes: int32(k.nodes)}), k.nodes, &s.nodeFacts, nil}
	o.loads.Seek(loadEntry{kind: k.kind})
	for level := range r.levelsIn(g, k.kind) {
		o.ahead = append(o.ahead, level)
		o.ahead[0].nodes -= level.nodes
	}
	return o
}

// fewest returns the lowest level that may have nodes to come. Some node must be left.
func (o *loadCursor) fewest() levelEntry {
	for o.ahead[0].nodes == 0 {
		o.ahead = o.ahead[1:]
	}
	return o.ahead[0]
}

func (o *loadCursor) MostHaveFewest() bool { return o.left > 0 && 2*int(o.fewest().nodes) >= o.left }

// SkipWhile finds the nodes in the order of first reports, which is faster than looking each up:
// among equal loads, the next one is mostly in the same leaf.
func (o *loadCursor) SkipWhile(skip func(*structs.NodeFacts) bool) {
	for ; o.left > 0; o.advance() {
		node := o.loads.Item().node
		for len(o.near) > 0 && o.near[0].node < node {
			o.near = o.near[1:]
		}
		if len(o.near) == 0 || o.near[0].node != node {
			o.near = o.nodes.leafFrom(func(e nodeEntry) int { return cmp.Compare(e.node, node) })
		}
		if !skip(o.near[0].facts) {
			return
		}
	}
}

func (o *loadCursor) advance() {
	o.left--
	o.loads.Next()
}

func (o *loadCursor) Next() (cursor.Load, bool) {
	if o.left == 0 {
		return cursor.Load{}, false
	}
	e, fewest := o.loads.Item(), o.fewest()
	o.advance()
	load := cursor.Load{Node: e.node, Allocations: e.allocations, InGroup: o.ranking.inGroup(o.group, e.node), FewestInGroup: int(fewest.count)}
	at, _ := slices.BinarySearchFunc(o.ahead, load.InGroup, func(l levelEntry, count int) int { return cmp.Compare(int(l.count), count) })
	o.ahead[at].nodes--
	return load, true
}

// fewestInGroup returns the fewest allocations of the owner's group that a node of a kind has.
func (s *Snapshot) fewestInGroup(owner structs.Owner, kind structs.NodeKind) int {
	k, _ := readTree(s.ranking.kinds).Get(kindEntry{kind: kind})
	first, _ := s.loadOrder(owner, k).Next()
	return first.FewestInGroup
}

// BestNode returns the node with the lowest [structs.Rank] among those that fit
// and that allow accepts, or nil. allow may be nil, and is asked only about nodes
// that would lead. The admission must come from this snapshot.
//
// Deprecated: Use Prepared.Best of package scheduler, which needn't judge every node.
func (s *Snapshot) BestNode(admission *structs.Admission, allow func(*structs.NodeFacts) bool) (best *structs.NodeFacts) {
	var lowest structs.Rank
	for node := range s.Nodes() {
		if verdict := admission.Check(node); verdict.Fits() {
			rank := verdict.Rank(node, s.GroupAllocations(admission.Owner(), node))
			if (best == nil || rank.Compare(lowest) < 0) && (allow == nil || allow(node)) {
				best, lowest = node, rank
			}
		}
	}
	return best
}

// Census yields some nodes, each with the number of nodes that get its verdict and
// that it stands for. The numbers cover each node once, as [structs.Admission.Refuse]
// needs. The admission must come from this snapshot.
//
// Hosts don't need this.
func (s *Snapshot) Census(admission *structs.Admission) iter.Seq2[*structs.NodeFacts, int] {
	return func(yield func(*structs.NodeFacts, int) bool) {
		if admission.Hopeless() {
			if first := firstOf(s.Nodes()); first != nil {
				yield(first, s.nodeCount)
			}
			return
		}
		counted, inKind := make(map[structs.Generation]bool), make(map[structs.NodeKind]int)
		inUse, named := admission.Exceptions()
		for _, v := range inUse {
			for a := range s.AttachmentsOfVolume(v.Volume.Key()) {
				named = append(named, a.Node)
			}
		}
		for _, id := range named {
			if node := s.Node(id); node != nil && !counted[node.Node().Generation] {
				counted[node.Node().Generation] = true
				if inKind[node.Kind()]++; !yield(node, 1) {
					return
				}
			}
		}
		readTree(s.ranking.kinds).Scan(func(k kindEntry) bool {
			left, each := k.nodes-inKind[k.kind], 1
			if admission.CheckKind(k.sample).Exact {
				each = left
			}
			for e := range itemsFrom(&s.ranking.loads, loadEntry{kind: k.kind}) {
				if left == 0 {
					break
				}
				if !counted[e.node] {
					if left -= each; !yield(s.nodeAt(e.node), each) {
						return false
					}
				}
			}
			return true
		})
	}
}
