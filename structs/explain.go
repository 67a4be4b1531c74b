package structs

import (
	"cmp"
	"iter"
	"slices"
)

// Refuse explains why nodes don't fit. Each node comes with the number of nodes that it
// stands for, and counts under its first objection; one that fits is skipped. A [Verdict]
// carries no text, so messages cost nothing until this is called.
//
// Hosts don't need this. They call the scheduler's Prepared.Explain, which adds what only
// a scheduler knows, such as a filter that leaves no node.
func (a *Admission) Refuse(nodes iter.Seq2[*NodeFacts, int]) *Refusal { return a.refuse(nil, nodes) }

// refuse lets ofController, which may be nil, add to each reason that blames a plugin's controller.
func (a *Admission) refuse(ofController func(*Reason), nodes iter.Seq2[*NodeFacts, int]) *Refusal {
	explain := func(verdict Verdict, node *NodeFacts) Reason {
		reason := a.explain(verdict, node)
		if ofController != nil && verdict.cause.blamesController() {
			ofController(&reason)
		}
		return reason
	}
	type reasonKey struct {
		code   Code
		volume uint16
	}
	refusal := &Refusal{Owner: a.owner}
	position := make(map[reasonKey]int)
	for node, count := range nodes {
		verdict := a.Check(node)
		if verdict.Fits() {
			continue
		}
		key := reasonKey{verdict.Code(), verdict.volume}
		at, seen := position[key]
		if !seen {
			at, position[key] = len(refusal.Reasons), len(refusal.Reasons)
			refusal.Reasons = append(refusal.Reasons, explain(verdict, a.asUpdated(node)))
		}
		reason := &refusal.Reasons[at]
		reason.Nodes += count
		// These two causes have other holders on each node, so each node adds its own.
		if seen && (verdict.cause == settingsDiffer || verdict.cause == attachedReadOnly) && len(reason.Holders) < MaxHolders {
			reason.Holders = append(reason.Holders, a.facts.Holders(reason.Volume, HolderFilter{Node: node.node.ID})...)
		}
	}
	if len(refusal.Reasons) == 0 && a.Hopeless() {
		refusal.Reasons = []Reason{explain(a.onAllNodes, nil)}
	} else if len(refusal.Reasons) == 0 {
		refusal.Reasons = []Reason{a.explainNoNodes()}
	}
	for i := range refusal.Reasons {
		refusal.Reasons[i].Holders = sortHolders(refusal.Reasons[i].Holders)
	}
	slices.SortFunc(refusal.Reasons, func(x, y Reason) int {
		return cmp.Or(x.Code.Compare(y.Code), cmp.Compare(x.Volume.ID, y.Volume.ID))
	})
	return refusal
}

// explainNoNodes gives the one reason of a refusal for which no node was looked at, though one might fit.
func (a *Admission) explainNoNodes() Reason {
	reason := Reason{Code: CodePluginMissing, Message: "no node to choose from has reported", Fix: "add a node"}
	if len(a.volumes) > 0 {
		reason.Volume = a.volumes[0].key
	}
	return reason
}
