package state

import (
	"slices"
	"sort"

	"github.com/volclaim/volclaim/structs"
)

// Replicas must agree on these, so they are part of the stored format.
const (
	eventsKept   = 1 << 16
	receiptsKept = 1 << 16
)

// history is the recent past. Only a Store adds to it, one entry after another,
// so snapshots can share its arrays: each sees no further than its own length.
type history struct {
	events   []structs.Event
	receipts []Receipt
}

// Receipt is the remembered result of a proposal.
type Receipt struct {
	ID     structs.RequestID `json:"id"`
	Result structs.Result    `json:"result"`
}

// Events returns the events of all commands after an index, in order. To resume,
// pass the index of the last event, or of the snapshot. It fails with ErrExpired
// if some have been dropped; the last 65,536 are kept.
func (s *Snapshot) Events(after structs.Index) ([]structs.Event, error) {
	if after < s.header.EventsAfter {
		return nil, structs.Errorf(structs.ErrExpired, "events are kept only after index %d, not after %d", s.header.EventsAfter, after)
	}
	first := sort.Search(len(s.events), func(i int) bool { return s.events[i].Index > after })
	return slices.Clip(s.events[first:]), nil
}

func (s *Snapshot) addEvents(events []structs.Event) {
	s.events = append(s.events, events...)
	if extra := len(s.events) - eventsKept; extra > 0 {
		s.header.EventsAfter, s.events = s.events[extra-1].Index, s.events[extra:]
	}
}

// addReceipt returns the ID of the receipt that made room for it, if one did.
func (s *Snapshot) addReceipt(r Receipt) (dropped structs.RequestID) {
	if s.receipts = append(s.receipts, r); len(s.receipts) <= receiptsKept {
		return ""
	}
	oldest := s.receipts[0]
	s.header.ReceiptsAfter, s.receipts = oldest.Result.Index, s.receipts[1:]
	return oldest.ID
}
