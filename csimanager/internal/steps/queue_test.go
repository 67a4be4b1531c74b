package steps

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

// run queues n commands and then runs the queue, as if they had come while an entry was in flight.
func run(t *testing.T, n int, answer func(structs.Command) error) (sizes []int, errs []error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q := NewQueue[int]()
	for i := range n {
		q.Add(i, &structs.FinishUnstage{Staging: structs.Generation(i)})
	}
	var mu sync.Mutex
	q.Run(ctx, func(_ context.Context, command structs.Command) (structs.Index, error) {
		mu.Lock()
		defer mu.Unlock()
		sizes = append(sizes, 0)
		if joined, ok := command.(*structs.ReportSteps); ok {
			sizes[len(sizes)-1] = len(joined.Steps)
		}
		return 7, answer(command)
	}, func(ended []Step[int]) {
		for _, step := range ended {
			if step.Of != len(errs) || step.Index != 7 {
				t.Errorf("step %d ended as number %d, at index %d", step.Of, len(errs), step.Index)
			}
			errs = append(errs, step.Err)
		}
		if len(errs) == n {
			cancel()
		}
	})
	return sizes, errs
}

func TestWaitingCommandsShareEntriesAndALoneOneGoesAsItIs(t *testing.T) {
	if sizes, errs := run(t, 513, func(structs.Command) error { return nil }); !reflect.DeepEqual(sizes, []int{256, 256, 0}) || errors.Join(errs...) != nil {
		t.Errorf("the entries had %v steps: %v", sizes, errors.Join(errs...))
	}
}

func TestEachCommandGetsItsOwnResult(t *testing.T) {
	stale := &structs.Error{Kind: structs.ErrStale, Message: "too late"}
	unknown := structs.Errorf(structs.ErrUnknownResult, "lost")
	for name, c := range map[string]struct {
		joined error
		sizes  []int
		errs   []error
	}{
		"one step fails":        {&structs.PartialError{Skipped: []structs.SkippedStep{{Step: 1, Error: stale}}}, []int{3}, []error{nil, stale, nil}},
		"the answer is lost":    {unknown, []int{3}, []error{unknown, unknown, unknown}},
		"the level has fallen":  {structs.Errorf(structs.ErrOutdated, "level 1"), []int{3, 0, 0, 0}, []error{nil, nil, stale}},
		"the link doesn't know": {errors.New("no such command"), []int{3, 0, 0, 0}, []error{nil, nil, stale}},
	} {
		sizes, errs := run(t, 3, func(command structs.Command) error {
			if single, ok := command.(*structs.FinishUnstage); !ok {
				return c.joined
			} else if single.Staging == 2 {
				return stale
			}
			return nil
		})
		if !reflect.DeepEqual(sizes, c.sizes) || !reflect.DeepEqual(errs, c.errs) {
			t.Errorf("%s: the entries had %v steps, and the results were %v", name, sizes, errs)
		}
	}
}

func TestOnlySmallStepsAreJoinedAndNoneAtLevel1(t *testing.T) {
	for _, c := range []struct {
		command structs.Command
		at      structs.Level
		fits    bool
	}{
		{&structs.FinishAttach{}, 2, true},
		{&structs.Release{}, 2, true},
		{&structs.FinishAttach{}, 1, false},
		{&structs.Release{}, 0, false},
		{&structs.Release{Owners: []structs.OwnerID{"web"}}, 2, false},
		{&structs.FinishAttach{PublishContext: map[string]string{"key": strings.Repeat("x", maxBytes)}}, 2, false},
		{&structs.Rejoin{}, 2, false},
		{nil, 2, false},
	} {
		if Fits(c.command, c.at) != c.fits {
			t.Errorf("%T at level %d: want %t", c.command, c.at, c.fits)
		}
	}
}
