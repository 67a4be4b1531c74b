package control

import (
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// sweepRow is a detached attachment that a late attach may have brought back. It
// stores no failure, so its waits are holds.
type sweepRow attachmentRow

func (sweepRow) op() Op                           { return OpDetach }
func (s sweepRow) generation() structs.Generation { return s.Generation }
func (sweepRow) failure() *structs.Failure        { return nil }
func (s sweepRow) lanes() lanes                   { return attachmentRow(s).lanes() }
func (s sweepRow) home(c *Core) instance          { return attachmentRow(s).home(c) }
func (sweepRow) intent() structs.Command          { return barrier() }
func (s sweepRow) call(c *Core) *Call             { return attachmentRow(s).call(c) }

func (sweepRow) fail(*Core, structs.Failure) structs.Command { return nil }

// held counts the settle time on this leader's own clock.
func (s sweepRow) held(c *Core) bool {
	h := c.holdFor(holdKey{OpDetach, s.Generation}, c.cfg.SettleTime)
	return h.givenUp || !c.reached(h.until)
}

func (sweepRow) review(_ *Core, to route) (structs.Command, bool) { return nil, to.node != "" }

func (c *Core) considerSweep(s sweepRow) {
	if s.held(c) {
		return
	}
	if live := s.successor(c); live != nil {
		c.consider(reattachRow{s, attachmentRow{live}})
	} else {
		c.consider(s)
	}
}

// successor returns the attachment that the detach would hit. The disk may have been
// registered under a new name, and a machine that rejoins under one keeps its CSI node ID.
func (s sweepRow) successor(c *Core) *structs.Attachment {
	onNode := slices.Values(c.state.NodeView(s.Node).Attachments)
	for _, attachments := range []iter.Seq[*structs.Attachment]{onNode, c.state.AttachmentsOfVolume(s.Volume)} {
		for a := range attachments {
			if a.State != structs.AttachmentWanted && a.Plugin == s.Plugin && a.ExternalID == s.ExternalID && a.CSINode == s.CSINode &&
				(attachmentRow{a}).localNode() == attachmentRow(s).localNode() {
				return a
			}
		}
	}
	return nil
}

func (s sweepRow) reread(c *Core) row {
	for current := range c.state.Sweeps() {
		if current.Generation == s.Generation {
			return sweepRow{current}
		}
	}
	return nil
}

func (s sweepRow) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if failure == nil {
		return &structs.FinishSweep{Attachment: s.Ref()}
	}
	h := c.backOff(holdKey{OpDetach, s.Generation})
	if h.givenUp = reply.Outcome == Final; reply.Outcome == Unknown {
		h.until = c.now.Add(c.cfg.SettleTime) // The sweep must outlast its own calls too.
	}
	return nil
}

// reattachRow is a sweep whose disk is in use on the node again. A late detach may
// have undone that attach, and nothing else would repeat it.
type reattachRow struct {
	sweepRow
	live attachmentRow
}

func (reattachRow) op() Op                  { return OpAttach }
func (r reattachRow) home(c *Core) instance { return r.live.home(c) }
func (r reattachRow) call(*Core) *Call      { return r.live.attachCall() }

func (r reattachRow) lanes() lanes {
	l := r.live.lanes()
	l[2] = attachLane(r.live.Plugin, r.live.Node)
	return l
}

func (r reattachRow) review(_ *Core, to route) (structs.Command, bool) {
	if r.live.State != structs.AttachmentAttached {
		return &structs.FinishSweep{Attachment: r.Ref()}, false // Its own call is still to come.
	}
	return nil, to.node != ""
}

func (r reattachRow) reread(c *Core) row {
	live, ok := r.live.reread(c).(attachmentRow)
	if !ok || live.State != structs.AttachmentAttached || r.sweepRow.reread(c) == nil {
		return nil
	}
	return reattachRow{r.sweepRow, live}
}

func (r reattachRow) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	switch reply.Outcome {
	case Done:
		return &structs.FinishSweep{Attachment: r.Ref(), Successor: new(r.live.Ref()), PublishContext: reply.Context}
	case Conflict:
		return &structs.FinishSweep{Attachment: r.Ref()}
	case Final:
		// This very call has succeeded before, and without it the node may never mount.
		reply.Outcome = Retry
	}
	return r.sweepRow.result(c, reply, failure)
}
