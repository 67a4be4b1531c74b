package state

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// forgetClaim takes the attachment with its last claim, since an attachment never exists
// without one.
func (t *txn) forgetClaim(cmd *structs.ForgetClaim) error {
	c := t.Claim(cmd.Claim)
	if c == nil {
		return structs.Errorf(structs.ErrNotFound, "allocation %q has no claim %q", cmd.Claim.Owner, cmd.Claim.Name)
	}
	t.emit(claimEvent(structs.EventForgotten, c))
	t.dropClaimOrAttachment(c)
	return nil
}

func (t *txn) dropClaimOrAttachment(c *structs.Claim) {
	if p := t.pairOf(c.Volume, c.Node); len(t.claimsAt(p, 2)) > 1 {
		t.dropClaim(p, c)
		t.endIfForeignAndIdle(p)
	} else {
		t.dropWithClaims(t.attachmentAt(p))
	}
}

func (t *txn) forgetAttachment(cmd *structs.ForgetAttachment) error {
	k := cmd.Attachment
	k.Volume.Namespace = k.Volume.Namespace.OrDefault()
	a, hadRepeat := t.Attachment(k), t.dropSweeps(t.sweepsAt(k), nil)
	if a == nil && !hadRepeat {
		return structs.Errorf(structs.ErrNotFound, "volume %s has no attachment on node %q", k.Volume, k.Node)
	}
	t.emit(structs.Event{Kind: structs.EventForgotten, Volume: k.Volume, Node: k.Node})
	if a != nil {
		t.dropWithClaims(a)
	}
	return nil
}

func (t *txn) forgetVolume(cmd *structs.ForgetVolume) error {
	v, err := t.existingVolume(cmd.Volume)
	if err != nil {
		return err
	}
	t.emit(structs.Event{Kind: structs.EventForgotten, Volume: v.Key()})
	if t.hasSecondNames(t.firstName(v)) {
		// The claims under the share's other names stay, and so does what they need.
		for _, c := range slices.Collect(t.claimsByName(v)) {
			t.dropClaimOrAttachment(c)
		}
		t.dropVolume(v)
		return nil
	}
	for a := range t.AttachmentsOfVolume(v.Key()) {
		t.dropWithClaims(a)
	}
	t.dropSweeps(t.sweepsOfVolume(v.Key()), nil)
	t.dropVolume(v)
	return nil
}

func (t *txn) forgetSnapshot(cmd *structs.ForgetSnapshot) error {
	s, err := t.wholeVolumeSnapshot(cmd.Snapshot)
	if err == nil {
		t.emit(structs.Event{Kind: structs.EventForgotten, Volume: volumeOf(s), Detail: "snapshot " + s.Key.String()})
		t.dropVolumeSnapshot(s)
	}
	return err
}

// dropWithClaims drops an attachment with its claims, whatever their states.
func (t *txn) dropWithClaims(a *structs.Attachment) {
	p := t.pairOf(a.Volume, a.Node)
	for _, c := range t.claimsAt(p, 0) {
		t.dropClaim(p, c)
	}
	t.dropAttachment(p, a)
	// Without its attachment, a sweep that was to attach again would detach.
	t.dropSweeps(t.sweepsAt(a.Key()), isMend)
}
