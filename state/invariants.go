package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// CheckInvariants recounts everything from the rows, and checks the rules that
// hold between them. It reads the whole state, so it is for tests and audits.
func (s *Snapshot) CheckInvariants() error {
	recounted, err := s.derive()
	if err != nil {
		return err
	}
	if part := s.difference(&recounted); part != "" {
		return fmt.Errorf("the %s differ from a recount of the rows", part)
	}
	return s.checkRows()
}

// derive works out all counts and orders from the rows alone.
func (s *Snapshot) derive() (derived, error) {
	t := &txn{Snapshot: &Snapshot{tx: s.tx, txnID: s.txnID, derived: newDerived()}}
	// A generation that two rows share would make one stand in for the other.
	used := make(map[structs.Generation]bool)
	fresh := func(g structs.Generation) bool {
		ok := g != 0 && g <= s.generation && !used[g]
		used[g] = true
		return ok
	}
	nodeByID := make(map[structs.NodeID]*structs.Node)
	for node := range nodes.all(s.tx) {
		if !fresh(node.Generation) {
			return derived{}, fmt.Errorf("node %q has a bad generation", node.ID)
		}
		nodeByID[node.ID] = node
		t.indexNode(nil, node)
	}
	volumeByKey := make(map[structs.VolumeKey]*structs.Volume)
	for v := range s.Volumes() {
		if !fresh(v.Status.Generation) {
			return derived{}, fmt.Errorf("volume %s has a bad generation", v.Key())
		}
		volumeByKey[v.Key()] = v
		t.indexVolume(nil, v)
	}
	for d := range s.Disks() {
		t.indexDisk(nil, d)
	}
	for snapshot := range s.VolumeSnapshots() {
		if !fresh(snapshot.Generation) {
			return derived{}, fmt.Errorf("snapshot %s has a bad generation", snapshot.Key)
		}
		indexFailing(t, nil, snapshot, snapshotIfFailing)
	}
	for repeat := range s.Sweeps() {
		if !fresh(repeat.Generation) {
			return derived{}, fmt.Errorf("the sweep of volume %s on node %q has a bad generation", repeat.Volume, repeat.Node)
		}
	}
	for a := range s.Allocations() {
		if nodeByID[a.Node] == nil {
			return derived{}, fmt.Errorf("allocation %q is on the unknown node %q", a.Owner.ID, a.Node)
		}
		t.indexAllocation(nodeByID[a.Node], nil, a)
	}
	for a := range s.Attachments() {
		p := volumeNodePair{volumeByKey[a.Volume], nodeByID[a.Node]}
		if p.volume == nil || p.node == nil || !fresh(a.Generation) {
			return derived{}, fmt.Errorf("the attachment of volume %s on node %q lacks either, or has a bad generation", a.Volume, a.Node)
		}
		t.indexAttachment(p, nil, a)
	}
	for c := range s.Claims() {
		p := volumeNodePair{volumeByKey[c.Volume], nodeByID[c.Node]}
		if p.volume == nil || p.node == nil || !fresh(c.Generation) {
			return derived{}, fmt.Errorf("claim %q of %q lacks its volume or node, or has a bad generation", c.Name, c.Owner)
		}
		t.indexClaim(p, nil, c)
	}
	for h := range holds.all(s.tx) {
		if err := s.checkHoldRow(h); err != nil {
			return derived{}, err
		}
		t.indexHold(h, 1)
	}
	return t.derived, nil
}

func (s *Snapshot) checkRows() error {
	for v := range s.Volumes() {
		if problem := cmp.Or(s.volumeProblem(v), s.shareProblem(v)); problem != "" {
			return fmt.Errorf("volume %s %s", v.Key(), problem)
		}
	}
	for d := range s.Disks() {
		if problem := s.diskProblem(d); problem != "" {
			return fmt.Errorf("disk %s %s", d.Spec.ID, problem)
		}
	}
	for snapshot := range s.VolumeSnapshots() {
		if problem := cmp.Or(s.groupProblem(snapshot), snapshotProblem(snapshot)); problem != "" {
			return fmt.Errorf("snapshot %s %s", snapshot.Key, problem)
		}
	}
	held := 0
	for a := range s.Attachments() {
		p := s.pairOf(a.Volume, a.Node)
		holders := s.claimsAt(p, 0)
		if problem := attachmentProblem(p.volume, a, holders); problem != "" {
			return fmt.Errorf("the attachment of volume %s on node %q %s", a.Volume, a.Node, problem)
		}
		for _, c := range holders {
			if problem := claimProblem(c, s.Allocation(c.Owner), a); problem != "" {
				return fmt.Errorf("claim %q of %q %s", c.Name, c.Owner, problem)
			}
		}
		held += len(holders)
	}
	if stray := readTree(s.claimsByVolume).Len() - held; stray != 0 {
		return fmt.Errorf("%d claims have no attachment", stray)
	}
	for h := range allocationRows.scan(s.tx, byID, keyOf(allocationPrefix)) {
		if a := h.allocation; a.Releasing && len(h.claims) == 0 {
			return fmt.Errorf("allocation %q is released, and outlives its claims", a.Owner.ID)
		}
	}
	return cmp.Or(s.checkHolds(), s.checkConditions())
}

func (s *Snapshot) volumeProblem(v *structs.Volume) string {
	usage, status := s.usageOf(v), &v.Status
	switch {
	case !oneOf(status.State, structs.VolumePending, structs.VolumeCreating, structs.VolumeReady, structs.VolumeDeleting):
		return "is in an unknown state"
	case status.Validation != structs.ValidationRejected && s.hasSpecialRows() && slices.ContainsFunc(s.rivalsOf(v), func(twin *structs.Volume) bool {
		return twin.Status.Validation != structs.ValidationRejected && sameShare(v, twin) && !namesOfOneShare(v, twin)
	}):
		return "is the same disk as another"
	case status.Disk != "" && (s.Disk(status.Disk) == nil || s.Disk(status.Disk).State != structs.DiskBound || s.Disk(status.Disk).Volume != v.Key()):
		return "has a disk that isn't bound to it"
	case !usage.Valid(&v.Spec):
		return "has more claims or nodes than a mode or maximum allows"
	case status.State == structs.VolumeDeleting && usage != structs.Usage{}:
		return "is claimed while it is deleted"
	case status.State == structs.VolumeReady && status.ExternalID == "":
		return "is ready without an external ID"
	case status.Validation == structs.ValidationRejected && status.Failure == nil:
		return "is rejected without a reason"
	case status.Modification != nil && (status.ExternalID == "" || len(status.Modification.Parameters) == 0):
		return "is to be modified without a disk or without parameters"
	case v.Spec.AttributesClass != "" && status.State != structs.VolumeDeleting && !s.followsAttributes(&v.Spec):
		return "doesn't follow its attributes class"
	}
	return ""
}

func snapshotProblem(s *structs.VolumeSnapshot) string {
	switch {
	case !oneOf(s.State, structs.SnapshotPending, structs.SnapshotCreating, structs.SnapshotReady, structs.SnapshotDeleting):
		return "is in an unknown state"
	case (s.State == structs.SnapshotReady || s.Imported) && s.ExternalID == "":
		return "is ready or imported without an external ID"
	case s.State != structs.SnapshotPending && (s.Plugin == "" || s.Volume != "" && s.VolumeExternalID == ""):
		return "has begun without a plugin or a disk"
	}
	return ""
}

func attachmentProblem(v *structs.Volume, a *structs.Attachment, holders []*structs.Claim) string {
	switch {
	case !oneOf(a.State, structs.AttachmentWanted, structs.AttachmentAttaching, structs.AttachmentAttached, structs.AttachmentDetaching):
		return "is in an unknown state"
	case len(holders) == 0:
		return "has no claim"
	case !slices.Contains(v.Spec.Capabilities, a.Capability) && holders[0].Alias == nil:
		return "has a capability that the volume doesn't declare"
	case a.Foreign != 0 && a.State == structs.AttachmentDetaching:
		return "is detaching under a foreign mount"
	case a.Staging != 0 && a.State != structs.AttachmentAttached:
		return "may be staged while it is not attached"
	case a.ExternalID != "" && a.ExternalID != v.Status.ExternalID || a.ExternalID == "" && a.State != structs.AttachmentWanted:
		return "is not of the volume's disk"
	case a.Staging == 0 && a.State != structs.AttachmentDetaching && holders[0].Unmounted:
		return "is idle, and not detaching"
	}
	return ""
}

func claimProblem(c *structs.Claim, allocation *structs.Allocation, a *structs.Attachment) string {
	switch {
	case !oneOf(c.State, structs.ClaimReserved, structs.ClaimPublishing, structs.ClaimPublished, structs.ClaimReleasing):
		return "is in an unknown state"
	case c.Unmounted && c.State != structs.ClaimReleasing:
		return "is unmounted without being released"
	case c.Foreign && (c.State != structs.ClaimReserved || a.Foreign == 0) || !c.Foreign && c.Paths != nil:
		return "is foreign only in part"
	case allocation == nil || allocation.Node != c.Node:
		return "has no allocation on its node"
	case allocation.Releasing && c.State != structs.ClaimReleasing:
		return "is not released together with its allocation"
	case c.Capability != a.Capability || !c.ReadOnly && a.ReadOnly:
		return "can't be served by its attachment"
	case c.State != structs.ClaimReserved && !c.Unmounted && a.Staging == 0:
		return "may be mounted while its attachment is unstaged"
	}
	return ""
}

func oneOf[T comparable](value T, allowed ...T) bool { return slices.Contains(allowed, value) }
