package state

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// beginSweep stores the intent to mend. Its errors are worded to follow "mending leaves it:",
// since an audit's dry run applies the command to a copy of the state, and shows them.
func (t *txn) beginSweep(cmd *structs.BeginSweep) error {
	v, node := t.firstName(t.Volume(cmd.Attachment.Volume)), t.node(cmd.Attachment.Node)
	if v == nil || v.Status.State != structs.VolumeReady || node == nil || node.Removed {
		return structs.Errorf(structs.ErrStale, "the volume or the node is gone")
	}
	p := volumeNodePair{v, node}
	if err := t.checkMendable(p, cmd); err != nil {
		return err
	}
	build := t.sweepToDetach
	if cmd.Action == structs.MendAttach {
		build = t.sweepToAttach
	}
	sweep, err := build(p, cmd)
	if err != nil {
		return err
	}
	if firstOf(t.sweepsOnMachine(sweep.Plugin, sweep.ExternalID, sweep.CSINode)) != nil {
		return nil
	}
	sweep.Generation, sweep.Since, sweep.Term = t.nextGeneration(), t.entry.Time, t.entry.Term
	sweep.State, sweep.Mend = structs.AttachmentDetaching, cmd.Action
	t.putSweep(sweep)
	t.emit(mendEvent(structs.EventMending, sweep))
	return nil
}

// checkMendable makes the checks that attaching and detaching share.
func (t *txn) checkMendable(p volumeNodePair, cmd *structs.BeginSweep) error {
	plugin := p.volume.Spec.Plugin
	switch {
	case t.Plugin(plugin).Awaited > 0:
		return structs.Errorf(structs.ErrConflict, "a node of plugin %q has yet to rejoin after the restore; start it, or turn it off and fence it as off", plugin)
	case p.node.Challenge != 0:
		return structs.Errorf(structs.ErrConflict, "node %q has yet to clean up and rejoin", p.node.ID)
	case csiNodeOf(p.node, plugin) != cmd.CSINode || slices.Contains(p.node.Conflicts, plugin):
		return structs.Errorf(structs.ErrConflict, "node %q may not be the machine that the storage calls %q", p.node.ID, cmd.CSINode)
	case !t.Plugin(plugin).Features.Has(structs.FeatureAttach):
		return structs.Errorf(structs.ErrConflict, "plugin %q has no attach step", plugin)
	case t.changedSince(cmd.AsOf, p):
		return structs.Errorf(structs.ErrStale, "the volume's claims changed during the audit; audit again")
	}
	return nil
}

// changedSince reports whether the audit's evidence may be out of date. The rows can't tell: a
// claim may have come since, and been forgotten with its mount in place.
func (t *txn) changedSince(index structs.Index, p volumeNodePair) bool {
	disk := diskKey(p.volume)
	concerns := func(e structs.Event) bool {
		switch e.Kind {
		case structs.EventClaimed, structs.EventAttached:
			if e.Node != p.node.ID {
				return false
			}
		case structs.EventForgotten, structs.EventBound, structs.EventDeleted:
		default:
			return false
		}
		v := t.Volume(e.Volume)
		return hasDisk(v) && slices.Equal(diskKey(v), disk)
	}
	events, complete := t.eventsSince(index)
	if !complete {
		return true
	}
	for e := range events {
		if concerns(e) {
			return true
		}
	}
	return false
}

func (s *Snapshot) sweepToAttach(p volumeNodePair, cmd *structs.BeginSweep) (*structs.Attachment, error) {
	switch a := s.attachmentAt(p); {
	case a == nil || a.State != structs.AttachmentAttached || a.CSINode != cmd.CSINode:
		return nil, structs.Errorf(structs.ErrStale, "the volume is no longer to be attached there")
	case a.Foreign != 0:
		return nil, structs.Errorf(structs.ErrConflict, "another system manages the volume on node %q", a.Node)
	case p.volume.Status.Paused:
		return nil, structs.Errorf(structs.ErrConflict, "the volume is paused")
	default:
		return changed(a, func(a *structs.Attachment) { a.Staging, a.Failure = 0, nil }), nil
	}
}

func (s *Snapshot) sweepToDetach(p volumeNodePair, cmd *structs.BeginSweep) (*structs.Attachment, error) {
	v, features := p.volume, s.Plugin(p.volume.Spec.Plugin).Features
	otherSystem := v.Status.CreateName == ""
	for _, name := range append(s.Twins(v), v) {
		otherSystem = otherSystem || name.Status.HadForeign
		for a := range s.AttachmentsOfVolume(name.Key()) {
			if a.Node == p.node.ID || a.CSINode == cmd.CSINode {
				return nil, structs.Errorf(structs.ErrStale, "the volume has a claim on node %q now", a.Node)
			}
		}
	}
	switch {
	case s.anyIn(foreignAttachmentsOn(p.node)):
		return nil, structs.Errorf(structs.ErrConflict, "node %q has mounts that another system manages; adopt them first", p.node.ID)
	case otherSystem && !cmd.NoOtherSystem:
		return nil, structs.Errorf(structs.ErrConflict,
			"another system may have the disk mounted, since volclaim didn't create it or has shared it; if none has, mend with --no-other-system")
	case features.Has(structs.FeatureNodeLocal) && v.Status.Node != p.node.ID:
		return nil, structs.Errorf(structs.ErrConflict, "the volume is local to another node; detach it with the storage's own tools")
	}
	return &structs.Attachment{
		Volume: v.Key(), Node: p.node.ID, Plugin: v.Spec.Plugin, Features: features, CSINode: cmd.CSINode,
		ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets,
	}, nil
}

// failMend keeps the failure of a mend's call. No other sweep has an operator who waits for it.
func (t *txn) failMend(cmd *structs.FailAttachment) {
	sweep := repeatDetaches.get(t.tx, generationKey(cmd.Attachment.Generation))
	if sweep == nil || sweep.Mend == "" || sweep.Key() != cmd.Attachment.Key {
		return
	}
	failure := t.failed(sweep.Failure, cmd.Failure, attachmentEvent(structs.EventFailed, sweep))
	t.putSweep(changed(sweep, func(a *structs.Attachment) { a.Failure = failure }))
}

func mendEvent(kind structs.EventKind, sweep *structs.Attachment) structs.Event {
	return structs.Event{Kind: kind, Volume: sweep.Volume, Node: sweep.Node, Detail: string(sweep.Mend)}
}
