package control

import (
	"errors"
	"time"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/structs"
)

// row is what the tasks about one table of the state have in common.
type row interface {
	// failure returns the stored failure of the last attempt, if there is one.
	failure() *structs.Failure
	// fail returns the command that stores a failure, or nil if none can.
	fail(c *Core, failure structs.Failure) structs.Command
	// locks returns what a job for the row needs to itself.
	locks() lockSet
	// controller returns the plugin to call, and its node if the volume is node-local.
	controller(c *Core) instance
	// reread returns the task that the row asks for now, or nil if it is gone or settled.
	reread(c *Core) task
}

// task is a call that a row needs. A job uses the methods in the order below. Where
// they read more of the state than the row and its plugin, they say so with [Core.dependsOn].
type task interface {
	row
	op() Op
	// plan reports whether to make the call now. If not, it may return a command to
	// propose instead, such as one that stores why the task waits.
	plan(c *Core, to route) (instead structs.Command, call bool)
	// intent returns what must commit before the call.
	intent(c *Core) structs.Command
	// call returns the arguments. The job adds the op, plugin, term and deadline.
	call(c *Core) *Call
	// result returns the command that records a reply, or nil if none does. The
	// failure is nil if the call succeeded.
	result(c *Core, reply Reply, failure *structs.Failure) structs.Command
}

// A lock names something that only one job may use at a time, since CSI allows one call
// in flight for a volume. A job takes all of its locks at once, so there is no deadlock.
type lock struct {
	kind       lockKind
	scope, key string
	node       structs.NodeID
}

type (
	// lockSet is an array so that it needs no allocation. Unused entries are zero.
	lockSet  [3]lock
	lockKind uint8
)

const (
	onVolume lockKind = iota + 1
	onDisk
	onAttaches
	// onSnapshot is for a volume snapshot that has no one volume: a group or an import.
	onSnapshot
	// onCalls is no lock that a job takes, but room for one more call; see [callsLock].
	onCalls
)

func volumeLock(k structs.VolumeKey) lock {
	return lock{kind: onVolume, scope: string(k.Namespace), key: string(k.ID)}
}

// diskLock is shared by volumes that are one disk, such as a deregistered volume whose
// detach is yet to be repeated, and its successor under another name.
func diskLock(plugin structs.PluginID, id structs.ExternalID, localTo structs.NodeID) lock {
	return lock{onDisk, string(plugin), string(id), localTo}
}

// attachLock keeps attaches to a node apart, since they race for its device names.
func attachLock(plugin structs.PluginID, node structs.NodeID) lock {
	return lock{kind: onAttaches, scope: string(plugin), node: node}
}

// callsLock is what a task waits for while its controller has MaxCalls in flight. Without
// a node it follows the plugin's route, so that a change of controller needn't move the waiters.
func callsLock(to instance) lock { return lock{kind: onCalls, scope: string(to.plugin), node: to.node} }

func (c *Core) isFree(l lock) bool {
	if l.kind != onCalls {
		return !c.locked[l]
	}
	via := instance{structs.PluginID(l.scope), l.node}
	if via.node == "" {
		via.node = c.router.route(via).node
	}
	return c.calls[via] < c.cfg.MaxCalls
}

// job is one attempt at a task.
type job struct {
	entry *entry
	task  task
	locks lockSet
	// members holds the further locks of a call about several volumes.
	members []lockSet
	// via is the instance that gets the call. It is zero for a job that only proposes.
	via      instance
	deadline time.Time
}

// consider starts a job for the task, if nothing makes it wait.
func (c *Core) consider(t task) {
	if f := t.failure(); !c.due(f) && !refusedByPlan(f) {
		if f.Final {
			c.reopen(t)
		}
		return
	}
	if !c.unlocked(t.locks()) {
		return
	}
	for _, member := range c.memberLocks(t) {
		if !c.unlocked(member) {
			return
		}
	}
	controller := t.controller(c)
	to := c.router.route(controller)
	via := instance{controller.plugin, to.node}
	switch instead, call := t.plan(c, to); {
	case instead != nil:
		c.record(c.start(t, instance{}), instead)
	case call && c.calls[via] < c.cfg.MaxCalls:
		c.proposeIntent(c.start(t, via))
	default:
		c.dependsOnPlugin(controller.plugin)
		if controller.node != "" {
			c.dependsOn(change.OfNode(controller.node))
		}
		if via != controller {
			via.node = ""
		}
		if call {
			c.subject.lock = callsLock(via)
		}
	}
}

// unlocked reports whether all the locks are free. If not, the row waits for one that isn't.
func (c *Core) unlocked(wanted lockSet) bool {
	for _, l := range wanted {
		if l.kind != 0 && c.locked[l] {
			c.subject.lock = l
			return false
		}
	}
	return true
}

func (c *Core) start(t task, via instance) *job {
	c.subject.hasJob = true
	j := &job{entry: c.subject, task: t, locks: t.locks(), members: c.memberLocks(t), via: via, deadline: c.now.Add(c.timeoutOf(t, via.plugin))}
	for _, set := range append(j.members, j.locks) {
		for _, l := range set {
			c.locked[l] = l.kind != 0
		}
	}
	c.calls[via]++
	return j
}

func (c *Core) end(j *job) {
	for _, set := range append(j.members, j.locks) {
		for _, l := range set {
			delete(c.locked, l)
			c.agenda.free(l)
		}
	}
	if c.calls[j.via]--; c.calls[j.via] == 0 {
		delete(c.calls, j.via)
	}
	c.agenda.free(callsLock(j.via))
	c.agenda.free(callsLock(instance{plugin: j.via.plugin}))
	j.entry.hasJob = false
	c.agenda.mark(j.entry)
}

// proposeIntent sends the call once its intent has committed. Other commands may have
// committed first, so the job ends if the row no longer asks for the same call.
func (c *Core) proposeIntent(j *job) {
	if !j.task.op().Changes() {
		c.send(j)
		return
	}
	c.propose(j.task.intent(c), func(err error) {
		current := j.task.reread(c)
		if err != nil || current == nil || current.op() != j.task.op() || current.locks() != j.locks ||
			current.controller(c) != j.task.controller(c) || !c.now.Before(j.deadline) {
			c.end(j)
			return
		}
		j.task = current
		c.send(j)
	})
}

func (c *Core) send(j *job) {
	c.subject = j.entry
	call := j.task.call(c)
	call.Op, call.Plugin = j.task.op(), j.via.plugin
	c.call(j.via.node, call, j.deadline, func(reply Reply) {
		c.subject = j.entry
		c.record(j, j.task.result(c, reply, c.failureOf(j.task, reply)))
	})
}

// failureOf returns what to store about a reply, or nil if the call succeeded.
func (c *Core) failureOf(t task, reply Reply) *structs.Failure {
	if reply.Outcome == Done {
		return nil
	}
	f := &structs.Failure{Code: structs.CodePluginError, Message: reply.Message, Attempts: attempts(t) + 1, Final: true}
	f.NotFound = reply.Outcome == NotFound && c.state.Level() >= level.Binding
	// A row that changed during the call may hold the very fix that the plugin asks for.
	if !reply.Outcome.IsFinal() || t.reread(c) != t {
		c.retryLater(f)
	} else if !t.op().kind().capturesMoment {
		f.RetryAt = structs.TimestampOf(c.retryFinalAt(f.Attempts))
	}
	return f
}

// record ends a job with a command. The job keeps its locks until that commits, or
// the next look would see the row unchanged and repeat the call.
func (c *Core) record(j *job, command structs.Command) {
	if command == nil {
		c.end(j)
		return
	}
	c.propose(command, func(err error) {
		if err == nil {
			c.end(j)
			return
		}
		if errors.Is(err, structs.ErrInvalid) {
			command, _ = c.storeReason(j.task, structs.Failure{
				Code: structs.CodePluginError, Message: "the plugin's answer can't be stored: " + err.Error(), Attempts: attempts(j.task) + 1, Final: true,
			})
		}
		c.postponed = append(c.postponed, func() { c.record(j, command) })
	})
}
