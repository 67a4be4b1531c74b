package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Filter is the host's say on whether a request may run on a node. The node's
// [structs.NodeFacts.Owners] include the choices that have yet to be committed, so a filter
// needs no memory of its own answers. Nil allows every node.
type Filter func(*structs.Request, *structs.NodeFacts) bool

// policy is the part of [Options] that decides among nodes. The zero value leaves the
// choice to [rank].
type policy struct {
	filter  Filter
	score   func(*structs.Request, *structs.NodeFacts) float64
	offer   *offer
	oneNode bool
	// inOrderOnly makes a set that would need a search fail with errNeedsSearch.
	inOrderOnly bool
	// ended is closed once nobody wants the result. The host is asked nothing more then.
	ended <-chan struct{}
}

// offer is [Options.Nodes] without repeats.
type offer struct {
	ids []structs.NodeID
	has map[structs.NodeID]bool
}

func policyOf(options *Options) policy {
	h := policy{filter: options.Filter, score: options.Score, oneNode: options.OneNode}
	if options.Nodes != nil {
		h.offer = &offer{has: make(map[structs.NodeID]bool, len(options.Nodes))}
		for _, id := range options.Nodes {
			if !h.offer.has[id] {
				h.offer.has[id], h.offer.ids = true, append(h.offer.ids, id)
			}
		}
	}
	return h
}

// asksHost reports whether a choice runs the host's code.
func (h policy) asksHost() bool { return h.filter != nil || h.score != nil }

func (h policy) hasEnded() bool {
	select {
	case <-h.ended:
		return true
	default:
		return false
	}
}

// nodes yields the nodes on offer that have reported.
func (p *Prepared) nodes(h policy) iter.Seq[*structs.NodeFacts] {
	if h.offer == nil {
		return p.snapshot.Nodes()
	}
	return func(yield func(*structs.NodeFacts) bool) {
		for _, id := range h.offer.ids {
			if node := p.snapshot.Node(id); node != nil && !yield(node) {
				return
			}
		}
	}
}

// allows reports whether the host lets the request run on a node. It doesn't ask about an
// owner's own node, where the host has counted that owner already.
func (p *Prepared) allows(h policy, node *structs.NodeFacts) bool {
	switch {
	case p.placed != nil:
		return true
	case h.offer != nil && !h.offer.has[node.Node().ID]:
		return false
	}
	return h.filter == nil || !h.hasEnded() && h.filter(&p.request, p.forHost(node))
}

// forHost returns a node as the filter and the score see it.
func (p *Prepared) forHost(node *structs.NodeFacts) *structs.NodeFacts {
	if p.held {
		return structs.Internal(private.Access{}).WithOwners(node, otherOwners{p})
	}
	return structs.Internal(private.Access{}).WithOwners(node, p.snapshot)
}

// otherOwners leaves out a request's own hold, which the host would count against it.
type otherOwners struct{ prepared *Prepared }

func (o otherOwners) OwnersOn(node *structs.NodeFacts) iter.Seq[structs.Owner] {
	return func(yield func(structs.Owner) bool) {
		for owner := range o.prepared.snapshot.OwnersOn(node) {
			if owner.ID != o.prepared.request.Owner.ID && !yield(owner) {
				return
			}
		}
	}
}

// ranked yields the nodes that fit and that the host allows, the best first.
func (p *Prepared) ranked(h policy) iter.Seq[*structs.NodeFacts] {
	return func(yield func(*structs.NodeFacts) bool) {
		switch {
		case p.request.Node != "":
			if node := p.best(h); node != nil {
				yield(node)
			}
		case h.score != nil:
			scored := p.scored(h)
			slices.SortFunc(scored, p.compareScored)
			for i := 0; i < len(scored) && yield(scored[i].node); {
				i++
			}
		default:
			newSearch(p, h).all(p, h, yield)
		}
	}
}

type scoredNode struct {
	node  *structs.NodeFacts
	avoid bool
	score float64
}

// scored asks for the score of each node that fits and is allowed. Nothing is known of a
// score beforehand, so unlike a [search] it can leave no node out.
func (p *Prepared) scored(h policy) (scored []scoredNode) {
	if p.admission.Hopeless() {
		return nil
	}
	for node := range p.nodes(h) {
		if verdict := p.Check(node); verdict.Fits() && p.allows(h, node) && !h.hasEnded() {
			scored = append(scored, scoredNode{node, verdict.Avoid(), h.score(&p.request, p.forHost(node))})
		}
	}
	return scored
}

// compareScored puts the higher score first, and NaN last. A node that is only a last
// resort stays one, and [rank] breaks ties.
func (p *Prepared) compareScored(a, b scoredNode) int {
	if order := cmp.Compare(b.score, a.score); order != 0 && a.avoid == b.avoid {
		return order
	}
	return rankOf(p, a.node).compare(rankOf(p, b.node))
}
