package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// One node's report must change nothing for the others. Two things in it could: a
// plugin's node ID that another node has, since a detach for either would then hit
// both, and the word that the plugin is node-local, which decides where all its
// controller calls go. A report that contradicts the other nodes' in either is stored
// as unhealthy. The node's other plugins go on working.

// csiNodeEntry finds the nodes that use a plugin's node ID: those that report it, and
// those that have it among their former IDs.
type csiNodeEntry struct {
	plugin structs.PluginID
	id     structs.CSINodeID
	node   structs.Generation
}

func csiNodeLess(a, b csiNodeEntry) bool {
	return cmp.Or(cmp.Compare(a.plugin, b.plugin), cmp.Compare(a.id, b.id), cmp.Compare(a.node, b.node)) < 0
}

func (t *txn) indexCSINodes(node *structs.Node, present bool) {
	for _, report := range node.Plugins {
		if id := csiNodeOf(node, report.ID); id != "" {
			keepIf(present, &t.csiNodes, t.txnID, csiNodeEntry{report.ID, id, node.Generation})
		}
	}
	for plugin, ids := range node.FormerIDs {
		for _, id := range ids {
			keepIf(present, &t.csiNodes, t.txnID, csiNodeEntry{plugin, id, node.Generation})
		}
	}
}

// usersOf returns the nodes that use a plugin's node ID, the first to report first.
func (s *Snapshot) usersOf(plugin structs.PluginID, id structs.CSINodeID) (users []*structs.Node) {
	for e := range itemsFrom(&s.csiNodes, csiNodeEntry{plugin: plugin, id: id}) {
		if e.plugin != plugin || e.id != id {
			break
		}
		users = append(users, s.nodeAt(e.node).Node())
	}
	return users
}

func (s *Snapshot) attachedUnder(node *structs.Node, plugin structs.PluginID, id structs.CSINodeID) bool {
	return slices.ContainsFunc(s.NodeView(node.ID).Attachments, func(a *structs.Attachment) bool { return a.Plugin == plugin && a.CSINode == id })
}

// attachesByID reports whether a plugin's node IDs must be unique. Each instance of a
// node-local plugin attaches only to its own node, whatever it calls that.
func attachesByID(features structs.Features) bool {
	return features.Has(structs.FeatureAttach) && !features.Has(structs.FeatureNodeLocal)
}

// conflictOf says how a node's new report on a plugin contradicts the other nodes, or
// returns "". old is nil for a new node. untilDetach means that the conflict ends once
// another node's disks have been detached.
func (t *txn) conflictOf(old, next *structs.Node, report *structs.PluginReport) (why string, untilDetach bool) {
	others := t.pluginEntry(report.ID)
	if old != nil && old.Plugin(report.ID) != nil {
		others.count(old, old.Plugin(report.ID), -1)
	}
	// Reports that were stored at level 1 may disagree already, so the majority decides.
	switch local := others.withFeature[nodeLocalBit]; {
	case report.Features.Has(structs.FeatureNodeLocal) && others.notNodeLocal > local:
		return "this node says that it is node-local, and the other nodes that it isn't; configure it alike on all of them", false
	case saysNotNodeLocal(report) && local > others.notNodeLocal:
		return "the other nodes say that it is node-local, and this node that it isn't; configure it alike on all of them", false
	}
	id := csiNodeOf(next, report.ID)
	if id == "" || !attachesByID(others.Features|report.Features) {
		return "", false
	}
	for _, other := range t.usersOf(report.ID, id) {
		// A machine may come back under a new name once its old one is fenced and detached.
		inUse := other.Fence == "" && csiNodeOf(other, report.ID) == id
		if other.ID != next.ID && (inUse || t.attachedUnder(other, report.ID, id)) {
			return sharedID(id, other), !inUse
		}
	}
	return "", false
}

func sharedID(id structs.CSINodeID, with *structs.Node) string {
	return fmt.Sprintf("its ID for the node, %q, is that of node %q too; give each machine its own, or fence node %[2]q if both are one machine",
		id, with.ID)
}

func describeConflict(node *structs.Node, plugin structs.PluginID) string {
	return fmt.Sprintf("plugin %q is not used on node %q: %s", plugin, node.ID, node.Plugin(plugin).Message)
}

// markConflict replaces a report in a node row that isn't stored yet.
func markConflict(node *structs.Node, plugin structs.PluginID, why string) {
	*node.Plugin(plugin) = structs.PluginReport{ID: plugin, Message: structs.Failure{Message: why}.Printable().Message}
	node.Conflicts = append(slices.Clip(node.Conflicts), plugin)
	slices.Sort(node.Conflicts)
}

// keepController lets a plugin in conflict go on as a controller, though not for mounts.
// It may be the only one that can make the detach for which it waits.
func keepController(stored, reported *structs.PluginReport) {
	if reported.Healthy && reported.Features.Has(structs.FeatureController) {
		stored.Healthy, stored.Features = true, reported.Features|structs.FeatureControllerOnly
	}
}

// keepCSINodeFor makes a node the only one that reports its ID for a plugin.
func (t *txn) keepCSINodeFor(winner *structs.Node, plugin structs.PluginID) {
	id := csiNodeOf(winner, plugin)
	for _, other := range t.usersOf(plugin, id) {
		if other.ID != winner.ID && csiNodeOf(other, plugin) == id {
			next := changed(other, func(n *structs.Node) { n.Plugins = slices.Clone(n.Plugins) })
			markConflict(next, plugin, sharedID(id, winner))
			t.putReported(other, next)
		}
	}
}

// makeCSINodesUnique serves a plugin whose IDs haven't had to be unique so far. Only a
// controller tells that a plugin attaches, and it may report after the nodes have.
func (t *txn) makeCSINodesUnique(plugin structs.PluginID) {
	var ids []structs.CSINodeID
	for e := range itemsFrom(&t.csiNodes, csiNodeEntry{plugin: plugin}) {
		if e.plugin != plugin {
			break
		}
		ids = append(ids, e.id)
	}
	for _, id := range slices.Compact(ids) {
		users := slices.DeleteFunc(t.usersOf(plugin, id), func(n *structs.Node) bool { return csiNodeOf(n, plugin) != id })
		if len(users) > 1 {
			attached := slices.IndexFunc(users, func(n *structs.Node) bool { return t.attachedUnder(n, plugin, id) })
			t.keepCSINodeFor(users[max(attached, 0)], plugin)
		}
	}
}
