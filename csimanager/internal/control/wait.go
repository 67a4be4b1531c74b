package control

import (
	"errors"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// reached reports whether t has come. If not, it asks for a step then.
func (c *Core) reached(t time.Time) bool {
	if !c.now.Before(t) {
		return true
	}
	if c.wake.IsZero() || t.Before(c.wake) {
		c.wake = t
	}
	return false
}

// retryAt doubles the wait with each attempt up to the cap, less a jitter of up to a quarter.
func (c *Core) retryAt(attempts int) time.Time {
	wait := c.cfg.MinBackoff
	for ; attempts > 1 && wait <= c.cfg.MaxBackoff/2; attempts-- {
		wait *= 2
	}
	if attempts > 1 {
		wait = c.cfg.MaxBackoff
	}
	return c.now.Add(wait - time.Duration(c.jitter.Uint64()%uint64(wait/4+1)))
}

// due reports whether a stored failure lets its step be tried now. A retry time
// beyond the cap comes from another leader's clock, and is ignored.
func (c *Core) due(f *structs.Failure) bool {
	return f == nil || !f.Final && (f.RetryAt.Time().Sub(c.now) > c.cfg.MaxBackoff || c.reached(f.RetryAt.Time()))
}

// noteLog backs off from a log that fails. A stale command is no fault of the log's.
func (c *Core) noteLog(err error) {
	switch {
	case err == nil || errors.Is(err, structs.ErrStale):
		c.logFailures = 0
	case !c.now.Before(c.resumeAt):
		c.logFailures++
		c.resumeAt = c.retryAt(c.logFailures)
	}
}

// hold is a wait that has no place in a row. It lasts while each scan asks for it.
type hold struct {
	until    time.Time
	attempts int
	givenUp  bool
	step     uint64
}

type holdKey struct {
	op  Op
	row structs.Generation
}

// holdFor returns a row's hold. A new one ends after first.
func (c *Core) holdFor(key holdKey, first time.Duration) *hold {
	h := c.holds[key]
	if h == nil {
		h = &hold{until: c.now.Add(first)}
		c.holds[key] = h
	}
	h.step = c.steps
	return h
}

// backOff has a row wait longer than it did the last time.
func (c *Core) backOff(key holdKey) *hold {
	h := c.holdFor(key, 0)
	h.attempts++
	h.until = c.retryAt(h.attempts)
	return h
}

func (c *Core) doubt(row structs.Generation) { c.doubts[row] = c.now.Add(c.cfg.SettleTime) }

func (c *Core) doubted(row structs.Generation) bool { return c.now.Before(c.doubts[row]) }
