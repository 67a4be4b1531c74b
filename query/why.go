package query

import (
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/private"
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
