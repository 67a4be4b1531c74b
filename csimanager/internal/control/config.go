package control

import (
	"cmp"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// Config tunes a [Core]. csimanager.ControllerConfig explains the fields.
type Config struct {
	Term structs.Term
	// Seed decides the jitter.
	Seed uint64

	CallTimeout, SettleTime time.Duration
	MinBackoff, MaxBackoff  time.Duration
	FinalBackoff            time.Duration
	CapacityInterval        time.Duration
	MaxCalls                int
	// Timeout, if set, returns the timeout that replaces CallTimeout for a call, or zero.
	Timeout func(structs.PluginID, Op) time.Duration

	FenceAfter time.Duration
	LastHeard  func(structs.NodeID) time.Time
}

// Validate returns an ErrInvalid if the settings contradict each other.
func (c Config) Validate() error {
	switch c = c.withDefaults(); {
	case min(c.CallTimeout, c.SettleTime, c.MinBackoff, c.MaxBackoff, c.FinalBackoff, c.CapacityInterval, c.FenceAfter) < 0 || c.MaxCalls < 0:
		return structs.Errorf(structs.ErrInvalid, "a duration or limit of the controller is negative")
	case c.MinBackoff > c.MaxBackoff:
		return structs.Errorf(structs.ErrInvalid, "the least backoff (%v) is above the greatest (%v)", c.MinBackoff, c.MaxBackoff)
	case c.FenceAfter > 0 && c.LastHeard == nil:
		return structs.Errorf(structs.ErrInvalid, "a fence timeout needs to know when each node was last heard")
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.CallTimeout = cmp.Or(c.CallTimeout, 2*time.Minute)
	c.SettleTime = cmp.Or(c.SettleTime, 3*c.CallTimeout)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(time.Minute, c.MinBackoff))
	c.MinBackoff = cmp.Or(c.MinBackoff, min(100*time.Millisecond, c.MaxBackoff))
	c.FinalBackoff = cmp.Or(c.FinalBackoff, max(5*c.MaxBackoff, c.MaxBackoff, time.Second)) // The product may overflow.
	c.CapacityInterval = cmp.Or(c.CapacityInterval, time.Minute)
	c.MaxCalls = cmp.Or(c.MaxCalls, 256)
	return c
}
