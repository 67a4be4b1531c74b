package transport

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// errand is what the leader asks of a node: a gate call, or else its journal.
type errand struct {
	ID   uint64               `json:"id"`
	Call *csimanager.GateCall `json:"call,omitempty"`
}

type answer struct {
	ID      uint64                    `json:"id"`
	Reply   csimanager.GateReply      `json:"reply"`
	Journal []csimanager.JournalEntry `json:"journal,omitempty"`
}

// attendance is the leader's end of one node's stream.
type attendance struct {
	ctx    context.Context
	end    context.CancelCauseFunc
	outbox chan *errand
	lastID atomic.Uint64
	// pending holds a chan *reply[answer] for the ID of each open errand.
	pending sync.Map
}

func (s *Server) attend(caller Identity, stream grpc.ServerStream) error {
	var node structs.NodeID
	if err := stream.RecvMsg(&node); err != nil {
		return err
	}
	if err := mayActAs(caller, node); err != nil {
		return status.Error(codes.PermissionDenied, err.Error())
	}
	a := &attendance{outbox: make(chan *errand)}
	a.ctx, a.end = context.WithCancelCause(stream.Context())
	defer s.roster.add(node, a)()
	s.running.Go(func() { a.end(a.send(stream)) })
	s.running.Go(func() { a.end(a.receive(stream)) })

	// Errands must fail as soon as the node is silent, so that another gets them.
	for pause(a.ctx, silentAfter-time.Since(s.LastHeard(node))) == nil {
		if time.Since(s.LastHeard(node)) >= silentAfter {
			a.end(structs.Errorf(structs.ErrUnknownResult, "node %q has gone silent", node))
		}
	}
	return context.Cause(a.ctx)
}

func (a *attendance) send(stream grpc.ServerStream) error {
	for {
		select {
		case e := <-a.outbox:
			if err := stream.SendMsg(e); err != nil {
				return err
			}
		case <-a.ctx.Done():
			return nil
		}
	}
}

func (a *attendance) receive(stream grpc.ServerStream) error {
	for {
		r := new(reply[answer])
		if err := stream.RecvMsg(r); err != nil {
			return err
		}
		if waiter, ok := a.pending.LoadAndDelete(r.Value.ID); ok {
			waiter.(chan *reply[answer]) <- r
		}
	}
}

// ask fails with ErrNotFound if the errand was never sent.
func (s *Server) ask(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (answer, error) {
	absent := structs.Errorf(structs.ErrNotFound, "node %q isn't connected to the leader", node)
	a := s.awaitAttendance(ctx, node)
	if a == nil {
		return answer{}, absent
	}
	e, answered := &errand{a.lastID.Add(1), call}, make(chan *reply[answer], 1)
	a.pending.Store(e.ID, answered)
	defer a.pending.Delete(e.ID)
	select {
	case a.outbox <- e:
	case <-a.ctx.Done():
		return answer{}, absent
	case <-ctx.Done():
		return answer{}, absent
	}
	select {
	case r := <-answered:
		return r.result()
	case <-a.ctx.Done():
		return answer{}, structs.Errorf(structs.ErrUnknownResult, "the connection to node %q was lost", node)
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
}

// awaitAttendance waits only while nodes may still be looking for a new leader.
func (s *Server) awaitAttendance(ctx context.Context, node structs.NodeID) *attendance {
	a, arrival := s.roster.find(node)
	if elected, leads := s.backend.Leading(); a == nil && leads {
		select {
		case <-arrival:
			a, _ = s.roster.find(node)
		case <-time.After(silentAfter - time.Since(elected)):
		case <-ctx.Done():
		}
	}
	return a
}

// CallGate implements [csimanager.Gates] for the nodes that attend this server.
func (s *Server) CallGate(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
	if !s.mayControl(node) {
		return csimanager.GateReply{}, structs.Errorf(structs.ErrNotFound, "node %q isn't among the controller nodes", node)
	}
	got, err := s.ask(ctx, node, call)
	return got.Reply, err
}

// ReadJournal returns the journal of a node that attends this server.
func (s *Server) ReadJournal(ctx context.Context, node structs.NodeID) ([]csimanager.JournalEntry, error) {
	got, err := s.ask(ctx, node, nil)
	return got.Journal, err
}
