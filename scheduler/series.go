package scheduler

import (
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// series is what a plan remembers of consecutive requests that nodes judge alike, as
// they do the replicas of a group. Each changes one node at most, so what was found
// out about the others still holds.
type series struct {
	last  *Prepared
	offer *offer
	// search goes on for as long as the requests are of one group, which ranks depend on.
	search *search
	// ungrouped says that no request of the search had an allocation of its group yet. Its
	// ranks then hold for any other such request.
	ungrouped bool
	// verdictCounts and refusal are set if no node fitted the last request.
	verdictCounts verdictCounts
	refusal       *structs.Refusal
}

// choose returns the best node or else the refusal, as [Prepared.Best] and
// [Prepared.Explain] would. The plan must reserve the node, or forget the series.
func (r *series) choose(p *Prepared, h policy) (*structs.NodeFacts, *structs.Refusal) {
	// A kind doesn't tell which nodes have a free disk, so a new search for each single pod
	// would judge all those without one again.
	last, ungrouped := r.last, structs.Internal(private.Access{}).ChoosesDisks(p.admission) && !p.snapshot.Internal(private.Access{}).GroupIsPlaced(p.request.Owner)
	switch {
	case h.asksHost() || p.request.Node != "":
		// The next request may get another answer from the host, so nothing carries over.
		*r = series{}
		if best := p.best(h); best != nil {
			return best, nil
		}
		return nil, p.explain(h)
	case last == nil || r.offer != h.offer || !last.admission.Alike(p.admission):
		*r = series{offer: h.offer}
	case !sameGroup(last.request.Owner, p.request.Owner) && (!r.ungrouped || !ungrouped):
		r.search = nil
	}
	r.last, r.ungrouped = p, r.ungrouped && ungrouped
	if r.refusal == nil {
		// A node that couldn't use the disk that it would have got may be offered another now.
		if r.search != nil && structs.Internal(private.Access{}).ChoosesDisks(p.admission) && r.search.best(p, h) == nil {
			r.search = nil
		}
		if r.search == nil {
			r.search, r.ungrouped = newSearch(p, h), ungrouped
		}
		if best := r.search.best(p, h); best != nil {
			return best, nil
		}
		r.verdictCounts = countVerdicts(p, p.census(h))
	} else if sameWording(last, p) {
		return nil, &structs.Refusal{Owner: p.request.Owner, Reasons: r.refusal.Reasons}
	}
	r.refusal = p.refuse(r.verdictCounts, 0, h)
	return nil, r.refusal
}

func sameGroup(a, b structs.Owner) bool {
	return a.Job == b.Job && a.Group == b.Group && a.Namespace.OrDefault() == b.Namespace.OrDefault()
}

// sameWording reports whether two requests that are refused alike are so in the same words.
func sameWording(a, b *Prepared) bool {
	x, y := &a.request, &b.request
	return a.snapshot == b.snapshot && !x.Canary && !y.Canary &&
		a.snapshot.Allocation(x.Owner.ID) == nil && a.snapshot.Allocation(y.Owner.ID) == nil &&
		slices.EqualFunc(x.Volumes, y.Volumes, func(v, w structs.VolumeRequest) bool {
			return v.VolumeKey(x.Owner) == w.VolumeKey(y.Owner) && v.Capability == w.Capability && v.Widest == w.Widest && v.Intent == w.Intent &&
				v.Host == w.Host && !v.Sticky && !w.Sticky
		})
}
