package control

import (
	"time"

	"github.com/volclaim/volclaim/structs"
)

// Gate stands in for the fencing token that CSI lacks. It remembers the highest term that
// it has seen, and refuses the calls of older ones, so that a deposed leader can't undo
// its successor's work. The zero value has seen no term.
type Gate struct {
	epoch structs.Epoch
	term  structs.Term
}

// Admit returns why the call must not reach the plugin, or nil. A call that only
// reads needs no term.
func (g *Gate) Admit(call *Call, now time.Time) error {
	if call.Op.Changes() {
		if call.Epoch < g.epoch || call.Epoch == g.epoch && call.Term < g.term {
			return structs.Errorf(structs.ErrNotLeader, "the call is from term %d of epoch %d, and the gate has seen term %d of epoch %d",
				call.Term, call.Epoch, g.term, g.epoch)
		}
		g.epoch, g.term = call.Epoch, call.Term
	}
	if late := now.Sub(call.Deadline.Time()); late >= 0 {
		return structs.Errorf(structs.ErrExpired, "the call reached the gate %v after its deadline; check that the hosts' clocks agree",
			late.Round(time.Millisecond))
	}
	return nil
}
