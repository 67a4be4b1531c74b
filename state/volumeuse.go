package state

import (
	"cmp"
	"iter"
	"slices"
	"unique"

	"github.com/volclaim/volclaim/structs"
)

// volumeUse exists for each volume that is in use. It says on which nodes to look for the volume's
// claims and attachments, so it changes only when one begins or ends.
type volumeUse struct {
	// usage is interned, since most volumes have the same.
	usage unique.Handle[structs.Usage]
	// Most volumes are on one node only. The others list their nodes.
	only  structs.Generation
	nodes *sorted[presence]
}

// presence says that a volume has something on a node. They are in the order of their kinds.
// Those of attachments are then by the node's ID, and the others by its generation.
type presence struct {
	kind presenceKind
	node structs.Generation
}

type presenceKind uint8

const (
	hasWriters presenceKind = iota
	hasReaders
	hasAttachment
	presenceKinds
)

func presenceOf(c *structs.Claim) presenceKind {
	if c.ReadOnly {
		return hasReaders
	}
	return hasWriters
}

func (x *nodeIndex) comparePresences(a, b presence) int {
	if a.kind == hasAttachment && b.kind == hasAttachment && a.node != b.node {
		return cmp.Compare(x.nodeAt(a.node).Node().ID, x.nodeAt(b.node).Node().ID)
	}
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.node, b.node))
}

func (c *nodeContents) has(volume structs.Generation, kind presenceKind) bool {
	if kind == hasAttachment {
		return c.attachmentOf(volume) != nil
	}
	for first := range c.claimsOf(volume, kind == hasReaders) {
		return presenceOf(first) == kind
	}
	return false
}

// presencesOn appends all that a volume has on a node, in order.
func (x *nodeIndex) presencesOn(list []presence, volume, node structs.Generation) []presence {
	for kind, contents := hasWriters, x.contentsOf(node); kind < presenceKinds; kind++ {
		if contents.has(volume, kind) {
			list = append(list, presence{kind, node})
		}
	}
	return list
}

func (d *derived) useOf(volume structs.Generation) volumeUse {
	if found := d.uses.find(hashOf(volume), nil); found != nil {
		return *found
	}
	return volumeUse{}
}

func (t *txn) putUse(volume structs.Generation, use volumeUse) {
	if use == (volumeUse{}) {
		t.uses.delete(t.txnID, hashOf(volume), nil)
	} else {
		*t.uses.edit(t.txnID, hashOf(volume), nil) = use
	}
}

func (d *derived) usageOf(v *structs.Volume) structs.Usage {
	if use := d.useOf(v.Status.Generation); use.usage != (unique.Handle[structs.Usage]{}) {
		return use.usage.Value()
	}
	return structs.Usage{}
}

func (t *txn) setUsage(volume structs.Generation, usage structs.Usage) {
	use := t.useOf(volume)
	use.usage = internUsage(usage)
	t.putUse(volume, use)
}

func internUsage(usage structs.Usage) (handle unique.Handle[structs.Usage]) {
	if usage != (structs.Usage{}) {
		handle = unique.Make(usage)
	}
	return handle
}

// indexPresence follows the node's contents after they have gained or lost something of the volume.
func (t *txn) indexPresence(p volumeNodePair, kind presenceKind) {
	volume, here := p.volume.Status.Generation, presence{kind, p.node.Generation}
	use := t.useOf(volume)
	if use.nodes == nil && (use.only == 0 || use.only == here.node) {
		if use.only = here.node; len(t.presencesOn(make([]presence, 0, presenceKinds), volume, here.node)) == 0 {
			use.only = 0
		}
		t.putUse(volume, use)
		return
	}
	if use.nodes == nil {
		use.nodes, use.only = new(sortedOf(t.presencesOn(nil, volume, use.only))), 0
	}
	at := func(e presence) int { return t.comparePresences(e, here) }
	if use.nodes = new(use.nodes.keepIf(t.contentsOf(here.node).has(volume, kind), at, here)); use.nodes.empty() {
		use.nodes = nil
	}
	t.putUse(volume, use)
}

// contentsWith yields the contents of the nodes that may have something of a volume. It sees the list of
// nodes as it is when the loop starts, and each node as it is when its turn comes.
func (d *derived) contentsWith(volume structs.Generation, kind presenceKind) iter.Seq[*nodeContents] {
	return func(yield func(*nodeContents) bool) {
		use := d.useOf(volume)
		if use.only != 0 {
			yield(d.contentsOf(use.only))
		} else if use.nodes != nil {
			// This place lies before all of the kind.
			for e := range use.nodes.from(func(e presence) int { return cmp.Or(cmp.Compare(e.kind, kind), 1) }) {
				if e.kind != kind || !yield(d.contentsOf(e.node)) {
					return
				}
			}
		}
	}
}

// claimsFrom yields a volume's writers, unless told to skip them, and then its readers.
func (s *Snapshot) claimsFrom(v *structs.Volume, skipWriters bool) iter.Seq[*structs.Claim] {
	return func(yield func(*structs.Claim) bool) {
		if v != nil && (skipWriters || s.yieldClaims(v.Status.Generation, hasWriters, yield)) {
			s.yieldClaims(v.Status.Generation, hasReaders, yield)
		}
	}
}

func (d *derived) yieldClaims(volume structs.Generation, kind presenceKind, yield func(*structs.Claim) bool) bool {
	for contents := range d.contentsWith(volume, kind) {
		for c := range contents.claimsOf(volume, kind == hasReaders) {
			if presenceOf(c) != kind {
				break
			} else if !yield(c) {
				return false
			}
		}
	}
	return true
}

// attachmentsOf yields a volume's attachments, by node ID. The volume may be nil.
func (d *derived) attachmentsOf(v *structs.Volume) iter.Seq[*structs.Attachment] {
	return func(yield func(*structs.Attachment) bool) {
		if v == nil {
			return
		}
		for contents := range d.contentsWith(v.Status.Generation, hasAttachment) {
			if a := contents.attachmentOf(v.Status.Generation); a != nil && !yield(a) {
				return
			}
		}
	}
}

// sameNodes allows for a volume that keeps its list when only one node is left.
func sameNodes(a, recounted *volumeUse) bool {
	switch {
	case a.nodes == nil:
		return recounted.nodes == nil && a.only == recounted.only
	case recounted.nodes == nil:
		return !slices.ContainsFunc(slices.Collect(a.nodes.all()), func(e presence) bool { return e.node != recounted.only })
	}
	return equalSorted(*a.nodes, *recounted.nodes, identical)
}
