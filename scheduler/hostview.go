package scheduler

import (
	"iter"
	"sync/atomic"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// hostViews are the nodes as the filter and the score see them: copies whose
// [structs.NodeFacts.Owners] reads the plan. To copy each node for each request would cost more
// than to judge it, and one copy can't serve all nodes, since the host may keep it. So a placer
// keeps the copies, and lends them to one turn at a time. Only the owners that they yield change.
type hostViews struct {
	byFacts map[*structs.NodeFacts]*structs.NodeFacts
	// asking is the request that the host is being asked about, or nil between turns.
	asking atomic.Pointer[Prepared]
	// These two are empty, and have room for a search and for the nodes that share the highest score.
	search search
	tied   []*structs.NodeFacts
}

// borrowViews returns new views if another turn has the placer's.
func (p *Placer) borrowViews() *hostViews {
	if views := p.views.Swap(nil); views != nil {
		return views
	}
	return new(hostViews)
}

func (p *Placer) returnViews(views *hostViews) {
	views.asking.Store(nil)
	p.views.Store(views)
}

// of returns a node as the host sees it for a request. Without views, it makes a copy.
func (v *hostViews) of(node *structs.NodeFacts, p *Prepared) *structs.NodeFacts {
	if v == nil {
		return structs.Internal(private.Access{}).WithOwners(node, otherOwners{p})
	}
	if v.asking.Load() != p {
		v.asking.Store(p)
	}
	view := v.byFacts[node]
	if view == nil {
		// A node gets new facts with each change, so by now most copies are of no use.
		if v.byFacts == nil || len(v.byFacts) > 2*p.snapshot.NodeCount() {
			v.byFacts = make(map[*structs.NodeFacts]*structs.NodeFacts)
		}
		view = structs.Internal(private.Access{}).WithOwners(node, v)
		v.byFacts[node] = view
	}
	return view
}

func (v *hostViews) OwnersOn(node *structs.NodeFacts) iter.Seq[structs.Owner] {
	if p := v.asking.Load(); p != nil {
		return otherOwners{p}.OwnersOn(node)
	}
	return func(func(structs.Owner) bool) {}
}

// otherOwners leaves out a request's own hold, which the host would count against it.
type otherOwners struct{ prepared *Prepared }

func (o otherOwners) OwnersOn(node *structs.NodeFacts) iter.Seq[structs.Owner] {
	all := o.prepared.snapshot.OwnersOn(node)
	if !o.prepared.held {
		return all
	}
	return func(yield func(structs.Owner) bool) {
		for owner := range all {
			if owner.ID != o.prepared.request.Owner.ID && !yield(owner) {
				return
			}
		}
	}
}
