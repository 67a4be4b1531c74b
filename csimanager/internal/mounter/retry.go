package mounter

import (
	"time"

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

// backOff doubles the delay up to limit, and takes up to a quarter off at random.
func (m *Mounter) backOff(r *retry, limit time.Duration) {
	delay := min(firstDelay<<min(r.attempts, 16), limit)
	r.attempts++
	r.at = m.now.Add(delay - time.Duration(m.random.Uint64()%uint64(delay/4)))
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
