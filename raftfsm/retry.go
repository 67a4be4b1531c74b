package raftfsm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/volclaim/volclaim/structs"
)

// errNotTaken asks for another attempt after one that surely changed nothing.
var errNotTaken = errors.New("no leader has taken the command")

// attemptFunc tries once. It returns a result only when that has been applied
// to the local store.
type attemptFunc func(context.Context, structs.Proposal) (structs.Result, error)

// propose makes attempts under one request ID until one has a sure outcome.
func (f *FSM) propose(ctx context.Context, id structs.RequestID, command structs.Command, attempt attemptFunc) (structs.Index, error) {
	proposal := structs.Proposal{ID: id, Time: structs.TimestampOf(time.Now()), Command: command}
	pause := backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 500 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5,
	}
	// unsure means that some attempt may have reached the log.
	unsure := false
	for {
		if err := cmp.Or(f.Err(), context.Cause(ctx)); err != nil {
			return 0, unknownIf(unsure, err)
		}
		if !unsure {
			proposal.Seen = f.store.Snapshot().Index()
		}
		result, err := attempt(ctx, proposal)
		switch {
		case err == nil && !errors.Is(result.Err(), structs.ErrExpired):
			return result.Index, result.Err()
		case err == nil && unsure:
			return 0, unknownResult(result.Err())
		case err == nil:
			// The local store was far behind, and has caught up now.
		case errors.Is(err, structs.ErrUnknownResult):
			unsure = true
		case !errors.Is(err, errNotTaken):
			return 0, unknownIf(unsure, err)
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
		case <-f.running.Done():
		}
	}
}

func unknownResult(cause error) error {
	return fmt.Errorf("%w: %w", structs.Errorf(structs.ErrUnknownResult, "the command may or may not be applied"), cause)
}

func unknownIf(unsure bool, err error) error {
	if unsure {
		return unknownResult(err)
	}
	return err
}

// unknownUnlessTyped is for the host's errors: only a typed one tells what happened.
func unknownUnlessTyped(err error) error {
	_, typed := errors.AsType[structs.ErrorKind](err)
	return unknownIf(!typed, err)
}
