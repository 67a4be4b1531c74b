package csimanager

import (
	"cmp"
	"slices"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// CallKind names a kind of CSI call in a [Timeout].
type CallKind string

// The controller's calls.
const (
	CallCreate CallKind = "create"
	// CallCopy is the creation of a clone, or of a volume from a snapshot. Without a
	// timeout of its own, it takes that of CallCreate.
	CallCopy     CallKind = "copy"
	CallDelete   CallKind = "delete"
	CallAttach   CallKind = "attach"
	CallDetach   CallKind = "detach"
	CallExpand   CallKind = "expand"
	CallModify   CallKind = "modify"
	CallSnapshot CallKind = "snapshot"
	// CallDeleteSnapshot and CallSnapshot cover groups of snapshots too.
	CallDeleteSnapshot CallKind = "delete-snapshot"
	// CallValidate takes only a timeout that names it, since an attach may wait for it.
	CallValidate CallKind = "validate"
)

// A node's calls.
const (
	CallStage      CallKind = "stage"
	CallPublish    CallKind = "publish"
	CallNodeExpand CallKind = "node-expand"
	CallUnpublish  CallKind = "unpublish"
	CallUnstage    CallKind = "unstage"
)

var (
	controllerCalls = []CallKind{
		CallCreate, CallCopy, CallDelete, CallAttach, CallDetach, CallExpand, CallModify, CallSnapshot, CallDeleteSnapshot, CallValidate,
	}
	nodeCalls = []CallKind{CallStage, CallPublish, CallNodeExpand, CallUnpublish, CallUnstage}
)

// OnNode reports whether nodes make the call, and not the controller.
func (k CallKind) OnNode() bool { return slices.Contains(nodeCalls, k) }

// Timeout says how long some calls may take. An empty Plugin or Call stands for all.
type Timeout struct {
	Plugin   structs.PluginID
	Call     CallKind
	Duration time.Duration
}

// Timeouts take the place of a CallTimeout for some calls. Of those that match a call, one
// that names its kind wins over one that doesn't, and then one that names its plugin. The
// controller and a node each pass over the other's kinds, so both can be given one list.
type Timeouts []Timeout

// maxTimeout keeps deadlines and settle times far from an overflow.
const maxTimeout = 7 * 24 * time.Hour

// Validate returns a [structs.ErrInvalid] for an unknown kind of call, a duration that isn't
// above zero and at most a week, or two timeouts for the same calls.
func (ts Timeouts) Validate() error {
	seen := make(map[Timeout]bool, len(ts))
	for _, t := range ts {
		calls := Timeout{Plugin: t.Plugin, Call: t.Call}
		switch {
		case t.Call != "" && !t.Call.OnNode() && !slices.Contains(controllerCalls, t.Call):
			return structs.Errorf(structs.ErrInvalid, "%.64q is no kind of call; the controller's are %v, and a node's %v", t.Call, controllerCalls, nodeCalls)
		case t.Duration <= 0 || t.Duration > maxTimeout:
			return structs.Errorf(structs.ErrInvalid, "a timeout is %v, and must be above zero and at most %v", t.Duration, maxTimeout)
		case seen[calls]:
			return structs.Errorf(structs.ErrInvalid, "there are two timeouts for plugin %.64q and call %q", cmp.Or(t.Plugin, "*"), cmp.Or(t.Call, "*"))
		}
		seen[calls] = true
	}
	return nil
}

// of returns the timeout of a call, or zero if none matches.
func (ts Timeouts) of(plugin structs.PluginID, call CallKind) time.Duration {
	kinds := []CallKind{call, ""}
	switch call {
	case CallCopy:
		kinds = []CallKind{CallCopy, CallCreate, ""}
	case CallValidate:
		kinds = kinds[:1]
	}
	for _, kind := range kinds {
		for _, id := range [...]structs.PluginID{plugin, ""} {
			if at := slices.IndexFunc(ts, func(t Timeout) bool { return t.Plugin == id && t.Call == kind }); at >= 0 {
				return ts[at].Duration
			}
		}
	}
	return 0
}
