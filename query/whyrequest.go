package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// This file follows a request that has no node to the reason, or to a holder in its way.

func (q *question) explainUnplaced(u placed.Unplaced) *Explanation {
	return q.explain(&u.Request.Owner, func(e *explainer) Remedy { return e.request(u) })
}

// request judges a request anew, since its last refusal may be from long ago.
func (e *explainer) request(u placed.Unplaced) Remedy {
	owner := u.Request.Owner
	p, err := scheduler.NewPlan(e.state, scheduler.PlanOptions{Early: u.Early}).Prepare(*u.Request)
	if err != nil {
		e.because(0, nil, "%s can't be placed: %v", owner, err)
		return Remedy{Action: ActionOther, Text: "correct the request, and place it again", Owner: &owner}
	}
	refusal := u.Refusal
	if p.Best(nil) == nil {
		refusal = p.Explain(nil)
	} else if !u.Waiting && !u.Narrowed {
		e.because(0, nil, "%s was refused at %s, and would fit now", owner, formatTime(structs.TimestampOf(u.Since)))
		return Remedy{Action: ActionPlace, Text: fmt.Sprintf("place %s again", owner), Owner: &owner}
	}
	reason, what := mainReason(refusal), "a node"
	if reason.Volume.ID != "" {
		what = "volume " + reason.Volume.String()
	}
	if u.Waiting {
		e.because(structs.TimestampOf(u.Since), nil, "%s has been waiting for %s", owner, what)
	} else {
		e.because(0, nil, "%s was refused, and can't have %s", owner, what)
	}
	if refusal.Owner.ID != owner.ID {
		e.because(0, nil, "it is placed only together with %s", refusal.Owner)
	}
	return e.reason(owner, p, reason)
}

// mainReason returns the reason that is nearest to letting the request in. A node that lacks the
// plugin or the topology was never meant for it, so those come last.
func mainReason(refusal *structs.Refusal) *structs.Reason {
	distance := func(r *structs.Reason) int {
		if r.Passing {
			return -2
		}
		return slices.Index([]structs.Code{structs.CodeFiltered, structs.CodeTopologyMismatch, structs.CodePluginMissing}, r.Code)
	}
	nearest := &refusal.Reasons[0]
	for i := range refusal.Reasons {
		if distance(&refusal.Reasons[i]) < distance(nearest) {
			nearest = &refusal.Reasons[i]
		}
	}
	return nearest
}

func (e *explainer) reason(owner structs.Owner, p *scheduler.Prepared, reason *structs.Reason) Remedy {
	v := e.state.Volume(reason.Volume)
	// A reason counts its nodes and doesn't name them, so one is looked for.
	nodeWithIt := func(follow func(*structs.Node) Remedy) Remedy {
		for facts := range e.state.Nodes() {
			if allows(p.Node(), facts.Node().ID) && p.Check(facts).Code() == reason.Code {
				return follow(facts.Node())
			}
		}
		return Remedy{}
	}
	var remedy Remedy
	switch code := reason.Code; {
	case len(reason.Holders) > 0:
		remedy = e.holder(reason)
	case code == structs.CodeNodeDraining:
		remedy = nodeWithIt(e.closedNode)
	case v == nil:
	case code == structs.CodeVolumeNotReady, code == structs.CodePluginError:
		remedy = e.volume(v)
	case code == structs.CodePluginMissing, code == structs.CodePluginUnhealthy:
		remedy = firstRemedy(
			func() Remedy { return e.controller(v.Spec.Plugin, "") },
			func() Remedy { return nodeWithIt(func(n *structs.Node) Remedy { return e.pluginOn(n, v.Spec.Plugin) }) })
	}
	if old := e.state.Allocation(owner.ID); remedy.Action == "" && old != nil && old.Releasing {
		e.because(0, nil, "an earlier allocation with its ID is still being released")
		remedy = e.allocation(old)
	}
	return firstRemedy(func() Remedy { return remedy }, func() Remedy { return e.asWorded(reason) })
}

// asWorded ends a chain with admission's own message and fix.
func (e *explainer) asWorded(reason *structs.Reason) Remedy {
	e.because(0, nil, "%s", reason.Message)
	if reason.Passing {
		return waitFor("that to end")
	}
	return Remedy{Action: ActionOther, Text: cmp.Or(reason.Fix, "change the request"), Volume: reason.Volume}
}

// holder follows one of those who stand in the way. One that is letting go of a slot will make
// room, so it comes first. Where all must go, as for another mode, one that stays comes first.
func (e *explainer) holder(reason *structs.Reason) Remedy {
	oneWillDo := reason.Limit.Bounded && reason.Used <= reason.Limit.Max
	order := func(h structs.Holder) int {
		a := e.state.Allocation(h.Owner.ID)
		switch {
		case a == nil && e.state.Hold(h.Owner.ID) == nil:
			return 4
		case h.Held:
			return 3
		case a != nil && (a.Releasing || h.Releasing) == oneWillDo:
			return 1
		}
		return 2
	}
	h := slices.MinFunc(reason.Holders, func(a, b structs.Holder) int { return order(a) - order(b) })
	held, others := "it is held by", ""
	if reason.Code == structs.CodeAttachLimit {
		held = fmt.Sprintf("a node can attach %s, and a slot is held by", wording.Plural(reason.Limit.Max, "volume"))
	}
	if n := max(len(reason.Holders), reason.Used) - 1; n > 0 {
		others = " (and " + wording.Plural(n, "other") + ")"
	}
	if hold := e.state.Hold(h.Owner.ID); h.Held && hold != nil {
		e.because(0, nil, "it is kept for %s on node %q until %s", h.Owner, hold.Node, formatTime(hold.Until))
		return Remedy{Action: ActionWait, Text: fmt.Sprintf("wait for that hold to end, or release %s to cancel it", h.Owner), Owner: &h.Owner}
	}
	placement := e.state.Placement(h.Owner.ID)
	if placement == nil {
		return Remedy{}
	}
	for _, c := range placement.Claims {
		if c.State == structs.ClaimReleasing && (reason.Code == structs.CodeAttachLimit || c.Volume == e.firstKey(reason.Volume)) {
			e.because(c.Since, nil, "%s %s%s, releasing", held, h.Owner, others)
			return e.claim(c)
		}
	}
	e.because(0, nil, "%s %s on node %q%s", held, h.Owner, placement.Node, others)
	return firstRemedy(func() Remedy { return e.silentNode(e.node(placement.Node)) }, func() Remedy {
		return Remedy{Action: ActionStop, Text: fmt.Sprintf("stop %s", h.Owner), Owner: &h.Owner}
	})
}

func (q *question) firstKey(k structs.VolumeKey) structs.VolumeKey {
	if v := q.state.Volume(k); v != nil {
		return q.firstName(v).Key()
	}
	return k
}
