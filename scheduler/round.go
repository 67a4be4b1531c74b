package scheduler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// round is one plan for the tickets that are due, and its commits.
type round struct {
	*queue
	base *state.Snapshot
	plan *Plan
	// pending lists the tickets that the round has yet to settle, in their turn.
	pending []turn
}

// turn is a ticket within a round.
type turn struct {
	*ticket
	precedence int
	// refusal is nil if the plan places the ticket.
	refusal *structs.Refusal
	// afterHold says that the plan was keeping places when it came to the ticket.
	afterHold bool
	// from and to enclose what the ticket has added to the plan.
	from, to position
}

func (q *queue) serve(ctx context.Context) {
	r := q.beginRound()
	if r == nil {
		return
	}
	for i := range r.pending {
		if !r.judge(&r.pending[i]) {
			r.abandon(nil)
			return
		}
	}
	if r.commit(ctx) {
		r.settleRefused()
	}
}

// beginRound takes the snapshot together with the topics that fired up to it, so a
// newcomer can't see a free slot without those who waited for it being there too.
func (q *queue) beginRound() *round {
	q.mu.Lock()
	defer q.mu.Unlock()
	snapshot, fired := q.feed.Take()
	due := q.due
	q.due = make(tickets)
	for _, topic := range fired {
		for t := range q.awaiting[topic] {
			due[t] = struct{}{}
		}
	}
	q.addGuards(due, snapshot)
	if len(due) == 0 {
		return nil
	}

	turns := make([]turn, 0, len(due))
	for t := range due {
		turns = append(turns, turn{ticket: t, precedence: t.precedence(snapshot)})
	}
	slices.SortFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(b.precedence, a.precedence), cmp.Compare(a.arrival, b.arrival))
	})
	return &round{queue: q, base: snapshot, plan: NewPlan(snapshot, PlanOptions{}), pending: turns}
}

// precedence puts replacements first, and among them those whose predecessor has
// been released: the slot that comes free is theirs.
func (t *ticket) precedence(snapshot *state.Snapshot) int {
	precedence := 0
	for i := range t.requests {
		if old := t.requests[i].Replaces; old != "" && !runs(snapshot, old) {
			return 2
		} else if old != "" {
			precedence = 1
		}
	}
	return precedence
}

// addGuards adds the tickets that have a place to keep from those that are due.
func (q *queue) addGuards(due tickets, snapshot *state.Snapshot) {
	if len(q.guarding) == 0 {
		return
	}
	contested := make(map[state.Topic]bool)
	for t := range due {
		for key := range t.volumes {
			contested[state.VolumeOpenedTopic(key)] = true
			if v := snapshot.Volume(key); v == nil || v.Status.State == structs.VolumePending && v.Status.Node == "" {
				contested[state.NodeOpenedTopic()] = true
			}
		}
	}
	for topic := range contested {
		for t := range q.guarding[topic] {
			due[t] = struct{}{}
		}
	}
}

func (t *ticket) volumes(yield func(structs.VolumeKey) bool) {
	for _, request := range t.requests {
		for i := range request.Volumes {
			if !yield(request.Volumes[i].VolumeKey(request.Owner)) {
				return
			}
		}
	}
}

// judge adds a ticket to the plan. If the ticket is at fault, its call fails, and
// the result says whether the plan is sure to hold nothing else of that call.
func (r *round) judge(t *turn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.closed {
		return true
	}
	options := t.call.options
	r.plan.early, r.plan.madeFor, t.afterHold = options.Early, t.call.madeFor, len(r.plan.held) > 0
	t.from = r.plan.position()
	err := r.plan.addAll(t.requests, options.Filter)
	t.to, t.committing = r.plan.position(), err == nil
	if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
		if t.refusal = refusal; len(t.requests) == 1 && t.waits(r.plan.snapshot) {
			r.plan.holdForHandover(t.requests[0], options.Filter, refusal)
		}
	} else if err != nil {
		r.fail(t.call, err)
		return len(t.call.tickets) == 1
	}
	return true
}

// waits reports whether a refused ticket stays in the queue.
func (t *turn) waits(snapshot *state.Snapshot) bool {
	if mode := t.call.options.Wait; mode == WaitNever || mode == WaitWhilePassing && !passing(t.refusal) {
		return false
	}
	refused := slices.IndexFunc(t.requests, func(r structs.Request) bool { return r.Owner.ID == t.refusal.Owner.ID })
	return !slices.ContainsFunc(t.refusal.Reasons, func(reason structs.Reason) bool {
		return deadlocks(snapshot, &t.requests[refused], &reason)
	})
}

// abandon ends a round early. Its tickets are planned again, unless a commit failed
// for a cause that a newer snapshot won't remove.
func (r *round) abandon(err error) {
	again := err == nil || r.isStale(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.pending {
		t.committing = false
		// A ticket that was only waiting had no part in the commit.
		if again || t.refusal != nil && len(t.awaits) > 0 && len(r.plan.templates)+len(r.plan.selections) == 0 {
			r.makeDue(t.ticket)
		} else if !t.closed {
			r.fail(t.call, err)
		}
	}
}

// settlePlaced closes the tickets of the next count requests that the plan placed.
func (r *round) settlePlaced(count int) {
	committed := r.store.Snapshot()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = slices.DeleteFunc(r.pending, func(t turn) bool {
		if count == 0 || !t.committing {
			return false
		}
		count -= len(t.requests)
		for i := 0; i < len(t.requests) && !t.closed; i++ {
			owner := t.requests[i].Owner.ID
			// The owner may have been released again by now.
			if t.outcomes[i] = (Outcome{Placement: committed.Placement(owner)}); t.outcomes[i].Placement == nil {
				t.outcomes[i].Placement = r.plan.snapshot.Placement(owner)
			}
		}
		r.close(t.ticket)
		return true
	})
}

// settleRefused runs last, since a refusal stands only if the plan's commits do.
func (r *round) settleRefused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A hold that ends here or has ended must find its shadowed tickets listed.
	for _, t := range r.pending {
		if delete(r.shadowed, t.ticket); t.afterHold && !t.closed && t.refusal.Reasons[0].Code != structs.CodeVolumeNotReady {
			r.shadowed[t.ticket] = struct{}{}
		}
	}
	for _, t := range r.pending {
		holding := r.plan.held[t.requests[0].Owner.ID] != nil
		r.setHolding(t.ticket, holding)
		if t.closed {
			r.setHolding(t.ticket, false)
			continue
		}
		for i := range t.outcomes {
			t.outcomes[i].Refusal = t.refusal
		}
		if !t.waits(r.plan.snapshot) {
			r.close(t.ticket)
			continue
		}
		r.guard(t.ticket, t.contests(holding))
		// A commit between the snapshot and a new subscription would go unnoticed.
		if r.await(t.ticket, addTopics(nil, r.plan, t.refusal)) && r.store.Snapshot() != r.base {
			r.makeDue(t.ticket)
		}
	}
}

// contests lists what a waiting ticket guards: a replacement its volumes, and a
// ticket that has a place kept the choice of nodes for first-use volumes.
func (t *turn) contests(holding bool) []state.Topic {
	var topics []state.Topic
	if t.precedence > 0 {
		for key := range t.volumes {
			topics = append(topics, state.VolumeOpenedTopic(key))
		}
	}
	if holding {
		topics = append(topics, state.NodeOpenedTopic())
	}
	return topics
}
