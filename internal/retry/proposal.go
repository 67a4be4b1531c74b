package retry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// NewProposal gives a command a new request ID. seen is an index that the log has reached.
func NewProposal(command structs.Command, seen structs.Index) structs.Proposal {
	return structs.Proposal{ID: structs.RequestID(rand.Text()), Seen: seen, Time: structs.TimestampOf(time.Now()), Command: command}
}

// Attempt tries once to commit a proposal. The command's own refusal or error is in the result.
type Attempt func(context.Context, structs.Proposal) (structs.Result, error)

// Submit makes attempts under one request ID until one has a sure outcome.
//
// The state remembers only recent request IDs, and answers ErrExpired to a proposal whose
// Seen is older than those. While no attempt can have reached the log, it is safe to
// renew Seen from seen and try again. If seen is nil, that is left to the caller.
func Submit(ctx context.Context, proposal structs.Proposal, seen func() structs.Index, attempt Attempt) (structs.Result, error) {
	var result structs.Result
	unsure, err := Do(ctx, func(unsure bool) (err error) {
		if !unsure && seen != nil {
			proposal.Seen = seen()
		}
		switch result, err = attempt(ctx, proposal); {
		case err != nil || !errors.Is(result.Err(), structs.ErrExpired):
			return err
		case unsure:
			return result.Err()
		case seen != nil:
			return ErrNotTaken
		}
		return nil
	})
	if err != nil {
		return structs.Result{}, UnknownIf(unsure, err)
	}
	return result, nil
}

// Outcome turns what [Submit] returns into the results of a Propose method.
func Outcome(result structs.Result, err error) (structs.Index, error) {
	return result.Index, cmp.Or(err, result.Err())
}
