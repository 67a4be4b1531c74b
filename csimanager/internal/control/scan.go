package control

import (
	"slices"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Note tells the controller what has changed; see state/work.go. The next step's
// state must have those changes. It may have later ones, if they are noted in their turn.
func (c *Core) Note(changes ...change.Key) {
	for _, key := range changes {
		switch key.Kind {
		case change.All:
			c.scanAll = true
		case change.Node:
			c.router.shifted = true
		case change.Class:
			c.poller.classChanged = true
		default:
		}
		c.agenda.note(key)
	}
}

// scan looks at the rows that need it, and starts a job for each task that can have one.
func (c *Core) scan() {
	a := &c.agenda
	if c.scanAll || c.level != c.state.Level() || c.epoch != c.state.Epoch() {
		c.markAll()
	}
	if c.router.shifted {
		c.router.shifted = false
		for id := range c.plugins {
			c.comparePlugin(id)
			a.free(callsLock(instance{plugin: id}))
		}
	}
	a.markDue(c.now)
	for _, l := range a.freed {
		c.offerIfFree(l)
	}
	a.freed = a.freed[:0]
	for e := c.next(); e != nil; e = c.next() {
		c.look(e)
	}
	if e := a.timed.first(); e != nil {
		c.reached(e.dueAt)
	}
	c.runPolls()
	c.expireHolds()
	c.fenceSilentNodes()
}

// markAll serves the first step, and those after a change that can affect any row.
func (c *Core) markAll() {
	c.scanAll, c.level, c.epoch = false, c.state.Level(), c.state.Epoch()
	c.router.shifted, c.poller.classChanged = true, true
	for _, e := range c.agenda.entries {
		c.agenda.mark(e)
	}
	for a := range c.state.Sweeps() {
		c.agenda.note(change.OfSweep(a.Generation))
	}
	for s := range c.state.UnsettledSnapshots() {
		c.agenda.note(change.OfSnapshot(s.Key))
	}
	for v := range c.state.UnsettledVolumes() {
		c.agenda.note(change.OfVolume(v.Key()))
	}
	for a := range c.state.UnsettledAttachments() {
		c.agenda.note(change.OfAttachment(a.Key()))
	}
}

func (c *Core) offerIfFree(l lock) {
	if c.agenda.byLock[l] != nil && c.isFree(l) {
		c.agenda.offer(l)
	}
}

// next returns the entry whose look comes next, or nil. It drops those whose rows have no work.
func (c *Core) next() *entry {
	a := &c.agenda
	for len(a.stale) > 0 {
		e := a.stale[len(a.stale)-1]
		a.stale = a.stale[:len(a.stale)-1]
		if e.task = c.taskOf(e); e.task != nil {
			a.ready.add(e)
		} else {
			delete(a.entries, e.key)
			c.offerIfFree(e.offered)
		}
	}
	e := a.ready.first()
	if e != nil {
		a.ready.remove(e)
	}
	return e
}

// taskOf reads an entry's row, and gives the entry its place. It returns nil if the row needs no call.
func (c *Core) taskOf(e *entry) (t task) {
	switch k := e.key; k.Kind {
	case change.Sweep:
		if a := c.state.Internal(private.Access{}).Sweep(k.Generation); a != nil {
			t, e.age = repeatDetach{detach{attachmentRow{a}}}, a.Generation
		}
	case change.Snapshot:
		s := c.state.VolumeSnapshot(structs.SnapshotKey{Namespace: k.Namespace, ID: structs.SnapshotID(k.ID)})
		if s != nil && s.State != structs.SnapshotReady && s.State != structs.SnapshotPending && s.Group == "" {
			t, e.generation = snapshotTask(s), s.Generation
		}
	case change.Volume:
		if v := c.state.Volume(k.Volume()); v != nil && !v.Settled() {
			t = volumeTask(v)
			_, e.validates = t.(validateVolume)
		}
	default:
		if a := c.state.Attachment(structs.AttachmentKey{Volume: k.Volume(), Node: k.Node}); a != nil && a.ExternalID != "" {
			t, e.age = attachmentTask(a), a.Generation
		}
	}
	return t
}

// look starts a job for an entry, or notes what it waits for.
func (c *Core) look(e *entry) {
	c.looks++
	c.subject, c.looking = e, true
	t, offered := e.task, e.offered
	switch e.key.Kind {
	case change.Sweep:
		c.considerRepeat(t.(repeatDetach))
	case change.Snapshot:
		// The timer spaces the calls that ask whether a volume snapshot is ready yet.
		if c.reached(c.timer(timerKey{t.op(), e.generation}, 0).until) {
			c.consider(t)
		}
	case change.Volume:
		c.considerVolume(t)
	default:
		c.consider(t)
	}
	c.subject, c.looking = nil, false
	e.task, e.offered, e.listed = nil, lock{}, false
	e.timers = slices.DeleteFunc(e.timers, func(t *timer) bool { return t.lastLook != c.looks })
	if e.hasJob {
		e.forgetWaits()
	} else {
		c.agenda.wait(e)
	}
	c.offerIfFree(offered)
}

func (c *Core) considerVolume(t task) {
	switch t := t.(type) {
	case validateVolume:
		if !c.reached(c.timer(t.timerKey(), 0).until) {
			return
		}
	case createVolume:
		if t.Status.State == structs.VolumePending && !t.creatable(c) {
			if len(t.Status.NoRoom) > 0 && t.Status.Node == "" {
				c.retryFullSites(t)
			}
			return
		}
	}
	c.consider(t)
}

// dependsOn notes that the look under way has read a part of the state besides its own row.
func (c *Core) dependsOn(key change.Key) {
	if c.looking && !slices.Contains(c.subject.changes, key) {
		c.subject.changes = append(c.subject.changes, key)
	}
}

// pluginFacts is what the plans of a plugin's tasks depend on. It leaves out counts and the
// choice among controllers, which change often and let no task begin.
type pluginFacts struct {
	reported bool
	features structs.Features
	route    route
}

// dependsOnPlugin also compares, since this state may have changes that are yet to be noted.
func (c *Core) dependsOnPlugin(id structs.PluginID) {
	c.comparePlugin(id)
	c.dependsOn(change.OfPlugin(id))
}

// comparePlugin marks the entries that depend on a plugin, if it has changed.
func (c *Core) comparePlugin(id structs.PluginID) {
	plugin := c.state.Plugin(id)
	facts := pluginFacts{plugin.Instances > 0, plugin.Features, c.router.route(instance{plugin: id})}
	facts.route.node = ""
	if c.plugins[id] != facts {
		c.plugins[id] = facts
		c.agenda.note(change.OfPlugin(id))
	}
}
