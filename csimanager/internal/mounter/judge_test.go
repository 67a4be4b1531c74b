package mounter_test

import (
	"reflect"
	"slices"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

func typeName(command structs.Command) string { return reflect.TypeOf(command).Elem().Name() }

func isCall(a *mounter.Action) bool {
	return slices.Contains([]mounter.Kind{mounter.Stage, mounter.Publish, mounter.Expand, mounter.Unpublish, mounter.Unstage}, a.Kind)
}

// mountOf leaves out what changes in a target's life.
func mountOf(disk mounter.Disk, t mounter.Target) mounter.Mount {
	disk.Staging = ""
	return mounter.Mount{Disk: disk, Target: mounter.Target{Claim: t.Claim, Dir: t.Dir}}
}

func (r *rig) require(ok bool, a *mounter.Action, rule string) {
	if !ok {
		r.Fatalf("%s of %v %v breaks the rule: %s\nafter %v", nameOf(a), a.Disk, a.Target, rule, r.story)
	}
}

func (r *rig) journalled(m mounter.Mount) bool {
	return slices.ContainsFunc(r.journal[m.Disk.Generation].Targets, func(t mounter.Target) bool { return t.Claim == m.Target.Claim })
}

func (r *rig) anyPublished(match func(mounter.Mount) bool) bool {
	for m := range r.published {
		if match(m) {
			return true
		}
	}
	return false
}

// begin judges an action as it starts.
func (r *rig) begin(a *mounter.Action) {
	m := mountOf(a.Disk, a.Target)
	onDisk := func(other mounter.Mount) bool { return other.Disk == m.Disk }
	if isCall(a) {
		_, recorded := r.journal[a.Disk.Generation]
		r.require(recorded, a, "intent is saved before a call")
		r.require(!slices.ContainsFunc(r.pending, func(other *mounter.Action) bool {
			return isCall(other) && other.Disk.ExternalID == a.Disk.ExternalID
		}), a, "one call for a disk")
	}
	switch a.Kind {
	case mounter.Stage:
		if !r.staged[a.Disk.Staging] {
			r.staged[a.Disk.Staging] = false
		}
	case mounter.Publish:
		r.require(r.journalled(m), a, "a target is saved before it is published")
		r.require(!a.Features.Has(staging) || r.staged[a.Disk.Staging], a, "publish follows stage")
		if !r.published[m] {
			r.published[m] = false
		}
	case mounter.Unpublish:
		r.require(!a.Target.Handed || !r.running[m.Target.Claim.Key.Owner], a, "the workload stops first")
	case mounter.Unstage:
		r.require(!r.anyPublished(onDisk), a, "unstage follows each unpublish")
	case mounter.Erase:
		_, staged := r.staged[a.Disk.Staging]
		r.require(!staged && !r.anyPublished(onDisk), a, "a record outlasts what it undoes")
	}
	switch c := a.Command.(type) {
	case *structs.FinishUnpublish:
		r.require(!r.anyPublished(func(m mounter.Mount) bool { return m.Target.Claim == c.Claim && m.Disk.Generation == a.Disk.Generation }),
			a, "a slot is freed only after the unpublish")
	case *structs.FinishUnstage:
		_, recorded := r.journal[c.Attachment.Generation]
		r.require(!recorded, a, "a detach is allowed only after the unstage")
	}
}

func (r *rig) effect(a *mounter.Action) (result mounter.Result) {
	switch m := mountOf(a.Disk, a.Target); a.Kind {
	case mounter.Propose:
		result.Index, result.Err = r.store.Propose(r.Context(), a.Command)
	case mounter.Save:
		r.journal[a.Disk.Generation] = *a.Record
	case mounter.Erase:
		delete(r.journal, a.Disk.Generation)
	case mounter.Stage:
		r.staged[a.Disk.Staging] = true
	case mounter.Publish:
		r.published[m] = true
	case mounter.Unpublish:
		delete(r.published, m)
	case mounter.Unstage:
		delete(r.staged, a.Disk.Staging)
	case mounter.Verify, mounter.Probe:
		if !r.published[m] {
			result.Err = mounter.ErrGone
		}
	case mounter.Stop:
		delete(r.running, m.Target.Claim.Key.Owner)
	}
	return result
}
