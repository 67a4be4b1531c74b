package transport

import (
	"context"
	"sync"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// silentAfter is long enough for a node to notice that its leader has stalled,
// and to find the next.
const silentAfter = pingInterval + pingTimeout + time.Second

// roster knows when each node was last heard from, and which ones attend.
type roster struct {
	mu        *sync.Mutex
	heard     map[structs.NodeID]time.Time
	attending map[structs.NodeID]*attendance
	// arrivals has a channel for each node that is waited for, closed when it attends.
	arrivals map[structs.NodeID]chan struct{}
}

func newRoster() roster {
	return roster{
		mu: new(sync.Mutex), heard: make(map[structs.NodeID]time.Time),
		attending: make(map[structs.NodeID]*attendance), arrivals: make(map[structs.NodeID]chan struct{}),
	}
}

func (r roster) hear(node structs.NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard[node] = time.Now()
}

// add takes the place of an earlier attendance, whose node must have restarted.
func (r roster) add(node structs.NodeID, a *attendance) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier := r.attending[node]; earlier != nil {
		earlier.end(structs.Errorf(structs.ErrConflict, "another agent now attends as node %q", node))
	}
	r.attending[node], r.heard[node] = a, time.Now()
	if arrival := r.arrivals[node]; arrival != nil {
		close(arrival)
		delete(r.arrivals, node)
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.attending[node] == a {
			delete(r.attending, node)
		}
	}
}

// find returns a node's attendance, or else a channel that is closed when it has one.
func (r roster) find(node structs.NodeID) (*attendance, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attending[node]; a != nil {
		return a, nil
	}
	if r.arrivals[node] == nil {
		r.arrivals[node] = make(chan struct{})
	}
	return nil, r.arrivals[node]
}

// LastHeard returns when the node last pinged this server, or the zero time. A
// client pings once a second, for the node that its certificate names and for those
// that it [Client.Attend]s as.
func (s *Server) LastHeard(node structs.NodeID) time.Time {
	s.roster.mu.Lock()
	defer s.roster.mu.Unlock()
	return s.roster.heard[node]
}

func (s *Server) silentNodes(ctx context.Context, _ Identity, _ none) ([]SilentNode, error) {
	snapshot, err := s.backend.Read(ctx)
	if err != nil {
		return nil, err
	}
	elected, leads := s.backend.Leading()
	if !leads {
		return nil, structs.Errorf(structs.ErrNotLeader, "the server doesn't lead")
	}
	var silent []SilentNode
	for facts := range snapshot.Nodes() {
		node := facts.Node().ID
		if silence := min(time.Since(s.LastHeard(node)), time.Since(elected)); silence >= silentAfter {
			silent = append(silent, SilentNode{node, silence})
		}
	}
	return silent, nil
}
