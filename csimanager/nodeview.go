package csimanager

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/volclaim/volclaim/structs"
)

const (
	// linkTimeout bounds a call to the servers that should return at once.
	linkTimeout = 30 * time.Second
	// refreshTimeout is the most that a silent server delays an adopted mount.
	refreshTimeout = time.Second
)

// linkRetry paces the calls of one loop to the servers.
type linkRetry struct{ backoff.ExponentialBackOff }

func newLinkRetry() *linkRetry {
	return &linkRetry{backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.25, MaxInterval: 5 * time.Second,
	}}
}

// pause reports false if ctx ends first.
func (r *linkRetry) pause(ctx context.Context) bool {
	select {
	case <-time.After(r.NextBackOff()):
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *Node) propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	ctx, cancel := n.bound(ctx, linkTimeout)
	defer cancel()
	return n.cfg.Link.Propose(ctx, command)
}

func (n *Node) followView() {
	retry := newLinkRetry()
	var last structs.NodeView
	for warned := false; ; {
		view, err := n.cfg.Link.NodeView(n.ctx, n.id, last.Epoch, last.Index)
		if n.ctx.Err() != nil {
			return
		}
		if err == nil {
			err = n.observe(view)
		}
		// At index 0 there is nothing to wait after, so an empty log is polled.
		if err == nil && (view.Epoch > last.Epoch || view.Index > last.Index) {
			last, warned = *view, false
			retry.Reset()
			runtime.Gosched() // On a busy machine, the next view then covers more commits.
			continue
		}
		if errors.Is(err, structs.ErrConflict) && n.ctx.Err() == nil {
			n.cfg.Logger.Error("the node refuses another cluster; its mounts stay as they are", "node", n.id, "error", err)
		} else if err != nil && !warned {
			n.cfg.Logger.Warn("the node can't read its state; its mounts stay as they are", "node", n.id, "error", err)
			warned = true
		}
		if !retry.pause(n.ctx) {
			return
		}
	}
}

// observe fails if the view is from another cluster, or if it is too old to act on and
// the node has no better one.
func (n *Node) observe(view *structs.NodeView) (err error) {
	n.update(func() {
		switch {
		case n.core.Observe(view):
			if n.view == nil || n.view.Node != view.Node || n.view.Level != view.Level || n.view.Epoch != view.Epoch {
				signal(n.viewed)
			}
			n.view = view
			// The next view tries again, and a full disk must not hold up an unmount.
			if err := n.identity.setHome(n.core.Home()); err != nil {
				n.cfg.Logger.Warn("the node can't store its cluster's ID", "node", n.id, "error", err)
			}
		case n.core.Foreign(view):
			err = structs.Errorf(structs.ErrConflict,
				"node %q belongs to cluster %s, and the server to another cluster, %s; correct the address, or to move the node remove %s",
				n.id, n.core.Home().Cluster, view.Cluster, n.identity.path)
		case n.view == nil:
			err = structs.Errorf(structs.ErrStale, "the server's state (epoch %d, index %d) is older than the journal", view.Epoch, view.Index)
		}
	})
	return err
}

// refresh reads the view now, and returns its index.
func (n *Node) refresh(ctx context.Context, timeout time.Duration) (structs.Index, error) {
	ctx, cancel := n.bound(ctx, timeout)
	defer cancel()
	view, err := n.cfg.Link.NodeView(ctx, n.id, 0, 0)
	if err != nil {
		return 0, err
	}
	return view.Index, n.observe(view)
}

// catchUp returns once the view has every command that was committed before. A
// server may lag, so only a command of the node's own can tell where the log ends.
func (n *Node) catchUp(ctx context.Context) error {
	for retry := newLinkRetry(); n.ctx.Err() == nil; {
		end, err := n.propose(ctx, &structs.ReportNodes{})
		// The view is read a few times for one barrier, or a steady lag would never pass it.
		for tries := 0; err == nil && tries < 5; tries++ {
			var index structs.Index
			if index, err = n.refresh(ctx, linkTimeout); err == nil && index >= end {
				return nil
			}
			retry.pause(ctx)
		}
		if n.ctx.Err() == nil && !retry.pause(ctx) {
			return context.Cause(ctx)
		}
	}
	return n.closedError()
}
