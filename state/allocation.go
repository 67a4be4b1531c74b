package state

import (
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func (t *txn) reserve(c *structs.Reserve) error {
	t.expireHolds(t.entry.Time)
	if err := t.prepareReserve(c); err != nil {
		return err
	}
	for i := range c.Requests {
		request := t.onNode(&c.Requests[i], c.Requests[i].Node)
		if err := t.reserveOrHold(request, c.Early, c.HoldFor); err != nil {
			return err
		}
		t.stick(&c.Requests[i], request)
	}
	return nil
}

// reserveOne admits a request on the node that it names. The scheduler has checked it
// already, but on an older state, so only this check keeps two plans from taking one
// slot.
func (t *txn) reserveOne(request *structs.Request, early bool) error {
	owner, node := request.Owner, t.Node(request.Node)
	owner.Namespace, owner.Group = interned(owner.Namespace.OrDefault()), interned(owner.Group)
	if node == nil {
		return refuse(owner, structs.CodePluginMissing, "node "+quote(request.Node)+" has not reported", "start its agent")
	}
	placed := t.Allocation(owner.ID)
	if placed != nil && !placed.Releasing && placed.Node != request.Node {
		return refuse(owner, structs.CodeOtherNode, owner.String()+" is placed on node "+quote(placed.Node)+" already", "release it first")
	}
	if err := t.useHold(request); err != nil {
		return err
	}
	admission, err := t.admit(request, placed, early)
	if err != nil {
		return err
	}
	// A repeat that adds nothing succeeds even if the node has since been closed.
	if (placed == nil || !admission.Empty()) && !admission.Check(node).Fits() {
		return admission.Refuse(func(yield func(*structs.NodeFacts, int) bool) { yield(node, 1) })
	}
	if structs.Internal(private.Access{}).ChoosesDisks(admission) {
		if err := t.bindFor(volumesOf(request), node.Node()); err != nil {
			return err
		}
		admission = structs.Internal(private.Access{}).On(admission, node)
	}
	next := &allocationRow{allocation: &structs.Allocation{Owner: owner, Node: node.Node().ID, Index: t.entry.Index, Version: t.newVersion()}}
	if placed != nil {
		if next.claims = t.claimsOf(owner.ID); admission.Empty() {
			next.allocation.Version = placed.Version
		}
	}
	t.putAllocation(node.Node(), placed, next)
	return t.grant(admission, node, early)
}

func volumesOf(request *structs.Request) []structs.VolumeKey {
	keys := make([]structs.VolumeKey, len(request.Volumes))
	for i := range request.Volumes {
		keys[i] = request.Volumes[i].VolumeKey(request.Owner)
	}
	return keys
}

// grant stores the attachments and claims of an admitted request. A volume that is
// created on first use gets its node here only if the request asked to be placed early,
// since the creation can still fail for lack of room.
func (t *txn) grant(admission *structs.Admission, node *structs.NodeFacts, early bool) error {
	for _, grant := range admission.Grants(node) {
		p := volumeNodePair{grant.Volume, node.Node()}
		if grant.AwaitsNode {
			if !early {
				return refuseUnselected(admission.Owner(), p.volume.Key())
			}
			p.volume = t.bindToNode(p.volume, p.node)
		}
		if first := p.volume.Status.SameAs; first != nil {
			p.volume = t.Volume(*first)
		}
		if grant.Attachment != nil {
			grant.Attachment.Volume = p.volume.Key()
			t.addAttachment(p, grant.Attachment)
		} else {
			t.dropUnmountedLastClaim(p)
		}
		for _, claim := range grant.Claims {
			if claim.Volume != p.volume.Key() {
				claim.Alias = new(claim.Volume)
			}
			claim.Volume, claim.Name = p.volume.Key(), interned(claim.Name)
			claim.Generation, claim.Since = t.nextGeneration(), t.entry.Time
			claim.OwnMount = claim.OwnMount && t.hasUpdates()
			t.putClaim(p, nil, &claim)
			t.emit(claimEvent(structs.EventClaimed, &claim))
			if claim.Foreign {
				t.markForeign(p)
			}
		}
	}
	return nil
}

func refuse(owner structs.Owner, code structs.Code, message, fix string) *structs.Refusal {
	return &structs.Refusal{Owner: owner, Reasons: []structs.Reason{{Code: code, Nodes: 1, Message: message, Fix: fix}}}
}

func refuseUnselected(owner structs.Owner, volume structs.VolumeKey) *structs.Refusal {
	refusal := refuse(owner, structs.CodeVolumeNotReady, "volume "+volume.String()+" is made on first use, and has no node yet", "select its node first")
	refusal.Reasons[0].Volume = volume
	return refusal
}

// release takes an unknown owner for done, so that it can be repeated. Such an owner may
// have been refused a node after its templates had already made volumes.
func (t *txn) release(c *structs.Release) {
	for _, owner := range c.Owners {
		t.cancelHold(owner)
		if a := t.Allocation(owner); a != nil {
			t.releaseAllocation(a)
		} else {
			t.endEphemeralVolumes(owner)
		}
	}
}

// releaseOrphans leaves alone what was placed after AsOf, because the host's list of
// live owners can't have known of it. Nor is that list about another system's workloads.
func (t *txn) releaseOrphans(c *structs.ReleaseOrphans) {
	alive := make(map[structs.OwnerID]bool, len(c.Alive))
	for _, owner := range c.Alive {
		alive[owner] = true
	}
	for h := range holds.all(t.tx) {
		// An owner that has got a hold since is as unknown to the list as one that was placed.
		if alive[h.Owner.ID] = alive[h.Owner.ID] || h.Index > c.AsOf; !alive[h.Owner.ID] {
			t.endHold(h, holdCancelled)
		}
	}
	for a := range t.Allocations() {
		if a.Index <= c.AsOf && !alive[a.Owner.ID] && !slices.ContainsFunc(t.claimsOf(a.Owner.ID), isForeign) {
			t.releaseAllocation(a)
		}
	}
	// An allocation that was never placed may have left volumes from its templates.
	for v := range volumes.scan(t.tx, byOwner, nil) {
		if owner := v.Spec.Owner; v.Status.Index <= c.AsOf && !alive[owner] && t.Allocation(owner) == nil {
			t.endVolume(v, false)
		}
	}
}

// releaseAllocation ends the claims that were never mounted. The others keep their slots
// until their node reports the unmount, and the allocation stays as long as they do.
func (t *txn) releaseAllocation(a *structs.Allocation) {
	if a.Releasing {
		return
	}
	t.cancelUpdate(a)
	node := t.node(a.Node)
	for _, c := range t.claimsOf(a.Owner.ID) {
		p := volumeNodePair{t.Volume(c.Volume), node}
		if c.State == structs.ClaimReserved {
			t.endUnmountedClaim(p, c)
		} else if stays(c) {
			t.putClaim(p, c, t.claimInState(c, structs.ClaimReleasing))
		}
	}
	if left := t.claimsOf(a.Owner.ID); len(left) == 0 {
		t.endAllocation(node, a)
	} else {
		t.putAllocation(node, a, &allocationRow{changed(a, func(a *structs.Allocation) { a.Releasing, a.Updating, a.Version = true, false, t.newVersion() }), left})
	}
}

// endEmptyAllocations runs once after each command, so that the many ways to drop a
// claim needn't each look for its allocation's last.
func (t *txn) endEmptyAllocations() {
	for _, owner := range slices.Compact(t.ownersLosingClaims) {
		if h := t.allocationRow(owner); h != nil && len(h.claims) == 0 {
			t.endAllocation(t.node(h.allocation.Node), h.allocation)
		}
	}
}

// endAllocation also finishes what waited for it: its ephemeral volumes, and the removal
// of its node.
func (t *txn) endAllocation(node *structs.Node, a *structs.Allocation) {
	t.cancelUpdate(a)
	t.writeAllocationRow(&allocationRow{allocation: a}, true)
	t.indexAllocation(node, a, nil)
	t.wake(OwnerTopic(a.Owner.ID), NodeTopic(a.Node))
	t.endEphemeralVolumes(a.Owner.ID)
	if node.Removed && t.factsOf(node).Allocations() == 0 {
		t.dropNode(node)
	}
}

func (t *txn) endEphemeralVolumes(owner structs.OwnerID) {
	for v := range volumes.scan(t.tx, byOwner, keyOf(string(owner))) {
		t.endVolume(v, false)
	}
}

func (t *txn) putAllocation(node *structs.Node, old *structs.Allocation, next *allocationRow) {
	t.writeAllocationRow(next, false)
	t.indexAllocation(node, old, next.allocation)
	t.wake(OwnerTopic(next.allocation.Owner.ID), NodeTopic(node.ID))
}
