package control

import (
	"time"

	"github.com/volclaim/volclaim/structs"
)

// silenceTracker times how long each node has been silent, for timed fences. The silence
// may be the leader's own doing, and a fence would then stop healthy workloads. So the
// time starts anew after the leader was paused, and no node is fenced while many are
// silent at once, as they are when the leader's network is down.
type silenceTracker struct {
	// listeningSince is the start of the term or the end of the leader's last pause.
	// A pause shows as a long gap since lastStep.
	listeningSince, lastStep time.Time
	// dueAt is the earliest time at which a node can have run out of time.
	dueAt time.Time
	// outage is set while timed fences are stopped.
	outage Outage
}

// Outage says that so many of the nodes are silent that none is fenced.
type Outage struct{ Silent, Nodes int }

// Outage returns the zero value unless timed fences are stopped.
func (c *Core) Outage() Outage { return c.silence.outage }

// fenceSilentNodes looks at the nodes only when one of them can have run out of time.
func (c *Core) fenceSilentNodes() {
	if c.cfg.FenceAfter == 0 {
		return
	}
	// Steps come at least this often, so one that is twice as late follows a pause.
	w, tick := &c.silence, c.cfg.FenceAfter/8
	if c.now.Sub(w.lastStep) > 2*tick {
		w.listeningSince = c.now
	}
	w.lastStep = c.now
	c.reached(c.now.Add(tick))
	if !c.reached(w.dueAt) {
		return
	}

	w.dueAt = c.now.Add(c.cfg.FenceAfter)
	var overdue []structs.NodeID
	for facts := range c.state.Nodes() {
		node := facts.Node()
		if node.Fence != "" || node.Awaited || facts.Allocations() == 0 {
			continue
		}
		if deadline := c.lastHeard(node.ID).Add(c.cfg.FenceAfter); !c.now.Before(deadline) {
			overdue = append(overdue, node.ID)
		} else if deadline.Before(w.dueAt) {
			w.dueAt = deadline
		}
	}
	wasOutage := w.outage != Outage{}
	switch w.outage = c.findOutage(overdue); {
	case w.outage != Outage{}:
		w.dueAt = c.now.Add(tick)
	case wasOutage:
		// The network is back, and the nodes that are slowest to notice get their time too.
		w.listeningSince = c.now
	default:
		for _, node := range overdue {
			c.fence(node)
		}
	}
	c.reached(w.dueAt)
}

// lastHeard gives each node the whole time anew after an election or a pause, since what
// it said meanwhile is unknown.
func (c *Core) lastHeard(node structs.NodeID) time.Time {
	if heard := c.cfg.LastHeard(node); heard.After(c.silence.listeningSince) {
		return heard
	}
	return c.silence.listeningSince
}

// findOutage reports an outage if at least two nodes, and half of all, are silent. Nodes
// that fail together are last heard a moment apart, so half of FenceAfter counts as silence.
func (c *Core) findOutage(overdue []structs.NodeID) Outage {
	if len(overdue) == 0 {
		return Outage{}
	}
	began := c.now
	for _, node := range overdue {
		// This is when the node really fell silent, even if it has been given new time since.
		heard := c.cfg.LastHeard(node)
		if heard.IsZero() {
			heard = c.silence.listeningSince
		}
		if heard.Before(began) {
			began = heard
		}
	}
	var found Outage
	for facts := range c.state.Nodes() {
		node := facts.Node()
		// An idle node that left well before is no part of this, and nothing ever fences it.
		leftEarlier := facts.Allocations() == 0 && c.cfg.LastHeard(node.ID).Before(began.Add(-c.cfg.FenceAfter))
		if node.Fence != "" || node.Awaited || leftEarlier {
			continue
		}
		if found.Nodes++; c.now.Sub(c.lastHeard(node.ID)) >= c.cfg.FenceAfter/2 {
			found.Silent++
		}
	}
	if found.Silent < 2 || 2*found.Silent < found.Nodes {
		return Outage{}
	}
	return found
}

func (c *Core) fence(node structs.NodeID) {
	c.propose(&structs.FenceNode{Node: node, Reason: structs.FenceTimeout}, func(err error) {
		if err != nil {
			c.silence.dueAt = c.now
		}
	})
}
