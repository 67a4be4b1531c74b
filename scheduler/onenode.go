package scheduler

import (
	"cmp"
	"errors"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// addOnOneNode adds a set on the first node that takes all of it. One request leads: its
// nodes are tried from the best down, and every one of them if need be.
func (p *Plan) addOnOneNode(requests []structs.Request, h policy) error {
	// Templates are registered whatever comes of the claims.
	plan := p.fork(requests)
	members := make([]*Prepared, len(requests))
	for i, request := range requests {
		var err error
		if members[i], err = plan.prepareAndRegister(request); err != nil {
			return err
		}
	}
	lead, err := leadOf(members)
	if err != nil {
		return err
	}
	node, err := plan.findOneNode(lead, members, h)
	if err == nil {
		err = plan.addInOrder(allOn(members, node), policy{})
	}
	if _, refused := errors.AsType[*structs.Refusal](err); refused || err == nil {
		p.join(plan)
	}
	return err
}

// leadOf returns a request that is tied to a node, or else the first.
func leadOf(members []*Prepared) (*Prepared, error) {
	lead := members[0]
	for _, m := range members {
		if lead.Node() == "" && m.Node() != "" {
			lead = m
		} else if m.Node() != "" && m.Node() != lead.Node() {
			return nil, structs.Errorf(structs.ErrConflict, "the batch asks for one node, but %s is tied to node %q and %s to node %q",
				lead.request.Owner, lead.Node(), m.request.Owner, m.Node())
		}
	}
	return lead, nil
}

// findOneNode returns a node for all members, or a refusal that counts each node under what
// kept the first of them off it.
func (p *Plan) findOneNode(lead *Prepared, members []*Prepared, h policy) (structs.NodeID, error) {
	s := &setSearch{base: p.snapshot, early: p.early}
	var refusal *structs.Refusal
	for _, m := range members {
		if s.choosesDisks = s.choosesDisks || structs.Internal(private.Access{}).ChoosesDisks(m.admission); m.admission.Hopeless() && (refusal == nil || passing(refusal)) {
			refusal = m.explain(h)
		}
	}
	if refusal != nil {
		return "", refusal
	}
	if id := p.selectedNode[lead.request.Owner.ID]; id != "" && lead.Node() == "" {
		if _, err := s.tryAll(allOn(members, id), h); err == nil {
			return id, nil
		}
	}
	for node := range lead.ranked(h) {
		id := node.Node().ID
		_, err := s.tryAll(allOn(members, id), h)
		refused, ok := errors.AsType[*structs.Refusal](err)
		if !ok {
			return id, err
		}
		if refusal = withReasons(refusal, refused); s.impossible || h.hasEnded() {
			return "", refusal
		}
	}
	if others := lead.explain(h); refusal == nil || others.Reasons[0].Nodes > 0 {
		refusal = withReasons(refusal, others)
	}
	return "", refusal
}

func allOn(members []*Prepared, node structs.NodeID) []structs.Request {
	requests := make([]structs.Request, len(members))
	for i, m := range members {
		requests[i] = onNode(m.request, node)
	}
	slices.SortStableFunc(requests, writersFirst)
	return requests
}

// withReasons adds the reasons that kept a set off some more nodes to a refusal, which may be nil.
func withReasons(refusal, more *structs.Refusal) *structs.Refusal {
	if refusal == nil {
		return more
	}
	for _, reason := range more.Reasons {
		at, found := slices.BinarySearchFunc(refusal.Reasons, reason, func(a, b structs.Reason) int {
			return cmp.Or(a.Code.Compare(b.Code), cmp.Compare(a.Volume.ID, b.Volume.ID))
		})
		if found {
			refusal.Reasons[at].Nodes += reason.Nodes
			refusal.Reasons[at].Passing = refusal.Reasons[at].Passing || reason.Passing
		} else {
			refusal.Reasons = slices.Insert(refusal.Reasons, at, reason)
		}
	}
	return refusal
}
