package csimanager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/csiconn"
	"github.com/volclaim/volclaim/structs"
)

// Gates carries calls to the gates of nodes. It must be safe for concurrent use.
type Gates interface {
	// CallGate returns what [Gate.Call] returned on the node, and returns soon
	// after ctx ends. An error that is [structs.ErrNotFound] means that the call
	// was never sent; after any other, it may have been.
	CallGate(ctx context.Context, node structs.NodeID, call *GateCall) (GateReply, error)
}

// Gate lets controller calls in to the plugins of one machine. CSI has no fencing
// token, so the gate refuses a call from an older term than it has seen, or past its
// deadline. It is safe for concurrent use.
type Gate struct {
	plugins *Plugins
	disks   diskLocks

	mu   sync.Mutex
	rule control.Gate
}

// NewGate returns the gate for a machine's plugins. A machine must have only one.
func NewGate(plugins *Plugins) *Gate { return &Gate{plugins: plugins} }

// Call makes the call, unless it is refused. The reply says which.
func (g *Gate) Call(ctx context.Context, call *GateCall) GateReply {
	if call == nil || call.call.Op == "" {
		return GateReply{unsent(errors.New("the call reached the gate empty; its transport must use MarshalBinary"))}
	}
	return GateReply{g.call(ctx, &call.call)}
}

func (g *Gate) call(ctx context.Context, call *control.Call) control.Reply {
	if err := g.admit(call); err != nil {
		return unsent(err)
	}
	if !call.Op.Known() {
		return unsent(fmt.Errorf("node %q runs an older build, which doesn't know the call %.128q; upgrade it", g.plugins.cfg.Node, call.Op))
	}
	if call.Op == control.OpAnnounce {
		return control.Reply{Outcome: control.Done}
	}
	p, err := g.plugins.lookup(call.Plugin)
	if err != nil {
		return unsent(err)
	}
	info := p.last.Load().info
	if !info.Report.Features.Has(structs.FeatureController) {
		return unsent(structs.Errorf(structs.ErrNotFound, "plugin %q is no controller on node %q", call.Plugin, g.plugins.cfg.Node))
	}
	// A controller in this process has set the deadline already.
	if deadline, set := ctx.Deadline(); !set || deadline.After(call.Deadline.Time()) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, call.Deadline.Time())
		defer cancel()
	}
	ctx, unlock, err := g.lock(ctx, call)
	if err != nil {
		return unsent(err)
	}
	defer unlock()
	secrets, err := g.plugins.secrets(ctx, call.Secrets, call.Op.SecretUse())
	if err == nil || errors.Is(err, errSecretNotText) && call.Op.Undoes() {
		err = g.admit(call) // The lock or the secrets may have taken long.
	}
	if err != nil {
		return unsent(err)
	}
	if call.Mount.FSType == "" && p.cfg.DefaultFSType != "" {
		call = new(*call)
		call.Mount.FSType = p.cfg.DefaultFSType
	}
	return p.conn.Control(ctx, info, call, secrets)
}

// lock keeps a question about a volume's health apart from the core's calls, which know nothing of it.
func (g *Gate) lock(ctx context.Context, call *control.Call) (_ context.Context, unlock func(), err error) {
	disk := pluginDisk{call.Plugin, call.ExternalID}
	if call.Op == control.OpHealth || call.Op == control.OpGet {
		return g.disks.lockToRead(ctx, disk)
	}
	unlock, err = g.disks.share(ctx, disk)
	return ctx, unlock, err
}

func (g *Gate) admit(call *control.Call) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rule.Admit(call, time.Now())
}

func unsent(err error) control.Reply {
	return control.Reply{Outcome: control.Unsent, Message: csiconn.Shorten(err.Error())}
}

// LocalGates is the [Gates] of machines that share a process. The zero value is ready,
// and it is safe for concurrent use.
type LocalGates struct {
	byNode sync.Map
}

// Add adds a gate, in the place of any earlier one of its node.
func (l *LocalGates) Add(gate *Gate) { l.byNode.Store(gate.plugins.cfg.Node, gate) }

// Remove drops a node's gate.
func (l *LocalGates) Remove(node structs.NodeID) { l.byNode.Delete(node) }

// CallGate implements [Gates].
func (l *LocalGates) CallGate(ctx context.Context, node structs.NodeID, call *GateCall) (GateReply, error) {
	gate, ok := l.byNode.Load(node)
	if !ok {
		return GateReply{}, structs.Errorf(structs.ErrNotFound, "node %q has no gate in this process", node)
	}
	return gate.(*Gate).Call(ctx, call), nil
}
