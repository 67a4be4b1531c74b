package scheduler

import (
	"cmp"
	"container/heap"

	"github.com/volclaim/volclaim/state"
)

// succession says how far an entry is in taking over from another allocation.
type succession uint8

const (
	replacesNone succession = iota
	replacesRunning
	replacesReleased
)

func (e *entry) succession(snapshot *state.Snapshot) succession {
	s := replacesNone
	for i := range e.requests {
		if old := e.requests[i].Replaces; old != "" && !isRunning(snapshot, old) {
			return replacesReleased
		} else if old != "" {
			s = replacesRunning
		}
	}
	return s
}

// compare gives the order in which entries get slots. A replacement whose predecessor has been
// released goes before any priority, since the slot that comes free is its own.
func (e *roundEntry) compare(other *roundEntry) int {
	if e.succession != other.succession && max(e.succession, other.succession) == replacesReleased {
		return cmp.Compare(other.succession, e.succession)
	}
	return cmp.Or(cmp.Compare(other.call.options.Priority, e.call.options.Priority),
		cmp.Compare(other.succession, e.succession), cmp.Compare(e.arrival, other.arrival))
}

// agenda is a heap of entries in that order. A round may add to it as it goes.
type agenda []roundEntry

// add and takeFirst are heap.Push and heap.Pop without the allocation of an interface value.
func (a *agenda) add(e roundEntry) {
	*a = append(*a, e)
	heap.Fix(a, len(*a)-1)
}

func (a *agenda) takeFirst() roundEntry {
	first := (*a)[0]
	heap.Pop(a)
	return first
}

func (a *agenda) Len() int           { return len(*a) }
func (a *agenda) Less(i, j int) bool { return (*a)[i].compare(&(*a)[j]) < 0 }
func (a *agenda) Swap(i, j int)      { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }
func (a *agenda) Push(e any)         { *a = append(*a, e.(roundEntry)) }

func (a *agenda) Pop() any {
	*a = (*a)[:len(*a)-1]
	return nil
}
