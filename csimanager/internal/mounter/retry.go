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
	// maxDelay is for commands, writes and stops, which cost a plugin nothing.
	maxDelay = 5 * time.Second
)

// retry is the backoff of one step. The zero value is due.
type retry struct {
	attempts int
	at       time.Time
	final    bool
}

// due reports whether the step may be tried, and else has Next wake up for it.
func (m *Mounter) due(r *retry) bool {
	switch {
	case r.final:
		return false
	case r.attempts == 0 || !m.now.Before(r.at):
		return true
	case m.wake.IsZero() || r.at.Before(m.wake):
		m.wake = r.at
	}
	return false
}

// backOff makes the step wait, for longer than the last time but at most for limit.
func (m *Mounter) backOff(r *retry, limit time.Duration) {
	r.attempts++
	r.at = m.now.Add(pauses.Pause(firstDelay, limit, r.attempts, m.random.Uint64()))
}

// settle notes the result of a step that is never given up.
func (m *Mounter) settle(r *retry, err error) bool {
	if err == nil {
		*r = retry{}
	} else {
		m.backOff(r, maxDelay)
	}
	return err == nil
}

// callFailed backs off after a CSI call, and returns the failure to report.
func (m *Mounter) callFailed(r *retry, err error) *structs.Failure {
	failure := failureOf(err, structs.CodePluginError)
	m.backOff(r, maxCallDelay)
	r.final, failure.Attempts = failure.Final, r.attempts
	if !failure.Final {
		failure.RetryAt = structs.TimestampOf(r.at)
	}
	return failure
}
