package raftfsm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// requireAgreement waits for the members to have all that is committed.
func (c *cluster) requireAgreement(members []*member, claims int) {
	c.t.Helper()
	index := propose(c.t, members[0].server.Load(), &structs.Release{})
	var first []byte
	for _, m := range members {
		snapshot, err := m.server.Load().WaitIndex(bounded(c.t), index)
		check(c.t, err)
		check(c.t, snapshot.CheckInvariants())
		// A late retry moves the index alone, so compare what follows the header.
		rows := must(wire.Marshal(slices.Collect(snapshot.Rows())[1:]))
		if first == nil {
			first = rows
		}
		if countClaims(snapshot) != claims || !bytes.Equal(rows, first) {
			c.t.Fatalf("%s has %d claims, want %d; same as the first: %t", m.ID, countClaims(snapshot), claims, bytes.Equal(rows, first))
		}
	}
}

// race has 200 callers ask for the one writer slot through the given members.
func race(t *testing.T, c *cluster, members []*member) {
	results := make([]error, 200)
	var callers sync.WaitGroup
	for i := range results {
		callers.Go(func() {
			_, results[i] = members[i%len(members)].server.Load().Propose(bounded(t), reserve(fmt.Sprint("caller-", i), i%3, "solo"))
		})
	}
	callers.Wait()
	first := slices.Index(results, nil)
	winner := structs.OwnerID(fmt.Sprint("caller-", first))
	for i, err := range results {
		refusal, refused := errors.AsType[*structs.Refusal](err)
		if i != first && (!refused || refusal.Reasons[0].Holders[0].Owner.ID != winner) {
			t.Fatalf("%s has won, and caller %d got %v", winner, i, err)
		}
	}
	c.requireAgreement(members, 1)
	if members[0].server.Load().Store().Snapshot().Allocation(winner) == nil {
		t.Errorf("%s was told that it has won, and holds nothing", winner)
	}
}

func TestExactlyOneOf200CallersWinsTheWriterSlot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{})
	propose(t, c.members[0].server.Load(), setUp()...)
	race(t, c, c.members)
}

func TestExactlyOneCallerWinsAcrossAChangeOfLeader(t *testing.T) {
	t.Parallel()
	// The leader goes either before anything commits, or just after the winner
	// has, whose reply is then lost.
	for _, afterCommit := range []bool{false, true} {
		t.Run(fmt.Sprint("after commit ", afterCommit), func(t *testing.T) {
			t.Parallel()
			var c *cluster
			var doomed atomic.Pointer[member]
			c = startCluster(t, 3, Config{Forward: func(ctx context.Context, leader Peer, p structs.Proposal) (structs.Result, error) {
				to := c.at(leader.Address)
				if to != doomed.Load() {
					return c.submit(ctx, leader, p)
				}
				if !afterCommit {
					to.cutOff.Store(true)
				}
				_, _ = to.server.Load().Submit(ctx, p)
				to.cutOff.Store(true)
				return structs.Result{}, errCutOff
			}})
			propose(t, c.members[0].server.Load(), setUp()...)
			old := c.leader()
			doomed.Store(old)
			race(t, c, c.others(old))

			// The old leader must drop what it appended alone, also on disk.
			doomed.Store(nil)
			old.cutOff.Store(false)
			c.requireAgreement(c.members, 1)
			check(t, old.server.Load().Close())
			c.start(old)
			c.requireAgreement(c.members, 1)
		})
	}
}

func TestFollowerSeesItsOwnWriteAndAppliesItOnce(t *testing.T) {
	t.Parallel()
	var c *cluster
	var replied sync.Map
	c = startCluster(t, 3, Config{Forward: func(ctx context.Context, leader Peer, p structs.Proposal) (structs.Result, error) {
		result, err := c.submit(ctx, leader, p)
		if _, again := replied.LoadOrStore(p.ID, true); !again {
			return structs.Result{}, errCutOff
		}
		return result, err
	}})
	follower := c.others(c.leader())[0].server.Load()
	propose(t, follower, append(setUp(), &structs.DeregisterVolume{Volume: key("solo")})...)
	for i := range 10 {
		if claimShared(t, follower, i, i+1); countClaims(follower.Store().Snapshot()) != i+1 {
			t.Fatalf("claim %d is acknowledged and not in the local store", i)
		}
	}
}

func TestFollowerWithoutForwardingNamesTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, Config{ElectionTimeout: time.Hour})
	first, second := c.addMember(), c.addMember()
	c.config.Bootstrap = []Peer{first.Peer}
	leader := c.start(first)
	c.config.Bootstrap = nil
	config := c.configOf(second)
	config.Forward = nil
	follower := openServer(t, config)
	ctx := bounded(t)
	check(t, leader.AddServer(ctx, second.Peer))
	if got := must(follower.WaitLeader(ctx)); got != first.Peer {
		t.Fatalf("the leader is %v", got)
	}
	_, proposeErr := follower.Propose(ctx, reportNodes(1))
	_, submitErr := follower.Submit(ctx, structs.Proposal{ID: "a", Command: reportNodes(1)})
	_, readErr := follower.Read(ctx)
	for i, err := range []error{proposeErr, submitErr, readErr, follower.RemoveServer(ctx, first.ID)} {
		if !errors.Is(err, structs.ErrNotLeader) || !strings.Contains(err.Error(), first.Address) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}

func TestCutOffLeaderServesNoRead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{})
	old := c.leader()
	old.cutOff.Store(true)
	if _, err := old.server.Load().Read(bounded(t)); !errors.Is(err, structs.ErrNotLeader) {
		t.Fatalf("Read gives %v", err)
	}
	index := propose(t, c.others(old)[0].server.Load(), setUp()...)
	check(t, c.onLeader(func(s *Server) error {
		snapshot, err := s.Read(bounded(t))
		if err == nil && snapshot.Index() < index {
			t.Errorf("read index %d after a write at %d", snapshot.Index(), index)
		}
		return err
	}, c.others(old)...))
}

func TestLeadFollowsLeadershipWithRisingTermsAndTheWholeState(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{})
	type start struct {
		member *member
		term   structs.Term
		claims int
		ctx    context.Context
	}
	starts := make(chan start, 1000)
	ctx, cancel := context.WithCancel(bounded(t))
	var leading sync.WaitGroup
	defer leading.Wait()
	defer cancel()
	for _, m := range c.members {
		leading.Go(func() {
			s := m.server.Load()
			_ = s.Lead(ctx, func(ctx context.Context, term structs.Term) {
				starts <- start{m, term, countClaims(s.Store().Snapshot()), ctx}
				<-ctx.Done()
			})
		})
	}
	propose(t, c.members[0].server.Load(), setUp()...)
	claimShared(t, c.members[0].server.Load(), 0, 20)

	leader := c.leader()
	leader.cutOff.Store(true)
	term := leader.server.Load().raft.CurrentTerm()
	// On a busy machine there may have been other reigns before.
	var old, next start
	for old.member == nil || next.member == nil {
		switch s := <-starts; {
		case s.member == leader:
			old = s
		case uint64(s.term) > term:
			next = s
		}
	}
	if next.term <= old.term || next.claims != 20 {
		t.Errorf("term %d follows %d, and starts with %d claims of 20", next.term, old.term, next.claims)
	}
	if <-old.ctx.Done(); !errors.Is(context.Cause(old.ctx), errDeposed) {
		t.Errorf("the old leader's context ended with %v", context.Cause(old.ctx))
	}
}

func TestLateServerCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{SnapshotEntries: 4})
	late := c.others(c.leader())[0]
	late.cutOff.Store(true)
	check(t, late.server.Load().Close())
	rest := c.others(late)
	propose(t, rest[0].server.Load(), setUp()...)
	claimShared(t, rest[0].server.Load(), 0, 20)
	c.requireAgreement(rest, 20)
	for _, m := range rest {
		check(t, m.server.Load().Compact(bounded(t)))
	}
	// A restart drops the messages that were made before the compaction.
	for _, m := range rest {
		check(t, m.server.Load().Close())
		c.start(m)
	}
	late.cutOff.Store(false)
	c.start(late)
	c.requireAgreement(c.members, 20)
	if len(must(late.server.Load().disk.snapshots.List())) == 0 {
		t.Error("it was sent no snapshot")
	}
	// Its log now has a gap before the snapshot.
	check(t, late.server.Load().Close())
	c.start(late)
	c.requireAgreement(c.members, 20)
}
