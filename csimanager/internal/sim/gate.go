package sim

import (
	"cmp"

	"github.com/volclaim/volclaim/csimanager/internal/control"
)

// gateCall is a controller call on its way through a node's gate to a plugin.
type gateCall struct {
	*control.Call
	from *leader
	via  *machine
	// done is nil once the caller has its result.
	done func(control.Reply)
}

// stray reports whether the call's sender has moved on, or no longer leads. Such a
// call can't be recalled, so it may take effect out of order.
func (c *gateCall) stray() bool { return c.done == nil || c.from.deposed() }

func (c *gateCall) answer(reply control.Reply) {
	if done := c.done; done != nil {
		c.done = nil
		done(reply)
	}
}

func (c *gateCall) giveUp() {
	if c.done != nil && c.Op.Changes() {
		c.from.say(c.from, "gives up on %v", c)
	}
	c.answer(control.Reply{Outcome: control.Unknown, Message: "no answer"})
}

// reply sends the answer back.
func (c *gateCall) reply(reply control.Reply) {
	if w := c.from.world; c.via.reachable() && !w.fault("lost reply", 0.03) {
		w.after(w.transit("late reply", 0.03), func() { c.answer(reply) })
	}
}

func (c *gateCall) String() string {
	text := string(c.Op) + " " + cmp.Or(c.Name, string(c.ExternalID))
	if c.Node != "" {
		text += " on " + string(c.Node)
	}
	if c.Fence != "" {
		text += " (fence: " + string(c.Fence) + ")"
	}
	return text + " by " + c.from.String() + " via " + c.via.String()
}

func (l *leader) callGate(via *machine, call *control.Call, done func(control.Reply)) {
	c := &gateCall{call, l, via, done}
	if l.deposed() && call.Op.Changes() {
		l.note("deposed leader calls")
	}
	l.after(l.until(call.Deadline.Time()), c.giveUp)
	switch {
	case !via.reachable() && l.oneIn(2):
		c.answer(control.Reply{Outcome: control.Unsent, Message: "the node has no connection"})
	case !via.reachable() || l.fault("lost call", 0.02):
	default:
		transit := l.transit("late call", 0.06)
		if l.fault("broken connection", 0.03) {
			l.after(l.moment(), c.giveUp)
			transit = l.between(0, callTimeout)
		}
		l.later(transit, func() {
			if via.reachable() {
				via.agent.admit(c)
			}
		})
	}
}

// admit does as csimanager.Gate does.
func (a *agent) admit(c *gateCall) {
	if err := a.gate.Admit(c.Call, a.time()); err != nil {
		if a.say(a, "gate refuses %v: %v", c, err); a.until(c.Deadline.Time()) > 0 {
			a.note("gate refuses an older term")
		} else {
			a.note("gate refuses an expired call")
		}
		c.reply(control.Reply{Outcome: control.Unsent, Message: err.Error()})
		return
	}
	a.judgeTerm(c)
	if c.Op == control.OpAnnounce {
		c.reply(control.Reply{Outcome: control.Done})
		return
	}
	switch in := a.instance(c.Plugin); {
	case !in.controls:
		a.fail(checkOrder, "%v went to a plugin that is no controller", c)
	case in.down:
		c.reply(control.Reply{Outcome: control.Unknown, Message: "the plugin is unavailable"})
	default:
		in.control(c)
	}
}

func (a *agent) judgeTerm(c *gateCall) {
	switch last := a.lastCall; {
	case !c.Op.Changes():
	case last != nil && cmp.Or(cmp.Compare(c.Epoch, last.Epoch), cmp.Compare(c.Term, last.Term)) < 0:
		a.fail(checkTerm, "%v passed the gate after %v", c, last)
	default:
		a.lastCall = c
	}
}
