package state_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// remembered is how many results and events a state keeps.
const remembered = 1 << 16

func (c *cluster) proposal(id structs.RequestID, command structs.Command) structs.Proposal {
	return structs.Proposal{ID: id, Seen: c.Snapshot().Index(), Command: command}
}

func (c *cluster) append(proposals ...structs.Proposal) []structs.Result {
	entries := make([]state.Entry, len(proposals))
	for i, proposal := range proposals {
		entries[i] = state.Entry{Index: c.Snapshot().Index() + structs.Index(i+1), Proposal: proposal}
	}
	return c.Apply(entries...)
}

// restored returns another cluster that has only the rows of c.
func (c *cluster) restored() *cluster {
	c.t.Helper()
	built, err := state.Build(rowsOf(c.Snapshot().Rows()))
	if err != nil {
		c.t.Fatal(err)
	}
	replica := &cluster{Store: state.NewStore(), t: c.t}
	replica.Restore(built)
	return replica
}

func TestRetriedCommandIsAppliedOnceAndGetsItsFirstResult(t *testing.T) {
	c := newCluster(t, disk("data"))
	won, lost := c.proposal("won", reserve("a", "n1", "data")), c.proposal("lost", reserve("b", "n1", "data"))
	first := c.append(won, won, lost)
	equal(t, first[1], first[0])
	equal(t, first[2].Refusal.Reasons[0].Code, structs.CodeWritersExhausted)

	c.do(release("a"))
	for _, replica := range []*cluster{c.restored(), c} {
		equal(t, replica.append(won, lost), first[1:])
		replica.holds("")
	}
}

func TestCommandOlderThanTheRememberedResultsIsRefused(t *testing.T) {
	c := newCluster(t, disk("data"))
	old := c.proposal("old", reserve("a", "n1", "data"))
	first := c.append(old)
	c.do(release("a"))
	filler := make([]structs.Proposal, remembered)
	for i := range filler {
		filler[i] = c.proposal(structs.RequestID(fmt.Sprint(i)), release())
	}
	c.append(filler[1:]...)
	equal(t, c.append(old), first)

	c.append(filler[0])
	for _, replica := range []*cluster{c.restored(), c} {
		if err := replica.append(old)[0].Err(); !errors.Is(err, structs.ErrExpired) {
			t.Errorf("the retry gave %v", err)
		}
		replica.holds("")
	}
}

func TestEntryAtAnOldIndexIsNotAppliedAgain(t *testing.T) {
	c := newCluster(t, disk("data"))
	before := c.Snapshot()
	err := c.Apply(state.Entry{Index: before.Index(), Proposal: structs.Proposal{Command: reserve("a", "n1", "data")}})[0].Err()
	if !errors.Is(err, structs.ErrStale) || c.Snapshot() != before {
		t.Errorf("the entry gave %v", err)
	}
}

func TestFailureInABatchUndoesItselfAlone(t *testing.T) {
	c := newCluster(t, shared("free"), disk("data"))
	start := c.Snapshot().Index()
	halfway := &structs.Reserve{Requests: []structs.Request{request("b", "n2", "free"), request("c", "n2", "data")}}
	bystander := c.Watch(state.OwnerTopic("b"))
	defer bystander.Close()
	results := c.append(c.proposal("1", reserve("a", "n1", "data")), c.proposal("2", halfway), c.proposal("3", reserve("d", "n1", "free")))
	equal(t, []bool{results[0].Err() == nil, results[1].Err() == nil, results[2].Err() == nil}, []bool{true, false, true})
	c.holds("a=reserved d=reserved data@n1=wanted free@n1=wanted")
	equal(t, c.eventsAfter(start), "claimed claimed")
	equal(t, woken(bystander), false)
}

func TestNonsenseIsRefusedAndNotRemembered(t *testing.T) {
	c := newCluster(t)
	type foreign struct{ *structs.Release }
	c.fails(nil, structs.ErrInvalid, "no command")
	c.fails((*structs.Reserve)(nil), structs.ErrInvalid, "no command")
	c.fails(foreign{release()}, structs.ErrInvalid, "is not a command")
	c.append(c.proposal(structs.RequestID(strings.Repeat("x", 1<<20)), release()))
	for row := range c.Snapshot().Rows() {
		equal(t, row.Receipt, nil)
	}
}

func TestWithChangesOnlyItsOwnCopy(t *testing.T) {
	c := newCluster(t, disk("data"))
	base := c.Snapshot()
	one, err1 := base.With(reserve("a", "n1", "data"))
	two, err2 := base.With(reserve("b", "n2", "data"))
	if err := errors.Join(err1, err2, one.CheckInvariants(), two.CheckInvariants(), base.CheckInvariants()); err != nil {
		t.Fatal(err)
	}
	c.holds("")
	equal(t, []bool{one.Allocation("a") != nil, one.Allocation("b") != nil, two.Allocation("a") != nil}, []bool{true, false, false})
	if _, err := one.With(reserve("b", "n2", "data")); err == nil {
		t.Error("the plan's own claim didn't count")
	}
}

func TestOneOfManyRacingWritersWinsWhileOthersRead(t *testing.T) {
	c := newCluster(t, disk("data"))
	var callers sync.WaitGroup
	var winners atomic.Int32
	for i := range 50 {
		callers.Go(func() {
			command := reserve(structs.OwnerID(fmt.Sprint(i)), "n1", "data")
			_, _ = c.Snapshot().With(command)
			if _, err := c.Propose(t.Context(), command); err == nil {
				winners.Add(1)
			}
			if err := c.Snapshot().CheckInvariants(); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	equal(t, winners.Load(), 1)
}

func TestCancelledProposalIsNotApplied(t *testing.T) {
	c := newCluster(t, disk("data"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Propose(ctx, reserve("a", "n1", "data")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	c.holds("")
}

func TestEventsResumeFromAnIndex(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"))
	c.do(reserve("a", "n1", "data", "logs"))
	seen := c.Snapshot()
	c.append(structs.Proposal{Time: 1234, Command: release("a")})

	events, err := c.restored().Snapshot().Events(seen.Index())
	equal(t, err, nil)
	equal(t, events, []structs.Event{
		{Index: seen.Index() + 1, Time: 1234, Kind: structs.EventReleased, Volume: key("data"), Node: "n1", Owner: "a", Claim: "data"},
		{Index: seen.Index() + 1, Time: 1234, Kind: structs.EventReleased, Volume: key("logs"), Node: "n1", Owner: "a", Claim: "logs"},
	})
	equal(t, c.eventsAfter(events[1].Index), "")
	earlier, _ := seen.Events(0)
	equal(t, len(earlier), 2)
}

func TestReaderThatMissedEventsIsTold(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"))
	start := c.Snapshot().Index()
	c.do(reserve("a", "n1", "data", "logs"))
	filler := make([]structs.Proposal, remembered-1)
	for i := range filler {
		filler[i].Command = fence("n2", structs.FenceOff)
	}
	c.append(filler...)

	// One of the first command's two events is gone, so neither may be given out.
	s := c.restored().Snapshot()
	if _, err := s.Events(start); !errors.Is(err, structs.ErrExpired) {
		t.Errorf("got %v", err)
	}
	events, err := s.Events(start + 1)
	equal(t, []any{len(events), err}, []any{len(filler), nil})
}

func TestStoresRestoredFromOneSnapshotKeepTheirOwnHistories(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"), reserve("b", "n1", "data"))
	start, fork := c.Snapshot().Index(), &cluster{Store: state.NewStore(), t: t}
	fork.Restore(c.Snapshot())
	c.do(release("a"))
	fork.do(fence("n2", structs.FenceOff))
	equal(t, []string{c.eventsAfter(start), fork.eventsAfter(start)}, []string{"released", "fenced"})
}
