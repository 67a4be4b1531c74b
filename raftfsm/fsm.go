package raftfsm

import (
	"context"
	"io"

	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/raftfsm/internal/machine"
	"github.com/volclaim/volclaim/raftfsm/internal/section"
	"github.com/volclaim/volclaim/raftfsm/replica"
	"github.com/volclaim/volclaim/raftfsm/seal"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

var (
	// ErrUnknownFormat marks an entry, snapshot or directory that a newer
	// release or another program has written.
	ErrUnknownFormat = replica.ErrUnknownFormat
	// ErrDamaged marks an entry, snapshot or directory that is changed or cut off.
	ErrDamaged = replica.ErrDamaged
)

// Entry is a committed entry of a log.
type Entry struct {
	Index structs.Index
	Term  structs.Term
	// Data is what [Encode] returned.
	Data []byte
}

// Encode is [replica.Encode].
func Encode(proposal structs.Proposal) ([]byte, error) { return replica.Encode(proposal) }

// WriteSnapshot is [replica.WriteSnapshot].
func WriteSnapshot(w io.Writer, snapshot *state.Snapshot) error { return section.Write(w, snapshot) }

// ReadSnapshot returns the state in the section that r starts with, and reads no
// byte past its end. It fails with [ErrDamaged], [ErrUnknownFormat] or r's error,
// and with [seal.ErrKeyMissing] for a sealed section, which [seal.Keyring.NewReader] opens.
func ReadSnapshot(r io.Reader) (*state.Snapshot, error) { return section.ReadSealed(r, nil) }

// FSM is like [replica.FSM], and can also serve hashicorp/raft; see [FSM.Raft].
type FSM struct{ machine *machine.Machine }

// New returns an FSM that feeds store. Nothing else may write to the store.
func New(store *state.Store) *FSM { return &FSM{machine.New(store)} }

// SetKeys is like [replica.FSM.SetKeys]. The snapshots of [FSM.Raft] are sealed too.
func (f *FSM) SetKeys(keys *seal.Keyring) { f.machine.Keys.Store(keys) }

// Apply is like [replica.FSM.Apply].
func (f *FSM) Apply(entries ...Entry) ([]structs.Result, error) {
	return machine.Apply(f.machine, entries)
}

// Err returns why the FSM has stopped, or nil.
func (f *FSM) Err() error { return f.machine.Err() }

// Snapshot is like [replica.FSM.Snapshot].
func (f *FSM) Snapshot() (*state.Snapshot, error) { return f.machine.Snapshot() }

// Restore is like [replica.FSM.Restore].
func (f *FSM) Restore(r io.Reader) error { return f.machine.Restore(r) }

// AppendFunc is like [replica.AppendFunc].
type AppendFunc func(ctx context.Context, data []byte) error

// Proposer writes to a store through the orchestrator's log.
type Proposer struct {
	machine *machine.Machine
	attempt retry.Attempt
}

// Proposer returns a proposer for the log whose entries the FSM is given.
func (f *FSM) Proposer(appendEntry AppendFunc) *Proposer {
	return &Proposer{f.machine, f.machine.Through(appendEntry)}
}

// Propose is like [replica.Proposer.Propose].
func (p *Proposer) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	return p.machine.Retry(ctx, p.machine.NewProposal(command), p.attempt)
}
