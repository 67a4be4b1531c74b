package scheduler

import (
	"container/heap"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// series is what a plan remembers of consecutive requests that nodes judge alike, as
// they do the replicas of a group. Each changes one node at most, so what was found
// out about the others still holds.
type series struct {
	last   *Prepared
	length int
	// leaders has the nodes that fit, once the run is long enough to pay for ranking
	// them all. The state's index is slower where loads are very uneven.
	leaders *leaders
	// verdictCounts and refusal are set if no node fitted the last request.
	verdictCounts verdictCounts
	refusal       *structs.Refusal
}

// nodesPerRequest is how many nodes take as long to rank as one request to plan.
const nodesPerRequest = 64

// choose returns the best node or else the refusal, as [Prepared.Best] and
// [Prepared.Explain] would. The plan must reserve the node, or forget the run.
func (r *series) choose(p *Prepared, filter Filter) (*structs.NodeFacts, *structs.Refusal) {
	last := r.last
	switch {
	case filter != nil || p.request.Node != "":
		// The next request may get another answer from the filter, so nothing carries over.
		*r = series{}
		if best := p.Best(filter); best != nil {
			return best, nil
		}
		return nil, p.Explain(filter)
	case last == nil || !last.admission.Alike(p.admission):
		*r = series{}
	case !sameGroup(last.request.Owner, p.request.Owner):
		r.length, r.leaders = 0, nil
	}
	r.last = p
	if r.refusal == nil {
		if best := r.best(p); best != nil {
			return best, nil
		}
		r.verdictCounts = countVerdicts(p, p.snapshot.Census(p.admission))
	} else if sameWording(last, p) {
		return nil, &structs.Refusal{Owner: p.request.Owner, Reasons: r.refusal.Reasons}
	}
	r.refusal = p.refuse(r.verdictCounts)
	return nil, r.refusal
}

func (r *series) best(p *Prepared) *structs.NodeFacts {
	r.length++
	switch {
	case r.leaders != nil:
		// The last request took the first of them.
		r.leaders.rerankFirst(p)
	case r.length > 2+p.snapshot.NodeCount()/nodesPerRequest:
		r.leaders = leadersOf(p)
	default:
		return p.Best(nil)
	}
	if len(*r.leaders) == 0 {
		return nil
	}
	return (*r.leaders)[0].node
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
			return v.VolumeKey(x.Owner) == w.VolumeKey(y.Owner) && v.Capability == w.Capability && v.Widest == w.Widest && v.Intent == w.Intent
		})
}

type leader struct {
	node *structs.NodeFacts
	rank structs.Rank
}

func leaderOf(p *Prepared, node *structs.NodeFacts) (leader, bool) {
	verdict := p.Check(node)
	if !verdict.Fits() {
		return leader{}, false
	}
	return leader{node, verdict.Rank(node, p.snapshot.GroupAllocations(p.request.Owner, node))}, true
}

// leaders is a heap of nodes by rank.
type leaders []leader

func leadersOf(p *Prepared) *leaders {
	var all leaders
	for node := range p.snapshot.Nodes() {
		if l, fits := leaderOf(p, node); fits {
			all = append(all, l)
		}
	}
	heap.Init(&all)
	return &all
}

func (l *leaders) rerankFirst(p *Prepared) {
	var fits bool
	if (*l)[0], fits = leaderOf(p, p.snapshot.Node((*l)[0].node.Node().ID)); fits {
		heap.Fix(l, 0)
	} else {
		heap.Pop(l)
	}
}

func (l *leaders) Len() int           { return len(*l) }
func (l *leaders) Less(i, j int) bool { return (*l)[i].rank.Compare((*l)[j].rank) < 0 }
func (l *leaders) Swap(i, j int)      { (*l)[i], (*l)[j] = (*l)[j], (*l)[i] }
func (l *leaders) Push(x any)         { *l = append(*l, x.(leader)) }

func (l *leaders) Pop() any {
	*l = (*l)[:len(*l)-1]
	return nil
}
