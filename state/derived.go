package state

import (
	"cmp"

	"github.com/volclaim/volclaim/structs"
)

// derived holds all that follows from the rows. Its trees name volumes and nodes
// by generation, which compares faster than their IDs.
type derived struct {
	usage                tree[usageEntry]
	nodeFacts            tree[nodeEntry]
	plugins              tree[pluginEntry]
	csiNodes             tree[csiNodeEntry]
	locations            tree[locationEntry]
	volumesByDisk        tree[diskEntry]
	claimsByVolume       tree[claimEntry]
	allocationsByNode    tree[allocationEntry]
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

// usageEntry exists for each volume that is in use.
type usageEntry struct {
	volume structs.Generation
	usage  *structs.Usage
}

type nodeEntry struct {
	node  structs.Generation
	facts *structs.NodeFacts
}

// claimEntry orders a volume's claims so that its writers, and the claims of one
// kind on one node, are each found with one seek.
type claimEntry struct {
	volume, node structs.Generation
	reader       bool
	claim        *structs.Claim
}

func claimLess(a, b claimEntry) bool {
	switch {
	case a.volume != b.volume:
		return a.volume < b.volume
	case a.reader != b.reader:
		return b.reader
	case a.node != b.node:
		return a.node < b.node
	}
	// A pivot has no claim, and sorts first.
	return b.claim != nil && (a.claim == nil || a.claim.Generation < b.claim.Generation)
}

// allocationEntry orders allocations by node.
type allocationEntry struct {
	node       structs.Generation
	allocation *structs.Allocation
}

func allocationLess(a, b allocationEntry) bool {
	if a.node != b.node {
		return a.node < b.node
	}
	return b.allocation != nil && (a.allocation == nil || a.allocation.Owner.ID < b.allocation.Owner.ID)
}

func newDerived() derived {
	return derived{
		usage:                newTree(func(a, b usageEntry) bool { return a.volume < b.volume }),
		nodeFacts:            newTree(func(a, b nodeEntry) bool { return a.node < b.node }),
		plugins:              newTree(func(a, b pluginEntry) bool { return a.ID < b.ID }),
		csiNodes:             newTree(csiNodeLess),
		locations:            newTree(locationLess),
		volumesByDisk:        newTree(diskLess),
		claimsByVolume:       newTree(claimLess),
		allocationsByNode:    newTree(allocationLess),
		unsettledAttachments: newTree(func(a, b *structs.Attachment) bool { return a.Generation < b.Generation }),
		freeDisks:            newTree(freeDiskLess),
		pools:                newTree(poolLess),
		reservations:         newTree(reservationLess),
		namespaces:           newTree(namespaceLess),
		failing:              newTree(func(a, b failingEntry) bool { return a.position < b.position }),
		special:              newTree(specialLess),
		ranking:              newRanking(),
		holdIndexes:          newHoldIndexes(),
		segmentIndex:         newSegmentIndex(),
	}
}

// difference names a part in which d and other differ, or returns "".
func (d *derived) difference(other *derived) string {
	sameUsage := func(a, b usageEntry) bool { return a.volume == b.volume && *a.usage == *b.usage }
	sameFacts := func(a, b nodeEntry) bool { return a.facts.Equal(b.facts) }
	switch {
	case !equalTrees(d.usage, other.usage, sameUsage):
		return "usage of volumes"
	case !equalTrees(d.nodeFacts, other.nodeFacts, sameFacts):
		return "counts on nodes"
	case !equalTrees(d.plugins, other.plugins, identical):
		return "counts of plugins"
	case !equalTrees(d.csiNodes, other.csiNodes, identical):
		return "plugins' node IDs"
	case !equalTrees(d.locations, other.locations, sameLocation):
		return "plugins' locations"
	case !equalTrees(d.volumesByDisk, other.volumesByDisk, identical):
		return "volumes by disk"
	case !equalTrees(d.claimsByVolume, other.claimsByVolume, identical):
		return "claims by volume"
	case !equalTrees(d.allocationsByNode, other.allocationsByNode, identical):
		return "allocations by node"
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

func (p volumeNodePair) key() structs.AttachmentKey {
	return structs.AttachmentKey{Volume: p.volume.Key(), Node: p.node.ID}
}

func (p volumeNodePair) claimEntry(c *structs.Claim) claimEntry {
	return claimEntry{p.volume.Status.Generation, p.node.Generation, c.ReadOnly, c}
}

// Each index method takes a row before and after a change; either may be nil.

func (t *txn) indexVolume(old, next *structs.Volume) {
	t.indexDiskOf(old, next)
	t.indexSpecialVolume(old, next)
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
	keepIf(next != nil, &t.claimsByVolume, t.txnID, p.claimEntry(cmp.Or(next, old)))
	if delta := countDelta(old, next); delta != 0 {
		t.changeUsage(p.volume, func(u *structs.Usage) { u.CountClaim(cmp.Or(next, old), delta) })
	}
	t.foreseeClaim(p, old, next)
	indexFailing(t, old, next, claimIfFailing)
	t.indexSpecialClaim(p, old, next)
}

func (t *txn) indexAttachment(p volumeNodePair, old, next *structs.Attachment) {
	t.foreseeAttachment(p, next)
	indexFailing(t, old, next, attachmentIfFailing)
	t.indexSpecialAttachment(p, old, next)
	if next != nil && next.State != structs.AttachmentAttached {
		editTree(&t.unsettledAttachments, t.txnID).Set(next)
	} else if old != nil && old.State != structs.AttachmentAttached {
		editTree(&t.unsettledAttachments, t.txnID).Delete(old)
	}
	if delta, a := countDelta(old, next), cmp.Or(next, old); delta != 0 {
		t.changeUsage(p.volume, func(u *structs.Usage) { u.CountAttachment(a, delta) })
		facts := t.factsOf(p.node)
		t.replaceFacts(facts, facts.WithAttachment(a, p.volume.Status.Generation, delta))
	}
}

func (t *txn) indexAllocation(node *structs.Node, old, next *structs.Allocation) {
	keepIf(next != nil, &t.allocationsByNode, t.txnID, allocationEntry{node.Generation, cmp.Or(next, old)})
	indexFailing(t, old, next, allocationIfUpdating)
	if delta := countDelta(old, next); delta != 0 {
		facts := t.factsOf(node)
		t.replaceFacts(facts, facts.WithAllocations(delta))
		t.ranking.countInGroup(t.txnID, cmp.Or(next, old).Owner, facts, delta)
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
	keepIf(usage != structs.Usage{}, &t.usage, t.txnID, usageEntry{v.Status.Generation, &usage})
}

func (t *txn) replaceFacts(old, next *structs.NodeFacts) {
	keepIf(next != nil, &t.nodeFacts, t.txnID, nodeEntry{cmp.Or(next, old).Node().Generation, next})
	t.ranking.replaceNode(t.txnID, old, next)
}

func (d *derived) usageOf(v *structs.Volume) structs.Usage {
	if entry, ok := readTree(d.usage).Get(usageEntry{volume: v.Status.Generation}); ok {
		return *entry.usage
	}
	return structs.Usage{}
}

func (d *derived) factsOf(node *structs.Node) *structs.NodeFacts {
	entry, _ := readTree(d.nodeFacts).Get(nodeEntry{node: node.Generation})
	return entry.facts
}

// claimsAt returns a volume's claims on a node, writers first. With a limit above zero, it
// returns at most that many.
func (d *derived) claimsAt(p volumeNodePair, limit int) []*structs.Claim {
	var found []*structs.Claim
	for _, reader := range [...]bool{false, true} {
		pivot := claimEntry{volume: p.volume.Status.Generation, node: p.node.Generation, reader: reader}
		for e := range itemsFrom(&d.claimsByVolume, pivot) {
			if e.volume != pivot.volume || e.node != pivot.node || e.reader != reader {
				break
			}
			if found = append(found, e.claim); len(found) == limit {
				return found
			}
		}
	}
	return found
}
