package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

var (
	// ErrUnknownFormat marks an entry, snapshot or directory that a newer
	// release or another program has written.
	ErrUnknownFormat = wire.ErrUnknownFormat
	// ErrDamaged marks an entry, snapshot or directory that is changed or cut off.
	ErrDamaged = wire.ErrDamaged
)

// Entry is a committed entry of a log.
type Entry struct {
	Index structs.Index
	Term  structs.Term
	// Data is what [Encode] returned.
	Data []byte
}

// Encode returns a proposal as the data of an entry, or a [structs.ErrInvalid] if it
// is invalid or beyond a limit. Hosts don't need this: a [Proposer] does it by itself.
func Encode(proposal structs.Proposal) ([]byte, error) {
	if err := limits.Check(proposal.Command); err != nil {
		return nil, err
	}
	data, err := wire.EncodeProposal(proposal)
	if err == nil {
		err = proposal.Validate()
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

// FSM applies a log to a store.
type FSM struct {
	store   *state.Store
	waiters waiters

	// applying keeps a later batch from overtaking one that stops the FSM.
	applying sync.Mutex
	// running ends, with the cause, once the FSM has stopped.
	running context.Context
	stop    context.CancelCauseFunc
}

// New returns an FSM that feeds store. Nothing else may write to the store.
func New(store *state.Store) *FSM {
	f := &FSM{store: store}
	f.running, f.stop = context.WithCancelCause(context.Background())
	return f
}

// Apply applies entries in order, and returns a result for each. Indexes rise
// and may have gaps, and an entry that was applied before changes nothing.
//
// A refused command is a result. An error is an entry that can't be read, with
// [ErrUnknownFormat] or [ErrDamaged]: those before it are applied, and from then
// on the FSM returns this error and nothing else. The orchestrator should stop too.
func (f *FSM) Apply(entries ...Entry) ([]structs.Result, error) {
	f.applying.Lock()
	defer f.applying.Unlock()
	if err := f.Err(); err != nil || len(entries) == 0 {
		return nil, err
	}
	decoded, err := decodeEntries(entries)
	if len(decoded) > 0 && f.store.Snapshot().Index() == 0 {
		decoded[0].Level = openingLevel(decoded[0].Proposal)
		if tooNew := wire.CheckLevel(decoded[0].Level); tooNew != nil {
			decoded, err = nil, fmt.Errorf("log entry %d: %w", decoded[0].Index, tooNew)
		}
	}
	results := f.store.Apply(decoded...)
	for i, entry := range decoded {
		f.waiters.tell(entry.ID, outcome{Result: results[i]})
	}
	if err != nil {
		f.stop(err)
	}
	return results, err
}

// decodeEntries stops at the first entry that it can't read.
func decodeEntries(entries []Entry) ([]state.Entry, error) {
	decoded := make([]state.Entry, 0, len(entries))
	for _, entry := range entries {
		proposal, err := wire.DecodeProposal(entry.Data)
		if err != nil {
			return decoded, fmt.Errorf("log entry %d: %w", entry.Index, err)
		}
		decoded = append(decoded, state.Entry{Index: entry.Index, Term: entry.Term, Proposal: proposal})
	}
	return decoded, nil
}

// Err returns why the FSM has stopped, or nil.
func (f *FSM) Err() error { return context.Cause(f.running) }

// Snapshot returns the state for [WriteSnapshot], at once and without a copy. It
// fails if the FSM has stopped, so that the orchestrator can't compact away entries that
// were never applied.
func (f *FSM) Snapshot() (*state.Snapshot, error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	return f.store.Snapshot(), nil
}

// Restore replaces the state by the section that r starts with, and wakes all
// watchers. It reads no byte past the section's end. On an error the state is
// unchanged, and an [ErrUnknownFormat] stops the FSM.
func (f *FSM) Restore(r io.Reader) error {
	f.applying.Lock()
	defer f.applying.Unlock()
	if err := f.Err(); err != nil {
		return err
	}
	snapshot, err := ReadSnapshot(r)
	if errors.Is(err, ErrUnknownFormat) {
		f.stop(err)
	}
	if err != nil {
		return err
	}
	f.store.Restore(snapshot)
	return nil
}
