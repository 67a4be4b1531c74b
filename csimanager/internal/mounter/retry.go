package mounter

import (
	"time"

	pauses "github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/structs"
)

const (
	firstDelay = 250 * time.Millisecond
	// maxCallDelay keeps an hour of failures under 45 calls for a volume.
	maxCallDelay = 150 * time.Second
	// Drivers give the codes of a final failure for states that pass, too. So such a call
	// is repeated, at a pace that a hopeless one can keep for ever.
	firstFinalDelay, maxFinalDelay = 5 * time.Second, 5 * time.Minute
	// maxDelay is for commands, writes and stops, which cost a plugin nothing.
	maxDelay = 5 * time.Second
)

// retry is the backoff of one step. The zero value is due.
type retry struct {
	attempts int
	at       time.Time
	// final says that the last failure was.
	final bool
}

// due reports whether the step may be tried, and else has Next wake up for it.
func (m *Mounter) due(r *retry) bool {
	switch {
	case r.attempts == 0 || !m.now.Before(r.at):
		return true
	case m.wake.IsZero() || r.at.Before(m.wake):
		m.wake = r.at
	}
	return false
}

// backOff makes the step wait, for longer than the last time but at most for limit.
func (m *Mounter) backOff(r *retry, first, limit time.Duration) {
	r.attempts++
	r.at = m.now.Add(pauses.Pause(first, limit, r.attempts, m.random.Uint64()))
}

// settle notes the result of a step that is never given up.
func (m *Mounter) settle(r *retry, err error) bool {
	if err == nil {
		*r = retry{}
	} else {
		m.backOff(r, firstDelay, maxDelay)
	}
	return err == nil
}

// callFailed backs off after a CSI call, and returns the failure to report.
func (m *Mounter) callFailed(r *retry, err error) *structs.Failure {
	failure := failureOf(err, structs.CodePluginError)
	if r.final = failure.Final; r.final {
		m.backOff(r, firstFinalDelay, maxFinalDelay)
	} else {
		m.backOff(r, firstDelay, maxCallDelay)
	}
	failure.Attempts, failure.RetryAt = r.attempts, structs.TimestampOf(r.at)
	return failure
}

// undoFailed reports no failure as final: nobody could change an undo's input, and the
// volume stays held until it succeeds.
func (m *Mounter) undoFailed(r *retry, err error) *structs.Failure {
	failure := m.callFailed(r, err)
	failure.Final = false
	return failure
}
