package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// A node's ID is a name that a clone, or a machine that was built again, may use too.
// Two things tell machines apart: the ID that the agent gives itself, and the ID that
// a plugin gives the node. Whichever changes, the new machine can't speak for mounts
// that the old one may still have, so those wait for a fence.

// chooseAgent decides which agent the node has after a report.
func (t *txn) chooseAgent(old, next *structs.Node, agent structs.AgentID) error {
	if old == nil || agent != "" && agent == old.Agent {
		next.Agent = agent
		return nil
	}
	staged := t.stagedOn(old)
	replaced := slices.IndexFunc(staged, func(a *structs.Attachment) bool { return t.onFormerMachine(next, a) })
	switch {
	case agent == "":
		// An older build doesn't name itself. If it is on another machine, nobody's word
		// about the mounts counts from now on.
		if replaced >= 0 {
			next.Agent = ""
		}
		return nil
	case replaced >= 0:
		return structs.Errorf(structs.ErrConflict, "%s", describeReplacement(next, staged[replaced]))
	case old.Agent == "":
	case len(staged) > 0:
		return structs.Errorf(structs.ErrConflict,
			"node %q belongs to another machine or agent directory, which may have volume %s mounted; if that one is gone, fence the node",
			old.ID, staged[0].Volume)
	case old.Awaited:
		return structs.Errorf(structs.ErrConflict,
			"in the restored state, node %q belongs to another machine or agent directory; turn both off, and fence the node as off", old.ID)
	case old.Challenge != 0:
		// That the last agent had cleaned up says nothing of this one.
		next.Challenge = t.nextGeneration()
	}
	next.Agent = agent
	return nil
}

// stagedOn returns the attachments that the node, or another system on it, may have mounted.
func (s *Snapshot) stagedOn(node *structs.Node) []*structs.Attachment {
	return slices.DeleteFunc(s.NodeView(node.ID).Attachments, func(a *structs.Attachment) bool { return a.Staging == 0 && a.Foreign == 0 })
}

// csiNodeOf returns a plugin's ID for a node, or "" if the report doesn't tell: a plugin
// that has never answered has no ID, which is not the same as having the default one.
func csiNodeOf(node *structs.Node, plugin structs.PluginID) structs.CSINodeID {
	switch report := node.Plugin(plugin); {
	case report == nil || report.Features.Has(structs.FeatureControllerOnly):
		return ""
	case report.Healthy:
		return cmp.Or(report.CSINode, structs.CSINodeID(node.ID))
	default:
		return report.CSINode
	}
}

// onFormerMachine reports whether the plugin has attached the disk under another ID
// than it now has for the node. Without an attach step, the ID plays no part.
func (s *Snapshot) onFormerMachine(node *structs.Node, a *structs.Attachment) bool {
	if !a.Features.Has(structs.FeatureAttach) || !s.checksMachines() {
		return false
	}
	now := csiNodeOf(node, a.Plugin)
	return now != "" && now != a.CSINode
}

// moveToNewMachine moves an attachment that nothing is mounted on to the node's present
// machine: it is detached from the old one, and its claims get a new attachment.
func (t *txn) moveToNewMachine(p volumeNodePair, a *structs.Attachment) {
	switch {
	case !t.onFormerMachine(p.node, a):
	case a.State == structs.AttachmentWanted:
		t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.CSINode = csiNodeOf(p.node, a.Plugin) }))
	default:
		t.detachIfIdle(p, a)
	}
}

// checkUnmountReport refuses the word that a volume is unmounted where it may come
// from another machine than the one that had it.
func (t *txn) checkUnmountReport(p volumeNodePair) error {
	if a := t.attachmentAt(p); p.node.Agent == "" && t.onFormerMachine(p.node, a) {
		return structs.Errorf(structs.ErrStale, "%s", describeReplacement(p.node, a))
	}
	return nil
}

func describeReplacement(node *structs.Node, a *structs.Attachment) string {
	return fmt.Sprintf("plugin %q now knows node %q as %q, and volume %s may still be mounted on %q; if that machine is gone, fence the node",
		a.Plugin, node.ID, csiNodeOf(node, a.Plugin), a.Volume, a.CSINode)
}

func formerIDs(node *structs.Node, attachments []*structs.Attachment) (former map[structs.PluginID][]structs.CSINodeID) {
	for _, a := range attachments {
		if !a.Features.Has(structs.FeatureAttach) || a.CSINode == csiNodeOf(node, a.Plugin) || slices.Contains(former[a.Plugin], a.CSINode) {
			continue
		}
		if former == nil {
			former = make(map[structs.PluginID][]structs.CSINodeID)
		}
		former[a.Plugin] = append(former[a.Plugin], a.CSINode)
	}
	return former
}

// checkMachines applies these rules to the reports that were stored without them.
func (t *txn) checkMachines() {
	for node := range nodes.all(t.tx) {
		t.putReported(node, new(*node))
	}
	for _, plugin := range slices.Collect(t.Plugins()) {
		if attachesByID(plugin.Features) {
			t.makeCSINodesUnique(plugin.ID)
		}
	}
}
