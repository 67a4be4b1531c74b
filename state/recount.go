package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// recount works out all counts and orders from the rows alone, which also shows whether the rows fit
// together. It first sorts the rows by node, so that each node's lists are made once.
type recount struct {
	*txn
	rows           *Snapshot
	attachments    []*structs.Attachment
	allocationRows []*allocationRow
	// used has the generations so far. One that two rows share would make one stand in for the other.
	used        map[structs.Generation]struct{}
	nodes       []*nodeTally
	nodeByID    map[structs.NodeID]*nodeTally
	volumes     []volumeTally
	volumeByKey map[structs.VolumeKey]*volumeTally
}

type nodeTally struct {
	node        *structs.Node
	allocations []*structs.Allocation
	attachments []talliedAttachment
	claims      []talliedClaim
}

type talliedAttachment struct {
	attachmentEntry
	of *volumeTally
}

type talliedClaim struct {
	claimEntry
	allocation *structs.Allocation
}

type volumeTally struct {
	volume     *structs.Volume
	disk       diskName
	generation structs.Generation
	usage      structs.Usage
	// first is the first node that has the volume, and others has the rest.
	first  structs.Generation
	others []structs.Generation
}

// recount takes the attachments as an argument, because they are stored in what it makes.
func (s *Snapshot) recount(attachments []*structs.Attachment) (*recount, error) {
	r := &recount{
		txn:  &txn{Snapshot: &Snapshot{tx: s.tx, unsaved: s.unsaved, txnID: s.txnID, derived: newDerived(s.seed)}},
		rows: s, attachments: attachments, used: make(map[structs.Generation]struct{}, 3*len(attachments)),
	}
	for _, add := range []func() error{r.addNodes, r.addVolumes, r.addOthers, r.addAllocations, r.addAttachments, r.addClaims} {
		if err := add(); err != nil {
			return nil, err
		}
	}
	for _, n := range r.nodes {
		if err := r.fillNode(n); err != nil {
			return nil, err
		}
	}
	for i := range r.volumes {
		r.fillUse(&r.volumes[i])
	}
	for h := range holds.all(s.tx) {
		if err := r.checkHoldRow(h); err != nil {
			return nil, err
		}
		r.indexHold(h, 1)
	}
	return r, nil
}

func (r *recount) fresh(g structs.Generation) bool {
	before := len(r.used)
	r.used[g] = struct{}{}
	return g != 0 && g <= r.rows.generation && len(r.used) > before
}

func (r *recount) addNodes() error {
	r.nodeByID = make(map[structs.NodeID]*nodeTally)
	for node := range nodes.all(r.tx) {
		if !r.fresh(node.Generation) {
			return fmt.Errorf("node %q has a bad generation", node.ID)
		}
		r.nodes = append(r.nodes, &nodeTally{node: node})
		r.nodeByID[node.ID] = r.nodes[len(r.nodes)-1]
		r.indexNode(nil, node)
	}
	return nil
}

func (r *recount) addVolumes() error {
	all := slices.Collect(r.Volumes())
	r.volumes, r.volumeByKey = make([]volumeTally, len(all)), make(map[structs.VolumeKey]*volumeTally, len(all))
	byDisk := make([]*volumeTally, len(all))
	for i, v := range all {
		if !r.fresh(v.Status.Generation) {
			return fmt.Errorf("volume %s has a bad generation", v.Key())
		}
		r.volumes[i] = volumeTally{volume: v, disk: diskEntry{volume: v}.disk(), generation: v.Status.Generation}
		byDisk[i], r.volumeByKey[v.Key()] = &r.volumes[i], &r.volumes[i]
		if r.countVolume(nil, v); !v.Settled() {
			editTree(&r.unsettledVolumes, r.txnID).Load(v)
		}
		r.listVolume(v, true, ownLists(v))
	}
	byDisk = slices.DeleteFunc(byDisk, func(v *volumeTally) bool { return v.disk.external == "" })
	slices.SortFunc(byDisk, func(a, b *volumeTally) int { return a.disk.compare(b.disk) })
	for i, v := range byDisk {
		editTree(&r.volumesByDisk, r.txnID).Load(diskEntry{volume: v.volume})
		if i > 0 && byDisk[i-1].disk == v.disk || i+1 < len(byDisk) && byDisk[i+1].disk == v.disk {
			r.listVolume(v.volume, true, twinLists(v.volume))
		}
	}
	return nil
}

func (r *recount) addOthers() error {
	for d := range r.Disks() {
		r.indexDisk(nil, d)
	}
	for snapshot := range r.VolumeSnapshots() {
		if !r.fresh(snapshot.Generation) {
			return fmt.Errorf("snapshot %s has a bad generation", snapshot.Key)
		}
		indexFailing(r.txn, nil, snapshot, snapshotIfFailing)
	}
	for repeat := range r.Sweeps() {
		if !r.fresh(repeat.Generation) {
			return fmt.Errorf("the sweep of volume %s on node %q has a bad generation", repeat.Volume, repeat.Node)
		}
	}
	return nil
}

func (r *recount) addAttachments() error {
	for _, a := range r.attachments {
		v, n := r.volumeByKey[a.Volume], r.nodeByID[a.Node]
		if v == nil || n == nil || !r.fresh(a.Generation) {
			return fmt.Errorf("the attachment of volume %s on node %q lacks either, or has a bad generation", a.Volume, a.Node)
		}
		n.attachments = append(n.attachments, talliedAttachment{attachmentEntry{v.generation, a}, v})
		v.usage.CountAttachment(a, 1)
		r.indexStepOf(volumeNodePair{v.volume, n.node}, nil, a)
	}
	return nil
}

func (r *recount) addAllocations() error {
	for h := range r.allocationRowsFrom("") {
		a, n := h.allocation, r.nodeByID[h.allocation.Node]
		if n == nil {
			return fmt.Errorf("allocation %q is on the unknown node %q", a.Owner.ID, a.Node)
		} else if a.Releasing && len(h.claims) == 0 {
			return fmt.Errorf("allocation %q is released, and outlives its claims", a.Owner.ID)
		}
		n.allocations = append(n.allocations, a)
		indexFailing(r.txn, nil, a, allocationIfUpdating)
		r.allocationRows = append(r.allocationRows, h)
	}
	return nil
}

func (r *recount) addClaims() error {
	for _, h := range r.allocationRows {
		for _, c := range h.claims {
			v, n := r.volumeByKey[c.Volume], r.nodeByID[c.Node]
			if v == nil || n == nil || !r.fresh(c.Generation) {
				return fmt.Errorf("claim %q of %q lacks its volume or node, or has a bad generation", c.Name, c.Owner)
			}
			n.claims = append(n.claims, talliedClaim{claimEntry{v.generation, c}, h.allocation})
			v.usage.CountClaim(c, 1)
			indexFailing(r.txn, nil, c, claimIfFailing)
			r.indexSpecialClaim(volumeNodePair{v.volume, n.node}, nil, c)
		}
	}
	return nil
}

func (r *recount) fillNode(n *nodeTally) error {
	slices.SortFunc(n.attachments, func(a, b talliedAttachment) int { return cmp.Compare(a.volume, b.volume) })
	slices.SortFunc(n.claims, func(a, b talliedClaim) int {
		return claimPlace(b.volume, b.claim.ReadOnly, b.claim.Generation)(a.claimEntry)
	})
	attachments, claims := make([]attachmentEntry, len(n.attachments)), make([]claimEntry, len(n.claims))
	empty := r.factsOf(n.node)
	facts := empty.WithAllocations(len(n.allocations))
	for i, e := range n.attachments {
		if attachments[i] = e.attachmentEntry; i > 0 && e.volume == attachments[i-1].volume {
			return fmt.Errorf("volume %s has two attachments on node %q", e.attachment.Volume, n.node.ID)
		}
		facts = facts.WithAttachment(e.attachment, e.volume, 1)
		if e.of.first == 0 {
			e.of.first = n.node.Generation
		} else {
			e.of.others = append(e.of.others, n.node.Generation)
		}
	}
	for i, e := range n.claims {
		claims[i] = e.claimEntry
	}
	r.replaceFacts(empty, facts)
	contents := r.editContents(n.node.Generation)
	contents.allocations, contents.attachments, contents.claims = sortedOf(slices.Clone(n.allocations)), sortedOf(attachments), sortedOf(claims)
	for _, a := range n.allocations {
		r.ranking.countInGroup(r.txnID, &a.Owner, facts, 1)
	}
	return nil
}

// fillUse leaves out the node of a claim that has no attachment, which checkClaims refuses.
func (r *recount) fillUse(v *volumeTally) {
	use := volumeUse{usage: internUsage(v.usage), only: v.first}
	if len(v.others) > 0 {
		var list []presence
		for _, node := range append(v.others, v.first) {
			list = r.presencesOn(list, v.generation, node)
		}
		slices.SortFunc(list, r.comparePresences)
		use.only, use.nodes = 0, new(sortedOf(list))
	}
	if use != (volumeUse{}) {
		r.putUse(v.generation, use)
	}
}

// checkClaims holds each attachment and its claims against each other. Both are in the order of volumes.
func (r *recount) checkClaims() error {
	var holders []*structs.Claim
	stray := 0
	for _, n := range r.nodes {
		rest := n.claims
		for _, e := range n.attachments {
			for ; len(rest) > 0 && rest[0].volume < e.volume; rest = rest[1:] {
				stray++
			}
			for holders = holders[:0]; len(holders) < len(rest) && rest[len(holders)].volume == e.volume; {
				holders = append(holders, rest[len(holders)].claim)
			}
			a := e.attachment
			if problem := attachmentProblem(e.of.volume, a, holders); problem != "" {
				return fmt.Errorf("the attachment of volume %s on node %q %s", a.Volume, a.Node, problem)
			}
			for i, c := range holders {
				if problem := claimProblem(c, rest[i].allocation, a); problem != "" {
					return fmt.Errorf("claim %q of %q %s", c.Name, c.Owner, problem)
				}
			}
			rest = rest[len(holders):]
		}
		stray += len(rest)
	}
	if stray != 0 {
		return fmt.Errorf("%d claims have no attachment", stray)
	}
	return nil
}

// storedAttachments doesn't rely on the index by volume, as [Snapshot.Attachments] does.
func (s *Snapshot) storedAttachments() iter.Seq[*structs.Attachment] {
	return func(yield func(*structs.Attachment) bool) {
		for node := range s.nodeFacts.all() {
			for e := range s.contentsOf(node.node).attachments.all() {
				if !yield(e.attachment) {
					return
				}
			}
		}
	}
}
