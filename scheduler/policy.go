package scheduler

import (
	"iter"
	"slices"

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
	// views may be nil.
	views *hostViews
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
func (h *policy) asksHost() bool { return h.filter != nil || h.score != nil }

func (h *policy) hasEnded() bool {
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
func (p *Prepared) allows(h *policy, node *structs.NodeFacts) bool {
	switch {
	case p.placed != nil:
		return true
	case h.offer != nil && !h.offer.has[node.Node().ID]:
		return false
	}
	return h.filter == nil || !h.hasEnded() && h.filter(&p.request, h.views.of(node, p))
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
			scored := slices.SortedFunc(p.scored(h), p.compareScored)
			for i := 0; i < len(scored) && yield(scored[i].node); {
				i++
			}
		default:
			newSearch(p, h).all(p, h, yield)
		}
	}
}
