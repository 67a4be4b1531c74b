package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// explainer builds one [Explanation]. Each of its methods adds what holds one thing up, goes on
// to the cause of that, and returns the remedy for the root. If nothing holds the thing up, it
// adds nothing and returns the zero remedy.
//
// Causes lead one way only, from a request over its holders and their claims to attachments,
// volumes, plugins and nodes. So each chain ends, and costs a few lookups.
type explainer struct {
	*question
	causes []Cause
}

func (q *question) explain(owner *structs.Owner, follow func(*explainer) Remedy) *Explanation {
	e := &explainer{question: q}
	remedy := follow(e)
	if remedy.Action == "" {
		remedy = Remedy{Action: ActionNone, Text: "nothing is held up"}
	}
	return &Explanation{Owner: owner, Causes: e.causes, Remedy: remedy}
}

func (e *explainer) because(since structs.Timestamp, failure *structs.Failure, format string, args ...any) {
	e.causes = append(e.causes, Cause{Text: fmt.Sprintf(format, args...), Since: since, Failure: failure})
}

// firstRemedy follows each lead in turn, until one finds something.
func firstRemedy(leads ...func() Remedy) (remedy Remedy) {
	for i := 0; i < len(leads) && remedy.Action == ""; i++ {
		remedy = leads[i]()
	}
	return remedy
}

func waitFor(what string) Remedy { return Remedy{Action: ActionWait, Text: "wait for " + what} }

// maxExplained bounds the allocations of one job that are explained in search of one that is stuck.
const maxExplained = 100

func (q *question) why(result *Result) error {
	// A wait is shown only if no other allocation of the job needs a hand.
	urgency := func(e *Explanation) int { return -slices.Index([]Action{ActionWait, ActionNone}, e.Remedy.Action) }
	explained := 0
	consider := func(e *Explanation) (goOn bool) {
		if result.Why == nil || urgency(e) > urgency(result.Why) {
			result.Why = e
		}
		explained++
		return urgency(e) <= 0 && explained < maxExplained
	}
	for u := range q.waiting(0) {
		if q.Filter.allowsOwner(u.Request.Owner) && !consider(q.explainUnplaced(u)) {
			return nil
		}
	}
	var refused []placed.Unplaced
	if q.Placer != nil {
		refused = q.Placer.Internal(private.Access{}).Refused()
	}
	for _, u := range refused {
		// An owner that has been placed or has got a hold since is explained by that.
		id := u.Request.Owner.ID
		if q.Filter.allowsOwner(u.Request.Owner) && q.state.Allocation(id) == nil && q.state.Hold(id) == nil && !consider(q.explainUnplaced(u)) {
			return nil
		}
	}
	for h := range q.state.Holds() {
		if q.Filter.allowsOwner(h.Owner) && !consider(q.explain(&h.Owner, func(e *explainer) Remedy { return e.hold(h) })) {
			return nil
		}
	}
	for _, a := range q.namedAllocations() {
		if !consider(q.explainAllocation(a)) {
			return nil
		}
	}
	if result.Why == nil {
		return structs.Errorf(structs.ErrNotFound, "no allocation %q is placed, waits, or was refused of late", q.Filter.Allocation)
	}
	return nil
}

// namedAllocations looks an ID up. Names have no index, since each commit would pay for it, so
// a name costs a look at every allocation.
func (q *question) namedAllocations() []*structs.Allocation {
	if a := q.state.Allocation(structs.OwnerID(q.Filter.Allocation)); a != nil && q.Filter.allowsOwner(a.Owner) {
		return []*structs.Allocation{a}
	}
	var unsettled, others []*structs.Allocation
	for a := range q.state.Allocations() {
		switch {
		case !q.Filter.allowsOwner(a.Owner):
		case a.Updating || q.silentSince(a.Node) != 0 || slices.ContainsFunc(q.state.Placement(a.Owner.ID).Claims, isUnsettledClaim):
			if unsettled = append(unsettled, a); len(unsettled) == maxExplained {
				return unsettled
			}
		case len(others) < maxExplained:
			others = append(others, a)
		}
	}
	return append(unsettled, others...)
}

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
		e.because(0, nil, "%s was refused at %s, and would fit now", owner, clock(structs.TimestampOf(u.Since)))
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
		e.because(0, nil, "it is kept for %s on node %q until %s", h.Owner, hold.Node, clock(hold.Until))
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

// hold follows a release that a hold waits for.
func (e *explainer) hold(h *structs.Hold) Remedy {
	e.because(0, nil, "%s has a hold on node %q until %s", h.Owner, h.Node, clock(h.Until))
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
