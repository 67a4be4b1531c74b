package spec

import (
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// csiNode is a CSINode. It has only the keys of its plugins' topologies, whose values are
// labels of the Node of the same name.
type csiNode struct {
	plugins      []structs.PluginReport
	topologyKeys map[structs.PluginID][]string
}

func (l *loader) readCSINode(object syntax.Value) {
	id := structs.NodeID(readNamedMeta(object, "CSINode").name)
	node := csiNode{topologyKeys: map[structs.PluginID][]string{}}
	for _, v := range specOf(object, syntax.Keys{Read: "drivers"}).Get("drivers").Items() {
		v.Check(syntax.Keys{Read: "name nodeID topologyKeys allocatable"})
		count := v.Get("allocatable").Check(syntax.Keys{Read: "count"}).Get("count")
		plugin := structs.PluginReport{ID: structs.PluginID(v.Get("name").Text()), Healthy: true, MaxVolumes: count.Count(0)}
		if count.Present() && plugin.MaxVolumes == 0 {
			// In a report, 0 means no limit.
			plugin.Healthy, plugin.Message = false, "its CSINode allows no volume"
		}
		if nodeID := v.Get("nodeID"); nodeID.Text() != "" && nodeID.Text() != string(id) && !l.kube.skippedNodeID {
			l.kube.skippedNodeID = true
			nodeID.Warnf("each nodeID is skipped: a plugin that runs tells its own")
		}
		node.plugins, node.topologyKeys[plugin.ID] = append(node.plugins, plugin), v.Get("topologyKeys").Texts()
	}
	if l.valid(l.at(object), (&structs.NodeReport{ID: id, Plugins: node.plugins}).Validate()) {
		l.kube.csiNodes.add(l, l.at(object), "CSINode "+syntax.Quote(id), id, node)
	}
}

// readNodeLabels lets a faulty Node pass, since most have no CSINode among the files.
func (l *loader) readNodeLabels(object syntax.Value) {
	object.Try(func() {
		meta := object.Get("metadata")
		if l.kube.nodeLabels == nil {
			l.kube.nodeLabels, l.kube.firstNode = map[structs.NodeID]map[string]string{}, l.at(object)
		}
		l.kube.nodeLabels[structs.NodeID(meta.Get("name").Text())] = meta.StringMap("labels")
	})
}

func (l *loader) addCSINodes() {
	if l.kube.nodeLabels != nil && len(l.kube.csiNodes.keys) == 0 {
		l.warnf(l.kube.firstNode, "each Node is skipped: give its CSINode too, which says what plugins it runs")
	}
	for _, id := range l.kube.csiNodes.keys {
		declared := l.kube.csiNodes.byKey[id]
		report := structs.NodeReport{ID: id}
		for _, plugin := range declared.value.plugins {
			plugin.Topology = structs.Topology{}
			for _, key := range declared.value.topologyKeys[plugin.ID] {
				value, labelled := l.kube.nodeLabels[id][key]
				if plugin.Topology[key] = value; !labelled {
					l.warnf(declared.at, "node %s is taken to reach every volume of plugin %s; give its Node, with the label %s",
						syntax.Quote(id), syntax.Quote(plugin.ID), syntax.Quote(key))
					plugin.Topology, plugin.ReachesAll = nil, true
					break
				}
			}
			report.Plugins = append(report.Plugins, plugin)
		}
		l.bundle.CSINodes = append(l.bundle.CSINodes, report)
	}
}
