package scheduler

import (
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// abort ends a round early. Its entries are planned again, unless a commit failed
// for a cause that a newer snapshot won't remove.
func (r *round) abort(err error) {
	again, onlyClaims := err == nil || r.isStale(err), !slices.ContainsFunc(r.plan.steps, changesVolumes)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.unsettled {
		t.unfounded = t.unfounded || t.base == r.base
	}
	for _, e := range r.pending {
		e.committing = false
		// An entry that was only waiting had no part in the commit.
		if again || e.probeOf != nil || e.refusal != nil && len(e.awaited) > 0 && onlyClaims {
			r.makeDue(e.entry)
		} else if !e.closed {
			r.fail(e.call, err)
		}
	}
}

// finishPlaced closes the entries of the next count requests that the plan placed.
func (r *round) finishPlaced(count int) {
	committed := r.store.Snapshot()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = slices.DeleteFunc(r.pending, func(e roundEntry) bool {
		if count == 0 || !e.committing {
			return false
		}
		count -= len(e.requests)
		for i := 0; i < len(e.requests) && !e.closed; i++ {
			owner := e.requests[i].Owner.ID
			// The owner may have been released again by now.
			if e.outcomes[i] = (Outcome{Placement: committed.Placement(owner)}); e.outcomes[i].Placement == nil {
				e.outcomes[i].Placement = r.plan.snapshot.Placement(owner)
			}
		}
		r.close(e.entry)
		return true
	})
}

// finishRefused runs last, since a refusal stands only if the plan's commits do.
func (r *round) finishRefused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.classifyWaiters()
	// A kept place that ends here or has ended must find the entries that it blocked listed.
	for _, e := range r.pending {
		if delete(r.blockedByKept, e.entry); e.afterKept && !e.closed && e.member == nil && e.refusal.Reasons[0].Code != structs.CodeVolumeNotReady {
			r.blockedByKept[e.entry] = struct{}{}
		}
	}
	for _, e := range r.pending {
		keepsPlace := r.plan.kept[e.requests[0].Owner.ID] != nil
		r.setKeepsPlace(e.entry, keepsPlace)
		if e.closed {
			r.setKeepsPlace(e.entry, false)
			continue
		}
		for i := range e.outcomes {
			e.outcomes[i].Refusal = e.refusal
		}
		if !e.waits(r.plan.snapshot) && !e.behindStandIn() {
			r.close(e.entry)
			continue
		}
		if delete(r.behindStandIns, e.entry); len(e.standIns) > 0 && e.member == nil {
			r.behindStandIns[e.entry] = struct{}{}
		}
		r.setContested(e.entry, e.contestedTopics(keepsPlace))
		// A commit between the snapshot and a new subscription would go unnoticed.
		if r.setAwaited(e.entry, r.topicsToAwait(&e)) && r.store.Snapshot() != e.base {
			r.makeDue(e.entry)
		}
	}
	// A stand-in may have ended during the round, or have been for this round alone.
	for _, e := range r.standIns {
		if !e.awaitsTurn() {
			r.endStandIns()
		}
	}
}

// topicsToAwait lists the commits after which a refused entry is to be judged again.
func (r *round) topicsToAwait(e *roundEntry) (topics []state.Topic) {
	if e.member != nil {
		return e.member.need.topics()
	}
	// A later entry of this plan may have ended the allocation that this one was refused for.
	if owner := e.refusal.Owner.ID; e.base.Allocation(owner) != nil {
		topics = append(topics, state.OwnerTopic(owner))
	}
	if topics = addTopics(topics, r.plan, e.refusal); len(e.requests) > 1 && !awaitsVolume(e.refusal) {
		topics = addSetTopics(topics, r.plan, e.entry)
	}
	return topics
}

// contestedTopics lists what a waiting entry guards: a replacement its volumes, and an
// entry that has a place kept the choice of nodes for first-use volumes.
func (e *roundEntry) contestedTopics(keepsPlace bool) []state.Topic {
	var topics []state.Topic
	if e.succession != replacesNone {
		for key := range e.volumes {
			topics = append(topics, state.VolumeOpenedTopic(key))
		}
	}
	if keepsPlace {
		topics = append(topics, state.NodeOpenedTopic())
	}
	return topics
}
