package raftfsm

import (
	"errors"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestLoneServerGrowsToFiveAndItsFounderLeaves(t *testing.T) {
	t.Parallel()
	c := newCluster(t, Config{})
	founder := c.addMember()
	alone := openServer(t, Config{Dir: founder.dir, ID: founder.ID})
	propose(t, alone, setUp()...)
	claimShared(t, alone, 0, 3)
	check(t, alone.Close())

	c.start(founder)
	want := []Peer{founder.Peer}
	for range 4 {
		m := c.addMember()
		c.start(m)
		check(t, c.onLeader(func(s *Server) error { return s.AddServer(bounded(t), m.Peer) }))
		want = append(want, m.Peer)
	}
	c.requireAgreement(c.members, 3)
	if got := c.members[4].server.Load().Peers(); !slices.Equal(got, want) {
		t.Fatalf("the peers are %v, want %v", got, want)
	}

	check(t, c.onLeader(func(s *Server) error { return s.RemoveServer(bounded(t), founder.ID) }))
	check(t, founder.server.Load().Close())
	c.requireAgreement(c.others(founder), 3)
	if got := c.members[4].server.Load().Peers(); !slices.Equal(got, want[1:]) {
		t.Errorf("the peers are %v, want %v", got, want[1:])
	}
	requireRefusal(t, Config{Dir: founder.dir}, structs.ErrConflict, "can't be opened alone")
}

func TestOnlyARunningEmptyServerOfThatNameIsAdded(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, Config{})
	s, absent, running, stranger := c.members[0].server.Load(), c.addMember(), c.addMember(), c.addMember()
	c.start(running)
	c.config.Bootstrap = []Peer{stranger.Peer}
	c.start(stranger)
	for peer, want := range map[Peer]error{
		absent.Peer:                structs.ErrNotFound,
		{"typo", running.Address}:  structs.ErrNotFound,
		stranger.Peer:              structs.ErrConflict,
		{"twin", s.Self().Address}: structs.ErrInvalid,
	} {
		if err := s.AddServer(bounded(t), peer); !errors.Is(err, want) || len(s.Peers()) != 1 {
			t.Errorf("adding %v gives %v, want %v", peer, err, want)
		}
	}
	propose(t, s, setUp()...)
}

func TestRemovalThatWouldEndTheQuorumIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{})
	dead, first, second := c.members[0], c.members[1], c.members[2]
	check(t, dead.server.Load().Close())
	remove := func(m *member) error {
		return c.onLeader(func(s *Server) error { return s.RemoveServer(bounded(t), m.ID) }, first, second)
	}
	if err := remove(first); !errors.Is(err, structs.ErrConflict) {
		t.Fatalf("removing a live server beside a dead one gives %v", err)
	}
	check(t, remove(dead))
	check(t, remove(first))
	if err := remove(second); !errors.Is(err, structs.ErrConflict) {
		t.Errorf("removing the last server gives %v", err)
	}
	propose(t, second.server.Load(), setUp()...)
}
