package control

import (
	"time"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// agenda says which rows to look at. Thousands may wait, as for a plugin that is down, and
// each commit brings a step. So a look at a row that starts no job notes all that the
// outcome depended on: a time, a lock, or other parts of the state. The row gets its next
// look when one of those, or the row itself, has changed.
//
// A look that isn't needed does no harm. What must stay true is that after a step, a look
// at every row would start nothing. The tests and the simulation check that.
type agenda struct {
	entries map[change.Key]*entry
	// stale holds the entries that need a look, until a step puts them in order in ready.
	stale []*entry
	ready queue

	timed    queue
	byLock   map[lock]*queue
	byChange map[change.Key]map[*entry]struct{}
	// freed lists the locks that may have come free since the last step.
	freed []lock
}

// entry is a row that has, or may have, work for the controller.
type entry struct {
	key change.Key
	// validates and age give the entry its place in a queue; see [servedBefore].
	validates bool
	age       structs.Generation
	timers    []*timer
	// task is set while the entry is in ready, and for a volume snapshot so is generation.
	task       task
	generation structs.Generation

	// An entry with a job gets no look until that has ended. listed means that it is in stale or ready.
	hasJob, listed bool
	// These are what it waits for. Each is zero if it doesn't.
	dueAt   time.Time
	lock    lock
	changes []change.Key
	// offered is the lock for which it was woken.
	offered lock

	place, placeByTime int
}

func newAgenda() agenda {
	return agenda{
		entries: map[change.Key]*entry{}, timed: queue{byTime: true},
		byLock: map[lock]*queue{}, byChange: map[change.Key]map[*entry]struct{}{},
	}
}

// note marks the row that has changed, and those that wait for the change.
func (a *agenda) note(key change.Key) {
	if key.Kind <= change.Attachment {
		e := a.entries[key]
		if e == nil {
			e = &entry{key: key}
			a.entries[key] = e
		}
		a.mark(e)
	}
	for e := range a.byChange[key] {
		a.mark(e)
	}
}

// mark asks for a look at an entry. That ends all its waits, since the look finds them anew.
func (a *agenda) mark(e *entry) {
	if e.hasJob || e.listed {
		return
	}
	e.listed, a.stale = true, append(a.stale, e)
	if !e.dueAt.IsZero() {
		a.timed.remove(e)
	}
	if e.lock.kind != 0 {
		q := a.byLock[e.lock]
		if q.remove(e); q.Len() == 0 {
			delete(a.byLock, e.lock)
		}
	}
	for _, key := range e.changes {
		if delete(a.byChange[key], e); len(a.byChange[key]) == 0 {
			delete(a.byChange, key)
		}
	}
	e.forgetWaits()
}

func (e *entry) forgetWaits() { e.dueAt, e.lock, e.changes = time.Time{}, lock{}, e.changes[:0] }

// markDue marks the entries whose time has come.
func (a *agenda) markDue(now time.Time) {
	for e := a.timed.first(); e != nil && !now.Before(e.dueAt); e = a.timed.first() {
		a.mark(e)
	}
}

// free has the next step offer a lock to those who wait for it.
func (a *agenda) free(l lock) {
	if a.byLock[l] != nil {
		a.freed = append(a.freed, l)
	}
}

// offer marks the first entry that waits for a lock which is free. To wake them all would cost
// a look at each for every job. If the first leaves the lock free, it is offered to the next.
func (a *agenda) offer(l lock) {
	if e := a.byLock[l].first(); e != nil {
		a.mark(e)
		e.offered = l
	}
}

// wait files an entry under what its look has found it to wait for.
func (a *agenda) wait(e *entry) {
	if !e.dueAt.IsZero() {
		a.timed.add(e)
	}
	if e.lock.kind != 0 {
		if a.byLock[e.lock] == nil {
			a.byLock[e.lock] = &queue{}
		}
		a.byLock[e.lock].add(e)
	}
	for _, key := range e.changes {
		if a.byChange[key] == nil {
			a.byChange[key] = map[*entry]struct{}{}
		}
		a.byChange[key][e] = struct{}{}
	}
}
