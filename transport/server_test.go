package transport

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// rig is a raft server of one behind a listener. Node n1 holds claim "a" on volume
// "va", and n2 holds "b" on "vb". Each volume's secret is "secret of" its ID.
type rig struct {
	*raftfsm.Server
	*scheduler.Placer
	t        *testing.T
	elected  time.Time
	security map[Identity]Security
	listener *Listener
	server   *Server
	// lose is the number of commands yet to be applied without an answer.
	lose atomic.Int32
}

func (r *rig) Leading() (time.Time, bool) { return r.elected, true }

func (r *rig) Audit(ctx context.Context) ([]csimanager.Finding, error) {
	return csimanager.Audit(ctx, csimanager.AuditConfig{Store: r.Store(), Journal: r.server.ReadJournal})
}

func (r *rig) Submit(ctx context.Context, proposal structs.Proposal) (structs.Result, error) {
	result, err := r.Server.Submit(ctx, proposal)
	if r.lose.Add(-1) >= 0 {
		return structs.Result{}, structs.Errorf(structs.ErrUnknownResult, "lost")
	}
	return result, err
}

func newRig(t *testing.T, limits Limits, controllers ...structs.NodeID) *rig {
	return newRigWith(t, trial(t), limits, controllers...)
}

func newRigWith(t *testing.T, security map[Identity]Security, limits Limits, controllers ...structs.NodeID) *rig {
	t.Parallel()
	r := &rig{t: t, security: security, elected: time.Now()}
	r.listener = listen(t, r.security[aServer], limits)
	r.Server = must(raftfsm.Open(t.Context(), raftfsm.Config{
		Dir: t.TempDir(), ID: "s1", Stream: r.listener.Raft(), Bootstrap: []raftfsm.Peer{{ID: "s1", Address: r.listener.Address()}},
	}))
	r.Placer = scheduler.NewPlacer(r.Store(), r.Server)
	r.server = Serve(ServerConfig{Listener: r.listener, Backend: r, ControllerNodes: controllers})
	t.Cleanup(func() { r.server.Close(); _ = r.Close() })

	for node, owner := range map[structs.NodeID]string{"n1": "a", "n2": "b"} {
		volume := structs.VolumeSpec{
			ID: structs.VolumeID("v" + owner), Plugin: "p", ExternalID: structs.ExternalID(owner),
			Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
			Secrets:      structs.Secrets{Inline: map[string]structs.Secret{"key": structs.NewSecret("secret of v" + owner)}},
		}
		must(r.Propose(t.Context(), report(node)))
		must(r.Place(t.Context(), structs.Request{
			Owner: structs.Owner{ID: structs.OwnerID(owner)}, Node: node, Volumes: []structs.VolumeRequest{{Source: volume.ID, Template: &volume}},
		}, scheduler.Options{}))
	}
	return r
}

func report(nodes ...structs.NodeID) *structs.ReportNodes {
	command := &structs.ReportNodes{}
	for _, node := range nodes {
		command.Nodes = append(command.Nodes, structs.NodeReport{
			ID: node, Plugins: []structs.PluginReport{{ID: "p", Healthy: true, Features: structs.FeatureController}},
		})
	}
	return command
}

func (r *rig) client(who Identity) *Client {
	c := must(NewClient(ClientConfig{Addresses: []string{r.listener.Address()}, Security: r.security[who], Patience: time.Minute}))
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (r *rig) commandsOf(node structs.NodeID) []structs.Command {
	view := r.Store().Snapshot().NodeView(node)
	claim, attachment := view.Claims[0].Ref(), view.Attachments[0].Ref()
	failure := structs.Failure{Code: structs.CodePluginError}
	return []structs.Command{
		report(node), &structs.Rejoin{Node: node},
		&structs.BeginPublish{Claim: claim}, &structs.FinishPublish{Claim: claim}, &structs.FailClaim{Claim: claim, Failure: failure},
		&structs.FinishUnpublish{Claim: claim}, &structs.FinishUnstage{Attachment: attachment}, &structs.FinishNodeExpand{Attachment: attachment},
		&structs.FailAttachment{Attachment: attachment, State: structs.AttachmentAttached, Failure: failure},
		&structs.ReportHealth{Node: node}, stepsOf(&structs.FinishPublish{Claim: claim}, nil),
	}
}

func TestNodeActsForItselfAlone(t *testing.T) {
	r := newRig(t, Limits{})
	n1 := r.client(node1)
	own := r.commandsOf("n1")
	for _, command := range own {
		if _, err := n1.Propose(t.Context(), command); err != nil {
			t.Errorf("its own %T: %v", command, err)
		}
	}
	denied := append(r.commandsOf("n2"), report("n1", "n2"), &structs.ReportHealth{},
		&structs.FailAttachment{Attachment: r.Store().Snapshot().NodeView("n1").Attachments[0].Ref(), State: structs.AttachmentDetaching})
	for name, command := range wire.Commands() {
		if !slices.ContainsFunc(own, func(c structs.Command) bool { return wire.NameOf(c) == name }) {
			denied = append(denied, command)
		}
	}
	before := r.Store().Snapshot().Index()
	for _, command := range denied {
		if _, err := n1.Propose(t.Context(), command); !errors.Is(err, structs.ErrDenied) {
			t.Errorf("%T: %v", command, err)
		}
	}
	if after := r.Store().Snapshot().Index(); after != before {
		t.Errorf("%d denied commands reached the log", after-before)
	}
}

func TestNodeMovesOnlyItsOwnClaimsInAndOut(t *testing.T) {
	r := newRig(t, Limits{})
	n1, theirs := r.client(node1), r.Store().Snapshot().NodeView("n2").Claims[0]
	for node, want := range map[structs.NodeID]error{"n1": structs.ErrStale, "n2": structs.ErrDenied} {
		of := structs.OwnerClaims{Node: node, Agent: "any", Claims: []structs.ClaimRef{theirs.Ref()}}
		for _, command := range []structs.Command{
			&structs.BeginAdopt{Of: of}, &structs.FinishAdopt{Of: of}, &structs.HandBack{Of: of, Paths: make([]structs.MountPaths, 1)},
		} {
			if _, err := n1.Propose(t.Context(), command); !errors.Is(err, want) {
				t.Errorf("%T as %s: got %v, want %v", command, node, err, want)
			}
		}
	}
}

func TestNodesCommandAboutAnUnknownClaimStaysOutOfTheLog(t *testing.T) {
	r := newRig(t, Limits{})
	n1, guess := r.client(node1), r.Store().Snapshot().NodeView("n2").Claims[0].Ref()
	guess.Generation += 100
	r.lose.Store(1)
	if _, err := n1.Propose(t.Context(), &structs.BeginPublish{Claim: guess}); !errors.Is(err, structs.ErrStale) {
		t.Errorf("to begin gave %v", err)
	}
	if _, err := n1.Propose(t.Context(), &structs.FinishUnpublish{Claim: guess}); err != nil {
		t.Errorf("to finish what is gone gave %v", err)
	}
	if r.lose.Load() != 1 {
		t.Error("the command was submitted")
	}
}

func TestOperatorCannotSpeakForANodeOrAPlugin(t *testing.T) {
	r := newRig(t, Limits{})
	operator := r.client(anOperator)
	for name, command := range wire.Commands() {
		reports := slices.ContainsFunc([]string{"begin", "finish", "fail", "rejoin", "mark", "retry", "room", "health", "hand-back", "expire", "steps"}, func(word string) bool {
			return strings.Contains(strings.ToLower(string(name)), word)
		}) || name == wire.NameOf(&structs.RaiseLevel{})
		if _, err := operator.Propose(t.Context(), command); errors.Is(err, structs.ErrDenied) != reports {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := operator.NodeView(t.Context(), "n1", 0, 0); !errors.Is(err, structs.ErrDenied) {
		t.Errorf("reading as a node: %v", err)
	}
}

func errorIn[T any](_ T, err error) error { return err }

func TestNodeSeesOnlyItsOwnSecrets(t *testing.T) {
	r := newRig(t, Limits{})
	ctx, n1 := t.Context(), r.client(node1)
	view := string(must(wire.Marshal(must(n1.NodeView(ctx, "n1", 0, 0)))))
	if !strings.Contains(view, "secret of va") || strings.Contains(view, "secret of vb") {
		t.Error("its view lacks its secret, or has the other's")
	}
	s := must(n1.session(ctx))
	for name, err := range map[string]error{
		"another's view":    errorIn(n1.NodeView(ctx, "n2", 0, 0)),
		"another's stream":  Agent{Node: "n2"}.attend(ctx, s),
		"another's ping":    errorIn(pingCall.invoke(ctx, s, []structs.NodeID{"n2"})),
		"a snapshot":        errorIn(n1.Snapshot(ctx)),
		"a backup":          n1.Backup(ctx, io.Discard),
		"events":            errorIn(eventsCall.read(ctx, n1, 0)),
		"a placement":       errorIn(n1.Place(ctx, structs.Request{Owner: structs.Owner{ID: "c"}})),
		"mending":           errorIn(n1.Mend(ctx, csimanager.MendOptions{})),
		"an audit":          errorIn(n1.Audit(ctx)),
		"the read index":    errorIn(n1.ReadIndex(ctx)),
		"silent nodes":      errorIn(n1.SilentNodes(ctx)),
		"members":           errorIn(n1.Members(ctx)),
		"adding a member":   n1.AddMember(ctx, raftfsm.Peer{}),
		"removing a member": n1.RemoveMember(ctx, "s1"),
	} {
		if !errors.Is(err, structs.ErrDenied) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if !r.server.LastHeard("n2").IsZero() || r.server.LastHeard("n1").IsZero() {
		t.Error("the wrong node was heard from")
	}
}

func TestOnlyListedNodesGetControllerCalls(t *testing.T) {
	r := newRig(t, Limits{}, "n1")
	for _, who := range []Identity{node1, node2} {
		c, node := r.client(who), structs.NodeID(who.Name)
		plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: node})
		defer plugins.Close()
		must(c.Attend(Agent{Node: node, Gate: csimanager.NewGate(plugins)}))
		must(c.Propose(t.Context(), report(node)))
		_, err := r.server.CallGate(t.Context(), node, &csimanager.GateCall{})
		controls := r.Store().Snapshot().Node(node).Node().Plugins[0].Features.Has(structs.FeatureController)
		if listed := who == node1; (err == nil) != listed || controls != listed {
			t.Errorf("%s: the call gave %v, and its report says controller: %v", who, err, controls)
		}
	}
}

func TestWrongCertificateFailsWithoutWaitingForALeader(t *testing.T) {
	r := newRig(t, Limits{})
	stranger := *trial(t)[anOperator].Credentials
	trusting := stranger
	trusting.authorities = r.security[aServer].Credentials.authorities
	for want, credentials := range map[string]*Credentials{"isn't trusted": &stranger, "refused our certificate": &trusting} {
		r.security[anOperator] = Security{Credentials: credentials}
		if _, err := r.client(anOperator).Members(t.Context()); !errors.Is(err, structs.ErrDenied) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOversizeMessageIsRefusedAndTheNextServed(t *testing.T) {
	r := newRig(t, Limits{MessageBytes: 64 << 10, NodeMessageBytes: 8 << 10})
	for _, c := range []struct {
		who  Identity
		size int
		want error
	}{{node1, 9 << 10, structs.ErrInvalid}, {node1, 7 << 10, nil}, {anOperator, 65 << 10, structs.ErrInvalid}, {anOperator, 63 << 10, nil}} {
		command := report("n1")
		command.Nodes[0].Plugins[0].Message = strings.Repeat("x", c.size)
		if _, err := r.client(c.who).Propose(t.Context(), command); !errors.Is(err, c.want) || errors.Is(err, structs.ErrUnknownResult) {
			t.Errorf("%d bytes from %s: %v", c.size, c.who, err)
		}
	}
	n1 := r.client(node1)
	if _, err := submitCall.read(t.Context(), n1, []byte("\xdd\xff\xff\xff\xffjunk")); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("junk gave %v", err)
	}
}

func TestRetriedCommandIsAppliedOnce(t *testing.T) {
	r := newRig(t, Limits{})
	before := r.Store().Snapshot().Index()
	r.lose.Store(2)
	index := must(r.client(anOperator).Propose(t.Context(), &structs.FenceNode{Node: "n1", Reason: structs.FenceOff}))
	fences := slices.DeleteFunc(slices.Clone(must(r.Store().Snapshot().Events(before))), func(e structs.Event) bool { return e.Kind != structs.EventFenced })
	if len(fences) != 1 || fences[0].Index != index || r.lose.Load() != -1 {
		t.Errorf("index %d, fences %+v, %d answers left to lose", index, fences, r.lose.Load())
	}
}

func TestNodeRequestSaysWhetherItMayHaveBeenSent(t *testing.T) {
	r := newRig(t, Limits{})
	r.elected = r.elected.Add(-time.Hour)
	if _, err := r.server.ReadJournal(t.Context(), "n1"); !errors.Is(err, structs.ErrNotFound) {
		t.Errorf("before the node attends: %v", err)
	}
	_, arrival := r.server.agents.find("n1")
	n1, release := r.client(node1), make(chan struct{})
	var closing sync.WaitGroup
	must(n1.Attend(Agent{Node: "n1", Journal: func() []csimanager.JournalEntry {
		closing.Go(func() { _ = n1.Close() })
		<-release
		return nil
	}}))
	<-arrival
	silent := must(r.client(anOperator).SilentNodes(t.Context()))
	if len(silent) != 1 || silent[0].Node != "n2" || silent[0].For < time.Hour {
		t.Errorf("silent nodes: %+v", silent)
	}
	if _, err := r.server.ReadJournal(t.Context(), "n1"); !errors.Is(err, structs.ErrUnknownResult) {
		t.Errorf("when the node goes away in the middle: %v", err)
	}
	close(release)
	closing.Wait()
}

func TestClientWithoutALeaderSaysWhatEachServerDid(t *testing.T) {
	r := newRig(t, Limits{})
	c := must(NewClient(ClientConfig{Addresses: []string{r.listener.Address()}, Security: r.security[anOperator], Patience: time.Second}))
	defer c.Close()
	r.server.Close()
	_, err := c.Propose(t.Context(), &structs.Release{})
	if !errors.Is(err, structs.ErrNotLeader) || errors.Is(err, structs.ErrUnknownResult) || !strings.Contains(err.Error(), r.listener.Address()) {
		t.Errorf("got %v", err)
	}
}
