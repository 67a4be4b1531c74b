package control

import (
	"cmp"
	"container/heap"
)

// queue is a heap of entries that knows where each is, so that any can be taken out.
// The zero value keeps them in the order in which they are served.
type queue struct {
	entries []*entry
	// byTime orders them by their dueAt instead.
	byTime bool
}

// servedBefore decides which of two tasks that want the same volume gets it. The rare ones
// come first, so that a busy volume can't starve them, and an offline expansion gets its
// turn between a detach and the next attach. Validations come last, so that no workload
// waits for one.
func servedBefore(a, b *entry) bool {
	switch {
	case a.validates != b.validates:
		return b.validates
	case a.key.Kind != b.key.Kind:
		return a.key.Kind < b.key.Kind
	case a.age != b.age:
		return a.age < b.age
	}
	return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.ID, b.key.ID)) < 0
}

func (q *queue) add(e *entry)    { heap.Push(q, e) }
func (q *queue) remove(e *entry) { heap.Remove(q, *q.placeOf(e)) }

// first returns nil if the queue is empty.
func (q *queue) first() *entry {
	if q == nil || len(q.entries) == 0 {
		return nil
	}
	return q.entries[0]
}

func (q *queue) placeOf(e *entry) *int {
	if q.byTime {
		return &e.placeByTime
	}
	return &e.place
}

func (q *queue) Len() int { return len(q.entries) }

func (q *queue) Less(i, j int) bool {
	if q.byTime {
		return q.entries[i].dueAt.Before(q.entries[j].dueAt)
	}
	return servedBefore(q.entries[i], q.entries[j])
}

func (q *queue) Swap(i, j int) {
	q.entries[i], q.entries[j] = q.entries[j], q.entries[i]
	*q.placeOf(q.entries[i]), *q.placeOf(q.entries[j]) = i, j
}

func (q *queue) Push(item any) {
	e := item.(*entry)
	*q.placeOf(e), q.entries = len(q.entries), append(q.entries, e)
}

func (q *queue) Pop() any {
	last := len(q.entries) - 1
	e := q.entries[last]
	q.entries[last], q.entries = nil, q.entries[:last]
	return e
}
