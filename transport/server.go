package transport

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/raftfsm/replica"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Backend is the replica that a [Server] answers for. It must be safe for
// concurrent use. Unless it leads, the methods that take a context must fail with
// [structs.ErrNotLeader]. Those that [raftfsm.Server] has too mean the same here.
// If it also has a method like [raftfsm.Server.Keys], those keys seal the backups.
// It may also have the methods [raftfsm.Server.Health] and [csimanager.Auditor.Mend].
type Backend interface {
	Store() *state.Store
	Peers() []raftfsm.Peer
	Self() raftfsm.Peer
	// Leading reports whether this replica leads, and since when.
	Leading() (since time.Time, leads bool)

	Submit(context.Context, structs.Proposal) (structs.Result, error)
	Read(context.Context) (*state.Snapshot, error)
	AddServer(context.Context, raftfsm.Peer) error
	RemoveServer(context.Context, raftfsm.ServerID) error
	PlaceAll(context.Context, []structs.Request, scheduler.Options) ([]scheduler.Outcome, error)
	Audit(context.Context) ([]csimanager.Finding, error)
}

// ServerConfig configures a [Server]. It needs a Listener, and a Backend or a Proposer.
type ServerConfig struct {
	Listener *Listener
	Backend  Backend
	// Proposer stands in for Backend where the orchestrator has its own log. Call [Server.Lead]
	// whenever this replica becomes the leader, and give clients the addresses of all servers.
	Proposer *replica.Proposer
	// ControllerNodes, unless empty, lists the only nodes that may serve controller
	// calls. Those calls carry the secrets of volumes that other nodes use.
	ControllerNodes []structs.NodeID
	// Problems, if set, adds to those that the state and the server know of; see
	// [Client.Problems].
	Problems func() []structs.Problem
	// Placer is the one whose waiters and refusals a query shows. With a Proposer, it defaults
	// to the one that serves clients.
	Placer *scheduler.Placer
}

// Server answers the calls of clients, and is the leader's way to the nodes that
// attend it. It is safe for concurrent use.
type Server struct {
	backend         Backend
	controllerNodes []structs.NodeID
	views           csimanager.Link
	agents          *agentRegistry
	certificates    *certificateRegistry
	otherProblems   func() []structs.Problem
	queries         *query.Service
	ownQueries      *query.Service

	grpc    []*grpc.Server
	running sync.WaitGroup
}

// A node's calls beyond this wait their turn.
const maxNodeCalls = 256

// Serve answers calls on the listener until the server is closed.
func Serve(config ServerConfig) *Server {
	s := &Server{backend: config.Backend, controllerNodes: slices.Clone(config.ControllerNodes), otherProblems: config.Problems}
	if s.backend == nil {
		s.backend = newOwnLog(config.Proposer, s)
	}
	s.views, s.agents = csimanager.NewLink(s.backend.Store(), nil), newAgentRegistry(s.backend.Store())
	queries := s.queryConfig(config.Placer)
	s.queries = query.NewService(queries)
	queries.Read = nil
	s.ownQueries = query.NewService(queries)
	l := config.Listener
	s.certificates = startCertificateRegistry(l, s.backend)
	s.serve(l.trusted, grpc.MaxRecvMsgSize(l.config.Limits.MessageBytes))
	s.serve(l.nodes, grpc.MaxRecvMsgSize(l.config.Limits.NodeMessageBytes), grpc.MaxConcurrentStreams(maxNodeCalls))
	return s
}

func (s *Server) serve(q *connQueue, options ...grpc.ServerOption) {
	server := grpc.NewServer(append(options,
		grpc.ForceServerCodec(codec{}), grpc.WaitForHandlers(true), grpc.MaxHeaderListSize(16<<10), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}))...)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName,
		Methods: []grpc.MethodDesc{
			pingCall.serve(s.ping, RoleOperator, RoleReader, RoleNode),
			submitCall.serve(s.submit, RoleOperator, RoleNode),
			nodeViewCall.serve(s.nodeView, RoleNode),
			readIndexCall.serve(s.readIndex, RoleOperator, RoleReader),
			eventsCall.serve(s.events, RoleOperator, RoleReader),
			auditCall.serve(s.audit, RoleOperator),
			mendCall.serve(s.mend, RoleOperator),
			silentNodesCall.serve(s.silentNodes, RoleOperator, RoleReader),
			problemsCall.serve(s.problems, RoleOperator, RoleReader),
			queryCall.serve(s.query, RoleOperator, RoleReader),
			membersCall.serve(s.members, RoleOperator, RoleReader),
			memberHealthCall.serve(s.memberHealth, RoleOperator, RoleReader),
			addMemberCall.serve(s.addMember, RoleOperator),
			removeMemberCall.serve(s.removeMember, RoleOperator),
			revocationsCall.serve(s.certificates.listRevocations, RoleOperator, RoleReader),
			certificatesCall.serve(s.certificates.list, RoleOperator, RoleReader),
		},
		Streams: []grpc.StreamDesc{
			placeStream.serve(s.place, RoleOperator),
			backupStream.serve(s.backup, RoleOperator),
			attendStream.serve(s.attend, RoleNode),
		},
	}, nil)
	s.grpc = append(s.grpc, server)
	s.running.Go(func() { _ = server.Serve(q) }) // A queue fails only by being closed.
}

// Close ends all calls and their connections. It may be called again.
func (s *Server) Close() {
	for _, server := range s.grpc {
		server.Stop()
	}
	s.running.Wait()
	s.certificates.close()
}

func (s *Server) ping(_ context.Context, from caller, nodes []structs.NodeID) (pong, error) {
	from.noteCredentials()
	if from.Role == RoleNode {
		nodes = append(nodes, structs.NodeID(from.Name))
	}
	for _, node := range nodes {
		if err := mayActAs(from.Identity, node); err != nil {
			return pong{}, err
		}
		s.agents.hear(node, from)
	}
	snapshot := s.backend.Store().Snapshot()
	answer := pong{Index: snapshot.Index(), Supports: structs.NewestLevel(), Cluster: snapshot.Cluster(), Epoch: snapshot.Epoch()}
	_, answer.Leads = s.backend.Leading()
	for _, peer := range s.backend.Peers() {
		answer.Servers = append(answer.Servers, peer.Address)
	}
	return answer, nil
}

func (s *Server) submit(ctx context.Context, from caller, data []byte) (structs.Result, error) {
	proposal, err := wire.DecodeProposal(data)
	if err != nil {
		return structs.Result{}, structs.Errorf(structs.ErrInvalid, "the server can't read the command: %v", err)
	}
	snapshot := s.backend.Store().Snapshot()
	void, err := authorize(from.Identity, snapshot, proposal.Command)
	if void {
		// Only the latest state can tell that the claim is gone, and not just new.
		if snapshot, err = s.backend.Read(ctx); err == nil {
			void, err = authorize(from.Identity, snapshot, proposal.Command)
		}
	}
	if err != nil {
		return structs.Result{}, err
	}
	if steps, ok := proposal.Command.(*structs.ReportSteps); ok && void {
		return s.submitSteps(ctx, from, snapshot, proposal, steps)
	}
	if void {
		_, err = snapshot.With(proposal.Command)
		return structs.Result{Index: snapshot.Index(), Error: replyOf(none{}, err).Error}, nil
	}
	if err := s.checkAgent(ctx, from, proposal.Command); err != nil {
		return structs.Result{}, err
	}
	if report, ok := proposal.Command.(*structs.ReportNodes); ok {
		for i := range report.Nodes {
			s.dropControllers(&report.Nodes[i])
		}
	}
	proposal.Time = structs.TimestampOf(time.Now())
	if revoke, ok := proposal.Command.(*structs.Revoke); ok {
		return s.certificates.revoke(ctx, from, revoke, proposal)
	}
	return s.backend.Submit(ctx, proposal)
}

func (s *Server) nodeView(ctx context.Context, from caller, r viewRequest) (*structs.NodeView, error) {
	err := mayActAs(from.Identity, r.Node)
	if err == nil && r.After == 0 {
		_, err = s.backend.Read(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s.views.NodeView(ctx, r.Node, r.Epoch, r.After)
}

func (s *Server) readIndex(ctx context.Context, _ caller, _ none) (structs.Index, error) {
	snapshot, err := s.backend.Read(ctx)
	if err != nil {
		return 0, err
	}
	return snapshot.Index(), nil
}

func (s *Server) events(ctx context.Context, _ caller, after structs.Index) (events []structs.Event, err error) {
	_, waitErr := s.backend.Store().WaitFor(ctx, func(snapshot *state.Snapshot) bool {
		events, err = snapshot.Events(after)
		return err != nil || len(events) > 0
	}, state.AnyTopic())
	if waitErr != nil {
		return nil, waitErr
	}
	return events, err
}

func (s *Server) audit(ctx context.Context, _ caller, _ none) ([]csimanager.Finding, error) {
	return s.backend.Audit(ctx)
}

func (s *Server) problems(ctx context.Context, _ caller, _ none) ([]structs.Problem, error) {
	snapshot, err := s.backend.Read(ctx)
	if err != nil {
		return nil, err
	}
	return append(snapshot.Problems(), s.leaderProblems()...), nil
}

// leaderProblems returns those that the state doesn't know of.
func (s *Server) leaderProblems() []structs.Problem {
	problems := append(s.agents.problems(), s.certificates.problems(s.backend.Store().Snapshot())...)
	if s.otherProblems != nil {
		problems = append(problems, s.otherProblems()...)
	}
	return problems
}
