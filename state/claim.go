package state

import (
	"slices"
	"strconv"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// claimByRef returns the claim that ref means, unless it is gone.
func (t *txn) claimByRef(ref structs.ClaimRef) (volumeNodePair, *structs.Claim) {
	c := t.Claim(ref.Key)
	if c == nil || c.Generation != ref.Generation {
		return volumeNodePair{}, nil
	}
	return t.pairOf(c.Volume, c.Node), c
}

func (s *Snapshot) pairOf(volume structs.VolumeKey, node structs.NodeID) volumeNodePair {
	return volumeNodePair{s.Volume(volume), s.node(node)}
}

// beginPublish is a node's permission to stage and mount. It is committed first, so that
// from then on a release waits for the node's unmount, even if the node crashes halfway.
func (t *txn) beginPublish(cmd *structs.BeginPublish) error {
	p, c := t.claimByRef(cmd.Claim)
	switch {
	case c == nil || c.State == structs.ClaimReleasing:
		return releasedError(cmd.Claim)
	case t.epoch != 0 && t.Plugin(p.volume.Spec.Plugin).Awaited > 0:
		// The claim may have ended after the backup, and its slot gone to such a node.
		return structs.Errorf(structs.ErrStale, "the state was restored, and a node of plugin %q has yet to rejoin", p.volume.Spec.Plugin)
	case cmd.Agent != "" && cmd.Agent != p.node.Agent:
		return structs.Errorf(structs.ErrStale, "node %q belongs to another agent", c.Node)
	case slices.Contains(p.node.Conflicts, p.volume.Spec.Plugin):
		// Such a report isn't stored, so the attachment may be to another machine than this.
		return structs.Errorf(structs.ErrStale, "%s", describeConflict(p.node, p.volume.Spec.Plugin))
	}
	a := t.attachmentAt(p)
	switch {
	case a.State == structs.AttachmentAttached && t.onFormerMachine(p.node, a):
		return structs.Errorf(structs.ErrStale, "%s", describeReplacement(p.node, a))
	case structs.Internal(private.Access{}).AgentLevel(c, a) > 0 && (p.node.Level < structs.Internal(private.Access{}).AgentLevel(c, a) || cmd.Agent != p.node.Agent):
		// The agent has gone back to an older build, which gives no ID, even before it reports.
		return structs.Errorf(structs.ErrStale, "node %q runs an agent that is too old for claim %q of %q; upgrade it", c.Node, c.Name, c.Owner)
	case c.State != structs.ClaimReserved:
		return nil
	case c.Foreign || a.Foreign != 0 && a.Staging == 0:
		// The node doesn't know where the volume is staged, and must not stage it twice.
		return structs.Errorf(structs.ErrStale, "another system manages a mount of volume %s on node %q", a.Volume, a.Node)
	case a.State != structs.AttachmentAttached:
		return structs.Errorf(structs.ErrStale, "volume %s is %s on node %q", a.Volume, a.State, a.Node)
	}
	t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.Staging = t.nextGeneration() }))
	t.putClaim(p, c, t.claimInState(c, structs.ClaimPublishing))
	return nil
}

// finishPublish is also how a node says that it has mended a mount that had failed.
func (t *txn) finishPublish(cmd *structs.FinishPublish) error {
	p, c := t.claimByRef(cmd.Claim)
	switch {
	case c == nil || c.State == structs.ClaimReleasing:
		return releasedError(cmd.Claim)
	case c.State == structs.ClaimReserved:
		return structs.Errorf(structs.ErrStale, "claim %q of %q never began to publish", c.Name, c.Owner)
	case c.State == structs.ClaimPublishing || c.Failure != nil:
		t.putClaim(p, c, t.claimInState(c, structs.ClaimPublished))
		t.emit(claimEvent(structs.EventPublished, c))
	}
	return nil
}

func releasedError(ref structs.ClaimRef) error {
	return structs.Errorf(structs.ErrStale, "claim %q of %q has been released", ref.Key.Name, ref.Key.Owner)
}

func (t *txn) failClaim(cmd *structs.FailClaim) {
	if p, c := t.claimByRef(cmd.Claim); c != nil && c.State != structs.ClaimReserved {
		failure := t.failed(c.Failure, cmd.Failure, claimEvent(structs.EventFailed, c))
		t.putClaim(p, c, changed(c, func(c *structs.Claim) { c.Failure = failure }))
	}
}

// finishUnpublish ignores a report on any claim but a releasing one, which makes it safe
// to repeat.
func (t *txn) finishUnpublish(cmd *structs.FinishUnpublish) error {
	p, c := t.claimByRef(cmd.Claim)
	if c == nil || c.State != structs.ClaimReleasing || c.Unmounted {
		return nil
	}
	if err := t.checkUnmountReport(p); err != nil {
		return err
	}
	t.endUnmountedClaim(p, c)
	return nil
}

// endUnmountedClaim ends a claim that has no mount. The last one on an attachment stays
// until the detach is confirmed: the plugin may not have let go yet.
func (t *txn) endUnmountedClaim(p volumeNodePair, c *structs.Claim) {
	if len(t.claimsAt(p, 2)) > 1 {
		t.dropClaim(p, c)
		t.endIfForeignAndIdle(p)
		return
	}
	a := t.attachmentAt(p)
	if a.State == structs.AttachmentWanted || a.Staging == 0 && !a.Features.Has(structs.FeatureAttach) {
		t.dropAttachment(p, a)
		if a.State != structs.AttachmentWanted && a.Foreign == 0 {
			t.emit(attachmentEvent(structs.EventDetached, a))
		}
		t.dropClaim(p, c)
		return
	}
	t.putClaim(p, c, t.unmounted(c))
	t.detachIfIdle(p, a)
}

func (t *txn) unmounted(c *structs.Claim) *structs.Claim {
	next := t.claimInState(c, structs.ClaimReleasing)
	next.Unmounted, next.Foreign, next.Paths = true, false, nil
	return next
}

// dropUnmountedLastClaim frees a claim that stayed only to hold the attachment, when
// another is about to. Once the detach has begun, it runs to its end instead.
func (t *txn) dropUnmountedLastClaim(p volumeNodePair) {
	if last := t.claimsAt(p, 1)[0]; last.Unmounted && t.attachmentAt(p).State != structs.AttachmentDetaching {
		t.dropClaim(p, last)
	}
}

// idle reports whether all claims at p are unmounted. Only a fence leaves several such.
func (t *txn) idle(p volumeNodePair) bool {
	return !slices.ContainsFunc(t.claimsAt(p, 2), func(c *structs.Claim) bool { return !c.Unmounted })
}

// claimInState returns c at the start of a new step.
func (t *txn) claimInState(c *structs.Claim, state structs.ClaimState) *structs.Claim {
	return changed(c, func(c *structs.Claim) { c.State, c.Since, c.Failure = state, t.entry.Time, nil })
}

func (t *txn) putClaim(p volumeNodePair, old, next *structs.Claim) {
	t.writeAllocationRow(t.allocationRow(next.Owner).with(next.Name, next), false)
	t.indexClaim(p, old, next)
	t.wake(OwnerTopic(next.Owner), NodeTopic(next.Node), VolumeTopic(next.Volume))
	t.wakeAlias(next)
}

func (t *txn) dropClaim(p volumeNodePair, c *structs.Claim) {
	row := t.allocationRow(c.Owner)
	t.writeAllocationRow(row.with(c.Name, nil), false)
	t.indexClaim(p, c, nil)
	if stays(c) || row.allocation.Releasing {
		t.ownersLosingClaims = append(t.ownersLosingClaims, c.Owner)
	} else {
		t.droppedClaims = append(t.droppedClaims, c)
	}
	t.emit(claimEvent(structs.EventReleased, c))
	t.wake(OwnerTopic(c.Owner), NodeTopic(c.Node), VolumeTopic(c.Volume), VolumeOpenedTopic(c.Volume))
	t.wakeAlias(c)
}

func (t *txn) wakeAlias(c *structs.Claim) {
	if c.Alias != nil {
		t.wake(VolumeTopic(*c.Alias))
	}
}

func claimEvent(kind structs.EventKind, c *structs.Claim) structs.Event {
	return structs.Event{Kind: kind, Volume: c.Source(), Node: c.Node, Owner: c.Owner, Claim: c.Name}
}

func quote[T ~string](id T) string { return strconv.Quote(string(id)) }
