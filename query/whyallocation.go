package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/structs"
)

// This file follows a hold or an allocation to the claim that it waits for.

// hold follows a release that a hold waits for.
func (e *explainer) hold(h *structs.Hold) Remedy {
	e.because(0, nil, "%s has a hold on node %q until %s", h.Owner, h.Node, formatTime(h.Until))
	isReleasing := func(c *structs.Claim) bool { return c.State == structs.ClaimReleasing }
	var inTheWay []*structs.Claim
	for _, a := range h.Attachments {
		inTheWay = append(inTheWay, firstOf(e.state.ClaimsOfVolume(a.Volume), 1, isReleasing)...)
	}
	// It may also wait for an attach slot, or for the name of a claim that its owner drops.
	inTheWay = append(inTheWay, e.state.NodeView(h.Node).Claims...)
	if at := slices.IndexFunc(inTheWay, isReleasing); at >= 0 {
		c := inTheWay[at]
		e.because(c.Since, nil, "volume %s is held by %s, releasing", c.Source(), e.state.Allocation(c.Owner).Owner)
		return e.claim(c)
	}
	e.because(0, nil, "nothing is in its way any more")
	return Remedy{Action: ActionPlace, Text: fmt.Sprintf("place %s before its hold ends", h.Owner), Owner: &h.Owner}
}

func (q *question) explainAllocation(a *structs.Allocation) *Explanation {
	return q.explain(&a.Owner, func(e *explainer) Remedy { return e.allocation(a) })
}

// allocation follows the claim that needs a hand, or else one that is under way.
func (e *explainer) allocation(a *structs.Allocation) Remedy {
	claims, before := e.state.Placement(a.Owner.ID).Claims, len(e.causes)
	var underWay *structs.Claim
	for _, c := range claims {
		if !isUnsettledClaim(c) {
			continue
		}
		if remedy := e.ownClaim(a.Owner, c); remedy.Action != ActionWait {
			return remedy
		}
		e.causes, underWay = e.causes[:before], cmp.Or(underWay, c)
	}
	if underWay != nil {
		return e.ownClaim(a.Owner, underWay)
	}
	if a.Updating && e.state.Hold(a.Owner.ID) == nil {
		e.because(0, nil, "the update of %s lost its hold before it got its new claims", a.Owner)
		return Remedy{Action: ActionPlace, Text: fmt.Sprintf("place %s again", a.Owner), Owner: &a.Owner}
	}
	e.because(0, nil, "%s is on node %q, with %s mounted", a.Owner, a.Node, wording.Plural(len(claims), "volume"))
	remedy := e.silentNode(e.node(a.Node))
	for i := 0; i < len(claims) && remedy.Action == ""; i++ {
		remedy = e.condition(claims[i].Volume, a.Node)
	}
	return remedy
}

// ownClaim begins a chain with a claim that is unsettled.
func (e *explainer) ownClaim(owner structs.Owner, c *structs.Claim) Remedy {
	switch c.State {
	case structs.ClaimReleasing:
		e.because(c.Since, nil, "%s has been releasing volume %s on node %q", owner, c.Source(), c.Node)
	case structs.ClaimPublished:
		e.because(0, nil, "%s has lost its mount of volume %s on node %q", owner, c.Source(), c.Node)
	default:
		e.because(c.Since, nil, "%s has been waiting to mount volume %s on node %q", owner, c.Source(), c.Node)
	}
	return e.claim(c)
}
