package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Explain counts the nodes that don't fit, each under its first objection. Those that the
// filter turns down count under [structs.CodeFiltered] alone. It is for a request that no
// node fits.
func (p *Prepared) Explain(filter Filter) *structs.Refusal { return p.explain(policy{filter: filter}) }

func (p *Prepared) explain(h policy) *structs.Refusal {
	filtered := 0
	counts := countVerdicts(p, func(yield func(*structs.NodeFacts, int) bool) {
		for node, count := range p.census(h) {
			if !p.allows(&h, node) {
				filtered += count
			} else if !yield(node, count) {
				return
			}
		}
	})
	return p.refuse(counts, filtered, h)
}

// census yields the nodes to consider, each with the number of nodes that it stands for.
// That is one wherever the host may tell them apart.
func (p *Prepared) census(h policy) iter.Seq2[*structs.NodeFacts, int] {
	if p.request.Node == "" && h.filter == nil && h.offer == nil {
		return p.snapshot.Census(p.admission)
	}
	return func(yield func(*structs.NodeFacts, int) bool) {
		if p.request.Node != "" {
			if node := p.snapshot.Node(p.request.Node); node != nil {
				yield(node, 1)
			}
			return
		}
		for node := range p.nodes(h) {
			if !yield(node, 1) {
				return
			}
		}
	}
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

func (p *Prepared) refuse(t verdictCounts, filtered int, h policy) *structs.Refusal {
	refusal := structs.Internal(private.Access{}).Refuse(p.admission, p.nameUnhealthyController, func(yield func(*structs.NodeFacts, int) bool) {
		for i := 0; i < len(t) && yield(t[i].node, t[i].nodes); {
			i++
		}
	})
	if len(t) == 0 && !p.admission.Hopeless() {
		p.explainNoCandidate(&refusal.Reasons[0], h)
	}
	if filtered > 0 {
		// Refuse has made up a reason if it was given no node that doesn't fit.
		if refusal.Reasons[0].Nodes == 0 && !p.admission.Hopeless() {
			refusal.Reasons = nil
		}
		refusal.Reasons = append(refusal.Reasons, p.explainFiltered(filtered, len(t) == 0, h))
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

// nameUnhealthyController gives the plugin's own error where a reason blames its controller.
// Admission can't, since its words are stored in the state, and so are fixed.
func (p *Prepared) nameUnhealthyController(reason *structs.Reason) {
	v := p.snapshot.Volume(reason.Volume)
	// Host volumes have no controller of their own to repair.
	if v == nil || v.Spec.Plugin == structs.HostPlugin {
		return
	}
	plugin := v.Spec.Plugin
	if node := p.snapshot.Internal(private.Access{}).UnhealthyController(plugin); node != nil {
		reason.Message += fmt.Sprintf("; it runs on node %q, and is unhealthy: %s", node.ID, wording.Cause(node.Plugin(plugin).Message))
		reason.Fix = "repair the plugin's controller"
	}
}

func (p *Prepared) explainNoCandidate(reason *structs.Reason, h policy) {
	if node := p.request.Node; node != "" {
		reason.Message, reason.Fix = fmt.Sprintf("node %q has not reported", node), "start its agent, or correct the name"
	} else if h.offer != nil {
		*reason = structs.Reason{Code: structs.CodeFiltered, Message: "the host offers no node that has reported", Fix: "offer other nodes"}
	}
}

func (p *Prepared) explainFiltered(nodes int, all bool, h policy) structs.Reason {
	reason := structs.Reason{Code: structs.CodeFiltered, Nodes: nodes, Fix: "add a node that it allows"}
	switch node := p.request.Node; {
	case node != "" && h.offer != nil && !h.offer.has[node]:
		reason.Message, reason.Fix = fmt.Sprintf("the host doesn't offer node %q", node), "offer it, or name another"
	case all:
		reason.Message = "the host's filter leaves no node to choose from"
	default:
		reason.Message = "the host's filter turns down the other nodes"
	}
	return reason
}

// deadlocks reports whether a canary is kept out by the very allocation that is
// to run until the canary does.
func deadlocks(snapshot *state.Snapshot, request *structs.Request, reason *structs.Reason) bool {
	// An attach slot may come free on any node, so it is worth the wait.
	if !request.Canary || len(reason.Holders) == 0 || reason.Code == structs.CodeAttachLimit {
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
