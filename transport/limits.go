package transport

import (
	"cmp"
	"sync"

	"github.com/volclaim/volclaim/structs"
)

// Limits bound what peers can make a server hold. Zero means the default.
type Limits struct {
	// MessageBytes bounds a message from an operator or a server: 32 MiB.
	MessageBytes int
	// NodeMessageBytes bounds a message from a node: 4 MiB.
	NodeMessageBytes int
	// Connections bounds those of nodes and operators together: 16,384. Servers
	// don't count, so that a crowd can't cost the cluster its quorum.
	Connections int
	// ConnectionsPerIdentity bounds those under one role and name: 256.
	ConnectionsPerIdentity int
	// Handshakes bounds the connections that have yet to say who they are: 1,024.
	// Each has five seconds to do so.
	Handshakes int
}

func (l Limits) withDefaults() (Limits, error) {
	if min(l.MessageBytes, l.NodeMessageBytes, l.Connections, l.ConnectionsPerIdentity, l.Handshakes) < 0 {
		return l, structs.Errorf(structs.ErrInvalid, "a limit is negative: %+v", l)
	}
	return Limits{
		MessageBytes:           cmp.Or(l.MessageBytes, 32<<20),
		NodeMessageBytes:       cmp.Or(l.NodeMessageBytes, 4<<20),
		Connections:            cmp.Or(l.Connections, 16384),
		ConnectionsPerIdentity: cmp.Or(l.ConnectionsPerIdentity, 256),
		Handshakes:             cmp.Or(l.Handshakes, 1024),
	}, nil
}

// connCounter counts open connections against the limits.
type connCounter struct {
	limits Limits

	mu         sync.Mutex
	clients    int
	byIdentity map[Identity]int
}

// admit counts a connection until leave is called, which may be more than once.
func (c *connCounter) admit(peer Identity) (leave func(), err error) {
	client := 1
	if peer.Role == RoleServer {
		client = 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients+client > c.limits.Connections {
		return nil, structs.Errorf(structs.ErrDenied, "the limit of %d connections is reached", c.limits.Connections)
	}
	if c.byIdentity[peer] >= c.limits.ConnectionsPerIdentity {
		return nil, structs.Errorf(structs.ErrDenied, "%s has its limit of %d connections", peer, c.limits.ConnectionsPerIdentity)
	}
	c.clients += client
	c.byIdentity[peer]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.clients -= client
		if c.byIdentity[peer]--; c.byIdentity[peer] == 0 {
			delete(c.byIdentity, peer)
		}
	}), nil
}
