package csimanager

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim/csimanager/internal/csiconn"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

// PluginsConfig describes a machine. Only Node is required.
type PluginsConfig struct {
	Node structs.NodeID
	// Secrets resolves the references in volumes' secrets.
	Secrets SecretResolver
	// ProbeInterval is the time between health checks; the default is 10 s. A lost
	// or restored connection is noticed at once.
	ProbeInterval time.Duration
	Logger        hclog.Logger
	// Metrics gets the latency and the errors of CSI calls.
	Metrics metrics.MetricSink
	// Trace is called as each CSI call ends, from many goroutines at once.
	Trace func(Trace)
}

// Trace describes one CSI call.
type Trace struct {
	Plugin structs.PluginID
	// Method is CSI's name for the call, such as "NodeStageVolume".
	Method string
	// Volume is empty for a call that is about none, such as a probe.
	Volume structs.ExternalID
	// Node is the node to attach to or detach from, and else the plugin's machine.
	Node     structs.NodeID
	ReadOnly bool
	// Code is gRPC's name for the result, such as "OK" or "Aborted".
	Code       string
	Start, End time.Time
}

const (
	defaultProbeInterval = 10 * time.Second
	probeTimeout         = 10 * time.Second
	// A plugin that is starting shouldn't have to wait a whole interval.
	unhealthyProbeInterval = time.Second
)

// Plugins holds the plugins of one machine, and follows their health. A [Node] and a
// [Gate] share it. It is safe for concurrent use.
type Plugins struct {
	cfg PluginsConfig

	mu       sync.Mutex
	byID     map[structs.PluginID]*plugin
	watchers map[chan struct{}]struct{}
	closed   bool
}

// NewPlugins returns an empty set, which must be closed.
func NewPlugins(cfg PluginsConfig) *Plugins {
	if cfg.ProbeInterval <= 0 {
		cfg.ProbeInterval = defaultProbeInterval
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	return &Plugins{cfg: cfg, byID: map[structs.PluginID]*plugin{}, watchers: map[chan struct{}]struct{}{}}
}

// Add probes a plugin and adds it. One that doesn't answer is added as unhealthy,
// since it may start later; [Plugins.Report] says why. An ID that is taken gives
// [structs.ErrConflict].
func (ps *Plugins) Add(ctx context.Context, cfg PluginConfig) error {
	if err := cfg.validate(ps.cfg.Node); err != nil {
		return err
	}
	cfg.Paths = slices.Clone(cfg.Paths)
	p := &plugin{cfg: cfg, stopped: make(chan struct{})}
	err := p.connect(csiconn.Config{Endpoint: cfg.Endpoint, Plugin: cfg.ID, Metrics: ps.cfg.Metrics, Trace: ps.tracer(cfg.ID)})
	if err != nil {
		return err
	}
	probing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	p.last.Store(p.probe(probing, csiconn.Info{}))

	ps.mu.Lock()
	defer ps.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case ps.closed:
		err = structs.Errorf(structs.ErrClosed, "the plugins of node %q are closed", ps.cfg.Node)
	case ps.byID[cfg.ID] != nil:
		err = structs.Errorf(structs.ErrConflict, "node %q has plugin %q already", ps.cfg.Node, cfg.ID)
	case len(ps.byID) >= limits.Plugins:
		err = structs.Errorf(structs.ErrInvalid, "node %q has its limit of %d plugins", ps.cfg.Node, limits.Plugins)
	}
	if err != nil {
		_ = p.disconnect()
		return err
	}
	following, stop := context.WithCancel(context.Background())
	p.stop, ps.byID[cfg.ID] = stop, p
	go ps.follow(following, p)
	ps.notifyLocked()
	return nil
}

// Remove drops a plugin, if it is there, and ends its calls. Its mounts stay, and
// can't be undone until it is added again, so drain the node first.
func (ps *Plugins) Remove(id structs.PluginID) error {
	ps.mu.Lock()
	p, closed := ps.byID[id], ps.closed
	delete(ps.byID, id)
	ps.notifyLocked()
	ps.mu.Unlock()
	if p == nil || closed {
		return nil
	}
	return p.close()
}

// Report returns what is known of the plugins now, in the order of their IDs. Its
// topologies must not be changed.
func (ps *Plugins) Report() structs.NodeReport {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	report := structs.NodeReport{ID: ps.cfg.Node}
	for _, p := range ps.byID {
		report.Plugins = append(report.Plugins, p.last.Load().report)
	}
	slices.SortFunc(report.Plugins, func(a, b structs.PluginReport) int { return cmp.Compare(a.ID, b.ID) })
	return report
}

// Close ends all connections. The plugins themselves go on running, so the report
// stays as it was.
func (ps *Plugins) Close() error {
	ps.mu.Lock()
	var open []*plugin
	if !ps.closed {
		open, ps.closed = slices.Collect(maps.Values(ps.byID)), true
	}
	ps.mu.Unlock()
	var errs []error
	for _, p := range open {
		errs = append(errs, p.close())
	}
	return errors.Join(errs...)
}

func (ps *Plugins) lookup(id structs.PluginID) (*plugin, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byID[id]; p != nil {
		return p, nil
	}
	return nil, structs.Errorf(structs.ErrNotFound, "node %q doesn't run plugin %q", ps.cfg.Node, id)
}

// watch returns a channel that gets a value when the report has changed or a
// plugin has restarted.
func (ps *Plugins) watch() (changed <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.watchers[signal] = struct{}{}
	return signal, func() {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		delete(ps.watchers, signal)
	}
}

func (ps *Plugins) notifyLocked() {
	for signal := range ps.watchers {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}

// follow probes a plugin until ctx ends.
func (ps *Plugins) follow(ctx context.Context, p *plugin) {
	defer close(p.stopped)
	ps.logHealth(p.last.Load())
	for {
		last, interval := p.last.Load(), ps.cfg.ProbeInterval
		if !last.info.Report.Healthy {
			interval = min(interval, unhealthyProbeInterval)
		}
		waiting, cancel := context.WithTimeout(ctx, interval)
		p.conn.AwaitChange(waiting, last.info)
		cancel()
		if ctx.Err() != nil {
			return
		}

		probing, cancel := context.WithTimeout(ctx, probeTimeout)
		next := p.probe(probing, last.info)
		cancel()
		if ctx.Err() != nil {
			return
		}
		p.last.Store(next)
		if next.report.Healthy != last.report.Healthy {
			ps.logHealth(next)
		}
		if next.info.Connection != last.info.Connection || !reflect.DeepEqual(next.report, last.report) {
			ps.mu.Lock()
			ps.notifyLocked()
			ps.mu.Unlock()
		}
	}
}

func (ps *Plugins) logHealth(p *probed) {
	if p.report.Healthy {
		ps.cfg.Logger.Debug("plugin is healthy", "plugin", p.report.ID, "name", hclog.Quote(p.info.Name), "version", hclog.Quote(p.info.Version))
	} else {
		ps.cfg.Logger.Warn("plugin is unhealthy", "plugin", p.report.ID, "error", p.report.Message)
	}
}

func (ps *Plugins) tracer(id structs.PluginID) func(csiconn.Trace) {
	if ps.cfg.Trace == nil {
		return nil
	}
	return func(t csiconn.Trace) {
		if t.Node == "" {
			t.Node = ps.cfg.Node
		}
		ps.cfg.Trace(Trace{
			Plugin: id, Method: t.Method, Volume: t.Volume, Node: t.Node, ReadOnly: t.ReadOnly,
			Code: t.Code.String(), Start: t.Start, End: t.End,
		})
	}
}
