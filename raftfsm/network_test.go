package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/structs"
)

// member is a server's place on the loopback network. It keeps its port while
// the server is down, so that nothing else can take it.
type member struct {
	Peer
	dir      string
	listener net.Listener
	accepted chan net.Conn
	cutOff   atomic.Bool
	server   atomic.Pointer[Server]
}

// cluster is servers that talk raft over TCP, and forward by direct call.
type cluster struct {
	t       testing.TB
	config  Config
	mu      sync.Mutex
	members []*member
}

var errCutOff = errors.New("the network is cut")

func newCluster(t testing.TB, config Config) *cluster {
	if config.ElectionTimeout == 0 {
		config.ElectionTimeout = 300 * time.Millisecond
	}
	return &cluster{t: t, config: config}
}

func startCluster(t testing.TB, size int, config Config) *cluster {
	c := newCluster(t, config)
	for range size {
		c.config.Bootstrap = append(c.config.Bootstrap, c.addMember().Peer)
	}
	for _, m := range c.members {
		c.start(m)
	}
	c.config.Bootstrap = nil
	return c
}

func (c *cluster) addMember() *member {
	m := &member{dir: c.t.TempDir(), listener: must(net.Listen("tcp", "127.0.0.1:0")), accepted: make(chan net.Conn)}
	c.mu.Lock()
	m.Peer = Peer{ServerID(fmt.Sprint("server-", len(c.members))), m.listener.Addr().String()}
	c.members = append(c.members, m)
	c.mu.Unlock()
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := m.listener.Accept()
			if err != nil {
				return
			}
			select {
			case m.accepted <- conn:
			case <-time.After(50 * time.Millisecond): // The server is down.
				conn.Close()
			}
		}
	})
	c.t.Cleanup(func() {
		m.listener.Close()
		accepting.Wait()
	})
	return m
}

func (c *cluster) configOf(m *member) Config {
	config := c.config
	config.Dir, config.ID = m.dir, m.ID
	config.Stream = &testStream{cluster: c, member: m, closed: make(chan struct{})}
	if config.Forward == nil {
		config.Forward = func(ctx context.Context, leader Peer, p structs.Proposal) (structs.Result, error) {
			if m.cutOff.Load() {
				return structs.Result{}, errCutOff
			}
			return c.submit(ctx, leader, p)
		}
	}
	return config
}

func (c *cluster) submit(ctx context.Context, leader Peer, p structs.Proposal) (structs.Result, error) {
	to := c.at(leader.Address)
	if to.cutOff.Load() || to.server.Load() == nil {
		return structs.Result{}, errCutOff
	}
	return to.server.Load().Submit(ctx, p)
}

func (c *cluster) start(m *member) *Server {
	c.t.Helper()
	m.server.Store(openServer(c.t, c.configOf(m)))
	return m.server.Load()
}

func (c *cluster) at(address string) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.Address == address })]
}

func (c *cluster) others(except *member) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m == except })
}

// leader waits until one of the candidates, by default all members, leads.
func (c *cluster) leader(candidates ...*member) *member {
	c.t.Helper()
	if len(candidates) == 0 {
		candidates = c.members
	}
	ctx, cancel := context.WithCancel(bounded(c.t))
	var waiting sync.WaitGroup
	var found atomic.Pointer[member]
	for _, m := range candidates {
		waiting.Go(func() {
			_ = m.server.Load().Lead(ctx, func(context.Context, structs.Term) {
				found.Store(m)
				cancel()
			})
		})
	}
	waiting.Wait()
	cancel()
	if found.Load() == nil {
		c.t.Fatal("no leader was elected")
	}
	return found.Load()
}

// onLeader repeats a call while leadership moves, as it may on a busy machine.
func (c *cluster) onLeader(call func(*Server) error, candidates ...*member) error {
	c.t.Helper()
	for {
		err := call(c.leader(candidates...).server.Load())
		if !errors.Is(err, structs.ErrNotLeader) && !errors.Is(err, structs.ErrUnknownResult) {
			return err
		}
	}
}

type testStream struct {
	cluster *cluster
	member  *member
	closed  chan struct{}
}

func (s *testStream) Addr() net.Addr { return s.member.listener.Addr() }

func (s *testStream) Close() error {
	close(s.closed)
	return nil
}

func (s *testStream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.member.accepted:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *testStream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	to := s.cluster.at(string(address))
	conn, err := net.DialTimeout("tcp", to.Address, timeout)
	if err != nil {
		return nil, err
	}
	return cuttableConn{conn, s.member, to}, nil
}

type cuttableConn struct {
	net.Conn
	from, to *member
}

func (c cuttableConn) Write(data []byte) (int, error) {
	if c.from.cutOff.Load() || c.to.cutOff.Load() {
		return 0, errCutOff
	}
	return c.Conn.Write(data)
}
