package control

import (
	"math/rand/v2"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// ActionID pairs an action with its result.
type ActionID uint64

// Action is either a command to propose, or a call to pass to a node's gate.
type Action struct {
	ID      ActionID
	Command structs.Command
	Call    *Call
	Via     structs.NodeID
}

// Result is the end of an action: a proposal's error, or a call's reply. A call
// that isn't answered by its deadline must end as [Unknown].
type Result struct {
	ID    ActionID
	Err   error
	Reply Reply
}

// Core is the controller of one term.
type Core struct {
	cfg    Config
	jitter rand.PCG

	// began is when the term's barrier committed, and zero until then.
	began  time.Time
	lastID ActionID
	// pending holds what to do with the result of each action under way.
	pending map[ActionID]func(Result)
	locked  map[lock]bool
	// calls counts the jobs for each instance, to keep within MaxCalls.
	calls map[instance]int
	// unsureUntil holds, by row, until when a call of unknown result may take effect.
	unsureUntil map[structs.Generation]time.Time
	// attachUnsureUntil is the same for the attaches alone.
	attachUnsureUntil map[diskOnMachine]time.Time
	// unsureKept is how many of those were left when the past ones were last dropped.
	unsureKept int

	agenda agenda
	// plugins, level and epoch are as the rows that wait have found them.
	plugins map[structs.PluginID]pluginFacts
	level   structs.Level
	epoch   structs.Epoch
	scanAll bool
	// looks counts the looks at rows.
	looks uint64

	// After a proposal has failed, nothing begins until resumeAt. The proposals that must
	// be repeated wait in postponed.
	resumeAt    time.Time
	logFailures int
	postponed   []func()

	router  router
	poller  poller
	silence silenceTracker
	// expiring says that a proposal to end holds is under way.
	expiring bool

	// These last for one step.
	state   *state.Snapshot
	now     time.Time
	actions []Action
	wake    time.Time
	// subject is the entry whose task is at work: in a look if looking is set, or else in its job.
	subject *entry
	looking bool
}

// New returns the controller of a term. The configuration must be valid.
func New(cfg Config) *Core {
	c := &Core{
		cfg: cfg.withDefaults(), pending: map[ActionID]func(Result){}, locked: map[lock]bool{}, calls: map[instance]int{},
		agenda: newAgenda(), plugins: map[structs.PluginID]pluginFacts{}, scanAll: true, router: newRouter(),
		unsureUntil: map[structs.Generation]time.Time{}, attachUnsureUntil: map[diskOnMachine]time.Time{},
		poller: poller{announced: map[structs.NodeID]bool{}},
	}
	c.jitter.Seed(cfg.Seed, uint64(cfg.Term))
	c.postponed = append(c.postponed, c.begin)
	return c
}

// Step takes in results and returns what to do next, and when to step again if
// nothing else happens first (zero for never). The state must be no older than
// any command whose success is among the results, nor than that of the last step.
// Give its changes to [Core.Note] first.
func (c *Core) Step(s *state.Snapshot, now time.Time, results ...Result) (actions []Action, wake time.Time) {
	c.state, c.now, c.actions, c.wake = s, now, nil, time.Time{}
	c.router.setState(s)
	c.forgetSettled()
	for _, result := range results {
		if then := c.pending[result.ID]; then != nil {
			delete(c.pending, result.ID)
			then(result)
		}
	}
	if c.reached(c.resumeAt) {
		postponed := c.postponed
		c.postponed = nil
		for _, resume := range postponed {
			resume()
		}
		if !c.began.IsZero() {
			c.scan()
		}
	}
	return c.actions, c.wake
}

// barrier returns a command that changes nothing. Once it has committed, the local
// state holds all that was committed before it.
func barrier() structs.Command { return &structs.Release{} }

// begin opens the term with a barrier. The last leader may still have a call in flight
// for any row that is under way then, so those rows are marked as unsure.
func (c *Core) begin() {
	c.propose(barrier(), func(err error) {
		if err != nil {
			c.postponed = append(c.postponed, c.begin)
			return
		}
		c.began = c.now
		for a := range c.state.UnsettledAttachments() {
			if a.State != structs.AttachmentWanted {
				c.markUnsure(a.Generation, attachmentRow{a}.settleTime(c))
			}
			if a.State == structs.AttachmentAttaching {
				attach{attachmentRow{a}}.markUnsure(c)
			}
		}
		for v := range c.state.UnsettledVolumes() {
			if v.Status.State != structs.VolumePending && v.Status.ExternalID == "" {
				createVolume{volumeRow{v}}.inheritDoubt(c)
			}
		}
		for s := range c.state.UnsettledSnapshots() {
			// That includes one that is being deleted, since it may have been in creation until then.
			if !s.Taken && !s.Imported && !c.isOwnTerm(s.Term, s.Generation) {
				c.markUnsure(s.Generation, snapshotRow{s}.settleTime(c))
			}
		}
	})
}

// isOwnTerm reports whether a row's term is this leader's. Terms start again after a
// restore, and the generations of the rows that are made after it exceed its epoch.
func (c *Core) isOwnTerm(term structs.Term, row structs.Generation) bool {
	return term == c.cfg.Term && row > structs.Generation(c.state.Epoch())
}

func (c *Core) act(action Action, then func(Result)) {
	c.lastID++
	action.ID, c.pending[c.lastID] = c.lastID, then
	c.actions = append(c.actions, action)
}

func (c *Core) propose(command structs.Command, then func(error)) {
	c.act(Action{Command: command}, func(result Result) {
		c.noteProposal(result.Err)
		then(result.Err)
	})
}

// call sends a call to a node's gate. After one that got no answer, the plugin's later
// calls go to another of its controllers.
func (c *Core) call(via structs.NodeID, call *Call, deadline time.Time, then func(Reply)) {
	call.Epoch, call.Term, call.Deadline = c.state.Epoch(), c.cfg.Term, structs.TimestampOf(deadline)
	c.act(Action{Call: call, Via: via}, func(result Result) {
		if !result.Reply.Outcome.known() {
			result.Reply.Outcome = Unknown
		}
		if result.Reply.Outcome == Unknown || result.Reply.Outcome == Unsent {
			c.router.avoid(instance{call.Plugin, via})
		}
		then(result.Reply)
	})
}
