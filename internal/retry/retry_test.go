package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func TestProposalIsUnknownOnlyIfAnAttemptMayHaveReachedTheLog(t *testing.T) {
	lost, denied := structs.Errorf(structs.ErrUnknownResult, "lost"), structs.Errorf(structs.ErrDenied, "no")
	expired := &structs.Error{Kind: structs.ErrExpired}
	for name, c := range map[string]struct {
		attempts []error
		want     error
		unknown  bool
		// seen is what each attempt names. It must stay as it is once one may have been applied.
		seen []structs.Index
	}{
		"taken at last":         {[]error{ErrNotTaken, lost, ErrNotTaken, nil}, nil, false, []structs.Index{1, 2, 2, 2}},
		"denied":                {[]error{ErrNotTaken, denied}, structs.ErrDenied, false, []structs.Index{1, 2}},
		"denied after a loss":   {[]error{lost, denied}, structs.ErrDenied, true, []structs.Index{1, 1}},
		"expired while behind":  {[]error{expired, nil}, nil, false, []structs.Index{1, 2}},
		"expired after a loss":  {[]error{lost, expired}, structs.ErrExpired, true, []structs.Index{1, 1}},
		"given up":              {[]error{ErrNotTaken}, context.Canceled, false, []structs.Index{1}},
		"given up after a loss": {[]error{lost}, context.Canceled, true, []structs.Index{1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var index structs.Index
			var seen []structs.Index
			_, err := Outcome(Submit(ctx, NewProposal(&structs.Release{}, 0), func() structs.Index { index++; return index },
				func(_ context.Context, p structs.Proposal) (structs.Result, error) {
					next := c.attempts[len(seen)]
					if seen = append(seen, p.Seen); len(seen) == len(c.attempts) {
						cancel()
					}
					if errors.Is(next, structs.ErrExpired) {
						return structs.Result{Error: expired}, nil
					}
					return structs.Result{}, next
				}))
			if !errors.Is(err, c.want) || errors.Is(err, structs.ErrUnknownResult) != c.unknown || !slices.Equal(seen, c.seen) {
				t.Errorf("%s: got %v after attempts at %v", name, err, seen)
			}
		})
	}
}

func TestPauseDoublesUpToTheLongestLessItsJitter(t *testing.T) {
	for attempts, want := range map[int]time.Duration{1: 100, 2: 200, 4: 800, 5: 1000, 1 << 30: 1000} {
		if got := Pause(100, 1000, attempts, 0); got != want {
			t.Errorf("the pause after %d attempts is %d, want %d", attempts, got, want)
		}
		if got := Pause(100, 1000, attempts, uint64(want/4)); got != want-want/4 {
			t.Errorf("the shortest pause after %d attempts is %d, want %d", attempts, got, want-want/4)
		}
	}
}
