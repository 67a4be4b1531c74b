package control

import (
	"maps"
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
	busy    map[lane]struct{}
	calls   map[instance]int
	holds   map[holdKey]*hold
	// doubts holds, by row, until when a call of unknown result may take effect.
	doubts map[structs.Generation]time.Time

	// After a proposal has failed, nothing begins until resumeAt.
	resumeAt    time.Time
	logFailures int
	postponed   []func()

	router  router
	survey  survey
	silence silenceWatch

	// These last for one step.
	steps   uint64
	state   *state.Snapshot
	now     time.Time
	actions []Action
	wake    time.Time
	// blocker is the busy lane that the scan met last.
	blocker lane
}

// New returns the controller of a term. The configuration must be valid.
func New(cfg Config) *Core {
	c := &Core{
		cfg: cfg.withDefaults(), pending: map[ActionID]func(Result){}, busy: map[lane]struct{}{}, calls: map[instance]int{},
		holds: map[holdKey]*hold{}, doubts: map[structs.Generation]time.Time{}, router: newRouter(),
		survey: survey{announced: map[structs.NodeID]bool{}},
	}
	c.jitter.Seed(cfg.Seed, uint64(cfg.Term))
	c.postponed = append(c.postponed, c.begin)
	return c
}

// Step takes in results and returns what to do next, and when to step again if
// nothing else happens first (zero for never). The snapshot must be no older than
// any command whose success is among the results, nor than the last snapshot.
func (c *Core) Step(s *state.Snapshot, now time.Time, results ...Result) (actions []Action, wake time.Time) {
	c.state, c.now, c.actions, c.wake = s, now, nil, time.Time{}
	c.router.look(s)
	maps.DeleteFunc(c.doubts, func(_ structs.Generation, until time.Time) bool { return !now.Before(until) })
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

// scan starts what can start. Where rows want the same volume, the earlier kind
// wins: the rare ones come first, so that a busy volume can't starve them, and an
// offline expansion gets its turn between a detach and the next attach.
func (c *Core) scan() {
	c.steps++
	c.blocker = lane{}
	for a := range c.state.Sweeps() {
		c.considerSweep(sweepRow{a})
	}
	for s := range c.state.UnsettledSnapshots() {
		c.consider(snapshotRow{s})
	}
	var unvalidated []row
	for v := range c.state.UnsettledVolumes() {
		switch r := (volumeRow{v}); {
		case r.op() == OpValidate:
			unvalidated = append(unvalidated, r)
		case v.Status.State != structs.VolumePending || c.state.Creatable(v):
			c.consider(r)
		case len(v.Status.NoRoom) > 0 && v.Status.Node == "":
			c.retrySites(r)
		}
	}
	for a := range c.state.UnsettledAttachments() {
		if a.ExternalID != "" {
			c.consider(attachmentRow{a})
		}
	}
	// A volume takes claims while its validation is due, so no workload waits for it.
	for _, r := range unvalidated {
		c.consider(r)
	}
	maps.DeleteFunc(c.holds, func(_ holdKey, h *hold) bool { return h.step != c.steps })
	c.runSurvey()
	c.fenceSilentNodes()
}

// barrier returns a command that changes nothing. Once it has committed, the local
// state holds all that was committed before it.
func barrier() structs.Command { return &structs.Release{} }

// begin opens the term. Whatever is under way then may have a call of the last
// controller in flight.
func (c *Core) begin() {
	c.propose(barrier(), func(err error) {
		if err != nil {
			c.postponed = append(c.postponed, c.begin)
			return
		}
		c.began = c.now
		for a := range c.state.UnsettledAttachments() {
			if a.State != structs.AttachmentWanted {
				c.doubt(a.Generation)
			}
		}
		for v := range c.state.UnsettledVolumes() {
			if v.Status.State != structs.VolumePending && v.Status.ExternalID == "" {
				c.doubt(v.Status.Generation)
			}
		}
		for s := range c.state.UnsettledSnapshots() {
			// One that is being deleted may have been asked about until then.
			if !s.Taken && s.Term != c.cfg.Term {
				c.doubt(s.Generation)
			}
		}
	})
}

func (c *Core) act(action Action, then func(Result)) {
	c.lastID++
	action.ID, c.pending[c.lastID] = c.lastID, then
	c.actions = append(c.actions, action)
}

func (c *Core) propose(command structs.Command, then func(error)) {
	c.act(Action{Command: command}, func(result Result) {
		c.noteLog(result.Err)
		then(result.Err)
	})
}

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
