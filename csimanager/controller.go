package csimanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/steps"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// ControllerConfig describes a [Controller]. Store, Proposer and Gates are required.
type ControllerConfig struct {
	Store *state.Store
	// Proposer should fail on a server that doesn't lead, rather than forward.
	Proposer Proposer
	Gates    Gates

	// CallTimeout bounds each call to a plugin. The default is 2 minutes.
	CallTimeout time.Duration
	// Timeouts replace CallTimeout for some plugins and kinds of call. Give each server the same.
	Timeouts Timeouts
	// SettleTime is how long after its start a call may still take effect, so it
	// includes CallTimeout. The default is three times CallTimeout. For a call with a
	// longer timeout, it is longer by as much.
	SettleTime time.Duration
	// MinBackoff and MaxBackoff bound the wait before a retry. The defaults are
	// 100 ms and 1 minute.
	MinBackoff, MaxBackoff time.Duration
	// FinalBackoff is the longest wait before a call that has had a final failure is tried
	// again. The first is a thirtieth of it, or a second if that is longer.
	// The default is five times MaxBackoff, and at least a second.
	FinalBackoff time.Duration
	// CapacityInterval is the longest time between two questions to a plugin about
	// its free space. The default is 1 minute.
	CapacityInterval time.Duration
	// HealthInterval is the time between rounds of questions to a plugin about its volumes'
	// health. The default is 1 minute.
	HealthInterval time.Duration
	// MaxCalls bounds the calls about volumes in flight to one instance of a plugin.
	// The default is 256.
	MaxCalls int

	// FenceAfter, if set, fences a node that has allocations and has been silent for
	// that long. Its disks are then detached while it may still write to them. A pause
	// of the controller's own doesn't count, and while half of the nodes are silent, and
	// at least two, none is fenced; see [Controller.Problems].
	FenceAfter time.Duration
	// LastHeard says when a node was last known to be alive, or zero. FenceAfter
	// needs it. It must not block.
	LastHeard func(structs.NodeID) time.Time

	Logger hclog.Logger
	// Metrics gets gauges of the claims by state, and of the failing and the oldest steps.
	Metrics metrics.MetricSink
}

// Controller makes the controller calls that the state asks for. It runs on the leader.
type Controller struct {
	cfg ControllerConfig
	// running keeps the calls of two terms from overlapping.
	running sync.Mutex
	// outage is nil unless timed fences are stopped.
	outage atomic.Pointer[control.Outage]
}

// NewController checks the configuration. The controller does nothing until it runs.
func NewController(cfg ControllerConfig) (*Controller, error) {
	if cfg.Store == nil || cfg.Proposer == nil || cfg.Gates == nil {
		return nil, structs.Errorf(structs.ErrInvalid, "a controller needs a store, a proposer and gates")
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	if cfg.HealthInterval < 0 {
		return nil, structs.Errorf(structs.ErrInvalid, "the health interval is %v, and can't be negative", cfg.HealthInterval)
	}
	cfg.HealthInterval = cmp.Or(cfg.HealthInterval, defaultHealthInterval)
	cfg.Timeouts = slices.Clone(cfg.Timeouts)
	c := &Controller{cfg: cfg}
	if err := cmp.Or(c.rules(0).Validate(), cfg.Timeouts.Validate()); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Controller) rules(term structs.Term) control.Config {
	return control.Config{
		Term: term, Seed: rand.Uint64(), CallTimeout: c.cfg.CallTimeout, SettleTime: c.cfg.SettleTime,
		MinBackoff: c.cfg.MinBackoff, MaxBackoff: c.cfg.MaxBackoff, CapacityInterval: c.cfg.CapacityInterval,
		MaxCalls: c.cfg.MaxCalls, FenceAfter: c.cfg.FenceAfter, LastHeard: c.cfg.LastHeard, FinalBackoff: c.cfg.FinalBackoff,
		Timeout: func(plugin structs.PluginID, op control.Op) time.Duration {
			return c.cfg.Timeouts.of(plugin, CallKind(op))
		},
	}
}

// Run works as the leader of a term until ctx ends, which the host must bring about
// when it stops leading. It outlasts any failure of the log or the plugins, and
// returns once all that it started has ended. A later Run waits for that.
func (c *Controller) Run(ctx context.Context, term structs.Term) {
	c.running.Lock()
	defer c.running.Unlock()
	var workers sync.WaitGroup
	defer workers.Wait()
	defer c.outage.Store(nil)
	if c.cfg.Metrics != nil {
		workers.Go(func() { c.keepGauges(ctx) })
	}
	workers.Go(func() { c.watchHealth(ctx) })
	watch, changes := c.cfg.Store.Internal(private.Access{}).WatchWork()
	defer watch.Close()
	timer := time.NewTimer(0)
	defer timer.Stop()

	core, results := control.New(c.rules(term)), make(chan control.Result, 1024)
	deliver := func(result control.Result) {
		select {
		case results <- result:
		case <-ctx.Done():
		}
	}
	proposals := steps.NewQueue[control.ActionID]()
	workers.Go(func() {
		proposals.Run(ctx, c.cfg.Proposer.Propose, func(ended []steps.Step[control.ActionID]) {
			for _, step := range ended {
				c.logProposal(ctx, step.Command, step.Err)
				deliver(control.Result{ID: step.Of, Err: step.Err})
			}
		})
	})
	var finished []control.Result
	for ctx.Err() == nil {
		// One step serves all the results that arrived during the last. They are taken
		// first, so that the snapshot holds what they report.
		for range len(results) {
			finished = append(finished, <-results)
		}
		core.Note(changes()...)
		snapshot := c.cfg.Store.Snapshot()
		actions, wake := core.Step(snapshot, time.Now(), finished...)
		clear(finished)
		finished = finished[:0]
		c.noteOutage(core.Outage())
		for _, action := range actions {
			if steps.Fits(action.Command, snapshot.Level()) {
				proposals.Add(action.ID, action.Command)
			} else {
				workers.Go(func() { deliver(c.perform(ctx, action)) })
			}
		}
		if timer.Stop(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case <-ctx.Done():
		case <-watch.C:
		case result := <-results:
			finished = append(finished, result)
		case <-timer.C:
		}
	}
}

func (c *Controller) noteOutage(outage control.Outage) {
	if outage == (control.Outage{}) {
		c.outage.Store(nil)
	} else if c.outage.Swap(&outage) == nil {
		c.cfg.Logger.Error("timed fences are stopped, since many nodes are silent at once", "silent", outage.Silent, "nodes", outage.Nodes)
	}
}

// Problems lists what keeps a running controller from its work as a whole.
func (c *Controller) Problems() []structs.Problem {
	outage := c.outage.Load()
	if outage == nil {
		return nil
	}
	return []structs.Problem{{Kind: structs.ProblemFencesStopped, Message: fmt.Sprintf(
		"timed fences are stopped, since %d of %d nodes are silent at once; check the servers' network, and fence by hand each node that is really gone",
		outage.Silent, outage.Nodes)}}
}

func (c *Controller) perform(ctx context.Context, action control.Action) control.Result {
	result := control.Result{ID: action.ID}
	if call := action.Call; call != nil {
		result.Reply = callGate(ctx, c.cfg.Gates, action.Via, call)
		if result.Reply.Outcome != control.Done && ctx.Err() == nil {
			c.cfg.Logger.Warn("controller call failed", "call", call.Op, "plugin", call.Plugin, "via", action.Via,
				"volume", call.ExternalID, "node", call.Node, "error", structs.Failure{Message: result.Reply.Message}.Printable().Message)
		}
		return result
	}
	_, result.Err = c.cfg.Proposer.Propose(ctx, action.Command)
	c.logProposal(ctx, action.Command, result.Err)
	return result
}

func (c *Controller) logProposal(ctx context.Context, command structs.Command, err error) {
	if err != nil && !errors.Is(err, structs.ErrStale) && ctx.Err() == nil {
		c.cfg.Logger.Warn("proposal failed", "command", fmt.Sprintf("%T", command), "error", err)
	}
}

// callGate turns a transport's error into the outcome that it stands for.
func callGate(ctx context.Context, gates Gates, node structs.NodeID, call *control.Call) control.Reply {
	ctx, cancel := context.WithDeadline(ctx, call.Deadline.Time())
	defer cancel()
	switch reply, err := gates.CallGate(ctx, node, &GateCall{*call}); {
	case err == nil:
		return reply.reply
	case errors.Is(err, structs.ErrNotFound):
		return unsent(err)
	default:
		return control.Reply{Outcome: control.Unknown, Message: fmt.Sprintf("no answer from node %q: %v", node, err)}
	}
}
