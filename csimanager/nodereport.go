package csimanager

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// Report tells the servers of the node's plugins now. The node does so by itself
// whenever the state differs; call this to be sure that the next placement knows.
func (n *Node) Report(ctx context.Context) error {
	if n.ctx.Err() != nil {
		return n.closedError()
	}
	_, err := n.propose(ctx, &structs.ReportNodes{Nodes: []structs.NodeReport{n.cfg.Plugins.Report()}})
	return err
}

// keepReported compares with the view, not with the last report, so it also mends
// a restored state, or reports that arrived out of order.
func (n *Node) keepReported() {
	changed, stop := n.cfg.Plugins.watch()
	defer stop()
	retry := newLinkRetry()
	for {
		n.mu.Lock()
		view := n.view
		n.mu.Unlock()
		if view != nil && !stateHas(view.Node, n.cfg.Plugins.Report()) {
			err := n.Report(n.ctx)
			if err == nil {
				_, err = n.refresh(n.ctx, linkTimeout)
			}
			if err != nil && n.ctx.Err() == nil {
				n.cfg.Logger.Warn("the node can't report its plugins", "node", n.id, "error", err)
			}
			if !retry.pause(n.ctx) {
				return
			}
			continue
		}
		retry.Reset()
		select {
		case <-changed:
		case <-n.viewed:
		case <-n.ctx.Done():
			return
		}
	}
}

func stateHas(node *structs.Node, report structs.NodeReport) bool {
	return node != nil && !node.Removed && slices.EqualFunc(node.Plugins, report.Plugins, func(stored, own structs.PluginReport) bool {
		sameTopology := maps.Equal(stored.Topology, own.Topology)
		stored.Topology, own.Topology, own.Message = nil, nil, structs.Failure{Message: own.Message}.Printable().Message
		return sameTopology && reflect.DeepEqual(stored, own)
	})
}

// followPlugins probes the mounts when a plugin stops or starts, since a FUSE mount
// dies with its plugin and stays in the mount table.
func (n *Node) followPlugins() {
	changed, stop := n.cfg.Plugins.watch()
	defer stop()
	type run struct {
		plugin   *plugin
		restarts uint64
	}
	var last map[structs.PluginID]run
	for {
		healthy := make(map[structs.PluginID]run)
		for _, report := range n.cfg.Plugins.Report().Plugins {
			if p, err := n.cfg.Plugins.lookup(report.ID); err == nil && report.Healthy {
				healthy[report.ID] = run{p, p.restarts()}
			}
		}
		n.update(func() {
			for id, now := range healthy {
				if last[id] != now {
					n.core.PluginRestarted(id)
				}
			}
			if last != nil && !maps.Equal(last, healthy) {
				n.core.Recheck()
			}
		})
		last = healthy
		select {
		case <-changed:
		case <-n.ctx.Done():
			return
		}
	}
}
