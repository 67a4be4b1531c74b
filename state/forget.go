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
		t.dropWithClaims(t.Attachment(p.key()))
	}
}

func (t *txn) forgetAttachment(cmd *structs.ForgetAttachment) error {
	k := cmd.Attachment
	k.Volume.Namespace = k.Volume.Namespace.OrDefault()
	a, hadRepeat := t.Attachment(k), t.dropRepeatDetaches(func(a *structs.Attachment) bool { return a.Key() == k })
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
	if len(t.secondNames(t.firstName(v))) > 0 {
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
	t.dropRepeatDetaches(func(a *structs.Attachment) bool { return a.Volume == v.Key() })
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
	t.dropRepeatDetaches(func(repeat *structs.Attachment) bool { return repeat.Mend != "" && repeat.Key() == a.Key() })
}

func (t *txn) dropRepeatDetaches(matches func(*structs.Attachment) bool) (found bool) {
	for repeat := range t.Sweeps() {
		if matches(repeat) {
			t.dropSweep(repeat)
			found = true
		}
	}
	return found
}
