package raftfsm

import (
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// stream is a stream layer whose Close also ends its connections. Raft leaves
// them open, and a server that has stopped must not be heard from again.
type stream struct {
	raft.StreamLayer

	mu     sync.Mutex
	conns  map[*streamConn]struct{}
	closed bool
}

func newStream(layer raft.StreamLayer) *stream {
	return &stream{StreamLayer: layer, conns: make(map[*streamConn]struct{})}
}

func (s *stream) Accept() (net.Conn, error) { return s.track(s.StreamLayer.Accept()) }

func (s *stream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	return s.track(s.StreamLayer.Dial(address, timeout))
}

func (s *stream) track(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	tracked := &streamConn{conn, s}
	s.conns[tracked] = struct{}{}
	return tracked, nil
}

// Close holds the lock throughout, so no caller returns before the work is done.
func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	for conn := range s.conns {
		_ = conn.Conn.Close()
	}
	return s.StreamLayer.Close()
}

type streamConn struct {
	net.Conn
	stream *stream
}

func (c *streamConn) Close() error {
	c.stream.mu.Lock()
	delete(c.stream.conns, c)
	c.stream.mu.Unlock()
	return c.Conn.Close()
}
