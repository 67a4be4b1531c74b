package control

import (
	"iter"
	"slices"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// CSI can't recall a call, so an attach of unknown result may take effect after the detach
// that was meant to undo it, and such a detach after the next attach. The state keeps each
// attachment that had such a call (see state.Snapshot.Sweeps). Once the settle time has
// passed, one more call puts the storage right: a detach, or an attach if the disk is in
// use on that node again. Their waits are timers.
//
// An audit mends the storage with the same rows (see structs.BeginSweep). Only those store a
// failure, for the operator who asked, and no wait depends on it.

func (c *Core) considerRepeat(old repeatDetach) {
	a := old.Attachment
	// The settle time is counted on this leader's own clock. A mend follows no call of unknown
	// result, unless an earlier leader has begun it.
	wait := attachmentRow{a}.settleTime(c)
	if a.Mend != "" && c.isOwnTerm(a.Term, a.Generation) {
		wait = 0
	}
	if t := c.timer(timerKey{OpDetach, a.Generation}, wait); !c.reached(t.until) {
		return
	}
	c.dependsOn(change.OfUse(a.ExternalID))
	if live := old.successor(c); live != nil {
		c.consider(repeatAttach{old, attach{attachmentRow{live}}})
	} else {
		c.consider(old)
	}
}

// repeatDetach detaches once more what a late attach may have brought back.
type repeatDetach struct{ detach }

func (repeatDetach) failure() *structs.Failure                      { return nil }
func (repeatDetach) fail(*Core, structs.Failure) structs.Command    { return nil }
func (repeatDetach) plan(_ *Core, to route) (structs.Command, bool) { return nil, to.node != "" }

// successor returns the attachment that the detach would hit. The disk may have been
// registered under a new name, and a machine that rejoins under one keeps its CSI node ID.
// On one node it is the same disk even if only one of the two took the plugin for node-local.
func (r repeatDetach) successor(c *Core) *structs.Attachment {
	onNode := slices.Values(c.state.NodeView(r.Node).Attachments)
	for _, attachments := range []iter.Seq[*structs.Attachment]{onNode, c.state.AttachmentsOfVolume(r.Volume)} {
		for a := range attachments {
			if a.State != structs.AttachmentWanted && a.Plugin == r.Plugin && a.ExternalID == r.ExternalID && a.CSINode == r.CSINode &&
				(a.Node == r.Node || (attachmentRow{a}).localNode() == r.localNode()) {
				return a
			}
		}
	}
	return nil
}

func (r repeatDetach) reread(c *Core) task {
	if current := c.state.Internal(private.Access{}).Sweep(r.Generation); current != nil {
		return repeatDetach{detach{attachmentRow{current}}}
	}
	return nil
}

func (r repeatDetach) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if failure == nil {
		return &structs.FinishSweep{Attachment: r.Ref()}
	}
	t := c.backOff(timerKey{OpDetach, r.Generation})
	switch reply.Outcome {
	case Final:
		t.until = c.retryFinalAt(t.attempts)
	case Unknown:
		t.until = c.now.Add(r.settleTime(c)) // This call may take effect late too.
	}
	if r.Mend == "" {
		return nil
	}
	failure.Attempts, failure.RetryAt = t.attempts, structs.TimestampOf(t.until)
	return &structs.FailAttachment{Attachment: r.Ref(), State: r.State, Failure: *failure}
}

// repeatAttach takes the place of a [repeatDetach] whose disk is in use on the node again.
// A late detach may have undone the live attachment, and nothing else would repeat it.
type repeatAttach struct {
	repeatDetach
	live attach
}

func (repeatAttach) op() Op                        { return OpAttach }
func (r repeatAttach) locks() lockSet              { return r.live.locks() }
func (r repeatAttach) controller(c *Core) instance { return r.live.controller(c) }
func (r repeatAttach) call(c *Core) *Call          { return r.live.call(c) }

func (r repeatAttach) plan(_ *Core, to route) (structs.Command, bool) {
	if r.live.State != structs.AttachmentAttached {
		return &structs.FinishSweep{Attachment: r.Ref()}, false // Its own call is still to come.
	}
	return nil, to.node != ""
}

func (r repeatAttach) reread(c *Core) task {
	live := c.state.Attachment(r.live.Key())
	if live == nil || live.Generation != r.live.Generation || live.State != structs.AttachmentAttached || r.repeatDetach.reread(c) == nil {
		return nil
	}
	return repeatAttach{r.repeatDetach, attach{attachmentRow{live}}}
}

func (r repeatAttach) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	switch reply.Outcome {
	case Done:
		return &structs.FinishSweep{Attachment: r.Ref(), Successor: new(r.live.Ref()), PublishContext: reply.Context}
	case Conflict:
		return &structs.FinishSweep{Attachment: r.Ref()}
	case Final:
		// This very call has succeeded before, and without it the node may never mount.
		reply.Outcome = Retry
	case Unknown:
		r.live.markUnsure(c)
	}
	return r.repeatDetach.result(c, reply, failure)
}
