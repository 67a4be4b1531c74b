package control

import (
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// cannot begins each failure for a feature that the plugin lacks.
const cannot = "the plugin can't "

// lacksFeature reports whether a failure ends, final though it is, once a controller
// with the feature has reported. A plugin's instances start in any order.
func lacksFeature(f *structs.Failure) bool { return f != nil && strings.HasPrefix(f.Message, cannot) }

func attempts(r row) int {
	if f := r.failure(); f != nil {
		return f.Attempts
	}
	return 0
}

// explain returns a command that shows in status why a row waits, unless it does already.
func explain(c *Core, r row, why string) structs.Command {
	if f := r.failure(); f != nil && f.Message == why {
		return nil
	}
	return r.fail(c, structs.Failure{Code: structs.CodePluginError, Message: why, Attempts: attempts(r)})
}

// refuse returns a command that gives a row's step up until its input changes.
func refuse(c *Core, r row, why string) structs.Command {
	if f := r.failure(); f != nil && f.Message == why {
		return nil
	}
	return r.fail(c, structs.Failure{Code: structs.CodePluginError, Message: why, Attempts: attempts(r), Final: true})
}

// reviewNeed is the review of a row whose call needs a feature of the controller.
func reviewNeed(c *Core, r row, to route, need structs.Features, lacking string) (structs.Command, bool) {
	switch {
	case to.wait != "":
		return explain(c, r, to.wait), false
	case to.homeless:
		return refuse(c, r, "the plugin is node-local, and the volume names no node; register it again with its node"), false
	case !to.features.Has(need):
		return refuse(c, r, lacking), false
	}
	return nil, true
}

// reviewDoubt holds a delete back while a create of unknown result could still
// arrive after it, and make again what nobody would know of.
func reviewDoubt(c *Core, r row, unsure bool, since structs.Timestamp) (structs.Command, bool) {
	// A stored doubt is an earlier leader's, or else this one has it in memory too.
	from := c.began
	if since != 0 && since.Time().Before(from) {
		from = since.Time()
	}
	if c.reached(c.doubts[r.generation()]) && (!unsure || c.reached(from.Add(c.cfg.SettleTime))) {
		return nil, true
	}
	return explain(c, r, "the delete waits for the settle time, since an earlier call to create it may still be under way"), false
}
