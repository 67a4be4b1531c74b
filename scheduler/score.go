package scheduler

import (
	"cmp"
	"iter"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

type scoredNode struct {
	node  *structs.NodeFacts
	avoid bool
	score float64
}

// scored asks for the score of each node that fits and is allowed. Nothing is known of a
// score beforehand, so unlike a [search] it can leave no node out.
func (p *Prepared) scored(h policy) iter.Seq[scoredNode] {
	return func(yield func(scoredNode) bool) {
		if p.admission.Hopeless() {
			return
		}
		for node := range p.nodes(h) {
			if verdict := p.Check(node); verdict.Fits() && (h.filter == nil || p.allows(&h, node)) {
				if h.hasEnded() || !yield(scoredNode{node, verdict.Avoid(), h.score(&p.request, h.views.of(node, p))}) {
					return
				}
			}
		}
	}
}

// compareScores puts the higher score first, and NaN last. A node that is only a last resort
// stays one. It leaves ties to [rank].
func compareScores(a, b scoredNode) int {
	switch {
	case a.avoid == b.avoid:
		return cmp.Compare(b.score, a.score)
	case a.avoid:
		return 1
	}
	return -1
}

func (p *Prepared) compareScored(a, b scoredNode) int {
	if order := compareScores(a, b); order != 0 {
		return order
	}
	return p.rankOf(a.node, a.avoid).compare(p.rankOf(b.node, b.avoid))
}

// bestScored returns the first node in the order of compareScored, or nil.
func (p *Prepared) bestScored(h policy) *structs.NodeFacts {
	var best scoredNode
	var tied []*structs.NodeFacts
	if h.views != nil {
		tied = h.views.tied
		defer func() { h.views.tied = tied[:0] }()
	}
	for next := range p.scored(h) {
		if order := compareScores(next, best); len(tied) == 0 || order < 0 {
			best, tied = next, append(tied[:0], next.node)
		} else if order == 0 {
			tied = append(tied, next.node)
		}
	}
	if len(tied) < 2 {
		return best.node
	}
	return p.lowestRanked(tied)
}

// lowestRanked breaks a tie. Thousands of nodes may be in it, and to count the group on each would
// cost more than all else. So that is done only for a node that would win with as few of the
// group as any of its kind has.
func (p *Prepared) lowestRanked(nodes []*structs.NodeFacts) *structs.NodeFacts {
	best, lowest, fewest := nodes[0], p.rankOf(nodes[0], false), fewestInGroup{prepared: p}
	for _, node := range nodes[1:] {
		if rankWith(fewest.in(node.Kind()), node, false).compare(lowest) < 0 {
			if actual := p.rankOf(node, false); actual.compare(lowest) < 0 {
				best, lowest = node, actual
			}
		}
	}
	return best
}

// fewestInGroup remembers, for each kind, the fewest allocations of a request's group that a node has.
type fewestInGroup struct {
	prepared *Prepared
	byKind   map[structs.NodeKind]int
	// last and count spare a run of one kind the map.
	last  structs.NodeKind
	count int
}

func (f *fewestInGroup) in(kind structs.NodeKind) int {
	if kind == f.last {
		return f.count
	}
	count, known := f.byKind[kind]
	if !known {
		if f.byKind == nil {
			f.byKind = make(map[structs.NodeKind]int)
		}
		count = f.prepared.snapshot.Internal(private.Access{}).FewestInGroup(f.prepared.request.Owner, kind)
		f.byKind[kind] = count
	}
	f.last, f.count = kind, count
	return count
}
