package state

import (
	"slices"
	"time"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// An update is an Exact request of an owner that is running. It is judged as if the claims
// that it drops were gone already, and only then are they released. So one that can't be had
// changes nothing. Its new claims are reserved at once if they fit beside the old ones.
// Otherwise they become the owner's hold, which carries its request, and the state itself
// uses that hold when the old claims have gone. No caller has to outlive the update.

// difference is what an update changes.
type difference struct {
	// dropped includes the claims that an earlier update is still releasing.
	dropped []*structs.Claim
	// added asks for the claims that the owner lacks.
	added structs.Request
}

func isUpdate(request *structs.Request, placed *structs.Allocation) bool {
	return request.Exact && placed != nil && !placed.Releasing && placed.Owner.Compare(request.Owner) == 0
}

func (s *Snapshot) differenceTo(request *structs.Request) difference {
	d := difference{added: *request}
	d.added.Volumes, d.added.IfVersion = nil, nil
	kept := make(map[structs.ClaimName]bool)
	for _, v := range request.Volumes {
		if held := s.Claim(structs.ClaimKey{Owner: request.Owner.ID, Name: v.ClaimName()}); s.keeps(held, request.Owner, &v) {
			kept[held.Name] = true
		} else {
			d.added.Volumes = append(d.added.Volumes, v)
		}
	}
	d.dropped = slices.DeleteFunc(slices.Clone(s.claimsOf(request.Owner.ID)), func(c *structs.Claim) bool { return kept[c.Name] })
	return d
}

// keeps reports whether a claim, which may be nil, is just what v asks for.
func (s *Snapshot) keeps(held *structs.Claim, owner structs.Owner, v *structs.VolumeRequest) bool {
	if !stays(held) || !held.Satisfies(owner, v) || s.holdsOtherInline(owner, v) {
		return false
	}
	spec := &s.factsOfVolume(s.Volume(held.Source())).Volume.Spec
	return structs.Internal(private.Access{}).MountsAs(held, v, spec, s.Attachment(structs.AttachmentKey{Volume: held.Volume, Node: held.Node}))
}

// admitUpdate judges the new claims in a trial that lacks the dropped ones.
func (s *Snapshot) admitUpdate(request *structs.Request, placed *structs.Allocation, early bool) (*structs.Admission, error) {
	if err := s.checkOwner(request.Owner, request.IfVersion); err != nil {
		return nil, err
	}
	d, t := s.differenceTo(s.onNode(request, placed.Node)), s.withoutHoldOf(request.Owner.ID).beginTrial()
	if len(d.dropped)+len(d.added.Volumes) > 0 && slices.ContainsFunc(s.claimsOf(request.Owner.ID), isForeign) {
		return nil, structs.Errorf(structs.ErrConflict, "another system manages the mounts of %s; adopt them before you update it", placed.Owner)
	}
	for _, c := range d.dropped {
		p := t.pairOf(c.Volume, c.Node)
		if t.indexClaim(p, c, nil); len(t.claimsAt(p, 1)) == 0 {
			t.indexAttachment(p, t.attachmentAt(p), nil)
		}
	}
	added, err := s.onPresentInline(&d.added)
	if err != nil {
		return nil, err
	}
	options := structs.AdmitOptions{Early: early}
	if len(d.dropped) > 0 {
		structs.Internal(private.Access{}).SetAfterDrops(&options, t.Node(placed.Node))
	}
	return structs.Admit(facts{t.Snapshot}, added, options), nil
}

// onPresentInline returns the request to judge while an inline volume that it changes is still
// claimed. The new one can be registered only when the old has gone, and is admitted alike.
func (s *Snapshot) onPresentInline(request *structs.Request) (*structs.Request, error) {
	judged := changed(request, func(r *structs.Request) { r.Volumes = slices.Clone(r.Volumes) })
	for i := range judged.Volumes {
		v := &judged.Volumes[i]
		old := s.Volume(v.VolumeKey(request.Owner))
		if v.Template == nil || !v.Template.Inline || old == nil || !old.Spec.Inline || old.Spec.Owner != request.Owner.ID {
			continue
		}
		if used := s.usageOf(old) != (structs.Usage{}); used && (old.Spec.Plugin != v.Template.Plugin || old.Spec.ReadOnly != v.Template.ReadOnly) {
			return nil, structs.Errorf(structs.ErrConflict,
				"inline volume %s can't change its plugin or read-only setting in place; give the new one another name", old.Key())
		}
		v.Template, v.Ephemeral = nil, false
	}
	return judged, nil
}

// update carries out an Exact request. With holdFor, it may wait for others' releases too.
func (t *txn) update(request *structs.Request, placed *structs.Allocation, early bool, holdFor time.Duration) error {
	node := t.Node(placed.Node)
	admission, err := t.admitUpdate(request, placed, early)
	if err != nil {
		return err
	}
	d, earlier := t.differenceTo(request), t.Hold(placed.Owner.ID)
	if holdFor != 0 && len(d.dropped) > 0 {
		// Claims that may wait for others are judged when they are held. That leaves the drops.
		var options structs.AdmitOptions
		structs.Internal(private.Access{}).SetAfterDrops(&options, node)
		admission = structs.Admit(facts{t.Snapshot}, &structs.Request{Owner: request.Owner}, options)
	}
	if !admission.Empty() && (holdFor == 0 || len(d.dropped) > 0) {
		if !admission.Check(node).Fits() {
			return admission.Refuse(func(yield func(*structs.NodeFacts, int) bool) { yield(node, 1) })
		}
		if waiting := structs.Internal(private.Access{}).On(admission, node).AwaitingNode(); len(waiting) > 0 && !early {
			return refuseUnselected(admission.Owner(), waiting[0])
		}
	}

	if earlier != nil {
		t.dropHold(earlier)
	}
	differs := false
	for _, c := range d.dropped {
		if stays(c) {
			differs = true
			t.releaseClaim(c)
		}
	}
	now, err := t.onPresentInline(&d.added)
	if err != nil {
		return err
	}
	waits := t.mustWait(now, early)
	if waits {
		err = t.holdUpdate(now, &d.added, early, holdFor)
		differs = differs || err == nil && !structs.Internal(private.Access{}).SameClaims(t.Hold(placed.Owner.ID), earlier)
	} else {
		if earlier != nil {
			t.emit(structs.Event{Kind: structs.EventHoldEnded, Node: earlier.Node, Owner: earlier.Owner.ID, Detail: holdCancelled})
		}
		err = t.reserveAdded(&d.added, early)
		differs = differs || len(d.added.Volumes) > 0 || placed.Updating
	}
	if err != nil {
		return err
	}
	t.changeAllocation(placed.Owner.ID, func(a *structs.Allocation) {
		if a.Index, a.Updating, a.Version = t.entry.Index, waits, placed.Version; differs {
			a.Version = t.newVersion()
		}
	})
	return nil
}

// releaseClaim releases one claim of an owner that goes on running.
func (t *txn) releaseClaim(c *structs.Claim) {
	p, releasing := t.pairOf(c.Volume, c.Node), t.claimInState(c, structs.ClaimReleasing)
	if t.putClaim(p, c, releasing); c.State == structs.ClaimReserved {
		t.endUnmountedClaim(p, releasing)
	}
}

// holdUpdate keeps the place of the added claims, which are judged as now.
func (t *txn) holdUpdate(now, added *structs.Request, early bool, holdFor time.Duration) error {
	if holdFor == 0 {
		holdFor = structs.MaxHoldFor
	}
	if err := t.hold(now, early, holdFor); err != nil {
		return err
	}
	h := t.Hold(added.Owner.ID)
	t.indexHold(h, -1)
	h = changed(h, func(h *structs.Hold) {
		h.Update = &structs.Reserve{Requests: []structs.Request{structs.Internal(private.Access{}).Stored(added)}, Early: early}
	})
	holds.put(t.tx, h)
	t.indexHold(h, 1)
	return nil
}

// reserveAdded first replaces the inline volumes whose old claims have gone.
func (t *txn) reserveAdded(added *structs.Request, early bool) error {
	inline := slices.DeleteFunc(added.TemplateVolumes(), func(spec structs.VolumeSpec) bool { return !spec.Inline })
	if err := t.registerVolumes(&structs.RegisterVolumes{Volumes: inline, KeepExisting: true}); err != nil {
		return err
	}
	return t.reserveOne(added, early)
}

// followUpdates runs after each command. An update is tried when one of its dropped claims
// has gone. If the last has, and something else is in the way, such as a plugin that has
// become unhealthy, it is overdue, and is tried after each command that may have helped.
func (t *txn) followUpdates(command structs.Command) {
	if !t.hasHolds() && len(t.droppedClaims) == 0 {
		return
	}
	// A new claim can end another that only kept its attachment, so the list may grow.
	for next, more := 0, len(t.droppedClaims)+len(t.ownersLosingClaims) > 0 || mayOpen(command); more; more = next < len(t.droppedClaims) {
		for ; next < len(t.droppedClaims); next++ {
			if h := t.Hold(t.droppedClaims[next].Owner); h != nil && h.Update != nil {
				t.indexOverdue(h, true)
				t.finishUpdate(h)
			}
		}
		for _, h := range readTree(t.overdueUpdates).Items() {
			t.finishUpdate(h)
		}
	}
	t.endEmptyAllocations()
	for _, c := range t.droppedClaims {
		t.endDroppedVolume(c)
	}
}

// mayOpen reports whether a command that ends no claim can lift an objection to a held one.
func mayOpen(command structs.Command) bool {
	switch command.(type) {
	case *structs.ReportNodes, *structs.Rejoin, *structs.FenceNode, *structs.PauseVolume, *structs.RegisterVolumes, *structs.FinishCreate:
		return true
	}
	return false
}

// indexOverdue follows a hold, and each end of one of its owner's dropped claims.
func (t *txn) indexOverdue(h *structs.Hold, present bool) {
	if h.Update != nil {
		waiting := slices.ContainsFunc(t.claimsOf(h.Owner.ID), func(c *structs.Claim) bool { return !stays(c) })
		keepIf(present && !waiting, &t.overdueUpdates, t.txnID, h)
	}
}

// finishUpdate uses an update's hold if its claims fit now. The owner's version stays, since
// it has asked for nothing new.
func (t *txn) finishUpdate(h *structs.Hold) {
	added, early, before := &h.Update.Requests[0], h.Update.Early, t.Allocation(h.Owner.ID)
	if now, err := t.onPresentInline(added); err != nil || t.Hold(h.Owner.ID) != h || t.mustWait(now, early) {
		return
	}
	t.endHold(h, holdUsed)
	err := t.reserveAdded(added, early)
	t.changeAllocation(h.Owner.ID, func(a *structs.Allocation) {
		a.Index, a.Version, a.Updating = before.Index, before.Version, err != nil
	})
}

// cancelUpdate comes before an allocation is released, ended or handed back.
func (t *txn) cancelUpdate(a *structs.Allocation) {
	if a.Updating {
		t.cancelHold(a.Owner.ID)
	}
}

// endDroppedVolume ends the ephemeral volume of a dropped claim, unless its owner has claimed
// it again or may be about to.
func (t *txn) endDroppedVolume(c *structs.Claim) {
	v, a, h := t.Volume(c.Source()), t.Allocation(c.Owner), t.Hold(c.Owner)
	if v == nil || a == nil || v.Spec.Owner != c.Owner || t.claimedByName(v) {
		return
	}
	if !a.Updating || h != nil && !slices.ContainsFunc(h.Claims, func(held structs.Claim) bool { return held.Source() == v.Key() }) {
		t.endVolume(v, false)
	}
}

func (t *txn) changeAllocation(owner structs.OwnerID, change func(*structs.Allocation)) {
	row := t.allocationRow(owner)
	if next := changed(row.allocation, change); *next != *row.allocation {
		t.putAllocation(t.node(next.Node), row.allocation, &allocationRow{next, row.claims})
	}
}

// updateProblem says which rule between a hold and its update is broken, or returns "".
func (s *Snapshot) updateProblem(h *structs.Hold) string {
	switch a := s.Allocation(h.Owner.ID); {
	case h.Update == nil:
	case len(h.Update.Requests) != 1 || h.Update.Requests[0].Owner.ID != h.Owner.ID:
		return "carries no request of its owner"
	case a == nil || a.Releasing || !a.Updating || a.Node != h.Node:
		return "is for an update, and its owner is in none"
	}
	return ""
}
