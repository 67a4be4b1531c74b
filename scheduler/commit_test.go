package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// withTemplate asks for a volume of its own, which has a parameter of the given size.
func withTemplate(job string, index, bytes int) structs.Request {
	spec := volume(structs.VolumeID(fmt.Sprint(job, index)), structs.SingleNodeWriter)
	spec.Parameters = map[string]string{"k": strings.Repeat("x", bytes)}
	request := replica(job, index, spec.ID)
	request.Volumes[0].Template = &spec
	return request
}

func TestCommandThatIsTurnedDownFailsOnlyTheCallThatCausedIt(t *testing.T) {
	for name, isBad := range map[string]func(structs.Command) bool{
		"its registration": func(command structs.Command) bool {
			r, ok := command.(*structs.RegisterVolumes)
			return ok && slices.ContainsFunc(r.Volumes, func(v structs.VolumeSpec) bool { return v.ID == "job2" })
		},
		"its reservation": func(command structs.Command) bool {
			r, ok := command.(*structs.Reserve)
			return ok && slices.ContainsFunc(r.Requests, func(r structs.Request) bool { return r.Owner.ID == "job-2" })
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, open := newCluster(t, nodes(2)...), make(chan struct{})
			c.beforeCommit(func(_ context.Context, command structs.Command) error {
				if <-open; isBad(command) {
					return structs.Errorf(structs.ErrInvalid, "the log won't take it")
				}
				return nil
			})
			// The first call holds the placer up, so that all the others share a round.
			errs := make([]error, 5)
			var callers sync.WaitGroup
			for i := range errs {
				callers.Go(func() { _, errs[i] = c.Place(t.Context(), withTemplate("job", i, 1), scheduler.Options{}) })
				synctest.Wait()
			}
			close(open)
			callers.Wait()
			for i, err := range errs {
				placed := len(c.claimsOf(structs.OwnerID(fmt.Sprint("job-", i)))) == 1
				if bad := i == 2; placed == bad || bad && !errors.Is(err, structs.ErrInvalid) || !bad && err != nil {
					t.Errorf("%s: call %d gave %v, and is placed: %v", name, i, err, placed)
				}
			}
			c.checkInvariants()
		})
	}
}

func TestBatchBeyondALimitIsRefusedBeforeItIsPlanned(t *testing.T) {
	c := newCluster(t, nodes(1)...)
	before := c.Snapshot()
	for says, requests := range map[string][]structs.Request{
		fmt.Sprint(limits.CommandBytes): {withTemplate("small", 0, 1), withTemplate("huge", 0, limits.CommandBytes)},
		fmt.Sprint(limits.Items):        make([]structs.Request, limits.Items+1),
	} {
		outcomes, err := c.PlaceAll(t.Context(), requests, scheduler.Options{AllOrNothing: true})
		planned := scheduler.NewPlan(before, scheduler.PlanOptions{}).AddAll(requests, nil)
		for _, err := range []error{err, planned} {
			if !errors.Is(err, structs.ErrInvalid) || !strings.Contains(err.Error(), says) || len(outcomes) != len(requests) {
				t.Errorf("got %d outcomes and %v, want the limit %s", len(outcomes), err, says)
			}
		}
	}
	if c.Snapshot() != before {
		t.Error("the state has changed")
	}
}

func TestBatchOfLargeTemplatesIsSplitBySize(t *testing.T) {
	c := newCluster(t, nodes(1)...)
	c.beforeCommit(func(_ context.Context, command structs.Command) error {
		if size := limits.Size(command); size > 2<<20 {
			return fmt.Errorf("a %T of %d bytes", command, size)
		}
		return nil
	})
	var requests []structs.Request
	for i := range 100 {
		requests = append(requests, withTemplate("db", i, 400<<10))
	}
	for i, outcome := range c.placeAll(requests, scheduler.Options{}) {
		if outcome.Placement == nil {
			t.Errorf("request %d: %v", i, outcome.Refusal)
		}
	}
}
