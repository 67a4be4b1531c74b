package csimanager

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// reportAgainAfter is the time between equal reports that the state hasn't taken as they
// were. Whatever kept it from that may end without a change to the node's own row.
const reportAgainAfter = 10 * time.Second

// Report tells the servers of the node's plugins now. The node does so by itself
// whenever the state differs; call this to be sure that the next placement knows.
// It fails with [structs.ErrConflict] if the node belongs to another agent.
func (n *Node) Report(ctx context.Context) error {
	if n.ctx.Err() != nil {
		return n.closedError()
	}
	view, report, err := n.currentReport()
	if view == nil {
		// Only a view tells whether these are the node's servers, and what they can read.
		if _, err := n.refresh(ctx, linkTimeout); err != nil {
			return err
		}
		_, report, err = n.currentReport()
	}
	if err == nil {
		_, err = n.propose(ctx, &structs.ReportNodes{Nodes: []structs.NodeReport{report}})
	}
	return err
}

func (n *Node) currentReport() (*structs.NodeView, structs.NodeReport, error) {
	plugins := n.cfg.Plugins.Report().Plugins
	n.mu.Lock()
	defer n.mu.Unlock()
	report, err := n.core.Report(plugins)
	return n.view, report, err
}

// answeredReport is a report that the servers have taken or refused, with the node's
// row from before. While neither changes, to repeat it at once would gain nothing.
type answeredReport struct {
	report structs.NodeReport
	row    *structs.Node
}

// keepReported compares with the view, not with the last report, so it also mends
// a restored state, or reports that arrived out of order. The first report goes out in
// any case, since it tells the link which agent it serves.
func (n *Node) keepReported() {
	changed, stop := n.cfg.Plugins.watch()
	defer stop()
	retry := newLinkRetry()
	var last *answeredReport
	var again <-chan time.Time
	for {
		view, report, _ := n.currentReport()
		if view != nil && (last == nil || !stateHas(view.Node, report)) {
			if next := (&answeredReport{report, view.Node}); again == nil || !reflect.DeepEqual(next, last) {
				if !n.sendReport() {
					if !retry.pause(n.ctx) {
						return
					}
					continue
				}
				last, again = next, time.After(reportAgainAfter)
			}
		}
		retry.Reset()
		select {
		case <-changed:
		case <-n.viewed:
		case <-again:
			again = nil
		case <-n.ctx.Done():
			return
		}
	}
}

// sendReport reports whether the servers have answered.
func (n *Node) sendReport() bool {
	switch err := n.Report(n.ctx); {
	case errors.Is(err, structs.ErrConflict):
		n.cfg.Logger.Error("this agent is refused, and mounts nothing", "node", n.id, "error", err)
	case err != nil:
		if n.ctx.Err() == nil {
			n.cfg.Logger.Warn("the node can't report its plugins", "node", n.id, "error", err)
		}
		return false
	}
	return true
}

func stateHas(node *structs.Node, report structs.NodeReport) bool {
	if node == nil || node.Removed || node.Agent != report.Agent || node.Level != report.Level {
		return false
	}
	return slices.EqualFunc(node.Plugins, report.Plugins, func(stored, own structs.PluginReport) bool {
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
		healthy, reports := make(map[structs.PluginID]run), n.cfg.Plugins.Report().Plugins
		for _, report := range reports {
			if p, err := n.cfg.Plugins.lookup(report.ID); err == nil && report.Healthy {
				healthy[report.ID] = run{p, p.restarts()}
			}
		}
		n.update(func() {
			n.noteFeatures(reports)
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

// noteFeatures leaves out the plugins whose node service has yet to say what it can do.
func (n *Node) noteFeatures(reports []structs.PluginReport) {
	for _, report := range reports {
		if report.Healthy && !report.Features.Has(structs.FeatureControllerOnly) {
			n.core.NoteFeatures(report.ID, report.Features)
		}
	}
}
