package raftfsm

import (
	"context"
	"errors"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// AppendFunc offers data to the host's log as one entry. It may return before
// the entry is committed, and the log may lose it.
//
// A [*structs.Error], such as one of kind ErrNotLeader, says that the entry
// wasn't taken, and ends the proposal. After ErrUnknownResult or any other
// error, the proposer tries again.
type AppendFunc func(ctx context.Context, data []byte) error

// resendAfter is how long an entry may take before it counts as lost.
const resendAfter = 2 * time.Second

// Proposer writes to a store through the host's log.
type Proposer struct {
	fsm    *FSM
	append AppendFunc
}

// Proposer returns a proposer for the log whose entries the FSM is given.
func (f *FSM) Proposer(appendEntry AppendFunc) *Proposer { return &Proposer{f, appendEntry} }

// Propose returns once the command is applied to the local store, with its index
// and its refusal or error. It retries under one request ID until ctx ends. After
// a [structs.ErrUnknownResult] the command may yet be applied; after any other
// error it won't be.
func (p *Proposer) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	return p.fsm.propose(ctx, command, p.attempt)
}

func (p *Proposer) attempt(ctx context.Context, proposal structs.Proposal) (structs.Result, error) {
	data, err := Encode(proposal)
	if err != nil {
		return structs.Result{}, err
	}
	applied := p.fsm.waiters.add(proposal.ID)
	defer p.fsm.waiters.remove(proposal.ID, applied)
	if err := p.append(ctx, data); err != nil {
		return structs.Result{}, unknownUnlessTyped(err)
	}
	select {
	case o := <-applied:
		return o.Result, nil
	case <-time.After(resendAfter):
		return structs.Result{}, unknownResult(errors.New("the log has not committed it"))
	case <-p.fsm.running.Done():
		return structs.Result{}, unknownResult(p.fsm.Err())
	case <-ctx.Done():
		return structs.Result{}, unknownResult(context.Cause(ctx))
	}
}
