package state

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// A foreign claim stands for a mount that another system made or has taken back. It is a
// reserved claim that may not begin to publish, so it holds its slot like any other, and its
// release needs no call. Adoption turns it into a published claim, and handing back is the
// reverse. Each is one command for all of an owner's claims.
//
// An attachment that has had a foreign claim is marked, and the mark outlasts the claim,
// whose release doesn't say that its mount is gone. A marked attachment is never detached.
// Only an adoption that finds no other mount removes the mark.

// checkAdoption refuses a request that can't describe mounts which exist. It also keeps an
// owner's claims all foreign or all not, since a fence releases an owner as a whole.
func (s *Snapshot) checkAdoption(request *structs.Request, placed *structs.Allocation) error {
	var held []*structs.Claim
	if placed != nil && !placed.Releasing {
		held = s.claimsOf(placed.Owner.ID)
	}
	foreign := slices.ContainsFunc(held, isForeign)
	if !request.Adopt && !foreign {
		return nil
	}
	conflict := func(why string) error { return structs.Errorf(structs.ErrConflict, "%s %s", request.Owner, why) }
	for i := range request.Volumes {
		asked := &request.Volumes[i]
		var err error
		switch c := s.Claim(structs.ClaimKey{Owner: request.Owner.ID, Name: asked.ClaimName()}); {
		case c != nil && !c.Foreign && c.State == structs.ClaimReserved:
			err = conflict("was reserved as a new workload, so its mounts can't be adopted, and its release will detach; forget its claims first")
		case c != nil:
		case !request.Adopt:
			err = conflict("has mounts that another system manages; adopt them before it gets more")
		case len(held) > 0 && !foreign:
			err = conflict("has mounts that volclaim manages; hand them back, and adopt all together")
		default:
			err = s.checkAdoptable(s.Volume(asked.VolumeKey(request.Owner)), request.Node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkAdoptable leaves a volume or node that is missing to admission.
func (s *Snapshot) checkAdoptable(v *structs.Volume, id structs.NodeID) error {
	node := s.node(id)
	if v == nil || node == nil {
		return nil
	}
	if err := checkOutlivesOwner(v); err != nil {
		return err
	}
	if isHostVolume(v) {
		// A mount that another system made has passed neither the node's roots nor its check for second names.
		return structs.Errorf(structs.ErrConflict, "volume %s is a host volume, which has no attachment to adopt; claim it after the adoption", v.Key())
	}
	if v.Status.ExternalID == "" {
		return structs.Errorf(structs.ErrConflict, "volume %s has no disk yet; register it with the ID of the disk that is mounted", v.Key())
	}
	a := s.Attachment(structs.AttachmentKey{Volume: s.firstName(v).Key(), Node: id})
	if a != nil && a.State == structs.AttachmentDetaching {
		return detachPendingError(v, node)
	}
	return s.checkNoLateDetach(v, node)
}

// checkNoLateDetach keeps a mount from becoming foreign while an earlier detach may still take its
// disk away. Only a mount of the product's own would be mended afterwards.
func (s *Snapshot) checkNoLateDetach(v *structs.Volume, node *structs.Node) error {
	if firstOf(s.sweepsOnMachine(v.Spec.Plugin, v.Status.ExternalID, csiNodeOf(node, v.Spec.Plugin))) != nil {
		return detachPendingError(v, node)
	}
	return nil
}

func detachPendingError(v *structs.Volume, node *structs.Node) error {
	return structs.Errorf(structs.ErrInUse, "a detach of volume %s from node %q is under way, or is still to be repeated", v.Key(), node.ID)
}

func checkOutlivesOwner(v *structs.Volume) error {
	if v.Spec.Owner != "" || v.Spec.Inline {
		return structs.Errorf(structs.ErrConflict, "volume %s is deleted when its owner is released, so another system can't have it mounted", v.Key())
	}
	return nil
}

func isForeign(c *structs.Claim) bool { return c.Foreign }

// markForeign gives the mark a new value, so that no earlier look at the mount table removes it.
func (t *txn) markForeign(p volumeNodePair) {
	a := t.attachmentAt(p)
	t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.Foreign = t.nextGeneration() }))
	if v := t.Volume(a.Volume); !v.Status.HadForeign {
		t.putVolumeQuietly(changed(v, func(v *structs.Volume) { v.Status.HadForeign = true }))
	}
}

// endIfForeignAndIdle stands in for the detach of a marked attachment.
func (t *txn) endIfForeignAndIdle(p volumeNodePair) {
	if a := t.attachmentAt(p); a.Foreign != 0 && a.Staging == 0 && !t.anyIn(foreignClaimsAt(p)) {
		t.endAttachment(p, a)
	}
}

// cancelRepeatDetaches keeps the leftovers of earlier attachments from cutting a foreign mount off.
func (t *txn) cancelRepeatDetaches(a *structs.Attachment) {
	t.dropSweeps(t.sweepsOnMachine(a.Plugin, a.ExternalID, a.CSINode), nil)
}

// claimsNamed returns the claims, if they are all that their owner has and the sender may speak for them.
func (t *txn) claimsNamed(of *structs.OwnerClaims) ([]*structs.Claim, error) {
	owner := of.Claims[0].Key.Owner
	claims := make([]*structs.Claim, len(of.Claims))
	named := make(map[structs.ClaimKey]bool, len(of.Claims))
	for i, ref := range of.Claims {
		_, c := t.claimByRef(ref)
		if c == nil || c.Unmounted || c.Node != of.Node || c.Owner != owner {
			return nil, releasedError(ref)
		}
		claims[i], named[ref.Key] = c, true
	}
	switch {
	case len(named) != len(claims) || len(claims) != len(t.claimsOf(owner)):
		return nil, structs.Errorf(structs.ErrStale, "the claims of %q have changed", owner)
	case t.node(of.Node).Agent != of.Agent:
		return nil, structs.Errorf(structs.ErrStale, "node %q belongs to another agent", of.Node)
	}
	return claims, nil
}

// claimsToAdopt makes the checks of beginPublish.
func (t *txn) claimsToAdopt(of *structs.OwnerClaims) ([]*structs.Claim, error) {
	claims, err := t.claimsNamed(of)
	for _, c := range claims {
		p := t.pairOf(c.Volume, c.Node)
		switch a := t.attachmentAt(p); {
		case c.State == structs.ClaimReleasing:
			return nil, releasedError(c.Ref())
		case !c.Foreign && c.State == structs.ClaimReserved:
			return nil, structs.Errorf(structs.ErrStale, "claim %q of %q was not reserved for adoption", c.Name, c.Owner)
		case p.node.Challenge != 0 || t.Plugin(a.Plugin).Awaited > 0:
			return nil, structs.Errorf(structs.ErrStale, "a node of plugin %q has yet to rejoin after a fence or a restore", a.Plugin)
		case slices.Contains(p.node.Conflicts, a.Plugin):
			return nil, structs.Errorf(structs.ErrStale, "%s", describeConflict(p.node, a.Plugin))
		case t.onFormerMachine(p.node, a):
			return nil, structs.Errorf(structs.ErrStale, "%s", describeReplacement(p.node, a))
		}
	}
	return claims, err
}

// beginAdopt has the plugin asked again about an attachment that the node doesn't use, since
// the other system may have changed it. Like finishAdopt, it writes each attachment even if
// nothing changes: the node waits for a view that follows the command.
func (t *txn) beginAdopt(cmd *structs.BeginAdopt) error {
	claims, err := t.claimsToAdopt(&cmd.Of)
	for _, c := range claims {
		p := t.pairOf(c.Volume, c.Node)
		a := t.attachmentAt(p)
		next := new(*a)
		if a.Staging == 0 && a.Features.Has(structs.FeatureAttach) && a.State != structs.AttachmentAttaching {
			next = t.attachmentInState(a, structs.AttachmentAttaching)
		}
		t.putAttachment(p, a, next)
	}
	return err
}

func (t *txn) finishAdopt(cmd *structs.FinishAdopt) error {
	claims, err := t.claimsToAdopt(&cmd.Of)
	for _, c := range claims {
		p := t.pairOf(c.Volume, c.Node)
		a := t.attachmentAt(p)
		if a.State != structs.AttachmentAttached {
			return structs.Errorf(structs.ErrStale, "volume %s is %s on node %q", a.Volume, a.State, a.Node)
		}
		next := new(*a)
		if c.Foreign {
			adopted := t.claimInState(c, structs.ClaimPublished)
			adopted.Foreign, adopted.Paths, next.Staging = false, nil, t.nextGeneration()
			t.putClaim(p, c, adopted)
			t.emit(claimEvent(structs.EventAdopted, c))
		}
		if slices.Contains(cmd.Alone, a.Foreign) && !t.anyIn(foreignClaimsAt(p)) {
			next.Foreign = 0
		}
		t.putAttachment(p, a, next)
	}
	return err
}

func (t *txn) cancelAdopt(cmd *structs.CancelAdopt) error {
	claims, err := t.claimsNamed(&cmd.Of)
	if err == nil && !slices.ContainsFunc(claims, func(c *structs.Claim) bool { return !c.Foreign }) {
		t.releaseAllocation(t.Allocation(claims[0].Owner))
	}
	return err
}

// handBack gives each claim a new generation, so that a late FinishAdopt can't take it again.
// The node has promised not to unmount before it sends this, so a release that came between
// must not wait for an unmount: it ends the foreign claim instead.
func (t *txn) handBack(cmd *structs.HandBack) error {
	claims, err := t.claimsNamed(&cmd.Of)
	if err == nil {
		t.cancelUpdate(t.Allocation(claims[0].Owner))
	}
	for i, c := range claims {
		p := t.pairOf(c.Volume, c.Node)
		if !c.Foreign && c.State == structs.ClaimReserved {
			t.endUnmountedClaim(p, c) // It was added meanwhile, and has no mount to hand back.
			continue
		}
		if c.State == structs.ClaimReleasing && p.node.Fence != "" {
			return releasedError(c.Ref()) // The workload may run, and only an unmount may free its slot.
		}
		if err := checkOutlivesOwner(t.Volume(c.Source())); err != nil {
			return err
		}
		if err := t.checkNoLateDetach(p.volume, p.node); err != nil && !c.Foreign {
			return err // The node asks again.
		}
		next := t.claimInState(c, structs.ClaimReserved)
		if next.Foreign, next.Generation = true, t.nextGeneration(); cmd.Paths[i].Target != "" {
			next.Paths = new(cmd.Paths[i])
		}
		t.indexClaim(p, c, nil)
		t.putClaim(p, nil, next)
		t.markForeign(p)
		t.emit(claimEvent(structs.EventHandedBack, c))
		if c.State == structs.ClaimReleasing {
			t.endUnmountedClaim(p, next)
		}
	}
	return err
}
