package state

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// nodeIndex finds nodes, and what is on each.
type nodeIndex struct {
	// seed keeps users from choosing IDs that collide.
	seed      maphash.Seed
	nodesByID hashMap[namedNode]
	// nodeFacts has the order of first reports.
	nodeFacts sorted[nodeEntry]
	nodeCount int
	// contents is by generation.
	contents hashMap[*nodeContents]
}

// namedNode repeats the ID, so that a lookup needn't load the node's row.
type namedNode struct {
	id    structs.NodeID
	facts *structs.NodeFacts
}

type nodeEntry struct {
	node  structs.Generation
	facts *structs.NodeFacts
}

// nodeContents is what is on one node. Each step in a claim's life concerns one node, so it copies
// a short list or two here, where orders over the whole cluster would each have a long path copied.
type nodeContents struct {
	// owner is the only transaction that may change it.
	owner txnID
	facts *structs.NodeFacts
	// allocations is by owner ID.
	allocations sorted[*structs.Allocation]
	// attachments is where they are stored, and not only an index.
	attachments sorted[attachmentEntry]
	claims      sorted[claimEntry]
}

type attachmentEntry struct {
	volume     structs.Generation
	attachment *structs.Attachment
}

func attachmentPlace(volume structs.Generation) place[attachmentEntry] {
	return func(e attachmentEntry) int { return cmp.Compare(e.volume, volume) }
}

// claimEntry is in the order of volumes, then writers before readers, and then the oldest first.
type claimEntry struct {
	volume structs.Generation
	claim  *structs.Claim
}

// claimPlace takes a generation of zero for the place before a volume's writers or readers.
func claimPlace(volume structs.Generation, reader bool, claim structs.Generation) place[claimEntry] {
	return func(e claimEntry) int {
		switch {
		case e.volume != volume:
			return cmp.Compare(e.volume, volume)
		case e.claim.ReadOnly == reader:
			return cmp.Compare(e.claim.Generation, claim)
		case reader:
			return -1
		}
		return 1
	}
}

func allocationPlace(owner structs.OwnerID) place[*structs.Allocation] {
	return func(a *structs.Allocation) int { return cmp.Compare(a.Owner.ID, owner) }
}

// Node returns a node.
func (s *Snapshot) Node(id structs.NodeID) *structs.NodeFacts {
	if found := s.nodesByID.find(maphash.String(s.seed, string(id)), func(n *namedNode) bool { return n.id == id }); found != nil {
		return found.facts
	}
	return nil
}

func (s *Snapshot) node(id structs.NodeID) *structs.Node {
	if facts := s.Node(id); facts != nil {
		return facts.Node()
	}
	return nil
}

// Nodes yields all nodes in the order of their first report.
func (s *Snapshot) Nodes() iter.Seq[*structs.NodeFacts] {
	return func(yield func(*structs.NodeFacts) bool) {
		s.nodeFacts.leaves(func(entries []nodeEntry) bool {
			for i := range entries {
				if !yield(entries[i].facts) {
					return false
				}
			}
			return true
		})
	}
}

// NodeCount counts the nodes.
func (s *Snapshot) NodeCount() int { return s.nodeCount }

// contentsOf returns nil for an unknown node. The caller must not change the result.
func (x *nodeIndex) contentsOf(node structs.Generation) *nodeContents {
	if found := x.contents.find(hashOf(node), nil); found != nil {
		return *found
	}
	return nil
}

func (x *nodeIndex) factsOf(node *structs.Node) *structs.NodeFacts { return x.nodeAt(node.Generation) }

// nodeAt returns the node that has a generation, or nil.
func (x *nodeIndex) nodeAt(node structs.Generation) *structs.NodeFacts {
	if contents := x.contentsOf(node); contents != nil {
		return contents.facts
	}
	return nil
}

func (t *txn) editContents(node structs.Generation) *nodeContents {
	found := t.contents.edit(t.txnID, hashOf(node), nil)
	if *found == nil {
		*found = &nodeContents{owner: t.txnID}
	} else if (*found).owner != t.txnID {
		*found = changed(*found, func(c *nodeContents) { c.owner = t.txnID })
	}
	return *found
}

// replaceFacts takes nil as old for a new node, and as next for one that has nothing on it any more.
func (t *txn) replaceFacts(old, next *structs.NodeFacts) {
	node := cmp.Or(next, old).Node()
	hash, is := maphash.String(t.seed, string(node.ID)), func(n *namedNode) bool { return n.id == node.ID }
	if next == nil {
		t.nodesByID.delete(t.txnID, hash, is)
		t.contents.delete(t.txnID, hashOf(node.Generation), nil)
	} else {
		*t.nodesByID.edit(t.txnID, hash, is) = namedNode{node.ID, next}
		t.editContents(node.Generation).facts = next
	}
	t.nodeFacts = t.nodeFacts.keepIf(next != nil, func(e nodeEntry) int { return cmp.Compare(e.node, node.Generation) }, nodeEntry{node.Generation, next})
	t.nodeCount += countDelta(old, next)
	t.ranking.replaceNode(t.txnID, old, next)
}

func (c *nodeContents) attachmentOf(volume structs.Generation) *structs.Attachment {
	e, _ := c.attachments.find(attachmentPlace(volume))
	return e.attachment
}

// claimsOf yields a volume's claims, writers first, unless told to skip them.
func (c *nodeContents) claimsOf(volume structs.Generation, skipWriters bool) iter.Seq[*structs.Claim] {
	return func(yield func(*structs.Claim) bool) {
		for e := range c.claims.from(claimPlace(volume, skipWriters, 0)) {
			if e.volume != volume || !yield(e.claim) {
				return
			}
		}
	}
}

// byOwner returns the claims by owner ID and name, and the attachments in the order of their first claims.
func (c *nodeContents) byOwner() (claims []*structs.Claim, attachments []*structs.Attachment) {
	entries := slices.SortedFunc(c.claims.all(), func(a, b claimEntry) int {
		if a.claim.Owner != b.claim.Owner {
			return cmp.Compare(a.claim.Owner, b.claim.Owner)
		}
		return cmp.Compare(a.claim.Name, b.claim.Name)
	})
	seen := make(map[structs.Generation]bool, len(entries))
	claims, attachments = slices.Grow(claims, len(entries)), slices.Grow(attachments, len(entries))
	for _, e := range entries {
		if claims = append(claims, e.claim); !seen[e.volume] {
			seen[e.volume], attachments = true, append(attachments, c.attachmentOf(e.volume))
		}
	}
	return claims, attachments
}

// claimsOn yields a volume's claims on a node, writers first.
func (x *nodeIndex) claimsOn(volume, node structs.Generation) iter.Seq[*structs.Claim] {
	return x.contentsOf(node).claimsOf(volume, false)
}

// claimsAt returns a volume's claims on a node, writers first. With a limit above zero, it
// returns at most that many.
func (x *nodeIndex) claimsAt(p volumeNodePair, limit int) []*structs.Claim {
	var found []*structs.Claim
	for c := range x.claimsOn(p.volume.Status.Generation, p.node.Generation) {
		if found = append(found, c); len(found) == limit {
			break
		}
	}
	return found
}

// attachmentAt returns nil also if the pair lacks its volume or node.
func (x *nodeIndex) attachmentAt(p volumeNodePair) *structs.Attachment {
	if p.volume == nil || p.node == nil {
		return nil
	}
	return x.contentsOf(p.node.Generation).attachmentOf(p.volume.Status.Generation)
}

// nodesDifference names a part in which two indexes with one seed differ, or returns "".
func (x *nodeIndex) nodesDifference(other *nodeIndex) string {
	same := func(part func(a, b *nodeContents) bool) bool {
		return equalHashMaps(x.contents, other.contents, func(a, b **nodeContents) bool { return part(*a, *b) })
	}
	switch {
	case x.nodeCount != other.nodeCount || !same(func(a, b *nodeContents) bool { return a.facts.Equal(b.facts) }) ||
		!equalSorted(x.nodeFacts, other.nodeFacts, func(a, b nodeEntry) bool { return a.node == b.node && a.facts == x.nodeAt(a.node) }) ||
		!equalHashMaps(x.nodesByID, other.nodesByID, func(a, b *namedNode) bool { return a.id == b.id && a.facts == x.factsOf(b.facts.Node()) }):
		return "counts on nodes"
	case !same(func(a, b *nodeContents) bool { return equalSorted(a.allocations, b.allocations, identical) }):
		return "allocations by node"
	case !same(func(a, b *nodeContents) bool { return equalSorted(a.attachments, b.attachments, identical) }):
		return "attachments by node"
	case !same(func(a, b *nodeContents) bool { return equalSorted(a.claims, b.claims, identical) }):
		return "claims by node"
	}
	return ""
}
