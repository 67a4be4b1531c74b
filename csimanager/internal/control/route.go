package control

import (
	"fmt"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// instance is a plugin on one node. Without a node, it stands for any of the plugin's controllers.
type instance struct {
	plugin structs.PluginID
	node   structs.NodeID
}

// route says where a volume's controller calls go. The zero value is that of a
// plugin that has no controller.
type route struct {
	node     structs.NodeID
	features structs.Features
	// wait says why no controller can be reached now.
	wait string
	// nodeUnknown marks a volume of a node-local plugin that names no node. On the
	// wrong node, a delete would succeed and leave the disk.
	nodeUnknown bool
}

const (
	waitForController  = "no healthy controller of the plugin is running"
	waitForLocalPlugin = "the volume is node-local, and the plugin on its node is missing or unhealthy"
	waitForNodes       = "the state was restored, and a node of the plugin has yet to rejoin; start it, or turn it off and fence it as off"
)

func waitForUnhealthy(node structs.NodeID, report *structs.PluginReport) string {
	return fmt.Sprintf("the plugin's controller runs on node %q, and is unhealthy: %s", node, wording.Cause(report.Message))
}

// router keeps to one controller for each plugin, so that one process sees all the
// calls for a volume, and moves on when that one stops answering.
type router struct {
	state  *state.Snapshot
	chosen map[structs.PluginID]structs.NodeID
	// after is the node from which the search for a plugin's controller goes on.
	after map[structs.PluginID]structs.Generation
	// shared holds the routes that were found in this state.
	shared map[structs.PluginID]route
	// shifted means that a route may have changed since the last scan.
	shifted bool
}

func newRouter() router {
	return router{
		chosen: map[structs.PluginID]structs.NodeID{}, after: map[structs.PluginID]structs.Generation{},
		shared: map[structs.PluginID]route{},
	}
}

func (r *router) setState(s *state.Snapshot) {
	r.state = s
	clear(r.shared)
}

// avoid has the next search for a controller begin after the one that failed.
func (r *router) avoid(failed instance) {
	if node := r.state.Node(failed.node); node != nil && r.chosen[failed.plugin] == failed.node {
		r.after[failed.plugin] = node.Node().Generation
		delete(r.chosen, failed.plugin)
		delete(r.shared, failed.plugin)
		r.shifted = true
	}
}

func (r *router) route(wanted instance) route {
	// After a restore, a node that has yet to rejoin may use a disk that the backup shows as free.
	if r.state.Epoch() != 0 && r.state.Plugin(wanted.plugin).Awaited > 0 {
		return route{wait: waitForNodes}
	}
	if wanted.node == "" {
		return r.routeToAny(wanted.plugin)
	}
	var report *structs.PluginReport
	if node := r.state.Node(wanted.node); node != nil {
		report = node.Node().Plugin(wanted.plugin)
	}
	switch {
	case report == nil || !report.Healthy:
	case report.Features.Has(structs.FeatureController):
		return route{node: wanted.node, features: report.Features}
	case !report.Features.Has(structs.FeatureNeedsController):
		return route{}
	case !r.state.Plugin(wanted.plugin).Features.Has(structs.FeatureNodeLocal):
		// The volume is tied to a node, but a central controller manages it.
		return r.routeToAny(wanted.plugin)
	}
	if report != nil && !report.Healthy {
		return route{wait: waitForUnhealthy(wanted.node, report)}
	}
	return route{wait: waitForLocalPlugin}
}

func (r *router) routeToAny(id structs.PluginID) route {
	found, ok := r.shared[id]
	if !ok {
		found = r.search(r.state.Plugin(id))
		r.shared[id] = found
	}
	return found
}

func (r *router) search(plugin structs.Plugin) route {
	switch {
	case plugin.Features.Has(structs.FeatureNodeLocal):
		return route{nodeUnknown: true}
	case plugin.HealthyControllers > 0:
		node := r.choose(plugin.ID)
		return route{node: node.ID, features: node.Plugin(plugin.ID).Features}
	case plugin.Instances > 0 && plugin.Controllers == 0 && !plugin.Features.Has(structs.FeatureNeedsController):
		// An instance that has never answered reports no features either, so only a healthy
		// one shows that the plugin needs no controller.
		for node := range r.state.Nodes() {
			if report := node.Node().Plugin(plugin.ID); report != nil && report.Healthy {
				return route{}
			}
		}
	}
	if node := r.state.Internal(private.Access{}).UnhealthyController(plugin.ID); node != nil {
		return route{wait: waitForUnhealthy(node.ID, node.Plugin(plugin.ID))}
	}
	return route{wait: waitForController}
}

// choose returns one of a plugin's healthy controllers, of which there must be one.
func (r *router) choose(id structs.PluginID) *structs.Node {
	if facts := r.state.Node(r.chosen[id]); facts != nil && Controls(facts.Node(), id) {
		return facts.Node()
	}
	var next *structs.Node
	for facts := range r.state.Nodes() {
		switch node := facts.Node(); {
		case !Controls(node, id):
		case node.Generation > r.after[id]:
			r.chosen[id] = node.ID
			return node
		case next == nil:
			next = node
		}
	}
	r.chosen[id] = next.ID
	return next
}

// Controls reports whether a node runs a controller of the plugin that can be used.
func Controls(node *structs.Node, id structs.PluginID) bool {
	report := node.Plugin(id)
	return report != nil && report.Healthy && report.Features.Has(structs.FeatureController) && node.Fence == ""
}
