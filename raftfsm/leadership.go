package raftfsm

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/structs"
)

var errDeposed = errors.New("the server has lost its leadership")

// leadership is one period in which this server leads.
type leadership struct {
	// ctx ends with the leadership.
	ctx   context.Context
	term  structs.Term
	began time.Time
}

// leaderView is what the server knows about leadership.
type leaderView struct {
	// current ends when there is a newer view, or the server stops.
	current context.Context
	outdate context.CancelFunc
	leader  Peer
	// leadership is set if this server leads, and has applied all earlier terms.
	leadership *leadership
}

// setView has one caller at a time.
func (s *Server) setView(r *leadership) {
	v := &leaderView{leadership: r}
	v.leader, _ = s.Leader()
	v.current, v.outdate = context.WithCancel(s.fsm.machine.Running)
	if old := s.view.Swap(v); old != nil {
		old.outdate()
	}
}

func (s *Server) awaitView(ctx context.Context, wanted func(*leaderView) bool) (*leaderView, error) {
	for s.Err() == nil {
		v := s.view.Load()
		if wanted(v) {
			return v, nil
		}
		select {
		case <-v.current.Done():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, s.Err()
}

// followLeadership keeps the view up to date until the server stops.
func (s *Server) followLeadership(leading <-chan bool) {
	// Observations may be dropped, since each only says to look again.
	changed := make(chan raft.Observation, 1)
	s.raft.RegisterObserver(raft.NewObserver(changed, false, func(o *raft.Observation) bool {
		_, isLeader := o.Data.(raft.LeaderObservation)
		return isLeader
	}))
	var current *leadership
	begun := make(chan *leadership)
	end := func(error) {}
	for {
		if current != nil && current.ctx.Err() != nil {
			current = nil
		}
		s.setView(current)
		select {
		case <-changed:
		case current = <-begun:
		case leads := <-leading:
			if end(errDeposed); leads {
				end = s.beginLeadership(begun)
			}
		case <-s.fsm.machine.Running.Done():
			return
		}
	}
}

// beginLeadership sends the leadership once a barrier has passed, unless it is ended first. The
// level rises before that if it can, so that a new cluster's first command is at the newest.
func (s *Server) beginLeadership(begun chan<- *leadership) context.CancelCauseFunc {
	ctx, end := context.WithCancelCause(s.fsm.machine.Running)
	s.workers.Go(func() {
		term, err := s.barrier(ctx, ctx)
		if err != nil || s.raiseLevel(ctx) != nil {
			return
		}
		r := &leadership{ctx, term, time.Now()}
		select {
		case begun <- r:
			s.workers.Go(func() { s.keepRaisingLevel(r) })
			if s.config.Stream != nil {
				s.admitEmptyServers(r)
			}
		case <-ctx.Done():
		}
	})
	return end
}

// Lead calls run once in each term in which this server leads, when the store
// holds all that earlier leaders have committed. The context that run gets ends
// with the leadership, and run must return then. Calls never overlap.
//
// Lead returns when ctx ends or the server stops, and says which.
func (s *Server) Lead(ctx context.Context, run func(ctx context.Context, term structs.Term)) error {
	var last *leadership
	for ctx.Err() == nil {
		v, err := s.awaitView(ctx, func(v *leaderView) bool { return v.leadership != nil && v.leadership != last })
		if err != nil {
			return err
		}
		last = v.leadership
		leading, release := retry.Within(ctx, last.ctx)
		run(leading, last.term)
		release()
	}
	return context.Cause(ctx)
}

// Leader returns the leader, as far as this server knows of one.
func (s *Server) Leader() (Peer, bool) {
	address, id := s.raft.LeaderWithID()
	if id == "" || s.Err() != nil {
		return Peer{}, false
	}
	return Peer{ServerID(id), string(address)}, true
}

// Internal returns what only package volclaim uses of the server. A host can't call it.
func (s *Server) Internal(private.Access) internalServer { return internalServer{s} }

type internalServer struct{ *Server }

// UntilLeaderChanges returns a context that also ends when this server's knowledge of the leader
// may have changed, and a function that frees it.
func (s internalServer) UntilLeaderChanges(ctx context.Context) (context.Context, func()) {
	return retry.Within(ctx, s.view.Load().current)
}

// WaitLeader returns the leader once one is known. If that is this server, it
// takes writes by then.
func (s *Server) WaitLeader(ctx context.Context) (Peer, error) {
	v, err := s.awaitView(ctx, s.hasLeader)
	switch {
	case err != nil:
		return Peer{}, err
	case v.leadership != nil:
		return s.self, nil
	}
	return v.leader, nil
}

func (s *Server) hasLeader(v *leaderView) bool {
	return v.leadership != nil || v.leader.ID != "" && v.leader.ID != s.self.ID
}

// awaitLeadership waits only if this server has just been elected.
func (s *Server) awaitLeadership(ctx context.Context) (*leadership, error) {
	v, err := s.awaitView(ctx, func(v *leaderView) bool { return v.leadership != nil || v.leader.ID != s.self.ID })
	switch {
	case err != nil:
		return nil, err
	case v.leadership == nil:
		return nil, s.notLeader()
	}
	return v.leadership, nil
}

func (s *Server) notLeader() error {
	if leader, known := s.Leader(); known && leader.ID != s.self.ID {
		return structs.Errorf(structs.ErrNotLeader, "server %q doesn't lead; %q at %s does", s.self.ID, leader.ID, leader.Address)
	}
	return structs.Errorf(structs.ErrNotLeader, "server %q doesn't lead, and knows of no leader", s.self.ID)
}
