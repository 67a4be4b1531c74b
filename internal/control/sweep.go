package control

import "github.com/volclaim/volclaim/structs"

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

func (s sweepRow) review(c *Core, to route) (structs.Command, bool) {
	if s.inUse(c) {
		return &structs.FinishSweep{Attachment: s.Ref()}, false
	}
	return nil, to.node != ""
}

// inUse reports whether the detach would hit a live attachment. A machine that
// rejoins under a new name keeps its CSI node ID.
func (s sweepRow) inUse(c *Core) bool {
	for a := range c.state.AttachmentsOfVolume(s.Volume) {
		if a.State != structs.AttachmentWanted && a.Plugin == s.Plugin && a.ExternalID == s.ExternalID && a.CSINode == s.CSINode {
			return true
		}
	}
	return false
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
	c.backOff(holdKey{OpDetach, s.Generation}).givenUp = reply.Outcome == Final
	return nil
}
