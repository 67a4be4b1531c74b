package state

import (
	"cmp"
	"hash/maphash"

	"github.com/volclaim/volclaim/structs"
)

// derived holds all that follows from the rows. Its trees name volumes and nodes
// by generation, which compares faster than their IDs.
type derived struct {
	nodeIndex
	// uses is by the generation of a volume.
	uses                 hashMap[volumeUse]
	plugins              tree[pluginEntry]
	csiNodes             tree[csiNodeEntry]
	locations            tree[locationEntry]
	volumesByDisk        tree[diskEntry]
	unsettledVolumes     tree[*structs.Volume]
	unsettledAttachments tree[*structs.Attachment]
	freeDisks            tree[freeDiskEntry]
	pools                tree[poolEntry]
	reservations         tree[reservationEntry]
	namespaces           tree[namespaceEntry]
	failing              tree[failingEntry]
	special              tree[specialEntry]
	ranking              ranking
	holdIndexes
	segmentIndex
}

func newDerived(seed maphash.Seed) derived {
	return derived{
		nodeIndex:            nodeIndex{seed: seed},
		plugins:              newTree(func(a, b pluginEntry) bool { return a.ID < b.ID }),
		csiNodes:             newTree(csiNodeLess),
		locations:            newTree(locationLess),
		volumesByDisk:        newTree(diskLess),
		unsettledVolumes:     newTree(func(a, b *structs.Volume) bool { return compareVolumes(a.Key(), b.Key()) < 0 }),
		unsettledAttachments: newTree(func(a, b *structs.Attachment) bool { return a.Generation < b.Generation }),
		freeDisks:            newTree(freeDiskLess),
		pools:                newTree(poolLess),
		reservations:         newTree(reservationLess),
		namespaces:           newTree(namespaceLess),
		failing:              newTree(func(a, b failingEntry) bool { return a.position < b.position }),
		special:              newTree(specialLess),
		ranking:              newRanking(seed),
		holdIndexes:          newHoldIndexes(),
		segmentIndex:         newSegmentIndex(),
	}
}

// difference names a part in which d and other differ, or returns "".
func (d *derived) difference(other *derived) string {
	switch part := d.nodesDifference(&other.nodeIndex); {
	case part != "":
		return part
	case !equalHashMaps(d.uses, other.uses, func(a, b *volumeUse) bool { return a.usage == b.usage }):
		return "usage of volumes"
	case !equalHashMaps(d.uses, other.uses, sameNodes):
		return "nodes of volumes"
	case !equalTrees(d.plugins, other.plugins, identical):
		return "counts of plugins"
	case !equalTrees(d.csiNodes, other.csiNodes, identical):
		return "plugins' node IDs"
	case !equalTrees(d.locations, other.locations, sameLocation):
		return "plugins' locations"
	case !equalTrees(d.volumesByDisk, other.volumesByDisk, identical):
		return "volumes by disk"
	case !equalTrees(d.unsettledVolumes, other.unsettledVolumes, identical):
		return "unsettled volumes"
	case !equalTrees(d.unsettledAttachments, other.unsettledAttachments, identical):
		return "unsettled attachments"
	case !equalTrees(d.freeDisks, other.freeDisks, identical):
		return "free disks"
	case !equalTrees(d.pools, other.pools, identical) || !equalTrees(d.reservations, other.reservations, identical):
		return "reservations of room"
	case !equalTrees(d.namespaces, other.namespaces, identical):
		return "usage of namespaces"
	case !equalTrees(d.failing, other.failing, identical):
		return "failing rows"
	case !equalTrees(d.special, other.special, identical):
		return "lists of special rows"
	case !equalTrees(d.segments, other.segments, identical):
		return "segments of topologies"
	case !d.ranking.equal(&other.ranking):
		return "ranking of nodes"
	case !d.sameHolds(&other.holdIndexes):
		return "counts of holds"
	}
	return ""
}

// volumeNodePair is a volume and a node, looked up once for all the rows between them.
type volumeNodePair struct {
	volume *structs.Volume
	node   *structs.Node
}

// Each index method takes a row before and after a change; either may be nil.

func (t *txn) indexVolume(old, next *structs.Volume) {
	t.indexDiskOf(old, next)
	t.indexSpecialVolume(old, next)
	if next != nil && !next.Settled() {
		editTree(&t.unsettledVolumes, t.txnID).Set(next)
	} else if old != nil && !old.Settled() {
		editTree(&t.unsettledVolumes, t.txnID).Delete(old)
	}
	t.countVolume(old, next)
}

// countVolume is the part of indexVolume that has no order of all volumes to keep.
func (t *txn) countVolume(old, next *structs.Volume) {
	t.indexQuotaUsage(old, next)
	indexFailing(t, old, next, volumeIfFailing)
	if old != nil && old.Spec.Match != nil && old.Spec.Binding == structs.BindOnFirstUse && old.Status.State == structs.VolumePending &&
		(next == nil || !old.Spec.Equal(&next.Spec)) {
		// The volume may now choose another disk, and leave its first choice to another of the same request.
		t.wake(freeDiskTopic(old.Spec.Class))
	}
	if t.indexReservation(old, next) && t.reservesRoom() && t.pluginEntry(old.Spec.Plugin).withRoom > 0 {
		t.wake(PluginOpenedTopic(old.Spec.Plugin))
	}
}

func (t *txn) indexClaim(p volumeNodePair, old, next *structs.Claim) {
	c, volume, contents := cmp.Or(next, old), p.volume.Status.Generation, t.editContents(p.node.Generation)
	contents.claims = contents.claims.keepIf(next != nil, claimPlace(volume, c.ReadOnly, c.Generation), claimEntry{volume, c})
	if delta := countDelta(old, next); delta != 0 {
		t.indexPresence(p, presenceOf(c))
		t.changeUsage(p.volume, func(u *structs.Usage) { u.CountClaim(c, delta) })
	}
	t.foreseeClaim(p, old, next)
	indexFailing(t, old, next, claimIfFailing)
	t.indexSpecialClaim(p, old, next)
}

// storeAttachment is apart from indexAttachment, because a trial changes no rows.
func (t *txn) storeAttachment(p volumeNodePair, old, next *structs.Attachment) {
	volume, contents := p.volume.Status.Generation, t.editContents(p.node.Generation)
	contents.attachments = contents.attachments.keepIf(next != nil, attachmentPlace(volume), attachmentEntry{volume, next})
	if countDelta(old, next) != 0 {
		t.indexPresence(p, hasAttachment)
	}
	t.indexAttachment(p, old, next)
}

func (t *txn) indexAttachment(p volumeNodePair, old, next *structs.Attachment) {
	t.foreseeAttachment(p, next)
	t.indexStepOf(p, old, next)
	if delta, a := countDelta(old, next), cmp.Or(next, old); delta != 0 {
		t.changeUsage(p.volume, func(u *structs.Usage) { u.CountAttachment(a, delta) })
		facts := t.factsOf(p.node)
		t.replaceFacts(facts, facts.WithAttachment(a, p.volume.Status.Generation, delta))
	}
}

func (t *txn) indexStepOf(p volumeNodePair, old, next *structs.Attachment) {
	t.indexSpecialAttachment(p, old, next)
	indexFailing(t, old, next, attachmentIfFailing)
	if next != nil && next.State != structs.AttachmentAttached {
		editTree(&t.unsettledAttachments, t.txnID).Set(next)
	} else if old != nil && old.State != structs.AttachmentAttached {
		editTree(&t.unsettledAttachments, t.txnID).Delete(old)
	}
}

func (t *txn) indexAllocation(node *structs.Node, old, next *structs.Allocation) {
	a, contents := cmp.Or(next, old), t.editContents(node.Generation)
	contents.allocations = contents.allocations.keepIf(next != nil, allocationPlace(a.Owner.ID), a)
	indexFailing(t, old, next, allocationIfUpdating)
	if delta := countDelta(old, next); delta != 0 {
		facts := t.factsOf(node)
		t.replaceFacts(facts, facts.WithAllocations(delta))
		t.ranking.countInGroup(t.txnID, &a.Owner, facts, delta)
	}
}

func (t *txn) indexNode(old, next *structs.Node) {
	var before, after *structs.NodeFacts
	t.indexSegments(old, next)
	if old != nil {
		before = t.factsOf(old)
		t.countPlugins(old, -1)
		t.indexCSINodes(old, false)
		t.indexUnhealthy(old, false)
	}
	if next != nil {
		after = t.factsFor(next, before)
		t.countPlugins(next, 1)
		t.indexCSINodes(next, true)
		t.indexUnhealthy(next, true)
	}
	t.indexLocations(old, next)
	t.replaceFacts(before, after)
}

func countDelta[Row any](old, next *Row) int {
	switch {
	case old == nil:
		return 1
	case next == nil:
		return -1
	}
	return 0
}

func (t *txn) changeUsage(v *structs.Volume, change func(*structs.Usage)) {
	usage := t.usageOf(v)
	change(&usage)
	t.setUsage(v.Status.Generation, usage)
}
