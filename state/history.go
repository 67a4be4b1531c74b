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
	// After these indexes, all are kept.
	eventsAfter, receiptsAfter structs.Index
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
	if after < s.eventsAfter {
		return nil, structs.Errorf(structs.ErrExpired, "events are kept only after index %d, not after %d", s.eventsAfter, after)
	}
	first := sort.Search(len(s.events), func(i int) bool { return s.events[i].Index > after })
	return slices.Clip(s.events[first:]), nil
}

func (h *history) addEvents(events []structs.Event) {
	h.events = appendDoubling(h.events, events...)
	if extra := len(h.events) - eventsKept; extra > 0 {
		h.eventsAfter, h.events = h.events[extra-1].Index, h.events[extra:]
	}
}

// addReceipt returns the ID of the receipt that made room for it, if one did.
func (h *history) addReceipt(r Receipt) (dropped structs.RequestID) {
	if h.receipts = appendDoubling(h.receipts, r); len(h.receipts) <= receiptsKept {
		return ""
	}
	oldest := h.receipts[0]
	h.receiptsAfter, h.receipts = oldest.Result.Index, h.receipts[1:]
	return oldest.ID
}

// appendDoubling copies a sliding window once for each length that it moves on;
// append would do so four times.
func appendDoubling[T any](list []T, items ...T) []T {
	if need := len(list) + len(items); need > cap(list) {
		list = append(make([]T, 0, need+len(list)), list...)
	}
	return append(list, items...)
}
