package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// The details of [structs.EventHoldEnded].
const (
	holdUsed      = "used"
	holdCancelled = "cancelled"
	holdExpired   = "expired"
	holdUnusable  = "unusable"
)

// reserveOrHold reserves a request that fits now, and otherwise holds its place.
func (t *txn) reserveOrHold(request *structs.Request, early bool, holdFor time.Duration) error {
	if holdFor != 0 && t.entry.Time == 0 && !t.dryRun {
		return structs.Errorf(structs.ErrInvalid, "a hold needs a proposal with a time, from which its deadline is counted")
	}
	if request.Exact {
		if placed := t.Allocation(request.Owner.ID); isUpdate(request, placed) && placed.Node == request.Node {
			return t.update(request, placed, early, holdFor)
		}
	}
	if holdFor == 0 || !t.mustWait(request, early) {
		return t.reserveOne(request, early)
	}
	if old := t.Hold(request.Owner.ID); old != nil {
		t.dropHold(old)
	}
	return t.hold(request, early, holdFor)
}

// mustWait reports whether a request can't be reserved now. It leaves a request for the
// wrong node to reserveOne, which refuses it.
func (s *Snapshot) mustWait(request *structs.Request, early bool) bool {
	node, placed, held := s.Node(request.Node), s.Allocation(request.Owner.ID), s.Hold(request.Owner.ID)
	if node == nil || placed != nil && !placed.Releasing && placed.Node != request.Node || held != nil && checkHeld(held, request) != nil {
		return false
	}
	admission, err := s.withoutHoldOf(request.Owner.ID).admit(request, placed, early)
	if err == nil && placed != nil && admission.Empty() {
		return false
	}
	return err != nil || !admission.Check(node).Fits() || !early && len(structs.Internal(private.Access{}).On(admission, node).AwaitingNode()) > 0
}

// hold stores a hold for a request that fits once the claims that are being released are
// gone. The owner must have none, and the node must exist. Volumes that wait for their first
// use get their disks or their node now, since the hold settles where they will be used.
func (t *txn) hold(request *structs.Request, early bool, holdFor time.Duration) error {
	node := t.node(request.Node)
	admission, err := t.afterReleases(request, node).admitLaterOn(request, early, node)
	if err != nil {
		return err
	}
	if waiting := admission.AwaitingNode(); len(waiting) > 0 || structs.Internal(private.Access{}).ChoosesDisks(admission) {
		if err := t.selectNode(&structs.SelectNode{Node: node.ID, Volumes: waiting}); err != nil {
			return err
		}
		if admission, err = t.afterReleases(request, node).admitLaterOn(request, early, node); err != nil {
			return err
		}
	}
	h := structs.Internal(private.Access{}).Hold(admission, node.ID)
	if h.Index = t.entry.Index; t.entry.Time != 0 {
		h.Until = t.entry.Time + structs.Timestamp(holdFor.Milliseconds())
	}
	holds.put(t.tx, h)
	t.indexHold(h, 1)
	t.emit(structs.Event{Kind: structs.EventHeld, Node: h.Node, Owner: h.Owner.ID, Detail: "until " + h.Until.Time().UTC().Format(time.RFC3339)})
	t.wakeHold(h)
	return nil
}

// useHold ends the hold of a request that is about to be admitted like any other. If it is
// refused, the transaction is dropped, and so the hold stays.
func (t *txn) useHold(request *structs.Request) error {
	h := t.Hold(request.Owner.ID)
	if h == nil {
		return nil
	}
	err := checkHeld(h, request)
	if err == nil {
		t.endHold(h, holdUsed)
	}
	return err
}

func checkHeld(h *structs.Hold, request *structs.Request) error {
	switch {
	case h.Owner.Compare(request.Owner) != 0:
		return structs.Errorf(structs.ErrConflict, "the owner ID %q belongs to %s already", h.Owner.ID, h.Owner)
	case request.Node != "" && request.Node != h.Node:
		return refuse(h.Owner, structs.CodeOtherNode, h.Owner.String()+" has a hold on node "+quote(h.Node), "place it there, or release it first")
	}
	return nil
}

func (t *txn) cancelHold(owner structs.OwnerID) {
	if h := t.Hold(owner); h != nil {
		t.endHold(h, holdCancelled)
	}
}

// expireHolds ends the holds whose deadlines have come. A plan has no time, and ends none.
func (t *txn) expireHolds(now structs.Timestamp) {
	for now != 0 && t.hasHolds() {
		h := firstOf(t.Holds())
		if h.Until > now {
			return
		}
		t.endHold(h, holdExpired)
	}
}

func (t *txn) endHold(h *structs.Hold, why string) {
	t.dropHold(h)
	t.emit(structs.Event{Kind: structs.EventHoldEnded, Node: h.Node, Owner: h.Owner.ID, Detail: why})
}

func (t *txn) dropHold(h *structs.Hold) {
	holds.drop(t.tx, h)
	t.indexHold(h, -1)
	t.wakeHold(h)
	for _, a := range h.Attachments {
		t.wake(VolumeOpenedTopic(a.Volume))
		if report := t.node(h.Node).Plugin(a.Plugin); report != nil && report.MaxVolumes > 0 {
			t.wake(AttachSlotTopic(a.Plugin))
		}
	}
}

func (t *txn) wakeHold(h *structs.Hold) {
	t.wake(OwnerTopic(h.Owner.ID), WorkTopic())
	for i := range h.Claims {
		t.wake(VolumeTopic(h.Claims[i].Volume))
		t.wakeAlias(&h.Claims[i])
	}
}

// A hold that can't be used would keep its slots from others, and its owner from other nodes,
// until its deadline. Two that no longer fit together would each wait for the other. So each
// change to a node or volume ends such holds. Where a limit is lowered, the newest go first.

// reviewHoldsOn follows a change to a node, or with gone set comes before its end. A restore
// closes every node for a while, and ends no hold.
func (t *txn) reviewHoldsOn(node *structs.Node, gone bool) {
	if !t.hasHolds() {
		return
	}
	if gone || node.Draining || node.Fence != "" {
		for _, h := range t.holdsOn(node.Generation, "") {
			t.endHold(h, holdUnusable)
		}
	}
	for _, report := range node.Plugins {
		for _, h := range slices.Backward(t.holdsOn(node.Generation, report.ID)) {
			if report.MaxVolumes == 0 || len(t.slotsLater(t.factsOf(node), report.ID)) <= report.MaxVolumes {
				break
			}
			if t.needsOwnSlot(h, node, report.ID) {
				t.endHold(h, holdUnusable)
			}
		}
	}
}

func (t *txn) needsOwnSlot(h *structs.Hold, node *structs.Node, plugin structs.PluginID) bool {
	return slices.ContainsFunc(h.Attachments, func(a structs.Attachment) bool {
		return a.Plugin == plugin && !a.Inline && !t.staysOn(t.Volume(a.Volume).Status.Generation, node.Generation)
	})
}

// reviewHoldsOf follows a change to a volume, or with gone set comes before its end.
func (t *txn) reviewHoldsOf(v *structs.Volume, gone bool) {
	if !t.hasHolds() {
		return
	}
	for _, first := range slices.Compact([]*structs.Volume{v, t.firstName(v)}) {
		if first == nil {
			continue
		}
		found := slices.SortedFunc(t.holdsOfVolume(first.Status.Generation, 0), oldestFirst)
		found = slices.DeleteFunc(found, func(h *structs.Hold) bool {
			unusable := !t.servesHold(v, gone, h)
			if unusable {
				t.endHold(h, holdUnusable)
			}
			return unusable
		})
		for _, h := range slices.Backward(found) {
			if gone || t.storedOutlook(first.Status.Generation).later.Valid(&v.Spec) {
				break
			}
			t.endHold(h, holdUnusable)
		}
	}
}

// servesHold reports whether a volume, which may be one name of a share, still is what a
// hold took it for.
func (s *Snapshot) servesHold(v *structs.Volume, gone bool, h *structs.Hold) bool {
	status := &v.Status
	gone = gone || status.State == structs.VolumeDeleting
	for i := range h.Claims {
		c := &h.Claims[i]
		if c.Volume == v.Key() && (gone || status.SameAs != nil) {
			return false
		}
		if c.Source() == v.Key() && (gone || status.Unnamed || v.AwaitsNode(s.Plugin(v.Spec.Plugin)) ||
			!slices.Contains(v.Spec.Capabilities, c.Capability) || v.Spec.ReadOnly && !c.ReadOnly) {
			return false
		}
	}
	return !slices.ContainsFunc(h.Attachments, func(a structs.Attachment) bool { return a.Volume == v.Key() && a.Plugin != v.Spec.Plugin })
}

// checkHoldRow says whether a stored hold can be indexed.
func (s *Snapshot) checkHoldRow(h *structs.Hold) error {
	attached := make(map[structs.VolumeKey]bool, len(h.Attachments))
	ok := h.Owner.ID != "" && s.node(h.Node) != nil
	for _, a := range h.Attachments {
		ok = ok && !attached[a.Volume] && a.Plugin != "" && s.Volume(a.Volume) != nil
		attached[a.Volume] = true
	}
	if !ok || slices.ContainsFunc(h.Claims, func(c structs.Claim) bool { return !attached[c.Volume] || s.Volume(c.Source()) == nil }) {
		return fmt.Errorf("the hold of %q lacks its node or one of its volumes", h.Owner.ID)
	}
	return nil
}

// checkHolds checks that all holds can be used once the releases have ended.
func (s *Snapshot) checkHolds() error {
	for h := range s.Holds() {
		if node := s.node(h.Node); node.Draining || node.Fence != "" {
			return fmt.Errorf("the hold of %q is on the closed node %q", h.Owner.ID, h.Node)
		}
		if problem := s.updateProblem(h); problem != "" {
			return fmt.Errorf("the hold of %q %s", h.Owner.ID, problem)
		}
		for _, a := range h.Attachments {
			if v := s.Volume(a.Volume); !s.servesHold(v, false, h) || !s.storedOutlook(v.Status.Generation).later.Valid(&v.Spec) {
				return fmt.Errorf("the hold of %q can never have volume %s", h.Owner.ID, a.Volume)
			}
		}
	}
	return nil
}
