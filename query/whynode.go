package query

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wording"
	"github.com/volclaim/volclaim/structs"
)

// This file follows what keeps a node or a plugin's controller from taking any step.

func (e *explainer) controllerOf(v *structs.Volume) Remedy {
	return firstRemedy(func() Remedy { return e.awaitedNodes(v.Spec.Plugin) }, func() Remedy {
		if e.state.Plugin(v.Spec.Plugin).Features.Has(structs.FeatureNodeLocal) {
			return e.controller(v.Spec.Plugin, v.Status.Node)
		}
		return e.controller(v.Spec.Plugin, "")
	})
}

// controller follows what keeps a plugin's controller calls from being made. Those of a
// node-local volume go to its node.
func (e *explainer) controller(id structs.PluginID, local structs.NodeID) Remedy {
	if n := e.node(local); n != nil {
		return firstRemedy(func() Remedy { return e.stoppedAgent(n, id) }, func() Remedy { return e.pluginOn(n, id) })
	}
	plugin := e.state.Plugin(id)
	if plugin.HealthyControllers > 0 {
		// The state has a node's last report for as long as the node is silent.
		var silent *structs.Node
		for n := range e.healthyNodes(id) {
			if n.Fence != "" || !n.Plugin(id).Features.Has(structs.FeatureController) {
				continue
			} else if e.silentSince(n.ID) == 0 {
				return Remedy{}
			}
			silent = cmp.Or(silent, n)
		}
		return e.stoppedAgent(silent, id)
	}
	needsNone := plugin.Controllers == 0 && !plugin.Features.Has(structs.FeatureNeedsController)
	if needsNone && e.pluginOf(id).HealthyInstances > 0 {
		return Remedy{}
	}
	if n := e.state.Internal(private.Access{}).UnhealthyController(id); n != nil {
		return e.pluginOn(n, id)
	}
	if plugin.Instances == 0 {
		e.because(0, nil, "no node runs plugin %q", id)
		return Remedy{Action: ActionStartPlugin, Text: fmt.Sprintf("start an agent with plugin %q", id), Plugin: id}
	}
	e.because(0, nil, "no agent runs the controller service of plugin %q", id)
	return Remedy{Action: ActionStartPlugin, Text: fmt.Sprintf("start an agent with the controller of plugin %q", id), Plugin: id}
}

// healthyNodes yields the nodes that report a plugin as healthy.
func (q *question) healthyNodes(plugin structs.PluginID) iter.Seq[*structs.Node] {
	return func(yield func(*structs.Node) bool) {
		for facts := range q.state.Nodes() {
			if report := facts.Node().Plugin(plugin); report != nil && report.Healthy && !yield(facts.Node()) {
				return
			}
		}
	}
}

// pluginOn follows a node's instance of a plugin.
func (e *explainer) pluginOn(n *structs.Node, id structs.PluginID) Remedy {
	switch report := n.Plugin(id); {
	case report == nil:
		e.because(0, nil, "node %q doesn't run plugin %q", n.ID, id)
		return Remedy{Action: ActionStartPlugin, Text: fmt.Sprintf("start the agent of node %q with plugin %q", n.ID, id), Node: n.ID, Plugin: id}
	case !report.Healthy:
		e.because(0, nil, "plugin %q is unhealthy on node %q: %s", id, n.ID, wording.Cause(report.Message))
		return Remedy{Action: ActionRepairPlugin, Text: fmt.Sprintf("repair or restart plugin %q on node %q", id, n.ID), Node: n.ID, Plugin: id}
	}
	return Remedy{}
}

// stoppedAgent follows a silent node that has only a plugin's controller to give. Fencing it wouldn't help.
func (e *explainer) stoppedAgent(n *structs.Node, plugin structs.PluginID) Remedy {
	if n == nil || e.silentSince(n.ID) == 0 {
		return Remedy{}
	}
	e.because(e.silentSince(n.ID), nil, "the controller of plugin %q is on node %q, which has been silent", plugin, n.ID)
	return Remedy{Action: ActionStartAgent, Text: fmt.Sprintf("start the agent of node %q", n.ID), Node: n.ID, Plugin: plugin}
}

// silentNode follows a node that can't confirm an unmount.
func (e *explainer) silentNode(n *structs.Node) Remedy {
	since := e.silentSince(n.ID)
	if since == 0 {
		return Remedy{}
	}
	e.because(since, nil, "node %q has been silent", n.ID)
	otherwise := ", or else start its agent"
	if p := causeOfSilence(e.leaderProblems(), n.ID); p != nil {
		e.because(0, nil, "%s", p.Message)
		otherwise = ""
	}
	// The state knows when a detach can't cut a node off, so it is asked and its rule isn't repeated.
	if _, err := e.state.With(&structs.FenceNode{Node: n.ID, Reason: structs.FenceOperator}); err != nil {
		return Remedy{Action: ActionFenceOff, Node: n.ID,
			Text: fmt.Sprintf("no detach can cut node %q off, so power it off and fence it as off%s", n.ID, otherwise)}
	}
	return Remedy{Action: ActionFence, Text: fmt.Sprintf("fence node %q if it is off%s", n.ID, otherwise), Node: n.ID}
}

// closedNode follows what keeps a node from taking claims.
func (e *explainer) closedNode(n *structs.Node) Remedy {
	switch e.stateOf(n) {
	case NodeAwaited:
		e.because(0, nil, "node %q has yet to rejoin after the restore", n.ID)
		return Remedy{Action: ActionFenceOff, Text: fmt.Sprintf("start the agent of node %q, or else power the machine off and fence it as off", n.ID), Node: n.ID}
	case NodeFenced:
		e.because(0, nil, "node %q is fenced", n.ID)
		return Remedy{Action: ActionStartAgent, Text: fmt.Sprintf("start the agent of node %q, which cleans up and rejoins", n.ID), Node: n.ID}
	case NodeSilent:
		return e.silentNode(n)
	case NodeDraining:
		e.because(0, nil, "node %q is draining", n.ID)
		return Remedy{Action: ActionEndDrain, Text: fmt.Sprintf("end the drain of node %q once its maintenance is over", n.ID), Node: n.ID}
	}
	return Remedy{}
}

// awaitedNodes follows the wait for a plugin's nodes after a restore.
func (e *explainer) awaitedNodes(plugin structs.PluginID) Remedy {
	count := e.state.Plugin(plugin).Awaited
	if count == 0 {
		return Remedy{}
	}
	for facts := range e.state.Nodes() {
		if n := facts.Node(); n.Awaited && n.Plugin(plugin) != nil {
			e.because(0, nil, "plugin %q is held back until %s rejoined", plugin, wording.Plural(count, "more node"))
			return e.closedNode(n)
		}
	}
	return Remedy{}
}
