package transport

import (
	"context"
	"strconv"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// A client describes itself in gRPC's metadata, which the first release ignores.
const (
	// levelKey has the newest level that the client's build supports.
	levelKey = "volclaim-level"
	// agentKey has a node's ID and its agent's, with a NUL between, once for each node.
	agentKey = "volclaim-agent-bin"
	// credentialsKey has an encoded credentialsReport.
	credentialsKey = "volclaim-credentials-bin"
)

// caller is the client that made a call.
type caller struct {
	Identity
	// conn tells apart the clients that have one identity.
	conn *conn
	said metadata.MD
}

func callerOf(ctx context.Context) caller {
	p, _ := peer.FromContext(ctx)
	conn := p.Addr.(peerAddress).conn
	said, _ := metadata.FromIncomingContext(ctx)
	return caller{conn.peer, conn, said}
}

func (c caller) level() structs.Level {
	said, _ := strconv.ParseUint(strings.Join(c.said[levelKey], ""), 10, 32) // What is no number counts as unsaid.
	return max(structs.Level(said), level.First)
}

// agent returns the ID of the caller's agent for a node, or "" if it has named none.
func (c caller) agent(node structs.NodeID) structs.AgentID {
	for _, pair := range c.said[agentKey] {
		if agent, found := strings.CutPrefix(pair, string(node)+"\x00"); found {
			return structs.AgentID(agent)
		}
	}
	return ""
}

// noteCredentials keeps what the caller says of its credentials with its connection.
func (c caller) noteCredentials() {
	report := new(credentialsReport)
	if said := c.said[credentialsKey]; c.conn.tls != nil && len(said) == 1 && wire.Unmarshal([]byte(said[0]), report) == nil {
		c.conn.tls.report.Store(report.clip())
	}
}

// introduce returns a context whose calls say what [caller] reads.
func (c *Client) introduce(ctx context.Context) context.Context {
	said := metadata.Pairs(levelKey, strconv.Itoa(int(structs.NewestLevel())))
	if credentials := c.config.Security.Credentials; credentials != nil {
		report, _ := wire.Marshal(credentials.report()) // Its types all encode.
		said.Append(credentialsKey, string(report))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for node, agent := range c.agents {
		if c.nodes[node] {
			said.Append(agentKey, string(node)+"\x00"+string(agent))
		}
	}
	return metadata.NewOutgoingContext(ctx, said)
}

// noteReport learns from an agent's report which machine and cluster the client serves.
// A node reports only to a cluster that it has accepted as its own.
func (c *Client) noteReport(s *session, command structs.Command) {
	report, ok := command.(*structs.ReportNodes)
	if !ok || len(report.Nodes) != 1 || report.Nodes[0].Agent == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	node := report.Nodes[0]
	if c.agents[node.ID] != node.Agent {
		c.agents[node.ID] = node.Agent
		s.pingSoon()
	}
	c.home = *s.last.Load()
}

// checkCluster keeps a client that serves a node away from the servers of any other
// cluster, which could otherwise call the node's plugins.
func (c *Client) checkCluster(answer pong) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if structs.Internal(private.Access{}).Continues(answer.Cluster, answer.Epoch, c.home.Cluster, c.home.Epoch) {
		return nil
	}
	return structs.Errorf(structs.ErrDenied, "it leads another cluster (%s) than the node's (%s)", answer.Cluster, c.home.Cluster)
}

// requireLevel keeps from a server what its build can't read. The first release would
// drop a request's unknown fields without a word.
func (s *session) requireLevel(commandOrRequests any) error {
	supports := s.supports()
	if need := level.Beyond(commandOrRequests, supports); need > 0 {
		return structs.Errorf(structs.ErrOutdated, "this needs level %d, and the leader, at %s, runs a build that supports only level %d",
			need, s.address, supports)
	}
	return nil
}

func (s *session) supports() structs.Level { return max(s.last.Load().Supports, level.First) }
