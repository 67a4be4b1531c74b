package structs

import (
	"cmp"
	"iter"
	"slices"
)

// Refuse explains why nodes don't fit. Each node comes with the number of nodes
// that it stands for, and counts under its first objection; one that fits is
// skipped. Messages are built here and nowhere else, so checks stay cheap.
func (a *Admission) Refuse(nodes iter.Seq2[*NodeFacts, int]) *Refusal {
	type topic struct {
		code   Code
		volume uint16
	}
	refusal := &Refusal{Owner: a.owner}
	position := make(map[topic]int)
	for node, count := range nodes {
		verdict := a.Check(node)
		if verdict.Fits() {
			continue
		}
		at, seen := position[topic{verdict.Code(), verdict.volume}]
		if !seen {
			at = len(refusal.Reasons)
			position[topic{verdict.Code(), verdict.volume}] = at
			refusal.Reasons = append(refusal.Reasons, a.explain(verdict, node))
		}
		reason := &refusal.Reasons[at]
		reason.Nodes += count
		if seen && (verdict.cause == settingsDiffer || verdict.cause == attachedReadOnly) && len(reason.Holders) < MaxHolders {
			reason.Holders = append(reason.Holders, a.facts.Holders(reason.Volume, HolderFilter{Node: node.node.ID})...)
		}
	}
	if len(refusal.Reasons) == 0 {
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

func (a *Admission) explainNoNodes() Reason {
	if a.Hopeless() {
		return a.explain(a.onAllNodes, nil)
	}
	reason := Reason{Code: CodePluginMissing, Message: "no node to choose from has reported", Fix: "add a node"}
	if len(a.demands) > 0 {
		reason.Volume = a.demands[0].key
	}
	return reason
}

func sortHolders(holders []Holder) []Holder {
	slices.SortFunc(holders, func(x, y Holder) int { return x.Owner.Compare(y.Owner) })
	holders = slices.CompactFunc(holders, func(x, y Holder) bool { return x.Owner.ID == y.Owner.ID })
	return holders[:min(len(holders), MaxHolders)]
}

// explain words one objection. The node is nil only if it plays no part.
func (a *Admission) explain(verdict Verdict, node *NodeFacts) Reason {
	e := explanation{Reason: Reason{Code: verdict.Code()}, facts: a.facts, node: node}
	if len(a.demands) > 0 && verdict.cause < nodeClosed {
		e.d = &a.demands[verdict.volume]
		e.Volume = e.d.key
	}
	switch c := verdict.cause; {
	case c == ownerReleasing:
		e.Passing = true
		e.say("wait until it has let go", "an earlier allocation %s is still being released", a.owner)
	case c == nodeOutdated:
		e.say("upgrade its agent", "node %q runs an agent of level %d, and the request needs level %d",
			node.node.ID, max(node.level, 1), a.nodeLevel)
	case c < writersExhausted:
		e.aboutVolume(c)
	case c < pluginMissing:
		e.aboutHolders(c)
	default:
		e.aboutNode(c)
	}
	return e.Reason
}
