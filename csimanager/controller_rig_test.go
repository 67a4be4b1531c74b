//go:build linux

package csimanager_test

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// patience bounds a wait that only a broken controller makes long.
const patience = time.Minute

// controlRig is a store, and hosts that each run the local plugin behind a proxy.
// No node manager runs, so claims stay reserved and nothing is mounted.
type controlRig struct {
	t     *testing.T
	dir   string
	store *state.Store
	gates csimanager.LocalGates
	calls csifault.Recorder
	hosts map[structs.NodeID]*controlHost
	// host is the template for each host's configuration.
	host csimanager.PluginsConfig

	mu   sync.Mutex
	term structs.Term
}

type controlHost struct {
	*csifault.Proxy
	plugins *csimanager.Plugins
	server  *localplugin.Server
}

func newControlRig(t *testing.T) *controlRig {
	r := &controlRig{t: t, dir: mounttest.TempDir(t), store: state.NewStore(), hosts: map[structs.NodeID]*controlHost{}}
	t.Cleanup(func() {
		if err := r.store.Snapshot().CheckInvariants(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("calls:\n%s", &r.calls)
		}
	})
	return r
}

// Propose makes the rig a log whose entries carry the current term.
func (r *controlRig) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.store.Snapshot().Index()
	result := r.store.Apply(state.Entry{Index: seen + 1, Term: r.term, Proposal: structs.Proposal{
		ID: structs.RequestID(rand.Text()), Seen: seen, Time: structs.TimestampOf(time.Now()), Command: command,
	}})[0]
	return result.Index, result.Err()
}

func (r *controlRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *controlRig) do(command structs.Command) {
	r.t.Helper()
	_, err := r.Propose(context.Background(), command)
	r.must(err)
}

func (r *controlRig) listen(node structs.NodeID, cfg localplugin.Config) *localplugin.Server {
	r.t.Helper()
	cfg.Root, cfg.NodeID = filepath.Join(r.dir, "root"), "csi-"+string(node)
	server, err := localplugin.Listen(filepath.Join(r.dir, string(node)), cfg)
	r.must(err)
	r.t.Cleanup(func() { server.Close() })
	return server
}

// startHost starts a host with the plugin "disk", of which the state doesn't know yet.
func (r *controlRig) startHost(node structs.NodeID, cfg localplugin.Config) *controlHost {
	r.t.Helper()
	host := r.host
	host.Node = node
	h := &controlHost{server: r.listen(node, cfg), plugins: csimanager.NewPlugins(host)}
	h.Proxy = csifault.Start(r.t, h.server.Endpoint(), &r.calls)
	r.t.Cleanup(func() { h.plugins.Close() })
	r.must(h.plugins.Add(r.t.Context(), csimanager.PluginConfig{ID: "disk", Endpoint: h.Endpoint(), NodeLocal: cfg.NodeLocal}))
	r.gates.Add(csimanager.NewGate(h.plugins))
	r.hosts[node] = h
	return h
}

func (r *controlRig) addHost(node structs.NodeID, cfg localplugin.Config) *controlHost {
	r.t.Helper()
	h := r.startHost(node, cfg)
	r.do(&structs.ReportNodes{Nodes: []structs.NodeReport{h.plugins.Report()}})
	return h
}

// controller returns a controller of the rig for the next term.
func (r *controlRig) controller(cfg csimanager.ControllerConfig) (*csimanager.Controller, structs.Term) {
	if cfg.Store == nil {
		cfg.Store = r.store
	}
	if cfg.Proposer == nil {
		cfg.Proposer = r
	}
	if cfg.Gates == nil {
		cfg.Gates = &r.gates
	}
	controller, err := csimanager.NewController(cfg)
	r.must(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.term++
	return controller, r.term
}

// lead runs a controller in a new term until it is stopped.
func (r *controlRig) lead(cfg csimanager.ControllerConfig) (stop func()) {
	controller, term := r.controller(cfg)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx, term) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

func impatient() csimanager.ControllerConfig {
	return csimanager.ControllerConfig{MinBackoff: time.Millisecond, MaxBackoff: 10 * time.Millisecond, SettleTime: 10 * time.Millisecond}
}

func (r *controlRig) await(what string, done func(*state.Snapshot) bool) *state.Snapshot {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	s, err := r.store.WaitFor(ctx, done, state.AnyTopic())
	if err != nil {
		r.t.Fatalf("waiting until %s: %v", what, err)
	}
	return s
}

func (r *controlRig) settle() *state.Snapshot {
	r.t.Helper()
	return r.await("nothing is left to do", func(s *state.Snapshot) bool {
		return len(slices.Collect(s.UnsettledVolumes()))+len(slices.Collect(s.UnsettledAttachments()))+
			len(slices.Collect(s.UnsettledSnapshots()))+len(slices.Collect(s.Sweeps())) == 0
	})
}

func (r *controlRig) awaitVolumeFailure(id structs.VolumeID) *structs.Failure {
	r.t.Helper()
	s := r.await("the volume fails", func(s *state.Snapshot) bool { return s.Volume(diskKey(id)).Status.Failure != nil })
	return s.Volume(diskKey(id)).Status.Failure
}

func (r *controlRig) awaitAttachment(id structs.VolumeID, node structs.NodeID, done func(*structs.Attachment) bool) *structs.Attachment {
	r.t.Helper()
	key := structs.AttachmentKey{Volume: diskKey(id), Node: node}
	return r.await("the attachment changes", func(s *state.Snapshot) bool {
		return s.Attachment(key) != nil && done(s.Attachment(key))
	}).Attachment(key)
}

func isAttached(a *structs.Attachment) bool { return a.State == structs.AttachmentAttached }
func hasFailed(a *structs.Attachment) bool  { return a.Failure != nil }

func diskKey(id structs.VolumeID) structs.VolumeKey {
	return structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: id}
}

func diskSpec(id structs.VolumeID, mode structs.AccessMode) structs.VolumeSpec {
	return structs.VolumeSpec{
		ID: id, Plugin: "disk", Capacity: structs.CapacityRange{MinBytes: 1 << 20},
		Capabilities: []structs.Capability{{AccessMode: mode, AttachmentMode: structs.FileSystem}},
	}
}

func diskRequest(owner structs.OwnerID, id structs.VolumeID, node structs.NodeID) structs.Request {
	return structs.Request{Owner: structs.Owner{ID: owner}, Node: node, Volumes: []structs.VolumeRequest{{Source: id}}}
}

func (r *controlRig) register(specs ...structs.VolumeSpec) {
	r.t.Helper()
	r.do(&structs.RegisterVolumes{Volumes: specs})
}

// reserve doesn't wait for the volume to be created.
func (r *controlRig) reserve(owner structs.OwnerID, id structs.VolumeID, node structs.NodeID) {
	r.t.Helper()
	r.do(&structs.Reserve{Requests: []structs.Request{diskRequest(owner, id, node)}, Early: true})
}

func (r *controlRig) release(owners ...structs.OwnerID) {
	r.t.Helper()
	r.do(&structs.Release{Owners: owners})
}

// publish tells the state what a node manager would.
func (r *controlRig) publish(owner structs.OwnerID) *structs.Claim {
	r.t.Helper()
	claim := r.store.Snapshot().Placement(owner).Claims[0]
	r.awaitAttachment(claim.Volume.ID, claim.Node, isAttached)
	r.do(&structs.BeginPublish{Claim: claim.Ref()})
	r.do(&structs.FinishPublish{Claim: claim.Ref()})
	return claim
}

// stored lists a directory under the plugin's root.
func (r *controlRig) stored(dir string) []os.DirEntry {
	r.t.Helper()
	entries, err := os.ReadDir(filepath.Join(r.dir, "root", dir))
	r.must(err)
	return entries
}

func (r *controlRig) wantStored(volumes, snapshots int) {
	r.t.Helper()
	if v, s := len(r.stored("volumes")), len(r.stored("snapshots/volumes")); v != volumes || s != snapshots {
		r.t.Fatalf("the storage has %d volumes and %d snapshots, want %d and %d", v, s, volumes, snapshots)
	}
}

func (r *controlRig) audit() []csimanager.Finding {
	r.t.Helper()
	findings, err := csimanager.Audit(r.t.Context(), csimanager.AuditConfig{Store: r.store, Gates: &r.gates})
	r.must(err)
	return findings
}

// wantNoDrift checks that the storage agrees with the state.
func (r *controlRig) wantNoDrift() {
	r.t.Helper()
	if findings := r.audit(); len(findings) > 0 {
		r.t.Fatalf("the audit found %v", findings)
	}
}

type gatesFunc func(context.Context, structs.NodeID, *csimanager.GateCall) (csimanager.GateReply, error)

func (f gatesFunc) CallGate(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
	return f(ctx, node, call)
}

type controlProposer func(context.Context, structs.Command) (structs.Index, error)

func (f controlProposer) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	return f(ctx, command)
}

// timeOutAt returns gates that give up on the first call of an op once the hold has
// it, as if its deadline had passed.
func (r *controlRig) timeOutAt(op string, hold *csifault.Gate) csimanager.Gates {
	var first sync.Once
	return gatesFunc(func(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if string(call.Content().Op) == op {
			first.Do(func() {
				go func() {
					select {
					case <-hold.Reached():
						cancel()
					case <-ctx.Done():
					}
				}()
			})
		}
		return r.gates.CallGate(ctx, node, call)
	})
}
