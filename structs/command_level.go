package structs

import "cmp"

// RaiseLevel moves the state to a higher level. At or above To, it changes nothing.
//
// A replica whose build lacks the level stops at this entry, and there is no way
// back. So an orchestrator with its own log proposes it once all its servers run a build that
// has the level. A server of package volclaim does that by itself.
type RaiseLevel struct {
	To Level `json:"to"`
}

func (c *RaiseLevel) validate() error {
	return cmp.Or(require(c.To > 0, "the level is missing"), c.To.validate())
}
