package state

import (
	"iter"
	"slices"
	"sort"
	"strings"
	"unique"

	"github.com/volclaim/volclaim/structs"
)

// Replicas must agree on these, so they are part of the stored format.
const (
	eventsKept   = 1 << 16
	receiptsKept = 1 << 16

	receiptMessageBytes = 120
)

// history is the recent past.
type history struct {
	events   window[keptEvent]
	receipts window[keptReceipt]
	// After these indexes, all are kept.
	eventsAfter, receiptsAfter structs.Index
}

// keptEvent is an event in half the room, since it shares the parts that most events have in common.
type keptEvent struct {
	index  structs.Index
	time   structs.Timestamp
	volume structs.VolumeID
	node   structs.NodeID
	owner  structs.OwnerID
	rest   unique.Handle[commonParts]
}

type commonParts struct {
	kind      structs.EventKind
	namespace structs.Namespace
	claim     structs.ClaimName
	detail    string
}

func keepEvent(e *structs.Event) keptEvent {
	return keptEvent{e.Index, e.Time, e.Volume.ID, e.Node, e.Owner, unique.Make(commonParts{e.Kind, e.Volume.Namespace, e.Claim, e.Detail})}
}

func (e *keptEvent) event() structs.Event {
	rest := e.rest.Value()
	return structs.Event{
		Index: e.index, Time: e.time, Kind: rest.kind, Volume: structs.VolumeKey{Namespace: rest.namespace, ID: e.volume},
		Node: e.node, Owner: e.owner, Claim: rest.claim, Detail: rest.detail,
	}
}

// Receipt is the remembered result of a proposal.
type Receipt struct {
	ID     structs.RequestID `json:"id"`
	Result structs.Result    `json:"result"`
}

// keptReceipt spares a success the room for a failure.
type keptReceipt struct {
	id      structs.RequestID
	index   structs.Index
	failure *structs.Result
}

func keepReceipt(r Receipt) keptReceipt {
	kept := keptReceipt{id: r.ID, index: r.Result.Index}
	if r.Result != (structs.Result{Index: kept.index}) {
		kept.failure = new(r.Result)
	}
	return kept
}

func (r *keptReceipt) result() structs.Result {
	if r.failure != nil {
		return *r.failure
	}
	return structs.Result{Index: r.index}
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
			if e := p.Skipped[i].Error; e != nil {
				skipped[i].Error = &structs.Error{Kind: e.Kind, Message: e.Kind.Error()}
			}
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
	count, at, err := s.eventList(after)
	if err != nil {
		return nil, err
	}
	events := make([]structs.Event, count)
	for i := range events {
		events[i] = at(i)
	}
	return events, nil
}

// eventList is [Snapshot.Events] for those who read only a few of them.
func (s *Snapshot) eventList(after structs.Index) (count int, at func(int) structs.Event, err error) {
	if after < s.eventsAfter {
		return 0, nil, structs.Errorf(structs.ErrExpired, "events are kept only after index %d, not after %d", s.eventsAfter, after)
	}
	first := s.firstEventAfter(after)
	return s.events.end - first, func(i int) structs.Event { return s.events.at(first + i).event() }, nil
}

// eventsSince is [Snapshot.Events] for a rule. A batch adds its events to the history only at its end,
// and replicas cut the log into different batches, so this counts those that are still to be added.
func (t *txn) eventsSince(after structs.Index) (events iter.Seq[structs.Event], complete bool) {
	// This is the last event that adding them would drop.
	dropped := t.events.end + len(t.newEvents) - eventsKept - 1
	switch {
	case after < t.eventsAfter,
		dropped >= t.events.end && after < t.newEvents[dropped-t.events.end].Index,
		dropped >= t.events.first && dropped < t.events.end && after < t.events.at(dropped).index:
		return nil, false
	}
	first := sort.Search(len(t.newEvents), func(i int) bool { return t.newEvents[i].Index > after })
	return func(yield func(structs.Event) bool) {
		for event := range t.events.from(t.firstEventAfter(after)) {
			if !yield(event.event()) {
				return
			}
		}
		for i := first; i < len(t.newEvents) && yield(t.newEvents[i]); {
			i++
		}
	}, true
}

// firstEventAfter returns a position in the window.
func (h *history) firstEventAfter(after structs.Index) int {
	w := &h.events
	return w.first + sort.Search(w.end-w.first, func(i int) bool { return w.at(w.first+i).index > after })
}

func (h *history) addEvents(events []structs.Event) {
	for i := range events {
		h.events.add(keepEvent(&events[i]))
	}
	if last := h.events.shortenTo(eventsKept); last != nil {
		h.eventsAfter = last.index
	}
}

// addReceipt returns the ID of the receipt that made room for it, if one did.
func (h *history) addReceipt(r Receipt) (dropped structs.RequestID) {
	h.receipts.add(keepReceipt(r))
	if oldest := h.receipts.shortenTo(receiptsKept); oldest != nil {
		h.receiptsAfter, dropped = oldest.index, oldest.id
	}
	return dropped
}
