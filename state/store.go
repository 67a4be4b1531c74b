package state

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

// Entry is a proposal at its place in a log.
type Entry struct {
	Index structs.Index
	Term  structs.Term
	structs.Proposal
}

// Store holds the current snapshot, and wakes those who watch it.
type Store struct {
	current atomic.Pointer[Snapshot]
	watches watches

	// writing serialises writers, and guards what follows.
	writing sync.Mutex
	batch   batch
	// results finds each of the current snapshot's receipts.
	results map[structs.RequestID]*keptReceipt
}

// NewStore returns an empty store.
func NewStore() *Store {
	s := &Store{results: make(map[structs.RequestID]*keptReceipt)}
	s.current.Store(emptySnapshot())
	return s
}

// Snapshot returns the current state. It costs one atomic load.
func (s *Store) Snapshot() *Snapshot { return s.current.Load() }

// Apply applies committed entries in order, and returns a result for each.
// Indexes rise and may have gaps; an entry at or before the current index is
// not applied again. Readers see all the entries at once.
func (s *Store) Apply(entries ...Entry) []structs.Result {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.applyLocked(entries, true)
}

// Propose applies a command as the next entry, and returns its index. It makes
// the store its own in-memory log, so don't use it on one that a log feeds.
func (s *Store) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if err := limits.Check(command); err != nil {
		return 0, err
	}
	proposal := structs.Proposal{ID: structs.RequestID(rand.Text()), Time: structs.TimestampOf(time.Now()), Command: command}
	s.writing.Lock()
	defer s.writing.Unlock()
	proposal.Seen, proposal.Level = s.Snapshot().Index(), s.Snapshot().Level()
	result := s.applyLocked([]Entry{{Index: proposal.Seen + 1, Proposal: proposal}}, false)[0]
	return result.Index, result.Err()
}

// applyLocked gives the state a cluster ID only if the entries come from a log. A store
// without one begins anew in each process, and its nodes would refuse it from the second on.
func (s *Store) applyLocked(entries []Entry, fromLog bool) []structs.Result {
	current, results := s.Snapshot(), make([]structs.Result, len(entries))
	index, past, cluster := current.Index(), current.history, current.cluster
	s.batch.reset(current)
	for i, entry := range entries {
		isNew := entry.Index > index
		if isNew {
			s.batch.adoptLevel(entry)
		}
		var result structs.Result
		switch earlier, invalid := s.results[entry.ID], entry.Validate(); {
		case earlier != nil:
			result = earlier.result()
		case !isNew:
			result = resultOf(entry, structs.Errorf(structs.ErrStale, "entry %d has been applied already", entry.Index))
		case invalid != nil:
			// A repeat fails in the same way, so there is nothing to remember.
			result = resultOf(entry, invalid)
		case entry.ID == "":
			result = resultOf(entry, s.batch.apply(entry))
		case entry.Seen < past.receiptsAfter:
			result = resultOf(entry, structs.Errorf(structs.ErrExpired,
				"the command dates from index %d, and results are kept only after %d", entry.Seen, past.receiptsAfter))
		default:
			result = resultOf(entry, s.batch.apply(entry))
			receipt := Receipt{entry.ID, result}
			if s.batch.state().shortensReceipts() {
				receipt.Result = truncateResult(result)
			}
			delete(s.results, past.addReceipt(receipt))
			s.results[entry.ID] = past.receipts.at(past.receipts.end - 1)
		}
		if now := s.batch.state(); fromLog && isNew && entry.ID != "" && cluster.Random == "" && now.hasClusterID() {
			cluster = newClusterID(entry, now.epoch)
		}
		results[i], index = result, max(index, entry.Index)
	}
	if index == current.Index() {
		return results
	}
	s.batch.commit()
	past.addEvents(s.batch.effects.newEvents)
	next := s.batch.base
	if next == current {
		next = new(*current)
	}
	next.index, next.history, next.cluster = index, past, cluster
	s.current.Store(next)
	s.batch.effects.topics = append(s.batch.effects.topics, AnyTopic())
	s.watches.keepChanges(s.batch.effects.changes...)
	s.watches.wake(s.batch.effects.topics)
	return results
}

// resultOf returns the result of an entry that ended in err, which may be nil.
func resultOf(entry Entry, err error) structs.Result {
	result := structs.Result{Index: entry.Index}
	if err == nil {
		return result
	}
	if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
		result.Refusal = refusal
	} else if partial, ok := errors.AsType[*structs.PartialError](err); ok {
		result.Partial = partial
	} else if result.Error, ok = errors.AsType[*structs.Error](err); !ok {
		result.Error = &structs.Error{Kind: structs.ErrInvalid, Message: err.Error()}
	}
	return result
}

// Restore replaces the whole state, and wakes every watcher.
func (s *Store) Restore(snapshot *Snapshot) {
	// Another store may go on appending to the snapshot's history.
	next := changed(snapshot, func(s *Snapshot) { s.events, s.receipts = s.events.detached(), s.receipts.detached() })
	results := make(map[structs.RequestID]*keptReceipt, next.receipts.end-next.receipts.first)
	for r := range next.receipts.from(0) {
		results[r.id] = r
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.results, s.batch = results, batch{}
	s.current.Store(next)
	s.watches.keepChanges(change.Key{Kind: change.All})
	s.watches.wakeAll()
}
