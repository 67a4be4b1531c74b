package control

import "github.com/volclaim/volclaim/structs"

// The functions here give the answers that a task's plan method may return.

const waitForCreate = "the delete waits for the settle time, since an earlier call to create it may still be under way"

// refusedByPlan reports whether a failure is final without any call, as when the plugin
// lacks a feature. Such a task is planned again when the plugin changes: a plugin's instances start in
// any order, and a later one may have the feature.
func refusedByPlan(f *structs.Failure) bool { return f != nil && f.Final && f.Attempts == 0 }

func attempts(r row) int {
	if f := r.failure(); f != nil {
		return f.Attempts
	}
	return 0
}

// storeReason is the plan that shows in the row's status why no call is made. It proposes
// nothing if the status shows that already.
func (c *Core) storeReason(r row, reason structs.Failure) (structs.Command, bool) {
	if f := r.failure(); f != nil && f.Message == reason.Message {
		return nil, false
	}
	return r.fail(c, reason), false
}

// postpone is the plan of a task that must wait. It is asked again when what it depends on changes.
func (c *Core) postpone(r row, why string) (structs.Command, bool) {
	return c.storeReason(r, structs.Failure{Code: structs.CodePluginError, Message: why, Attempts: attempts(r)})
}

// refuse is the plan of a task that waiting won't help. See [refusedByPlan].
func (c *Core) refuse(r row, why string) (structs.Command, bool) {
	return c.storeReason(r, structs.Failure{Code: structs.CodePluginError, Message: why, Final: true})
}

// requireFeatures plans the call if a controller with the features is in reach. The action
// completes the sentence "the plugin can't".
func (c *Core) requireFeatures(r row, to route, need structs.Features, action string) (structs.Command, bool) {
	switch {
	case to.wait != "":
		return c.postpone(r, to.wait)
	case to.nodeUnknown:
		return c.refuse(r, "the plugin is node-local, and the volume names no node; register it again with its node")
	case !to.features.Has(need):
		return c.refuse(r, "the plugin can't "+action)
	}
	return nil, true
}
