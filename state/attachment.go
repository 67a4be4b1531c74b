package state

import (
	"maps"

	"github.com/volclaim/volclaim/structs"
)

// attachmentByRef returns the attachment that ref means, unless it is gone.
func (t *txn) attachmentByRef(ref structs.AttachmentRef) (volumeNodePair, *structs.Attachment) {
	p := t.pairOf(ref.Key.Volume, ref.Key.Node)
	if a := t.attachmentAt(p); a != nil && a.Generation == ref.Generation {
		return p, a
	}
	return volumeNodePair{}, nil
}

// addAttachment stores a wanted attachment that has only its terms filled in.
func (t *txn) addAttachment(p volumeNodePair, draft *structs.Attachment) {
	draft.Generation, draft.Since, draft.Term = t.nextGeneration(), t.entry.Time, t.entry.Term
	t.putAttachment(p, nil, t.bindToDisk(p.volume, draft))
}

// bindToDisk returns a wanted attachment with all that it needs of its volume.
// If the plugin has no attach step, there is then nothing left to wait for.
func (t *txn) bindToDisk(v *structs.Volume, a *structs.Attachment) *structs.Attachment {
	a.ExternalID, a.Context, a.Secrets = v.Status.ExternalID, v.Status.Context, v.Spec.Secrets
	if !a.ReadOnly {
		a.ExpandBytes = v.Status.NodeExpandBytes
	}
	if a.ExternalID != "" && !a.Features.Has(structs.FeatureAttach) {
		a.State = structs.AttachmentAttached
		t.emit(attachmentEvent(structs.EventAttached, a))
	}
	return a
}

func (t *txn) beginAttach(cmd *structs.BeginAttach) error {
	p, a := t.attachmentByRef(cmd.Attachment)
	switch {
	case a != nil && a.State == structs.AttachmentAttaching:
		return nil
	case a == nil || a.State != structs.AttachmentWanted || a.ExternalID == "" || a.Foreign != 0:
		return structs.Errorf(structs.ErrStale, "volume %s is not to be attached to node %q now",
			cmd.Attachment.Key.Volume, cmd.Attachment.Key.Node)
	}
	t.putAttachment(p, a, t.attachmentInState(a, structs.AttachmentAttaching))
	return nil
}

// finishAttach records an attach's result. A result that comes after the attachment has
// moved on is dropped, but its doubt is kept, so that the detach will be repeated.
func (t *txn) finishAttach(cmd *structs.FinishAttach) {
	switch p, a := t.attachmentByRef(cmd.Attachment); {
	case a == nil:
	case a.State == structs.AttachmentAttaching:
		next := t.attachmentInState(a, structs.AttachmentAttached)
		next.PublishContext, next.Unsure = maps.Clone(cmd.PublishContext), next.Unsure || cmd.Unsure
		t.putAttachment(p, a, next)
		t.emit(attachmentEvent(structs.EventAttached, a))
	case cmd.Unsure:
		t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.Unsure = true }))
	}
}

// failAttachment keeps a failure only for the step that it belongs to. A call of unknown
// result may take effect later, so that is noted in any step.
func (t *txn) failAttachment(cmd *structs.FailAttachment) {
	p, a := t.attachmentByRef(cmd.Attachment)
	if a == nil {
		t.failMend(cmd)
		return
	}
	if a.State != cmd.State && !cmd.Unsure {
		return
	}
	next := changed(a, func(a *structs.Attachment) { a.Unsure = a.Unsure || cmd.Unsure })
	if a.State == cmd.State {
		next.Failure = t.failed(a.Failure, cmd.Failure, attachmentEvent(structs.EventFailed, a))
	}
	if a.Foreign != 0 && a.State == structs.AttachmentAttaching && cmd.State == a.State && cmd.Failure.Final {
		// The adoption has failed, and only the next may ask the plugin again.
		next.State = structs.AttachmentWanted
		t.cancelRepeatDetaches(a)
	}
	t.putAttachment(p, a, next)
}

// finishUnstage counts only for the staging that it names. A claim that began to publish
// after the node unstaged has a newer one, and must not lose its disk.
func (t *txn) finishUnstage(cmd *structs.FinishUnstage) error {
	p, a := t.attachmentByRef(cmd.Attachment)
	if a == nil || a.Staging == 0 || a.Staging != cmd.Staging {
		return nil
	}
	for _, c := range t.claimsAt(p, 0) {
		if c.State != structs.ClaimReserved && !c.Unmounted {
			return nil
		}
	}
	if err := t.checkUnmountReport(p); err != nil {
		return err
	}
	next := changed(a, func(a *structs.Attachment) { a.Staging = 0 })
	t.putAttachment(p, a, next)
	t.detachIfIdle(p, next)
	return nil
}

// detachIfIdle starts the detach once the node has let go of everything, and no claim
// waits to use the attachment. None can if it is to a machine that the node no longer is.
func (t *txn) detachIfIdle(p volumeNodePair, a *structs.Attachment) {
	switch {
	case a.Foreign != 0:
		t.endIfForeignAndIdle(p)
	case a.Staging != 0 || a.State == structs.AttachmentDetaching || !t.idle(p) && !t.onFormerMachine(p.node, a):
	case a.Features.Has(structs.FeatureAttach):
		t.putAttachment(p, a, t.attachmentInState(a, structs.AttachmentDetaching))
	default:
		t.endAttachment(p, a)
	}
}

// finishDetach frees the attachment. If an earlier call may still reach the plugin, it
// leaves a copy behind, from which the controller repeats the detach once that call must
// be over.
func (t *txn) finishDetach(cmd *structs.FinishDetach) {
	p, a := t.attachmentByRef(cmd.Attachment)
	if a == nil || a.State != structs.AttachmentDetaching {
		return
	}
	if repeat := t.attachmentInState(a, a.State); repeat.Unsure || cmd.Unsure {
		repeat.Unsure = true
		t.putSweep(repeat)
	}
	t.endAttachment(p, a)
}

// endAttachment frees the last claim's slot, and makes a new attachment for the
// claims that were admitted during the detach.
func (t *txn) endAttachment(p volumeNodePair, a *structs.Attachment) {
	t.dropAttachment(p, a)
	if a.Foreign == 0 {
		t.emit(attachmentEvent(structs.EventDetached, a))
	}
	// The successor must serve the node's holds too.
	waiting, writes := false, !a.ReadOnly && t.hasHolds() && t.holdsWritable(p)
	for _, c := range t.claimsAt(p, 0) {
		if c.Unmounted {
			t.dropClaim(p, c)
		} else {
			waiting, writes = true, writes || !c.ReadOnly
		}
	}
	if !waiting {
		return
	}
	successor := &structs.Attachment{
		Volume: a.Volume, Node: a.Node, Capability: a.Capability, Mount: a.Mount, ReadOnly: a.ReadOnlyFor(writes),
		Plugin: a.Plugin, Inline: a.Inline, Features: a.Features, CSINode: a.CSINode, State: structs.AttachmentWanted,
	}
	// A machine that was replaced may have come back under the same name.
	if report := p.node.Plugin(a.Plugin); report != nil && report.CSINode != "" {
		successor.CSINode = report.CSINode
	} else if t.onFormerMachine(p.node, a) {
		successor.CSINode = csiNodeOf(p.node, a.Plugin)
	}
	t.addAttachment(p, successor)
}

// finishSweep ends a repeated detach. If the volume is in use on the node again, the
// controller has attached once more instead, and the answer may have a new publish
// context.
func (t *txn) finishSweep(cmd *structs.FinishSweep) {
	repeat := repeatDetaches.get(t.tx, generationKey(cmd.Attachment.Generation))
	if repeat == nil {
		return
	}
	t.dropSweep(repeat)
	if repeat.Mend != "" {
		t.emit(mendEvent(structs.EventMended, repeat))
	}
	if cmd.Successor == nil {
		return
	}
	if p, a := t.attachmentByRef(*cmd.Successor); a != nil && a.State == structs.AttachmentAttached {
		t.putAttachment(p, a, changed(a, func(a *structs.Attachment) { a.PublishContext = maps.Clone(cmd.PublishContext) }))
	}
}

// attachmentInState returns a at the start of a new step. If a call's step began under
// another leader, that leader's own call may still be under way.
func (t *txn) attachmentInState(a *structs.Attachment, state structs.AttachmentState) *structs.Attachment {
	calling := a.State == structs.AttachmentAttaching || a.State == structs.AttachmentDetaching
	return changed(a, func(a *structs.Attachment) {
		a.Unsure = a.Unsure || calling && a.Term != t.entry.Term
		a.State, a.Since, a.Term, a.Failure = state, t.entry.Time, t.entry.Term, nil
	})
}

// putAttachment wakes the controller only if there may be work for it, since attached
// attachments change with every publish.
func (t *txn) putAttachment(p volumeNodePair, old, next *structs.Attachment) {
	t.storeAttachment(p, old, next)
	t.wake(NodeTopic(next.Node), VolumeTopic(next.Volume))
	if next.State != structs.AttachmentAttached || old != nil && old.State != next.State {
		t.wakeWorkOnAttachment(next)
	}
}

func (t *txn) dropAttachment(p volumeNodePair, a *structs.Attachment) {
	t.storeAttachment(p, a, nil)
	t.setConditions(structs.Condition{Volume: a.Volume, Node: a.Node}, nil)
	t.wake(NodeTopic(a.Node), VolumeTopic(a.Volume), VolumeOpenedTopic(a.Volume))
	t.wakeWorkOnAttachment(a)
	if report := p.node.Plugin(a.Plugin); report != nil && report.MaxVolumes > 0 {
		t.wake(AttachSlotTopic(a.Plugin))
	}
	if a.Foreign != 0 {
		t.cancelRepeatDetaches(a)
	}
	if p.volume.Status.Unnamed {
		t.changedNames = append(t.changedNames, nameChange{name: a.Volume})
	}
}

// changeAttachments rewrites each attachment of a volume.
func (t *txn) changeAttachments(v *structs.Volume, change func(*structs.Attachment)) {
	for a := range t.AttachmentsOfVolume(v.Key()) {
		t.putAttachment(volumeNodePair{v, t.node(a.Node)}, a, changed(a, change))
	}
}

func attachmentEvent(kind structs.EventKind, a *structs.Attachment) structs.Event {
	return structs.Event{Kind: kind, Volume: a.Volume, Node: a.Node}
}
