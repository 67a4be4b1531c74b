package csimanager_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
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

// A site is a store, a controller and some hosts that share one local plugin's root.
type site struct {
	*testing.T
	ctx   context.Context
	dir   string
	store *state.Store
	gates csimanager.LocalGates
	calls csifault.Recorder
	hosts []*machine
}

// A machine runs a plugin behind a proxy, and a node.
type machine struct {
	*csimanager.Node
	site    *site
	id      structs.NodeID
	cfg     csimanager.NodeConfig
	storage localplugin.Config
	server  *localplugin.Server
	plugin  csimanager.PluginConfig
	proxy   *csifault.Proxy
	link    *faultyLink
	stops   chan string
	lost    chan *csimanager.MountError
}

func newSite(t *testing.T) *site {
	mounttest.Require(t)
	s := &site{T: t, dir: mounttest.TempDir(t), store: state.NewStore()}
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	controller, err := csimanager.NewController(csimanager.ControllerConfig{Store: s.store, Proposer: s.store, Gates: &s.gates})
	s.ok(err)
	var running sync.WaitGroup
	running.Go(func() { controller.Run(s.ctx, 0) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return s
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%v\ncalls:\n%s", err, &s.calls)
	}
}

// add starts a machine, after the options have changed its settings.
func (s *site) add(options ...func(*machine)) *machine {
	s.Helper()
	id := fmt.Sprintf("n%d", len(s.hosts)+1)
	m := &machine{
		site: s, id: structs.NodeID(id), link: &faultyLink{Link: csimanager.NewLink(s.store, s.store)},
		storage: localplugin.Config{Root: filepath.Join(s.dir, "storage"), NodeID: id},
		stops:   make(chan string, 100), lost: make(chan *csimanager.MountError, 100),
	}
	m.proxy = csifault.Start(s.T, m.socket(), &s.calls)
	m.plugin = csimanager.PluginConfig{ID: "local", Endpoint: m.proxy.Endpoint()}
	m.cfg = csimanager.NodeConfig{
		Dir: filepath.Join(s.dir, id), Link: m.link, Plugins: csimanager.NewPlugins(csimanager.PluginsConfig{Node: m.id}),
		Stop: func(_ context.Context, owner structs.OwnerID, why csimanager.StopReason) error {
			m.stops <- string(owner) + " " + string(why)
			return nil
		},
		Lost: func(_ context.Context, err *csimanager.MountError) { m.lost <- err },
	}
	s.Cleanup(func() { m.cfg.Plugins.Close() })
	for _, option := range options {
		option(m)
	}
	if m.storage.Root != "" {
		m.startPlugin()
	}
	s.ok(m.cfg.Plugins.Add(s.ctx, m.plugin))
	s.gates.Add(csimanager.NewGate(m.cfg.Plugins))
	m.start()
	m.awaitHealth(true)
	s.hosts = append(s.hosts, m)
	return m
}

func (m *machine) socket() string { return filepath.Join(m.site.dir, string(m.id)+".sock") }

func (m *machine) startPlugin() {
	server, err := localplugin.Listen(m.socket(), m.storage)
	m.site.ok(err)
	m.server = server
	m.site.Cleanup(func() { server.Close() })
}

func (m *machine) start() {
	m.site.Helper()
	node, err := csimanager.OpenNode(m.cfg)
	m.site.ok(err)
	m.Node = node
	m.site.Cleanup(func() { node.Close() })
}

func (m *machine) awaitHealth(healthy bool) {
	m.site.await(func(s *state.Snapshot) bool {
		node := s.NodeView(m.id).Node
		return node != nil && len(node.Plugins) == 1 && node.Plugins[0].Healthy == healthy
	})
}

func (s *site) do(command structs.Command) {
	s.Helper()
	_, err := s.store.Propose(s.ctx, command)
	s.ok(err)
}

func (s *site) await(done func(*state.Snapshot) bool) {
	s.Helper()
	_, err := s.store.WaitFor(s.ctx, done, state.AnyTopic())
	s.ok(err)
}

func defaultKey(id structs.VolumeID) structs.VolumeKey {
	return structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: id}
}

// create has the plugin make a volume.
func (s *site) create(id structs.VolumeID, mode structs.AccessMode, options ...func(*structs.VolumeSpec)) {
	s.Helper()
	spec := structs.VolumeSpec{
		ID: id, Plugin: "local", Capacity: structs.CapacityRange{MinBytes: 1 << 20},
		Capabilities: []structs.Capability{{AccessMode: mode, AttachmentMode: structs.FileSystem}},
	}
	for _, option := range options {
		option(&spec)
	}
	s.do(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}})
	s.await(func(now *state.Snapshot) bool { return now.Volume(defaultKey(id)).Status.State == structs.VolumeReady })
}

func (m *machine) request(owner structs.OwnerID, volumes ...structs.VolumeRequest) *structs.Reserve {
	return &structs.Reserve{Requests: []structs.Request{{Owner: structs.Owner{ID: owner}, Node: m.id, Volumes: volumes}}}
}

func (m *machine) place(owner structs.OwnerID, volume structs.VolumeID) {
	m.site.Helper()
	m.site.do(m.request(owner, structs.VolumeRequest{Source: volume}))
}

// path mounts an owner that has one claim.
func (m *machine) path(owner structs.OwnerID) string {
	m.site.Helper()
	mounts, err := m.Mount(m.site.ctx, owner)
	m.site.ok(err)
	return mounts[0].Path
}

func (m *machine) run(owner structs.OwnerID, volume structs.VolumeID) (path string) {
	m.site.Helper()
	m.place(owner, volume)
	return m.path(owner)
}

// mountLater returns the result of a Mount that runs in the background.
func (m *machine) mountLater(owner structs.OwnerID) <-chan error {
	result, node := make(chan error, 1), m.Node
	go func() {
		_, err := node.Mount(m.site.ctx, owner)
		result <- err
	}()
	return result
}

func received[T any](s *site, from <-chan T) (value T) {
	s.Helper()
	select {
	case value = <-from:
	case <-s.ctx.Done():
		s.ok(s.ctx.Err())
	}
	return value
}

func (s *site) write(dir, name string) {
	s.Helper()
	s.ok(os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
}

func (s *site) read(dir, name string) {
	s.Helper()
	if text, err := os.ReadFile(filepath.Join(dir, name)); string(text) != name {
		s.Errorf("%s in %s holds %q (%v)", name, dir, text, err)
	}
}

func (s *site) countCalls(method csifault.Method, want int) {
	s.Helper()
	if got := len(s.calls.Calls(method)); got != want {
		s.Errorf("%s was called %d times, want %d:\n%s", method, got, want, &s.calls)
	}
}

// empty releases everything, and waits until the nodes have let go.
func (s *site) empty() {
	s.Helper()
	s.do(&structs.ReleaseOrphans{AsOf: s.store.Snapshot().Index()})
	for _, m := range s.hosts {
		s.ok(m.WaitEmpty(s.ctx))
		mounttest.AssertNoMounts(s, m.cfg.Dir)
		if entries := m.Journal(); len(entries) > 0 {
			s.Errorf("the journal of %s still has %v", m.id, entries)
		}
	}
	for a := range s.store.Snapshot().Attachments() {
		s.Errorf("%v is still attached", a.Key())
	}
	s.ok(s.store.Snapshot().CheckInvariants())
}

// finish is empty, and also judges the calls and looks for directories.
func (s *site) finish() {
	s.Helper()
	s.empty()
	s.ok(s.calls.CheckUndone())
	if left, _ := filepath.Glob(filepath.Join(s.dir, "n*", "mounts", "*", "*")); len(left) > 0 {
		s.Errorf("directories are left behind: %q", left)
	}
}

// faultyLink can be cut, or have its commands intercepted.
type faultyLink struct {
	csimanager.Link
	mu        sync.Mutex
	cut       bool
	intercept func(ctx context.Context, command structs.Command, commit func() error) error
}

func (l *faultyLink) set(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *faultyLink) setCut(cut bool) { l.set(func() { l.cut = cut }) }

func (l *faultyLink) down() (err error) {
	l.set(func() {
		if l.cut {
			err = structs.Errorf(structs.ErrUnknownResult, "the link is cut")
		}
	})
	return err
}

func (l *faultyLink) Propose(ctx context.Context, command structs.Command) (index structs.Index, err error) {
	if err := l.down(); err != nil {
		return 0, err
	}
	commit := func() error {
		index, err = l.Link.Propose(ctx, command)
		return err
	}
	var intercept func(context.Context, structs.Command, func() error) error
	if l.set(func() { intercept = l.intercept }); intercept != nil {
		err = intercept(ctx, command, commit)
	} else {
		err = commit()
	}
	return index, err
}

func (l *faultyLink) NodeView(ctx context.Context, node structs.NodeID, epoch structs.Epoch, after structs.Index) (*structs.NodeView, error) {
	view, err := l.Link.NodeView(ctx, node, epoch, after)
	if down := l.down(); down != nil {
		return nil, down
	}
	return view, err
}
