package sim

import (
	"errors"
	"strconv"
	"time"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/voter"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// log stands in for raft: one order of entries, which only a leader adds to.
type log struct {
	*world
	store *state.Store
	work  *state.Watch
	// changes takes what the leader has yet to note.
	changes func() []change.Key
	term    structs.Term
	// leader is nil during an election.
	leader *leader
	// past holds the states of this epoch, for those who lag.
	past     []*state.Snapshot
	requests int

	servers [3]*server
	group   voter.Group
	// committed counts the entries of the group, those without a command too.
	committed uint64

	fencesSilent bool
	backup       *state.Snapshot
	backedUpAt   time.Duration
}

const resendAfter = 2 * time.Second

var (
	errUnknownResult = structs.Errorf(structs.ErrUnknownResult, "the command may or may not be applied")
	errNotTaken      = errors.New("the log didn't take the command")
)

func newLog(w *world) *log {
	store := state.NewStore()
	work, changes := store.Internal(private.Access{}).WatchWork()
	return &log{
		world: w, store: store, work: work, changes: changes, past: []*state.Snapshot{store.Snapshot()},
		fencesSilent: w.oneIn(3),
	}
}

// begin founds the cluster. Some begin as the first release left them.
func (l *log) begin() {
	at := pick(l.world, level.First, structs.NewestLevel(), structs.NewestLevel())
	l.found(at)
	l.commit("founder", l.proposal(&structs.RaiseLevel{To: at}))
	l.elect()
}

func (l *log) state() *state.Snapshot { return l.store.Snapshot() }

// lagging returns the state as a server has it that is behind.
func (l *log) lagging() *state.Snapshot {
	return l.past[len(l.past)-1-l.random.IntN(min(len(l.past), pick(l.world, 5, 20, 80)))]
}

func (l *log) proposal(command structs.Command) structs.Proposal {
	l.requests++
	return structs.Proposal{
		ID: structs.RequestID(strconv.Itoa(l.requests)), Seen: l.state().Index(), Time: structs.TimestampOf(l.time()), Command: command,
	}
}

func (l *log) commit(who any, p structs.Proposal) structs.Result {
	before := l.state()
	index := before.Index() + 1
	entry := state.Entry{Index: index, Term: l.term, Proposal: p}
	result := l.store.Apply(entry)[0]
	if l.recorder != nil {
		l.recorder.Applied(index, l.term, p, result, l.state())
	}
	l.note("commits")
	switch {
	case l.trace == nil:
	case result.Index != index:
		l.say(who, "#%d repeats #%d", index, result.Index)
	case result.Err() != nil:
		l.say(who, "#%d %v: REFUSED: %v", index, shown{p.Command}, result.Err())
	default:
		l.say(who, "#%d %v", index, shown{p.Command})
	}
	for _, id := range l.nodes {
		if was := boundAgent(before, id); was != "" && was != boundAgent(l.state(), id) {
			// An older backup would believe the agent that has lost the node.
			l.note("node loses its agent")
			l.backup = nil
		}
	}
	l.pool.judgeBindings(before, l.state())
	l.judgeHolds(before, l.state())
	if result.Index == index && result.Err() == nil {
		l.migration.committed(p.Command, before)
	}
	l.past = append(l.past, l.state())
	l.wakeWatchers()
	return result
}

// wakeWatchers goes by the store's own watches, so that a missing wake-up shows.
func (l *log) wakeWatchers() {
	l.placer.settle()
	if fired(l.work) && l.leader != nil {
		l.leader.wake()
	}
	for _, m := range l.machines {
		if fired(m.watch) && m.agent != nil {
			m.agent.poll()
		}
	}
}

func fired(watch *state.Watch) bool {
	select {
	case <-watch.C:
		return true
	default:
		return false
	}
}

// client is whoever proposes.
type client interface {
	// alive is false once nobody waits for the answer.
	alive() bool
	connected() bool
}

// request is one call of Propose, which sends one proposal until it is answered.
type request struct {
	*log
	from     client
	proposal structs.Proposal
	// done is nil once it has been called.
	done func(structs.Index, error)

	// first is where the proposal was first applied, in that epoch.
	first structs.Index
	epoch structs.Epoch
}

// propose calls done once, unless the client dies. A timeout of zero is none.
func (l *log) propose(from client, command structs.Command, timeout time.Duration, done func(structs.Index, error)) {
	r := &request{log: l, from: from, proposal: l.proposal(command), done: done}
	giveUp := l.now + timeout
	var attempt func()
	attempt = func() {
		switch {
		case r.done == nil || !from.alive():
		case timeout > 0 && l.now >= giveUp:
			l.note("proposal ends unknown")
			r.answer(0, errUnknownResult)
		default:
			r.send()
			l.after(resendAfter, attempt)
		}
	}
	attempt()
}

func (r *request) send() {
	if !r.from.connected() || r.fault("lost proposal", 0.02) {
		return
	}
	r.later(r.transit("late proposal", 0.02), r.arrive)
	if r.fault("repeated proposal", 0.02) {
		r.later(r.between(0, 20*time.Second), r.arrive)
	}
}

func (r *request) arrive() {
	via, leads := r.from.(*leader)
	if !leads {
		via = r.leader
	}
	if r.leader == nil || !r.replicate(via) {
		return
	}
	if err := level.Require(r.proposal.Command, r.state().Level()); err != nil {
		r.note("command above the level")
		r.answer(0, err)
		return
	}
	result := r.commit(r.from, r.proposal)
	if epoch := r.state().Epoch(); r.first == 0 || r.epoch != epoch {
		r.first, r.epoch = result.Index, epoch
		if r.done == nil {
			r.note("proposal applied after its sender gave up")
		}
	} else if r.note("repeat recognised"); result.Index != r.first {
		r.fail(checkState, "%v was applied at %d, and again at %d", shown{r.proposal.Command}, r.first, result.Index)
	}
	if errors.Is(result.Err(), structs.ErrInvalid) {
		r.fail(checkState, "%v proposed %v: %v", r.from, shown{r.proposal.Command}, result.Err())
	}
	if !r.fault("lost result", 0.02) {
		r.after(r.transit("late result", 0.02), func() {
			if r.from.connected() {
				r.answer(result.Index, result.Err())
			}
		})
	}
}

func (r *request) answer(index structs.Index, err error) {
	if done := r.done; done != nil && r.from.alive() {
		r.done = nil
		done(index, err)
	}
}

// reload replaces the state by one built from a snapshot's rows.
func (l *log) reload(from *state.Snapshot) {
	built, err := state.Build(func(yield func(state.Row, error) bool) {
		for row := range from.Rows() {
			if !yield(row, nil) {
				return
			}
		}
	})
	if err != nil {
		l.fail(checkState, "the state can't be restored: %v", err)
		return
	}
	l.store.Restore(built)
	if l.recorder != nil {
		l.recorder.Restored(built)
	}
	l.wakeWatchers()
}

// restoreBackup founds a new cluster, whose log and terms begin again.
func (l *log) restoreBackup() {
	l.depose(0)
	l.reload(l.backup)
	l.past = nil
	old := *pick(l.world, l.servers[:]...)
	l.found(l.state().Level())
	// Groups have no ID at level 1.
	if group := l.group; group.ID != "" && l.fault("server left over from before a restore", 0.25) {
		l.servers[0] = &old
		l.later(l.outage(), func() {
			if l.group == group {
				l.wipe(0)
			}
		})
	}
	l.commit("operator", l.proposal(&structs.MarkRestored{Epoch: structs.Epoch(l.time().UnixMicro())}))
	l.storage.driftSince(l.backedUpAt)
	l.backup = nil
}

func (l *log) checkInvariants() {
	if err := l.state().CheckInvariants(); err != nil {
		l.fail(checkState, "%v", err)
	}
}
