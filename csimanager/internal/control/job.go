package control

import (
	"errors"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// row is an unsettled row of the state. Each kind wraps one pointer, so a scan
// allocates nothing for the rows that must wait.
type row interface {
	op() Op
	generation() structs.Generation
	failure() *structs.Failure
	// lanes are what the row's job needs to itself. Some may be zero.
	lanes() lanes
	// held reports whether the row must wait for a time that it doesn't store.
	held(c *Core) bool
	// home returns the plugin, and the node if the volume is node-local.
	home(c *Core) instance
	// review returns false if no call is to be made now, with the command that
	// takes its place, if one does.
	review(c *Core, to route) (instead structs.Command, call bool)
	// intent returns what must commit before the call.
	intent() structs.Command
	// reread returns the row as it is now, or nil if it is gone.
	reread(c *Core) row
	call(c *Core) *Call
	// result returns the command that records a reply, or nil if none does. The
	// failure is nil if the call succeeded.
	result(c *Core, reply Reply, failure *structs.Failure) structs.Command
	// fail returns the command that stores a failure, or nil if none can.
	fail(c *Core, failure structs.Failure) structs.Command
}

// A lane is something that only one job may use at a time.
type lane struct {
	kind       laneKind
	scope, key string
	node       structs.NodeID
}

type (
	lanes    [3]lane
	laneKind uint8
)

const (
	volumeKind laneKind = iota + 1
	diskKind
	attachKind
)

func volumeLane(k structs.VolumeKey) lane {
	return lane{kind: volumeKind, scope: string(k.Namespace), key: string(k.ID)}
}

// diskLane joins the volumes that are one disk, such as one that is gone and has left
// a sweep, and its successor under another name.
func diskLane(plugin structs.PluginID, id structs.ExternalID, home structs.NodeID) lane {
	return lane{diskKind, string(plugin), string(id), home}
}

// attachLane keeps attaches to a node apart, since they race for its device names.
func attachLane(plugin structs.PluginID, node structs.NodeID) lane {
	return lane{kind: attachKind, scope: string(plugin), node: node}
}

// job is one attempt at a row's next step.
type job struct {
	row   row
	lanes lanes
	// via is zero for a job that only proposes.
	via      instance
	deadline time.Time
}

func (c *Core) consider(r row) {
	if r.held(c) || !c.due(r.failure()) && !lacksFeature(r.failure()) || !c.free(r.lanes()) {
		return
	}
	home := r.home(c)
	to := c.router.route(home)
	switch instead, call := r.review(c, to); {
	case instead != nil:
		c.record(c.start(r, instance{}), instead)
	case call && c.calls[instance{home.plugin, to.node}] < c.cfg.MaxCalls:
		c.intend(c.start(r, instance{home.plugin, to.node}))
	}
}

func (c *Core) free(wanted lanes) bool {
	// Thousands of rows may queue for one lane, and comparing is cheaper than hashing.
	for i := range wanted {
		if wanted[i].kind != 0 && wanted[i] == c.blocker {
			return false
		}
	}
	for _, l := range wanted {
		if _, taken := c.busy[l]; taken {
			c.blocker = l
			return false
		}
	}
	return true
}

func (c *Core) start(r row, via instance) *job {
	j := &job{row: r, lanes: r.lanes(), via: via, deadline: c.now.Add(c.cfg.CallTimeout)}
	for _, l := range j.lanes {
		if l.kind != 0 {
			c.busy[l] = struct{}{}
		}
	}
	c.calls[via]++
	return j
}

func (c *Core) end(j *job) {
	for _, l := range j.lanes {
		delete(c.busy, l)
	}
	if c.calls[j.via]--; c.calls[j.via] == 0 {
		delete(c.calls, j.via)
	}
}

func (c *Core) intend(j *job) {
	if !j.row.op().Changes() {
		c.send(j)
		return
	}
	c.propose(j.row.intent(), func(err error) {
		current := j.row.reread(c)
		if err != nil || current == nil || current.op() != j.row.op() || current.lanes() != j.lanes ||
			current.home(c) != j.row.home(c) || !c.now.Before(j.deadline) {
			c.end(j)
			return
		}
		j.row = current
		c.send(j)
	})
}

func (c *Core) send(j *job) {
	call := j.row.call(c)
	call.Op, call.Plugin = j.row.op(), j.via.plugin
	c.call(j.via.node, call, j.deadline, func(reply Reply) {
		c.record(j, j.row.result(c, reply, c.failureOf(j.row, reply)))
	})
}

func (c *Core) failureOf(r row, reply Reply) *structs.Failure {
	if reply.Outcome == Done {
		return nil
	}
	f := &structs.Failure{Code: structs.CodePluginError, Message: reply.Message, Attempts: attempts(r) + 1}
	// A row that changed during the call may hold the very fix that the plugin asks for.
	if f.Final = (reply.Outcome == Final || reply.Outcome == Conflict) && r.reread(c) == r; !f.Final {
		f.RetryAt = structs.TimestampOf(c.retryAt(f.Attempts))
	}
	return f
}

// record ends a job with a command. The job keeps its lanes until that commits, or
// the next scan would see the row unchanged and repeat the call.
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
			command = refuse(c, j.row, "the plugin's answer can't be stored: "+err.Error())
		}
		c.postponed = append(c.postponed, func() { c.record(j, command) })
	})
}
