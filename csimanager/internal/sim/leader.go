package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// leader drives the controller of one term, as csimanager.Controller does.
type leader struct {
	*world
	term    structs.Term
	server  *server
	core    *control.Core
	results []control.Result
	alarm   alarm
	woken   bool

	pausedUntil time.Duration
	// Through its own fault, the leader hears nothing of a node from unheardSince to its
	// time in unheardUntil.
	unheardSince time.Time
	unheardUntil map[structs.NodeID]time.Duration
	// last is the state that a deposed leader is left with, and stopped says that
	// it has noticed.
	last    *state.Snapshot
	stopped bool
}

func (l *log) elect() {
	winner := l.campaign()
	if winner == nil {
		l.later(l.moment(), l.elect)
		return
	}
	config := control.Config{
		Term: l.term, Seed: l.random.Uint64(), CallTimeout: callTimeout, SettleTime: settleTime,
		MinBackoff: time.Second / 2, MaxBackoff: maxBackoff, FinalBackoff: 2 * maxBackoff, CapacityInterval: routineInterval,
	}
	if l.fencesSilent {
		config.FenceAfter, config.LastHeard = fenceAfter, l.lastHeard
	}
	l.leader = &leader{world: l.world, term: l.term, server: winner, core: control.New(config), unheardUntil: map[structs.NodeID]time.Duration{}}
	l.replicate(l.leader)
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
	for range l.state().Holds() {
		l.note("hold outlasts its leader")
	}
	old.core.Note(l.changes()...)
	l.leader, old.last = nil, l.state()
	l.placer.cancel(nil)
	l.later(unaware, func() { old.stopped = true })
	l.later(l.between(0, 2*time.Second), l.elect)
}

func (l *log) lastHeard(id structs.NodeID) time.Time {
	m := l.machine(id)
	heard := m.silentSince
	if m.up() {
		heard = l.time()
	}
	if m.unheard() && l.leader.unheardSince.Before(heard) {
		return l.leader.unheardSince
	}
	return heard
}

// stall cuts the leader off from all nodes. After a pause it reads their pings one by
// one, and its controller goes on in the middle of that.
func (l *leader) stall(paused bool) {
	const pingInterval = time.Second
	length := l.between(0, 3*fenceAfter)
	l.unheardSince = l.time()
	for _, id := range l.nodes {
		if l.unheardUntil[id] = l.now + length; paused {
			l.unheardUntil[id] += l.between(0, pingInterval)
			l.pausedUntil = l.now + length + pingInterval/2
		}
	}
	l.later(length+pingInterval, func() {
		for _, m := range l.machines {
			if m.agent != nil {
				m.agent.poll()
			}
		}
	})
}

// judgeFence fails a timed fence of a node that has been up all the while. With no second
// such node to compare with, a leader can't tell whose fault the silence is.
func (l *leader) judgeFence(fenced structs.NodeID) {
	healthy := slices.DeleteFunc(slices.Clone(l.nodes), func(id structs.NodeID) bool {
		m, facts := l.machine(id), l.log.state().Node(id)
		return !m.up() || l.now-m.upSince <= fenceAfter || facts == nil || facts.Node().Challenge != 0
	})
	if len(healthy) > 1 && slices.Contains(healthy, fenced) {
		l.fail(checkEviction, "%v fences %s for a silence that is its own", l, fenced)
	}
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
		l.core.Note(l.log.changes()...)
		snapshot = l.log.state()
	}
	actions, wake := l.core.Step(snapshot, l.time(), l.results...)
	l.results = l.results[:0]
	if l.oneIn(4) {
		l.judgeStep(snapshot, wake)
	}
	for _, action := range actions {
		l.perform(action)
	}
	l.alarm.set(&l.clock, wake, l.wake)
}

// judgeStep fails a step that has overlooked a row, by one more that looks at them all.
func (l *leader) judgeStep(snapshot *state.Snapshot, wake time.Time) {
	l.core.Note(change.Key{Kind: change.All})
	switch actions, due := l.core.Step(snapshot, l.time()); {
	case len(actions) > 0:
		l.fail(checkState, "%v has overlooked a row, which needs %#v %+v", l, actions[0].Command, actions[0].Call)
	case !due.IsZero() && (wake.IsZero() || due.Before(wake)):
		l.fail(checkState, "%v would sleep past %v, when a row is due", l, due)
	}
}

func (l *leader) perform(action control.Action) {
	finish := func(result control.Result) {
		result.ID = action.ID
		l.results = append(l.results, result)
		l.wake()
	}
	if fence, ok := action.Command.(*structs.FenceNode); ok && !l.deposed() {
		l.judgeFence(fence.Node)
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
