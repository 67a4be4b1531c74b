package state

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// fenceNode stops waiting for a node's unmounts. That is safe only where something else
// keeps the node from writing: it is off, it never staged the volume, or a detach will
// cut it off. An operator's fence is refused if a volume meets none of these, and a
// timed fence leaves that volume held.
func (t *txn) fenceNode(c *structs.FenceNode) error {
	node, err := t.existingNode(c.Node)
	if err != nil {
		return err
	}
	if node.Awaited && c.Reason != structs.FenceOff {
		return awaitedError(node)
	}
	view := t.NodeView(c.Node)
	// stuck holds the volumes that the node may go on using, whatever is done here.
	stuck := make(map[structs.VolumeKey]bool)
	for _, a := range view.Attachments {
		if a.Foreign != 0 && c.Reason != structs.FenceOff {
			if c.Reason == structs.FenceOperator {
				return structs.Errorf(structs.ErrInUse,
					"another system may have volume %s mounted on node %q, so it won't be detached; turn the machine off, and fence it as off", a.Volume, c.Node)
			}
			stuck[a.Volume] = true
		}
		if c.Reason == structs.FenceOff || a.Staging == 0 || a.Features.Has(structs.FeatureAttach) {
			continue
		}
		if c.Reason == structs.FenceOperator {
			return structs.Errorf(structs.ErrInUse,
				"plugin %q has no attach step, so nothing cuts node %q off from volume %s; turn the machine off, and fence it as off",
				a.Plugin, c.Node, a.Volume)
		}
		stuck[a.Volume] = true
	}

	t.putNode(node, changed(node, func(n *structs.Node) {
		n.Awaited, n.Challenge = false, t.nextGeneration()
		if n.Fence != structs.FenceOff {
			n.Fence = c.Reason
		}
	}))
	t.emit(structs.Event{Kind: structs.EventFenced, Node: c.Node, Detail: string(c.Reason)})
	for _, a := range view.Allocations {
		held := t.claimsOf(a.Owner.ID)
		if len(held) == 0 || slices.ContainsFunc(held, func(c *structs.Claim) bool { return !stuck[c.Volume] }) {
			t.releaseAllocation(a)
		}
	}
	for _, before := range view.Attachments {
		if p, a := t.attachmentByRef(before.Ref()); a != nil && !stuck[a.Volume] {
			t.waiveUnmounts(p, a, c.Reason)
		}
	}
	return nil
}

// awaitedError refuses to end the wait for a node that may still be running: no detach
// cuts it off from a disk that the restored state doesn't know it to have.
func awaitedError(node *structs.Node) error {
	return structs.Errorf(structs.ErrInUse,
		"node %q may use volumes that the restored state doesn't know of; start its agent, or turn the machine off and fence it as off", node.ID)
}

// waiveUnmounts moves an attachment on as if its node had unmounted and unstaged.
func (t *txn) waiveUnmounts(p volumeNodePair, a *structs.Attachment, reason structs.FenceReason) {
	// A node that had cleaned up by itself is still detached as a clean one.
	if a.Staging != 0 || a.Fence != "" && reason == structs.FenceOff {
		t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.Staging, a.Fence = 0, reason }))
	}
	// Each mount may be in use until the detach, so each claim holds its slot till then.
	for _, c := range t.claimsAt(p, 0) {
		if !c.Unmounted {
			t.putClaim(p, c, t.unmounted(c))
		}
	}
	t.detachIfIdle(p, t.attachmentAt(p))
}

// rejoin opens a node again. The node quotes the challenge that it saw before it cleaned
// up, which shows that no later fence has passed it by.
func (t *txn) rejoin(c *structs.Rejoin) error {
	switch node := t.node(c.Node); {
	case node == nil || node.Challenge == 0:
	case node.Challenge != c.Challenge || node.Removed:
		return structs.Errorf(structs.ErrStale, "node %q was fenced or removed after it cleaned up", c.Node)
	default:
		t.putNode(node, changed(node, func(n *structs.Node) { n.Fence, n.Awaited, n.Challenge = "", false, 0 }))
	}
	return nil
}

// markRestored begins a new epoch after a restore. Generations jump ahead, so that none
// repeats one that was handed out after the backup, and each node must show what it has
// mounted before its plugins admit anything.
func (t *txn) markRestored(c *structs.MarkRestored) error {
	if c.Epoch <= t.epoch {
		return structs.Errorf(structs.ErrConflict, "epoch %d doesn't exceed the state's epoch %d", c.Epoch, t.epoch)
	}
	t.epoch, t.generation = c.Epoch, max(t.generation, structs.Generation(c.Epoch))
	t.distrustFreeDisks()
	// What an audit found before the backup may no longer be so.
	t.dropSweeps(t.Sweeps(), isMend)
	// A node that was fenced at the time of the backup may have rejoined since.
	for node := range nodes.all(t.tx) {
		t.putNode(node, changed(node, func(n *structs.Node) { n.Awaited, n.Challenge = true, t.nextGeneration() }))
	}
	return nil
}
