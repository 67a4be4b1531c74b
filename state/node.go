package state

import (
	"maps"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

func (t *txn) existingNode(id structs.NodeID) (*structs.Node, error) {
	if node := t.node(id); node != nil {
		return node, nil
	}
	return nil, structs.Errorf(structs.ErrNotFound, "node %q doesn't exist", id)
}

func (t *txn) drainNode(c *structs.DrainNode) error {
	node, err := t.existingNode(c.Node)
	if err == nil && node.Draining != c.Draining {
		t.putNode(node, changed(node, func(n *structs.Node) { n.Draining = c.Draining }))
	}
	return err
}

// removeNode keeps the row of a fenced node until its attachments are detached, because
// they refer to it.
func (t *txn) removeNode(c *structs.RemoveNode) error {
	node, err := t.existingNode(c.Node)
	if err != nil {
		return err
	}
	switch count := t.factsOf(node).Allocations(); {
	case node.Awaited:
		return awaitedError(node)
	case count == 0:
		t.dropNode(node)
	case node.Fence == "":
		return structs.Errorf(structs.ErrInUse, "node %q has %d allocations; release them, or fence it", c.Node, count)
	default:
		t.putReported(node, changed(node, func(n *structs.Node) { n.Removed, n.Plugins, n.Conflicts, n.Room = true, nil, nil, nil }))
	}
	return nil
}

// putNode wakes waiting requests only for a change that can make the node fit. Most
// reports can't, and each wake-up costs a new search.
func (t *txn) putNode(old, next *structs.Node) {
	nodes.put(t.tx, next)
	t.indexNode(old, next)
	t.endUnwatchedConditions(old, next)
	t.reviewHoldsOn(next, false)
	t.wake(NodeTopic(next.ID))
	t.wakeWork(change.OfNode(next.ID))

	opened := next.Open() && (old == nil || !old.Open())
	if opened || old != nil && next.Level > old.Level {
		t.wake(NodeOpenedTopic())
	}
	for _, report := range next.Plugins {
		if report.Healthy && (opened || old == nil || improved(old.Plugin(report.ID), &report)) {
			t.wake(PluginOpenedTopic(report.ID))
		}
	}
	t.wakeAfterLostReach(old, next)
	t.wakeAfterRejoin(old, next)
	t.wakeAfterLastLocation(old)
}

// improved reports whether a healthy plugin may now take what it refused before.
func improved(old, next *structs.PluginReport) bool {
	return old == nil || !old.Healthy || !sameReach(old, next) ||
		old.MaxVolumes > 0 && (next.MaxVolumes == 0 || next.MaxVolumes > old.MaxVolumes)
}

// sameReach reports whether two reports of a plugin serve the same disks.
func sameReach(a, b *structs.PluginReport) bool {
	return a.Features == b.Features && a.ReachesAll == b.ReachesAll && maps.Equal(a.Topology, b.Topology)
}

// wakeAfterLostReach tells the requests that wait for a free disk. A node is judged by the
// first disk in its reach, so one that reaches fewer may now be judged by a disk that works.
func (t *txn) wakeAfterLostReach(old, next *structs.Node) {
	if old == nil {
		return
	}
	for _, was := range old.Plugins {
		if is := next.Plugin(was.ID); is == nil || !sameReach(&was, is) {
			t.wake(reachTopic(was.ID))
		}
	}
}

// wakeAfterRejoin tells the requests that a restore or a fenced controller held up.
func (t *txn) wakeAfterRejoin(old, next *structs.Node) {
	if old == nil {
		return
	}
	for _, report := range old.Plugins {
		unfenced := old.Fence != "" && next != nil && next.Fence == ""
		if unfenced || old.Awaited && t.Plugin(report.ID).Awaited == 0 {
			t.wake(PluginOpenedTopic(report.ID))
		}
	}
}

func (t *txn) dropNode(node *structs.Node) {
	t.reviewHoldsOn(node, true)
	nodes.drop(t.tx, node)
	t.indexNode(node, nil)
	t.endUnwatchedConditions(node, nil)
	t.wake(NodeTopic(node.ID))
	t.wakeWork(change.OfNode(node.ID))
	t.wakeAfterRejoin(node, nil)
	t.wakeAfterLastLocation(node)
}
