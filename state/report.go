package state

import (
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

func (t *txn) reportNodes(c *structs.ReportNodes) error {
	for i := range c.Nodes {
		if err := t.reportNode(&c.Nodes[i]); err != nil {
			return err
		}
	}
	return nil
}

// reportNode leaves the node's row untouched if the report changes nothing, which is
// how a server tells that it needn't be logged.
func (t *txn) reportNode(report *structs.NodeReport) error {
	old, next := t.node(report.ID), new(structs.Node)
	if old != nil {
		*next = *old
	} else {
		next.ID, next.Generation = report.ID, t.nextGeneration()
	}
	next.Plugins, next.Conflicts, next.Level, next.Removed = slices.Clone(report.Plugins), nil, report.Level, false
	for i := range next.Plugins {
		p := &next.Plugins[i]
		p.Topology, p.Message = maps.Clone(p.Topology), structs.Failure{Message: p.Message}.Printable().Message
	}
	var attachedBefore []bool
	if t.checksMachines() {
		if err := t.chooseAgent(old, next, report.Agent); err != nil {
			return err
		}
		if old != nil && old.Agent != "" && old.Agent != next.Agent {
			next.AgentSince = t.nextGeneration()
		}
		for _, p := range next.Plugins {
			attachedBefore = append(attachedBefore, attachesByID(t.Plugin(p.ID).Features))
			if conflict, untilDetach := t.conflictOf(old, next, &p); conflict != "" {
				if markConflict(next, p.ID, conflict); untilDetach {
					keepController(next.Plugin(p.ID), &p)
				}
			}
		}
	}
	if old != nil && sameReported(old, next) {
		return nil
	}
	t.putReported(old, next)
	for i, before := range attachedBefore {
		switch plugin := next.Plugins[i].ID; {
		case !attachesByID(t.Plugin(plugin).Features):
		case before:
			t.keepCSINodeFor(t.node(next.ID), plugin)
		default:
			t.makeCSINodesUnique(plugin)
		}
	}
	return nil
}

func sameReported(a, b *structs.Node) bool {
	return a.Removed == b.Removed && a.Agent == b.Agent && a.Level == b.Level &&
		slices.Equal(a.Conflicts, b.Conflicts) && slices.EqualFunc(a.Plugins, b.Plugins, sameReport)
}

func sameReport(a, b structs.PluginReport) bool {
	return a.ID == b.ID && a.Healthy == b.Healthy && a.Message == b.Message && a.Features == b.Features &&
		a.CSINode == b.CSINode && a.MaxVolumes == b.MaxVolumes && a.ReachesAll == b.ReachesAll && maps.Equal(a.Topology, b.Topology)
}

// putReported stores a node whose plugins may have changed, and has the attachments
// that were made under another of a plugin's node IDs follow.
func (t *txn) putReported(old, next *structs.Node) {
	if old == nil || !t.checksMachines() {
		t.putNode(old, next)
		return
	}
	attachments := t.NodeView(next.ID).Attachments
	next.FormerIDs = formerIDs(next, attachments)
	t.putNode(old, next)
	for _, a := range attachments {
		t.moveToNewMachine(volumeNodePair{t.Volume(a.Volume), next}, a)
	}
}
