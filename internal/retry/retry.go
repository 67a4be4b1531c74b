// Package retry repeats calls to a leader, which may change or fail to answer at any
// time. All who propose use it, so that they agree on when a command may have been applied.
package retry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/volclaim/volclaim/structs"
)

// ErrNotTaken asks for another attempt after one that surely changed nothing.
var ErrNotTaken = errors.New("no leader has taken the command")

// Do repeats an attempt while that fails with [ErrNotTaken] or ErrUnknownResult. unsure
// says that some attempt gave the latter, and so may have taken effect whatever err is.
func Do(ctx context.Context, attempt func(unsure bool) error) (unsure bool, err error) {
	for pauses := NewBackoff(5*time.Millisecond, 500*time.Millisecond); ctx.Err() == nil; pauses.Wait(ctx) {
		if err := attempt(unsure); errors.Is(err, structs.ErrUnknownResult) {
			unsure = true
		} else if !errors.Is(err, ErrNotTaken) {
			return unsure, err
		}
	}
	return unsure, context.Cause(ctx)
}

// UnknownIf makes an ErrUnknownResult of err, unless that is nil or unsure is false.
func UnknownIf(unsure bool, err error) error {
	if !unsure || err == nil {
		return err
	}
	return fmt.Errorf("%w: %w", structs.Errorf(structs.ErrUnknownResult, "the change may or may not be made"), err)
}

// NotTakenIfNoLeader asks for another attempt if the server didn't lead, or has stopped.
func NotTakenIfNoLeader(err error) error {
	if (errors.Is(err, structs.ErrNotLeader) || errors.Is(err, structs.ErrClosed)) && !errors.Is(err, structs.ErrUnknownResult) {
		return ErrNotTaken
	}
	return err
}

// Backoff gives pauses that double, with jitter so that many callers drift apart.
type Backoff struct{ backoff.ExponentialBackOff }

// NewBackoff returns a Backoff whose pauses grow from about first to about longest.
func NewBackoff(first, longest time.Duration) *Backoff {
	return &Backoff{backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.25}}
}

// Wait makes the next pause, and reports false if ctx ends first.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.NextBackOff()) }

// Pause returns the wait after a number of failed attempts, for a caller that stores that
// number and must be deterministic. It doubles from first to longest, and random takes off
// up to a quarter. The library's own jitter is left out, since it can't be seeded.
func Pause(first, longest time.Duration, attempts int, random uint64) time.Duration {
	b := backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}
	pause := b.NextBackOff()
	for ; attempts > 1 && pause < longest; attempts-- {
		pause = b.NextBackOff()
	}
	return pause - time.Duration(random%uint64(pause/4+1))
}

// Sleep reports false if ctx ends before d has passed.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Within returns a child of ctx that also ends with limit. It confines an attempt to the
// time in which it can succeed, such as one leader's term.
func Within(ctx, limit context.Context) (_ context.Context, release func()) {
	child, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(limit, func() { cancel(context.Cause(limit)) })
	return child, func() {
		unlink()
		cancel(nil)
	}
}
