package scheduler

import (
	"cmp"
	"container/heap"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// rank is the placement policy. Of the nodes that fit, the best is the one with the
// lowest rank, compared field by field.
type rank struct {
	// avoid is 1 for a node that is only a last resort; see [structs.Verdict.Avoid].
	avoid int
	// inGroup spreads the replicas of a group, and allocations evens out the load.
	inGroup, allocations int
	// node makes the choice repeatable: the first node to report wins a tie.
	node structs.Generation
}

func (r rank) compare(other rank) int {
	switch {
	case r.avoid != other.avoid:
		return r.avoid - other.avoid
	case r.inGroup != other.inGroup:
		return r.inGroup - other.inGroup
	case r.allocations != other.allocations:
		return r.allocations - other.allocations
	}
	return cmp.Compare(r.node, other.node)
}

func (p *Prepared) rankOf(node *structs.NodeFacts, avoid bool) rank {
	return rankWith(p.snapshot.GroupAllocations(p.request.Owner, node), node, avoid)
}

func rankWith(inGroup int, node *structs.NodeFacts, avoid bool) rank {
	r := rank{0, inGroup, node.Allocations(), node.Node().Generation}
	if avoid {
		r.avoid = 1
	}
	return r
}

// candidate is one node or, if rest is set, the nodes of a kind that have yet to be
// looked at. None of them has a lower rank than atLeast.
type candidate struct {
	atLeast rank
	rest    cursor.LoadOrder
	// counted says that atLeast has the node's counts as they were when it was listed.
	counted bool
}

// search finds the best node without judging them all. It is a best-first search: a heap
// of candidates, of which only the first is ever looked at more closely. Once the first
// is a node that has the very rank it was listed under, no other can beat it.
//
// A search can go on for the next request of a [series], because a placement changes
// only the node that won, and that one is first in the heap and so is judged again.
type search []candidate

func newSearch(p *Prepared, h policy) *search {
	if h.offer != nil {
		s := make(search, 0, len(h.offer.ids))
		for node := range p.nodes(h) {
			s.add(candidate{atLeast: rank{allocations: node.Allocations(), node: node.Node().Generation}})
		}
		return &s
	}
	nodes, kinds := p.snapshot.Internal(private.Access{}).Candidates(p.admission)
	s := make(search, 0, len(nodes)+3*len(kinds))
	for _, node := range nodes {
		s.add(candidate{atLeast: rank{node: node}})
	}
	for _, kind := range kinds {
		s.add(candidate{rest: kind})
	}
	return &s
}

// bestByRank is a search for one request. With a strict filter the heap can grow to thousands
// of nodes, so its memory is kept for the next.
func (p *Prepared) bestByRank(h policy) *structs.NodeFacts {
	s := newSearch(p, h)
	if h.views == nil {
		return s.best(p, h)
	}
	*s = append(h.views.search, *s...)
	best := s.best(p, h)
	clear(*s)
	h.views.search = (*s)[:0]
	return best
}

// best returns the best node that fits and that the filter allows, or nil. It asks the
// filter in order of rank, so only about nodes that would win, until that has turned down many.
func (s *search) best(p *Prepared, h policy) *structs.NodeFacts {
	turnedDown := 0
	var skipper *skipper
	for len(*s) > 0 {
		first := (*s)[0]
		if first.rest != nil {
			if turnedDown >= manyTurnedDown {
				if skipper == nil {
					skipper = newSkipper(p, h)
				}
				turnedDown += skipper.skip(first.rest, turnedDown)
			}
			if next, ok := first.rest.Next(); ok {
				s.relistFirst(rank{0, next.FewestInGroup, next.Allocations, next.Node + 1})
				s.add(candidate{atLeast: rank{0, next.InGroup, next.Allocations, next.Node}, counted: true})
				continue
			}
			heap.Pop(s)
			continue
		}
		node := p.snapshot.Internal(private.Access{}).NodeAt(first.atLeast.node)
		if verdict := p.Check(node); verdict.Fits() {
			// A search with a filter serves one request, so what it has counted still holds.
			inGroup := first.atLeast.inGroup
			if !first.counted || h.filter == nil {
				inGroup = p.snapshot.GroupAllocations(p.request.Owner, node)
			}
			if actual := rankWith(inGroup, node, verdict.Avoid()); actual != first.atLeast {
				(*s)[0].counted = true
				s.relistFirst(actual)
				continue
			}
			if h.filter == nil || p.allows(&h, node) {
				return node
			}
			turnedDown++
		}
		heap.Pop(s)
	}
	return nil
}

// manyTurnedDown is how many nodes a filter turns down before a search expects more of the same.
const manyTurnedDown = 32

// skipper passes over the next nodes of a kind that the filter turns down. To rank and check
// each first would cost more than most filters do.
//
// The filter is then asked about some nodes that wouldn't win. Two rules keep those few. At
// least half of the kind's remaining nodes must have the fewest of the group, so that they come
// before the others anyway. And the limit has the other kinds looked at in between.
type skipper struct {
	left      int
	turnsDown func(*structs.NodeFacts) bool
}

func newSkipper(p *Prepared, h policy) *skipper {
	s := &skipper{}
	s.turnsDown = func(node *structs.NodeFacts) bool {
		if s.left == 0 || p.allows(&h, node) {
			return false
		}
		s.left--
		return true
	}
	return s
}

// skip returns how many nodes it has passed over.
func (s *skipper) skip(kind cursor.LoadOrder, limit int) int {
	if s.left = limit; kind.MostHaveFewest() {
		kind.SkipWhile(s.turnsDown)
	}
	return limit - s.left
}

// all yields what best would return if each earlier result were ruled out.
func (s *search) all(p *Prepared, h policy, yield func(*structs.NodeFacts) bool) {
	var last *structs.NodeFacts
	// A node may be listed twice, but then both have the same rank.
	for node := s.best(p, h); node != nil && (node == last || yield(node)); node = s.best(p, h) {
		last = node
		heap.Pop(s)
	}
}

func (s *search) relistFirst(atLeast rank) {
	(*s)[0].atLeast = atLeast
	heap.Fix(s, 0)
}

// add is heap.Push without the allocation that passing an interface value costs.
func (s *search) add(c candidate) {
	*s = append(*s, c)
	heap.Fix(s, len(*s)-1)
}

func (s *search) Len() int           { return len(*s) }
func (s *search) Less(i, j int) bool { return (*s)[i].atLeast.compare((*s)[j].atLeast) < 0 }
func (s *search) Swap(i, j int)      { (*s)[i], (*s)[j] = (*s)[j], (*s)[i] }
func (s *search) Push(c any)         { *s = append(*s, c.(candidate)) }

func (s *search) Pop() any {
	last := len(*s) - 1
	(*s)[last], *s = candidate{}, (*s)[:last]
	return nil
}
