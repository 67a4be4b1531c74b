package scheduler

import (
	"container/heap"
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Many requests may wait for the same thing, such as one volume or any attach slot. To judge
// them all for each slot that comes free would take quadratic time. So waiters that their
// volumes keep off every node, and for the same cause, form a class, and sleep.
//
// The class has one entry of its own, the probe, which awaits the commits that could help. A
// round comes to the probe where it would come to the first member, and judges that member's
// need by the volumes alone. If no node fits, none would fit a later member, whatever its
// filter says, and all sleep on. Otherwise the first member leaves the class and is planned
// like any entry, and the probe moves to the next one's place. The order is thus the same as
// if each waiter were judged.
//
// A member also leaves when it comes due for another reason, such as a change that may make
// it differ from the others. If it is refused again, it joins again.
type waitClass struct {
	key     needKey
	probe   entry
	members classMembers
	// refusals counts the rounds that have found no node for the probe.
	refusals uint64
}

// membership is what a member of a class knows of it.
type membership struct {
	class *waitClass
	need  *need
	// position is that in the class's members.
	position int
	// refusals is the class's count when the entry's own refusal was worded.
	refusals uint64
	// contests lists the topics of [queue.contesting] that the entry's volumes fall under.
	contests []state.Topic
}

// maxClassesOfKey bounds the comparisons that it takes to find a waiter's class.
const maxClassesOfKey = 8

// classifyWaiters moves the round's refused entries into classes where it can. The probe of a
// new class is pending as if the round had refused it.
func (r *round) classifyWaiters() {
	for _, e := range r.pending {
		if e.probeOf != nil {
			e.probeOf.refusals++
		}
	}
	for _, e := range r.pending {
		if !r.mayJoinClass(&e) {
			continue
		}
		for _, need := range needsOf(r.plan.snapshot, e.requests[0], e.call.options.Early, e.refusal) {
			if class := r.classFor(need); class != nil {
				e.member = &membership{class: class, need: need, refusals: class.refusals, contests: e.contests(r.plan.snapshot)}
				heap.Push(&class.members, e.entry)
				for _, topic := range e.member.contests {
					r.classContests[topic]++
				}
				break
			}
		}
	}
}

// mayJoinClass leaves out each entry that a round has to do more for than to refuse it.
func (r *round) mayJoinClass(e *roundEntry) bool {
	if e.closed || e.probeOf != nil || e.call.options.Wait != WaitUntilFits || len(e.requests) > 1 || e.call.late != nil {
		return false
	}
	request, snapshot := &e.requests[0], r.plan.snapshot
	return request.Replaces == "" && request.IfVersion == nil && !request.Adopt && isImpersonal(e.refusal) &&
		snapshot.Allocation(request.Owner.ID) == nil && snapshot.Hold(request.Owner.ID) == nil
}

// classFor finds or makes the class for a need. It returns nil if some node fits that.
func (r *round) classFor(n *need) *waitClass {
	classes := r.classes[n.key]
	for _, class := range classes {
		if n.sameAs(class.members[0].member.need, r.plan.snapshot) {
			return class
		}
	}
	if len(classes) == maxClassesOfKey {
		return nil
	}
	refusal := n.refusal(r.plan.snapshot)
	if refusal == nil {
		return nil
	}
	class := &waitClass{key: n.key}
	class.probe = entry{
		call:     &call{options: Options{Wait: WaitUntilFits}, open: 1, done: make(chan struct{})},
		requests: []structs.Request{n.request}, probeOf: class,
	}
	r.classes[n.key] = append(classes, class)
	r.pending = append(r.pending, r.fresh(roundEntry{entry: &class.probe, refusal: refusal}))
	return class
}

// leaveClass does nothing for an entry that is in none. A class ends with its last member.
func (q *queue) leaveClass(e *entry) {
	m := e.member
	if m == nil {
		return
	}
	heap.Remove(&m.class.members, m.position)
	e.member = nil
	for _, topic := range m.contests {
		if q.classContests[topic]--; q.classContests[topic] == 0 {
			delete(q.classContests, topic)
		}
	}
	if class := m.class; len(class.members) == 0 {
		q.close(&class.probe)
		if q.classes[class.key] = slices.DeleteFunc(q.classes[class.key], func(c *waitClass) bool { return c == class }); len(q.classes[class.key]) == 0 {
			delete(q.classes, class.key)
		}
	}
}

// scheduleProbe gives a class's probe the place of its first member in the round.
func (r *round) scheduleProbe(class *waitClass) {
	if len(class.members) > 0 {
		first := class.members[0]
		class.probe.call.options.Priority, class.probe.arrival = first.call.options.Priority, first.arrival
		r.agenda.add(roundEntry{entry: &class.probe})
	}
}

// probe either refuses a whole class, or lets its first member into the round.
func (r *round) probe(e roundEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.closed {
		return
	}
	r.addStandIns()
	first := e.probeOf.members[0]
	if e.refusal = first.member.need.refusal(r.plan.snapshot); e.refusal != nil {
		e.requests[0] = first.member.need.request
		r.addPending(r.fresh(e))
		return
	}
	r.scheduleMember(first)
	r.scheduleProbe(e.probeOf)
}

func (r *round) scheduleMember(e *entry) {
	if r.leaveClass(e); e.call.late != nil {
		e.call.late.missed[e] = struct{}{}
	} else {
		r.agenda.add(roundEntry{entry: e})
	}
}

// scheduleSharers lets in the members that were waiting for an attach slot for a volume that
// an entry has just been given. They may need none now, and later entries must not overtake them.
func (r *round) scheduleSharers(placed *entry) {
	for key := range placed.volumes {
		for e := range r.awaiting[state.VolumeTopic(key)] {
			if e.member != nil {
				r.scheduleMember(e)
			}
		}
	}
}

// updateRefusal words a member's refusal anew if its class has been refused since, for it may
// name holders that are long gone. The filter can't be asked here. Those of one call share a series.
func (q *queue) updateRefusal(e *entry, alike *series) {
	m := e.member
	if m == nil || m.refusals == m.class.refusals {
		return
	}
	m.refusals = m.class.refusals
	prepared, err := prepare(q.store.Snapshot(), e.requests[0], e.call.options.Early)
	if err != nil {
		return
	}
	if alike.last != nil && alike.last.snapshot != prepared.snapshot {
		*alike = series{}
	}
	if _, refusal := alike.choose(prepared, policy{offer: e.call.policy.offer}); refusal != nil {
		e.outcomes[0].Refusal = refusal
	} else {
		*alike = series{}
	}
}

// classMembers is a heap, in the order in which entries get slots.
type classMembers []*entry

func (m *classMembers) Len() int { return len(*m) }

func (m *classMembers) Less(i, j int) bool {
	return (&roundEntry{entry: (*m)[i]}).compare(&roundEntry{entry: (*m)[j]}) < 0
}

func (m *classMembers) Swap(i, j int) {
	s := *m
	s[i], s[j] = s[j], s[i]
	s[i].member.position, s[j].member.position = i, j
}

func (m *classMembers) Push(e any) {
	e.(*entry).member.position = len(*m)
	*m = append(*m, e.(*entry))
}

func (m *classMembers) Pop() any {
	*m = slices.Delete(*m, len(*m)-1, len(*m))
	return nil
}
