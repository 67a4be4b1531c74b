package scheduler

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Planning that may be slow runs on the goroutine of the call that asked for it: the host's
// filter and score, and the search for a set's nodes. A round gives such a call a turn, with a
// fork of its plan, and waits for a moment.
//
// Usually the turn ends in time, the round joins the fork, and all is as if one goroutine had
// planned everything in order. Otherwise the turn is late, and the round goes on without it.
// When a late turn ends, the next round replays its choices on a new plan. A choice stands if
// its volumes still fit, and no other filter has since put something on its node, since neither
// of the two would have seen the other. For the rest the call gets another turn.
//
// Meanwhile a waiter keeps its place in line through a stand-in: each plan keeps a place for
// it by its volumes alone, and whoever is refused for that place is judged again afterwards.
//
// A slow filter could lose its node to quick ones for ever. So an entry that has lost once tries
// the same nodes first, and gets a stand-in on them. A filter that has seen the stand-in has
// allowed for the entry, and takes nothing from it.
const (
	// patience is how long a round waits for one turn. It begins no more turns once it has
	// waited that long in all, so that many slow calls don't add up for those that take none.
	patience = 50 * time.Millisecond
	// standInFor is how long a late turn keeps its waiters' places in line.
	standInFor = time.Second
)

// turn is one call's chance to plan some of its entries.
type turn struct {
	call *call
	// base and keptEnds are those of the round that gave the turn.
	base     *state.Snapshot
	keptEnds uint64

	// The caller owns these three until it closes done.
	plan    *Plan
	entries []roundEntry
	err     error
	done    chan struct{}

	// The rest serves a late turn, and is guarded by the queue's mu.
	expiry *time.Timer
	// waiters lists the entries that get stand-ins.
	waiters []*entry
	// over says that the turn has ended, and expired that it has outlasted standInFor.
	over, expired bool
	// unfounded says that the turn's refusals may rest on choices that were taken back.
	unfounded bool
	// missed has the call's entries that have come due since the turn began.
	missed entries
	// taken has the nodes on which the filter's answers no longer hold.
	taken map[structs.NodeID]bool
	// guarded lists for a node the owners whose stand-ins there every other filter has seen.
	guarded map[structs.NodeID][]structs.OwnerID
}

// takeTurn runs on the caller's goroutine. If ctx ends meanwhile, the call leaves the queue at
// once, though it can't return before the host's code does.
func (q *queue) takeTurn(ctx context.Context, t *turn, views *hostViews) {
	defer context.AfterFunc(ctx, func() { q.cancel(t.call, context.Cause(ctx)) })()
	// This stands if the host's code panics, so that the call doesn't stay in the queue.
	t.err = errors.New("the filter or the score didn't return")
	defer q.endTurn(t)
	var err error
	h := t.call.policy
	h.views = views
	for i := 0; i < len(t.entries) && err == nil && !h.hasEnded(); i++ {
		err = t.entries[i].addTo(t.plan, h)
	}
	t.err = err
}

func (q *queue) endTurn(t *turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.over = true; t.err != nil {
		q.fail(t.call, t.err)
	}
	if t.expiry != nil {
		t.expiry.Stop()
		q.signal()
	}
	close(t.done)
}

// giveTurn has a call plan some of its entries. The result is that of [round.addRun].
func (r *round) giveTurn(ctx context.Context, run []roundEntry) bool {
	t := r.beginTurn(run)
	if t == nil {
		return true
	}
	began, timer := time.Now(), time.NewTimer(patience)
	defer timer.Stop()
	t.call.turns <- t
	select {
	case <-t.done:
	case <-t.call.done:
	case <-timer.C:
	case <-ctx.Done():
	}
	r.waited += time.Since(began)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case t.call.open == 0:
		return len(run) == len(t.call.entries)
	case !t.over:
		r.leaveBehind(t, run)
		return true
	}
	offset := len(r.plan.steps)
	r.plan.join(t.plan)
	for _, e := range t.entries {
		e.from, e.to = e.from+offset, e.to+offset
		r.addPending(e)
	}
	return true
}

// beginTurn returns nil if the entries get no turn in this round.
func (r *round) beginTurn(run []roundEntry) *turn {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := run[0].call
	if c.open == 0 {
		return nil
	}
	if c.late != nil || r.waited >= patience {
		for _, e := range run {
			r.makeDue(e.entry)
			r.passOver(e.entry)
		}
		return nil
	}
	r.addStandIns()
	t := &turn{call: c, base: r.base, keptEnds: r.keptEndsBefore, plan: r.plan.fork(nil), done: make(chan struct{})}
	t.plan.early, t.plan.selectedNode = c.options.Early, c.selectedNode
	for _, e := range run {
		if e.choice = nil; !e.closed {
			t.plan.inherit(r.plan, e.requests)
			t.entries = append(t.entries, r.fresh(e))
		}
	}
	return t
}

// leaveBehind makes a turn late.
func (r *round) leaveBehind(t *turn, run []roundEntry) {
	t.call.late, t.missed, t.taken = t, make(entries), make(map[structs.NodeID]bool)
	r.late[t], r.unsettled = struct{}{}, append(r.unsettled, t)
	t.guarded = make(map[structs.NodeID][]structs.OwnerID)
	for _, e := range run {
		if e.hasPlaceInLine() {
			t.waiters = append(t.waiters, e.entry)
		}
		for i, node := range e.lostOn {
			t.guarded[node] = append(t.guarded[node], e.requests[i].Owner.ID)
		}
		r.passOver(e.entry)
	}
	q := r.queue
	t.expiry = time.AfterFunc(standInFor, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		t.expired = true
		for _, e := range t.waiters {
			q.setKeepsPlace(e, false)
		}
		q.endStandIns()
	})
}

// collectLate takes out of due the entries whose call is still at a late turn. For each such
// turn that has ended, it adds the entries instead, and returns what the turn made of them.
func (r *round) collectLate(due entries) map[*entry]*lateChoice {
	if len(r.late) == 0 {
		return nil
	}
	for e := range due {
		if t := e.call.late; t != nil {
			t.missed[e] = struct{}{}
			delete(due, e)
		}
	}
	choices := make(map[*entry]*lateChoice)
	for t := range r.late {
		r.unsettled = append(r.unsettled, t)
		if !t.over && t.call.open > 0 {
			continue
		}
		delete(r.late, t)
		if t.call.late = nil; t.call.open == 0 {
			continue
		}
		r.endStandInsIn(due)
		for e := range t.missed {
			due[e] = struct{}{}
		}
		for i := range t.entries {
			e := &t.entries[i]
			due[e.entry], choices[e.entry] = struct{}{}, &lateChoice{t, e}
		}
	}
	return choices
}

// lateChoice is what a late turn made of an entry.
type lateChoice struct {
	*turn
	planned *roundEntry
}

// replay adds a late choice to the plan, and reports whether it still stands.
func (r *round) replay(e roundEntry) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.closed {
		return true
	}
	t, planned := e.choice.turn, e.choice.planned
	stands := planned.refusal == nil || !t.unfounded && !planned.behindStandIn()
	lost := false
	for owner, node := range e.nodesIn(t.plan) {
		lost = lost || t.taken[node] && !slices.Contains(t.guarded[node], owner)
	}
	e.lostOn = nil
	for i := range e.requests {
		stands = stands && r.plan.kept[e.requests[i].Owner.ID] == nil
	}
	r.addStandIns()
	e = r.fresh(e)
	e.from, e.refusal, e.base = len(r.plan.steps), planned.refusal, t.base
	if lost || !stands || !r.plan.replay(t.plan.steps[planned.from:planned.to]) {
		// The turn's later answers took this choice for granted.
		t.unfounded = true
		for owner, node := range e.nodesIn(t.plan) {
			t.taken[node] = true
			if delete(t.guarded, node); lost && planned.refusal == nil {
				e.lostOn, e.call.selectedNode[owner] = append(e.lostOn, node), node
			}
		}
		return false
	}
	if e.to = len(r.plan.steps); e.refusal != nil {
		e.afterKept, e.standIns = planned.afterKept, nil
		if len(e.requests) == 1 {
			r.plan.early = e.call.options.Early
			r.plan.keepForCreation(e.requests[0], e.refusal)
			if e.waits(r.plan.snapshot) {
				r.plan.keepForHandover(e.requests[0], policy{offer: e.call.policy.offer}, e.refusal)
			}
		}
		// The refusal is from an older state, and a waiter must not sleep through what came since.
		if _, missed := t.missed[e.entry]; missed || len(planned.standIns) > 0 || e.afterKept && r.keptEnds != t.keptEnds {
			r.makeDue(e.entry)
		}
	}
	r.addPending(e)
	return true
}

// nodesIn yields those of the entry's owners that a plan has, with their nodes.
func (e *entry) nodesIn(plan *Plan) iter.Seq2[structs.OwnerID, structs.NodeID] {
	return func(yield func(structs.OwnerID, structs.NodeID) bool) {
		for i := range e.requests {
			if a := plan.snapshot.Allocation(e.requests[i].Owner.ID); a != nil && !yield(a.Owner.ID, a.Node) {
				return
			}
		}
	}
}

// noteTaken tells the late turns of other calls where a filter has just put an entry. A request
// without a filter doesn't matter to them, since it could as well have come after them.
func (r *round) noteTaken(e *roundEntry) {
	if e.call.policy.filter == nil || len(r.unsettled) == 0 {
		return
	}
	for _, node := range e.nodesIn(r.plan) {
		// A replayed choice was made without this round's stand-ins.
		unseen := func(owner structs.OwnerID) bool {
			return e.choice != nil || r.standIns[owner] == nil || r.plan.snapshot.Allocation(owner).Node != node
		}
		for _, t := range r.unsettled {
			if t.call != e.call && t.call.policy.filter != nil {
				t.taken[node], t.guarded[node] = true, slices.DeleteFunc(t.guarded[node], unseen)
			}
		}
	}
}
