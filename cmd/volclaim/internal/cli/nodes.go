package cli

import (
	"maps"
	"slices"
	"strconv"

	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

const maxNodes = 1_000_000

// imaginedFeatures are those of a cloud disk's plugin. With an attach step and no
// controller at work, claims stay reserved, and so are free as soon as released.
const imaginedFeatures = structs.FeatureController | structs.FeatureCreate | structs.FeatureAttach | structs.FeatureAttachReadOnly

// universal is reported by each node that --nodes made, and so tells a later call
// which nodes are to run its plugins too. It is stored in data directories.
const universal structs.PluginID = localplugin.DefaultName

// imaginedNodes returns the nodes of a call without a cluster: those of a nodes
// file, of --nodes or of the last call on the data directory, else three.
func (in *input) imaginedNodes(files *spec.Bundle, s *state.Snapshot) []structs.NodeReport {
	if len(files.Nodes) > 0 {
		return withFeatures(files.Nodes)
	}
	plugins := universalPlugins(files, s)
	var nodes []structs.NodeReport
	if !in.nodesGiven {
		nodes = storedNodes(s, plugins)
	}
	if len(nodes) > 0 {
		return withFeatures(nodes)
	}
	for i := range in.nodes {
		nodes = append(nodes, structs.NodeReport{ID: structs.NodeID("node-" + strconv.Itoa(i+1)), Plugins: plugins})
	}
	return nodes
}

func storedNodes(s *state.Snapshot, universalPlugins []structs.PluginReport) []structs.NodeReport {
	var nodes []structs.NodeReport
	for facts := range s.Nodes() {
		node := facts.Node()
		report := structs.NodeReport{ID: node.ID, Plugins: node.Plugins}
		if p := node.Plugin(universal); p != nil && p.ReachesAll {
			report.Plugins = universalPlugins
		}
		nodes = append(nodes, report)
	}
	return nodes
}

func withFeatures(nodes []structs.NodeReport) []structs.NodeReport {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		nodes[i].Plugins = slices.Clone(nodes[i].Plugins)
		for j := range nodes[i].Plugins {
			nodes[i].Plugins[j].Features |= imaginedFeatures
		}
	}
	return nodes
}

func universalPlugins(files *spec.Bundle, s *state.Snapshot) []structs.PluginReport {
	ids := pluginsInUse(files, s)
	ids[universal] = true
	var plugins []structs.PluginReport
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		plugins = append(plugins, structs.PluginReport{ID: id, Healthy: true, Features: imaginedFeatures, ReachesAll: true})
	}
	return plugins
}

func pluginsInUse(files *spec.Bundle, s *state.Snapshot) map[structs.PluginID]bool {
	ids := make(map[structs.PluginID]bool)
	for _, c := range files.Classes {
		ids[c.Plugin] = true
	}
	for i := range files.Volumes {
		ids[files.Volumes[i].Plugin] = true
	}
	for c := range s.Classes() {
		ids[c.Plugin] = true
	}
	for v := range s.Volumes() {
		ids[v.Spec.Plugin] = true
	}
	for v := range s.VolumeSnapshots() {
		ids[v.Plugin] = true
	}
	delete(ids, "")
	return ids
}

func idsOf(nodes []structs.NodeReport) []structs.NodeID {
	ids := make([]structs.NodeID, len(nodes))
	for i := range nodes {
		ids[i] = nodes[i].ID
	}
	return ids
}

// retireOthers removes the nodes of earlier calls that aren't among these. Those
// that hold allocations must stay, and the filter keeps new ones off them.
func retireOthers(nodes []structs.NodeID, s *state.Snapshot) (removals []structs.Command, filter scheduler.Filter) {
	current := make(map[structs.NodeID]bool, len(nodes))
	for _, id := range nodes {
		current[id] = true
	}
	for facts := range s.Nodes() {
		switch id := facts.Node().ID; {
		case current[id]:
		case facts.Allocations() == 0:
			removals = append(removals, &structs.RemoveNode{Node: id})
		default:
			filter = func(r *structs.Request, node *structs.NodeFacts) bool {
				return current[node.Node().ID] || s.Allocation(r.Owner.ID) != nil
			}
		}
	}
	return removals, filter
}
