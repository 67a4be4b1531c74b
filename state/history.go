package state

import (
	"slices"
	"sort"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// Replicas must agree on these, so they are part of the stored format.
const (
	eventsKept   = 1 << 16
	receiptsKept = 1 << 16

	receiptMessageBytes = 120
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

// truncateResult returns a result as it is remembered. A refusal can name a hundred holders for
// each of many volumes, and every server keeps all receipts in memory and in each
// snapshot. Only a retry ever sees a receipt, and gets the first reason with its first holder.
func truncateResult(result structs.Result) structs.Result {
	if e := result.Error; e != nil {
		result.Error = &structs.Error{Kind: e.Kind, Message: truncateMessage(e.Message), Version: e.Version}
	}
	if p := result.Partial; p != nil {
		skipped := make([]structs.SkippedStep, len(p.Skipped))
		for i := range skipped {
			skipped[i].Step = p.Skipped[i].Step
		}
		first := truncateResult(structs.Result{Refusal: p.Skipped[0].Refusal, Error: p.Skipped[0].Error})
		skipped[0].Refusal, skipped[0].Error = first.Refusal, first.Error
		result.Partial = &structs.PartialError{Skipped: skipped}
	}
	if r := result.Refusal; r != nil {
		first := r.Reasons[0]
		first.Message, first.Fix = truncateMessage(first.Message), truncateMessage(first.Fix)
		first.Holders = slices.Clone(first.Holders[:min(1, len(first.Holders))])
		result.Refusal = &structs.Refusal{Owner: r.Owner, Reasons: []structs.Reason{first}}
	}
	return result
}

func truncateMessage(message string) string {
	if len(message) <= receiptMessageBytes {
		return message
	}
	return strings.ToValidUTF8(message[:receiptMessageBytes], "") + "…"
}

// Events returns the events of all commands after an index, in order. To resume,
// pass the index of the last event, or of the snapshot. It fails with ErrExpired
// if some have been dropped; the last 65,536 are kept.
func (s *Snapshot) Events(after structs.Index) ([]structs.Event, error) {
	if after < s.eventsAfter {
		return nil, structs.Errorf(structs.ErrExpired, "events are kept only after index %d, not after %d", s.eventsAfter, after)
	}
	return eventsAfter(s.events, after), nil
}

// eventsSince is [Snapshot.Events] for a rule. A batch adds its events to the history only at its end,
// and replicas cut the log into different batches, so this counts those that are still to be added.
func (t *txn) eventsSince(after structs.Index) (committed, pending []structs.Event, complete bool) {
	// This is the last event that adding them would drop.
	dropped := len(t.events) + len(t.newEvents) - eventsKept - 1
	switch {
	case after < t.eventsAfter,
		dropped >= len(t.events) && after < t.newEvents[dropped-len(t.events)].Index,
		dropped >= 0 && dropped < len(t.events) && after < t.events[dropped].Index:
		return nil, nil, false
	}
	return eventsAfter(t.events, after), eventsAfter(t.newEvents, after), true
}

func eventsAfter(events []structs.Event, after structs.Index) []structs.Event {
	first := sort.Search(len(events), func(i int) bool { return events[i].Index > after })
	return slices.Clip(events[first:])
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
