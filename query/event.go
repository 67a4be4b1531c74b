package query

import (
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// eventPosition is where a list of events goes on: at the command with that index, less the
// first few of its events. One command may have more events than a page holds.
type eventPosition struct {
	epoch   structs.Epoch
	index   structs.Index
	skipped int
}

const eventPositionFormat = "%d.%d.%d"

func (p eventPosition) cursor() Cursor {
	return encodeCursor(Events, 0, cursor.Position(fmt.Sprintf(eventPositionFormat, p.epoch, p.index, p.skipped)))
}

// eventList is some events in their order, of which only those that are read cost anything.
type eventList struct {
	first, end int
	at         func(int) structs.Event
}

// eventsFrom returns the events that the state keeps from a cursor on, and the position of the first.
func (q *question) eventsFrom(cursor Cursor) (eventList, eventPosition, error) {
	from := eventPosition{epoch: q.state.Epoch()}
	if cursor == "" {
		for header := range q.state.Rows() {
			from.index = header.Header.EventsAfter + 1
			break
		}
	} else {
		_, text, err := cursor.decode(Events)
		if err == nil {
			_, err = fmt.Sscanf(string(text), eventPositionFormat, &from.epoch, &from.index, &from.skipped)
		}
		if err != nil || from.index == 0 || from.skipped < 0 {
			return eventList{}, from, errBadCursor
		} else if from.epoch != q.state.Epoch() {
			return eventList{}, from, structs.Errorf(structs.ErrExpired, "the state has been restored from a backup since the last event")
		}
	}
	count, at, err := q.state.Internal(private.Access{}).Events(from.index - 1)
	return eventList{min(from.skipped, count), count, at}, from, err
}

func (q *question) listEvents(result *Result) error {
	end := eventPosition{epoch: q.state.Epoch(), index: q.state.Index() + 1}
	if q.Latest {
		result.Events, result.Next = q.latestEvents(q.Filter, q.Limit), end.cursor()
		return nil
	}
	events, next, err := q.eventsFrom(q.After)
	allowed := q.eventFilter(q.Filter)
	var e structs.Event
	for i := events.first; i < events.end; i++ {
		e = events.at(i)
		if e.Index != next.index {
			next.index, next.skipped = e.Index, 0
		}
		if allowed(&e) {
			if len(result.Events) == q.Limit {
				result.More, result.Next = true, next.cursor()
				return nil
			}
			result.Events = append(result.Events, e)
		}
		next.skipped++
	}
	if next.index < end.index {
		next = end
	}
	result.Next = next.cursor()
	return err
}

// latestEvents returns the last events that a filter allows, the oldest first. They have no
// index, since the state keeps few enough to look at all.
func (q *question) latestEvents(f Filter, limit int) (latest []structs.Event) {
	events, _, _ := q.eventsFrom("") // All that are kept can't have expired.
	allowed := q.eventFilter(f)
	var e structs.Event
	for i := events.end - 1; i >= events.first && len(latest) < limit; i-- {
		if e = events.at(i); allowed(&e) {
			latest = append(latest, e)
		}
	}
	slices.Reverse(latest)
	return latest
}

func (q *question) eventFilter(f Filter) func(*structs.Event) bool {
	// The events of a share's claims name its first name.
	firstName := f.volumeKey()
	if v := q.state.Volume(firstName); v != nil {
		firstName = q.firstName(v).Key()
	}
	return func(e *structs.Event) bool {
		if !allows(f.Node, e.Node) || !f.allowsVolume(e.Volume) && e.Volume != firstName {
			return false
		} else if allows(f.Allocation, string(e.Owner)) {
			return true
		}
		// An event has only its owner's ID, so a name finds those of an allocation that still exists.
		a := q.state.Allocation(e.Owner)
		return a != nil && f.allowsOwner(a.Owner)
	}
}
