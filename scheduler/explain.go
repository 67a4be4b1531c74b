package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Explain counts the nodes that don't fit, each under its first objection. It is
// for a request that no node fits.
func (p *Prepared) Explain(filter Filter) *structs.Refusal {
	if p.request.Node == "" && filter == nil {
		return p.refuse(countVerdicts(p, p.snapshot.Census(p.admission)))
	}
	return p.refuse(countVerdicts(p, func(yield func(*structs.NodeFacts, int) bool) {
		if p.request.Node != "" {
			if node := p.onlyNode(filter); node != nil {
				yield(node, 1)
			}
			return
		}
		for node := range p.snapshot.Nodes() {
			if filter(&p.request, node) && !yield(node, 1) {
				return
			}
		}
	}))
}

// verdictCounts has about one node for each verdict, and the number of nodes that got it.
type verdictCounts []verdictCount

type verdictCount struct {
	node  *structs.NodeFacts
	nodes int
}

func countVerdicts(p *Prepared, census iter.Seq2[*structs.NodeFacts, int]) verdictCounts {
	var t verdictCounts
	position := make(map[structs.Verdict]int)
	for node, count := range census {
		verdict := p.Check(node)
		// Each node with a conflicting attachment has holders of its own to name.
		if at, seen := position[verdict]; seen && (verdict.Code() != structs.CodeAttachmentConflict || len(t) > structs.MaxHolders) {
			t[at].nodes += count
			if node.Node().Generation < t[at].node.Node().Generation && verdict.Code() != structs.CodeAttachmentConflict {
				t[at].node = node
			}
		} else {
			position[verdict] = len(t)
			t = append(t, verdictCount{node, count})
		}
	}
	slices.SortFunc(t, func(a, b verdictCount) int { return cmp.Compare(a.node.Node().Generation, b.node.Node().Generation) })
	return t
}

func (p *Prepared) refuse(t verdictCounts) *structs.Refusal {
	refusal := p.admission.Refuse(func(yield func(*structs.NodeFacts, int) bool) {
		for i := 0; i < len(t) && yield(t[i].node, t[i].nodes); {
			i++
		}
	})
	if len(t) == 0 && !p.admission.Hopeless() {
		p.explainNoCandidate(&refusal.Reasons[0])
	}
	for i := range refusal.Reasons {
		if reason := &refusal.Reasons[i]; deadlocks(p.snapshot, &p.request, reason) {
			old := p.snapshot.Allocation(p.request.Replaces).Owner
			reason.Message += fmt.Sprintf("; %s must stop first, so a canary can't run beside it", old)
			reason.Fix = "stop the old allocation before the new one starts"
		}
	}
	return refusal
}

func (p *Prepared) explainNoCandidate(reason *structs.Reason) {
	switch node := p.request.Node; {
	case node != "" && p.snapshot.Node(node) == nil:
		reason.Message, reason.Fix = fmt.Sprintf("node %q has not reported", node), "start its agent, or correct the name"
	case p.snapshot.NodeCount() > 0:
		reason.Message, reason.Fix = "the host's filter leaves no node to choose from", "add a node that it allows"
	}
}

// deadlocks reports whether a canary is kept out by the very allocation that is
// to run until the canary does.
func deadlocks(snapshot *state.Snapshot, request *structs.Request, reason *structs.Reason) bool {
	if !request.Canary || len(reason.Holders) == 0 {
		return false
	}
	if at := slices.IndexFunc(reason.Holders, func(h structs.Holder) bool { return h.Owner.ID == request.Replaces }); at >= 0 {
		return !reason.Holders[at].Releasing
	}
	// A full list may have left the old allocation out.
	old := snapshot.Placement(request.Replaces)
	return len(reason.Holders) == structs.MaxHolders && old != nil && slices.ContainsFunc(old.Claims, func(c *structs.Claim) bool {
		return c.Source() == reason.Volume && c.State != structs.ClaimReleasing
	})
}
