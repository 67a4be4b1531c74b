package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// round is one plan for the entries that are due, and its commits.
type round struct {
	*queue
	base *state.Snapshot
	plan *Plan
	// agenda has the entries that the round has yet to come to.
	agenda agenda
	// hasProbes says that the members of a [waitClass] may enter the round.
	hasProbes bool
	// pending lists the entries that the round has planned and has yet to settle, in that order.
	pending []roundEntry

	// The rest serves the turns of calls; see turn.go.
	waited         time.Duration
	keptEndsBefore uint64
	// unsettled lists the late turns whose choices may yet be replayed.
	unsettled []*turn
	// passedOver lists the waiters that are due a stand-in, and standIns has those that got one.
	passedOver []*entry
	standIns   map[structs.OwnerID]*entry
}

// roundEntry is an entry within a round.
type roundEntry struct {
	*entry
	succession succession
	// absent says that the entry's call is at a late turn. choice is set if that has ended.
	absent bool
	choice *lateChoice

	// base is the state that the entry was judged by, less what was planned before it.
	base *state.Snapshot
	// refusal is nil if the plan places the entry.
	refusal *structs.Refusal
	// afterKept says that the plan was keeping places when it came to the entry, and standIns
	// which of them were for stand-ins.
	afterKept bool
	standIns  map[structs.OwnerID]*entry
	// from and to enclose what the entry has added to the plan.
	from, to int
}

func (q *queue) runRound(ctx context.Context) {
	r := q.beginRound()
	if r == nil {
		return
	}
	taken := make([]roundEntry, 0, len(r.agenda))
	for len(r.agenda) > 0 {
		from := len(taken)
		for len(taken) == from || len(r.agenda) > 0 && r.agenda[0].call == taken[from].call {
			taken = append(taken, r.agenda.takeFirst())
		}
		if !r.addRun(ctx, taken[from:]) {
			r.pending = slices.DeleteFunc(append(taken, r.agenda...), func(e roundEntry) bool { return e.absent })
			r.abort(nil)
			return
		}
	}
	if r.commit(ctx) {
		r.finishRefused()
	}
}

// beginRound takes the snapshot together with the topics that fired up to it, so a
// newcomer can't see a free slot without those who waited for it being there too. It
// returns nil if no entry is due.
func (q *queue) beginRound() *round {
	q.mu.Lock()
	defer q.mu.Unlock()
	snapshot, fired := q.feed.Take()
	due := q.due
	q.due = make(entries)
	for _, topic := range fired {
		for e := range q.awaiting[topic] {
			due[e] = struct{}{}
		}
	}
	r := &round{queue: q, base: snapshot, keptEndsBefore: q.keptEnds}
	choices := r.collectLate(due)
	if len(due) == 0 {
		return nil
	}
	for e := range due {
		q.leaveClass(e)
		r.hasProbes = r.hasProbes || e.probeOf != nil
	}
	r.addContenders(due)
	q.addAbsentWaiters(due)

	r.agenda = make(agenda, 0, len(due))
	for e := range due {
		if e.probeOf != nil {
			r.scheduleProbe(e.probeOf)
		} else {
			r.agenda.add(roundEntry{entry: e, succession: e.succession(snapshot), absent: e.call.late != nil, choice: choices[e]})
		}
	}
	r.plan, r.pending = NewPlan(snapshot, PlanOptions{}), make([]roundEntry, 0, len(due))
	return r
}

// addContenders adds the entries that have a place to keep from those that are due, or that
// may come out of a class.
func (r *round) addContenders(due entries) {
	if len(r.contesting) == 0 {
		return
	}
	contested := make(map[state.Topic]bool)
	for e := range due {
		for _, topic := range e.contests(r.base) {
			contested[topic] = true
		}
	}
	if r.hasProbes {
		for topic := range r.contesting {
			if r.classContests[topic] > 0 {
				contested[topic] = true
			}
		}
	}
	for topic := range contested {
		for e := range r.contesting[topic] {
			due[e] = struct{}{}
		}
	}
}

// contests lists the topics under which others may have a place to keep from the entry.
func (e *entry) contests(snapshot *state.Snapshot) (topics []state.Topic) {
	for key := range e.volumes {
		topics = append(topics, state.VolumeOpenedTopic(key))
		if v := snapshot.Volume(key); v == nil || v.Status.State == structs.VolumePending && v.Status.Node == "" {
			topics = append(topics, state.NodeOpenedTopic())
		}
	}
	return topics
}

func (e *entry) volumes(yield func(structs.VolumeKey) bool) {
	for _, request := range e.requests {
		for i := range request.Volumes {
			if !yield(request.Volumes[i].VolumeKey(request.Owner)) {
				return
			}
		}
	}
}

// addRun adds consecutive entries of one call to the plan. If one is at fault, the call
// fails, and the result says whether the plan is sure to hold nothing else of that call.
func (r *round) addRun(ctx context.Context, run []roundEntry) bool {
	var needTurn []roundEntry
	for _, e := range run {
		switch {
		case e.probeOf != nil:
			r.probe(e)
		case e.absent:
			r.mu.Lock()
			r.passOver(e.entry)
			r.mu.Unlock()
		case e.choice != nil && r.replay(e):
		case e.call.policy.asksHost() || e.call.policy.oneNode:
			needTurn = append(needTurn, e)
		default:
			if err := r.addInPlace(e); errors.Is(err, errNeedsSearch) {
				needTurn = append(needTurn, e)
			} else if err != nil {
				return len(e.call.entries) == 1
			}
		}
	}
	return len(needTurn) == 0 || r.giveTurn(ctx, needTurn)
}

// addInPlace plans an entry on the round's own goroutine.
func (r *round) addInPlace(e roundEntry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.closed {
		return nil
	}
	r.addStandIns()
	e = r.fresh(e)
	h := e.call.policy
	r.plan.early, r.plan.selectedNode, h.inOrderOnly = e.call.options.Early, e.call.selectedNode, true
	err := e.addTo(r.plan, h)
	if err == nil {
		r.addPending(e)
	} else if !errors.Is(err, errNeedsSearch) {
		r.fail(e.call, err)
	}
	return err
}

// fresh notes what an entry is about to be judged by.
func (r *round) fresh(e roundEntry) roundEntry {
	e.base, e.afterKept, e.standIns = r.base, len(r.plan.kept) > 0, r.standIns
	return e
}

// addTo adds an entry to a plan, or notes its refusal. It needs no lock.
func (e *roundEntry) addTo(plan *Plan, h policy) error {
	e.from, e.afterKept = len(plan.steps), e.afterKept || len(plan.kept) > 0
	err := plan.addAll(e.requests, h)
	e.to = len(plan.steps)
	refusal, refused := errors.AsType[*structs.Refusal](err)
	if !refused {
		return err
	}
	if e.refusal = refusal; len(e.requests) == 1 && e.waits(plan.snapshot) {
		plan.keepForHandover(e.requests[0], h, refusal)
	}
	return nil
}

func (r *round) addPending(e roundEntry) {
	e.committing, e.lostOn, r.pending = e.refusal == nil, nil, append(r.pending, e)
	r.noteTaken(&e)
	if e.committing && r.hasProbes {
		r.scheduleSharers(e.entry)
	}
}

// waits reports whether a refused entry stays in the queue.
func (e *roundEntry) waits(snapshot *state.Snapshot) bool {
	if mode := e.call.options.Wait; mode == WaitNever || mode == WaitWhilePassing && !passing(e.refusal) {
		return false
	}
	refused := slices.IndexFunc(e.requests, func(r structs.Request) bool { return r.Owner.ID == e.refusal.Owner.ID })
	return !slices.ContainsFunc(e.refusal.Reasons, func(reason structs.Reason) bool {
		return deadlocks(snapshot, &e.requests[refused], &reason)
	})
}
