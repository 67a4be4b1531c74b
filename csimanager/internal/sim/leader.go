package sim

import (
	"fmt"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// leader drives the controller of one term, as csimanager.Controller does.
type leader struct {
	*world
	term    structs.Term
	core    *control.Core
	results []control.Result
	alarm   alarm
	woken   bool

	pausedUntil time.Duration
	// last is the state that a deposed leader is left with, and stopped says that
	// it has noticed.
	last    *state.Snapshot
	stopped bool
}

func (l *log) elect() {
	l.term++
	config := control.Config{
		Term: l.term, Seed: l.random.Uint64(), CallTimeout: callTimeout, SettleTime: settleTime,
		MinBackoff: time.Second / 2, MaxBackoff: maxBackoff, CapacityInterval: routineInterval,
	}
	if l.fencesSilent {
		config.FenceAfter, config.LastHeard = fenceAfter, l.lastHeard
	}
	l.leader = &leader{world: l.world, term: l.term, core: control.New(config)}
	l.say(l.leader, "is elected")
	l.leader.wake()
}

// depose ends the term. Its leader goes on for a while, as if nothing had happened.
func (l *log) depose(unaware time.Duration) {
	old := l.leader
	if old == nil {
		return
	}
	l.say(old, "is deposed")
	l.leader, old.last = nil, l.state()
	l.later(unaware, func() { old.stopped = true })
	l.later(l.between(0, 2*time.Second), l.elect)
}

func (l *log) lastHeard(id structs.NodeID) time.Time {
	m := l.machine(id)
	if m.reachable() {
		return l.time()
	}
	return m.silentSince
}

func (l *leader) String() string  { return fmt.Sprintf("leader%d", l.term) }
func (l *leader) alive() bool     { return !l.stopped }
func (l *leader) connected() bool { return true }
func (l *leader) deposed() bool   { return l.last != nil }

func (l *leader) wake() {
	if !l.woken {
		l.woken = true
		l.after(max(l.moment()/4, l.pausedUntil-l.now), l.step)
	}
}

func (l *leader) step() {
	if l.woken = false; l.stopped {
		return
	}
	snapshot := l.last
	if !l.deposed() {
		snapshot = l.log.state()
	}
	actions, wake := l.core.Step(snapshot, l.time(), l.results...)
	l.results = l.results[:0]
	for _, action := range actions {
		l.perform(action)
	}
	l.alarm.set(&l.clock, wake, l.wake)
}

func (l *leader) perform(action control.Action) {
	finish := func(result control.Result) {
		result.ID = action.ID
		l.results = append(l.results, result)
		l.wake()
	}
	switch {
	case action.Call != nil:
		l.callGate(l.machine(action.Via), action.Call, func(reply control.Reply) { finish(control.Result{Reply: reply}) })
	case l.fault("log refuses", 0.01):
		finish(control.Result{Err: errNotTaken})
	default:
		l.log.propose(l, action.Command, 0, func(_ structs.Index, err error) {
			l.noteCommand(action.Command)
			finish(control.Result{Err: err})
		})
	}
}

func (l *leader) noteCommand(command structs.Command) {
	switch c := command.(type) {
	case *structs.FenceNode:
		l.note("node fenced by timeout")
	case *structs.FinishSweep:
		l.note("sweep finished")
	case *structs.FailVolume:
		if c.NoRoomOn != "" {
			l.note("create finds no room on its node")
		}
	}
}
