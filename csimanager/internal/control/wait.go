package control

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/structs"
)

// reached reports whether t has come. If not, it asks for a step then, and during a look for
// another look.
func (c *Core) reached(t time.Time) bool {
	if !c.now.Before(t) {
		return true
	}
	wake := &c.wake
	if c.looking {
		wake = &c.subject.dueAt
	}
	if wake.IsZero() || t.Before(*wake) {
		*wake = t
	}
	return false
}

func (c *Core) retryAt(attempts int) time.Time {
	return c.now.Add(retry.Pause(c.cfg.MinBackoff, c.cfg.MaxBackoff, attempts, c.jitter.Uint64()))
}

// retryLater gives a failure a retry time, so that it isn't final.
func (c *Core) retryLater(f *structs.Failure) {
	f.Final, f.RetryAt = false, structs.TimestampOf(c.retryAt(f.Attempts))
}

// retryFinalAt returns when to try again what a plugin has refused for good. Real plugins
// give such errors for states that pass, so Kubernetes retries them all.
func (c *Core) retryFinalAt(attempts int) time.Time {
	first := min(max(c.cfg.FinalBackoff/30, time.Second), c.cfg.FinalBackoff)
	return c.now.Add(retry.Pause(first, c.cfg.FinalBackoff, attempts, c.jitter.Uint64()))
}

// reopen stores that a final failure is final no more, once its time has come, and the
// task is then tried like any other. The call can't come first: while a failure is final,
// the state takes it that no call is in flight, and lets the arguments be changed.
func (c *Core) reopen(t task) {
	f := *t.failure()
	if f.RetryAt == 0 || f.RetryAt.Time().Sub(c.now) <= c.cfg.FinalBackoff && !c.reached(f.RetryAt.Time()) || !c.unlocked(t.locks()) {
		return
	}
	f.Final, f.RetryAt = false, structs.TimestampOf(c.now)
	c.record(c.start(t, instance{}), t.fail(c, f))
}

// due reports whether a stored failure lets its task be tried now. A retry time
// beyond the cap comes from another leader's clock, and is ignored.
func (c *Core) due(f *structs.Failure) bool {
	return f == nil || !f.Final && (f.RetryAt.Time().Sub(c.now) > c.cfg.MaxBackoff || c.reached(f.RetryAt.Time()))
}

// noteProposal backs off from a log that fails. A stale command is no fault of the log's.
func (c *Core) noteProposal(err error) {
	switch {
	case err == nil || errors.Is(err, structs.ErrStale):
		c.logFailures = 0
	case !c.now.Before(c.resumeAt):
		c.logFailures++
		c.resumeAt = c.retryAt(c.logFailures)
	}
}

// timer is a wait that has no place in a row, and so lives in the leader's memory. It
// is dropped by the first look at its row that doesn't ask for it.
type timer struct {
	key      timerKey
	until    time.Time
	attempts int
	// lastLook is the number of the look that asked for it last.
	lastLook uint64
}

type timerKey struct {
	op  Op
	row structs.Generation
}

// timer returns a row's timer. If it is new, it ends after the initial duration.
func (c *Core) timer(key timerKey, initial time.Duration) *timer {
	e := c.subject
	at := slices.IndexFunc(e.timers, func(t *timer) bool { return t.key == key })
	if at < 0 {
		at, e.timers = len(e.timers), append(e.timers, &timer{key: key, until: c.now.Add(initial)})
	}
	e.timers[at].lastLook = c.looks
	return e.timers[at]
}

// backOff restarts a row's timer, for longer than the last time.
func (c *Core) backOff(key timerKey) *timer {
	t := c.timer(key, 0)
	t.attempts++
	t.until = c.retryAt(t.attempts)
	return t
}

// markUnsure notes that a call for the row may take effect until the settle time is over.
func (c *Core) markUnsure(row structs.Generation, settle time.Duration) {
	c.unsureUntil[row] = c.now.Add(settle)
}

// forgetSettled drops the times that have passed, which count for nothing. It waits until
// their number has doubled, so that a step doesn't pay for all of them.
func (c *Core) forgetSettled() {
	if len(c.unsureUntil)+len(c.attachUnsureUntil) > 2*c.unsureKept {
		maps.DeleteFunc(c.unsureUntil, func(_ structs.Generation, until time.Time) bool { return !c.now.Before(until) })
		maps.DeleteFunc(c.attachUnsureUntil, func(_ diskOnMachine, until time.Time) bool { return !c.now.Before(until) })
		c.unsureKept = len(c.unsureUntil) + len(c.attachUnsureUntil)
	}
}

func (c *Core) unsure(row structs.Generation) bool { return c.now.Before(c.unsureUntil[row]) }

// noteCreateOutcome reports whether this call, or an earlier one, may yet create the
// volume or volume snapshot.
func (c *Core) noteCreateOutcome(row structs.Generation, settle time.Duration, outcome Outcome) (unsure bool) {
	if outcome == Unknown {
		c.markUnsure(row, settle)
	}
	return c.unsure(row)
}

// createSettled reports whether a delete may go ahead. A create of unknown result that
// arrived after the delete would make a disk that nobody knows of. The last two
// arguments are what the row stores about such a create.
func (c *Core) createSettled(row structs.Generation, settle time.Duration, unsure bool, since structs.Timestamp) bool {
	// If this leader stored the mark, it has the time in memory too. Otherwise the call
	// began no later than this term, whatever the earlier leader's clock said.
	from := c.began
	if since != 0 && since.Time().Before(from) {
		from = since.Time()
	}
	return c.reached(c.unsureUntil[row]) && (!unsure || c.reached(from.Add(settle)))
}
