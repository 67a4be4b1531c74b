package control

import (
	"iter"
	"slices"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// survey is the round of calls that no row asks for: it tells gates the term, and
// asks controllers how much room there is. What fails waits for the next round.
type survey struct {
	// plugins and classes are as the last round found them.
	plugins []structs.Plugin
	classes []*structs.Class
	// stale brings the next round forward from dueAt to earliest.
	stale           bool
	earliest, dueAt time.Time

	queue     []errand
	running   int
	announced map[structs.NodeID]bool
}

// errand is one call of a survey. Without a class, it announces the term.
type errand struct {
	via      structs.NodeID
	class    *structs.Class
	topology structs.Topology
	nodes    []structs.NodeID
}

const (
	maxErrands    = 8
	errandTimeout = 10 * time.Second
	// errandSpacing keeps a large cluster that changes all the time from being
	// surveyed all the time.
	errandSpacing = 100 * time.Millisecond
)

func (c *Core) runSurvey() {
	s := &c.survey
	if len(s.queue)+s.running == 0 {
		s.stale = s.stale || !same(s.plugins, c.state.Plugins()) || !same(s.classes, c.state.Classes())
		if s.stale && c.reached(s.earliest) || !s.dueAt.IsZero() && c.reached(s.dueAt) {
			c.planSurvey()
		}
	}
	for ; len(s.queue) > 0 && s.running < maxErrands; s.queue = s.queue[1:] {
		s.running++
		c.run(s.queue[0])
	}
}

func same[T comparable](list []T, seq iter.Seq[T]) bool {
	for item := range seq {
		if len(list) == 0 || list[0] != item {
			return false
		}
		list = list[1:]
	}
	return len(list) == 0
}

func (c *Core) planSurvey() {
	s := &c.survey
	s.plugins, s.classes = slices.Collect(c.state.Plugins()), slices.Collect(c.state.Classes())
	c.planAnnouncements()
	for _, class := range s.classes {
		// Room matters only where a scheduler chooses the volume's place.
		features := c.state.Plugin(class.Plugin).Features
		if features.Has(structs.FeatureCapacity) && (class.Binding == structs.BindOnFirstUse || features.Has(structs.FeatureNodeLocal)) {
			c.planRoom(class, features.Has(structs.FeatureNodeLocal))
		}
	}
	// Without errands, the round still cost a look at each node.
	s.stale, s.earliest, s.dueAt = false, c.now.Add(min(time.Duration(len(s.queue)+1)*errandSpacing, c.cfg.SurveyInterval)), time.Time{}
	if len(s.queue) > 0 {
		s.dueAt = c.now.Add(c.cfg.SurveyInterval)
	}
}

// planAnnouncements closes the gates that this leader doesn't use to the last one,
// which may have. A node-local volume has only one gate.
func (c *Core) planAnnouncements() {
	s := &c.survey
	shared := slices.DeleteFunc(slices.Clone(s.plugins), func(p structs.Plugin) bool {
		return p.Controllers < 2 || p.Features.Has(structs.FeatureNodeLocal)
	})
	if len(shared) == 0 {
		return
	}
	for facts := range c.state.Nodes() {
		node := facts.Node()
		if !s.announced[node.ID] && slices.ContainsFunc(shared, func(p structs.Plugin) bool { return Controls(node, p.ID) }) {
			s.queue = append(s.queue, errand{via: node.ID})
		}
	}
}

// planRoom asks once for each topology, or for each node of a node-local plugin.
func (c *Core) planRoom(class *structs.Class, nodeLocal bool) {
	s := &c.survey
	positions := map[string]int{}
	for facts := range c.state.Nodes() {
		node := facts.Node()
		report := node.Plugin(class.Plugin)
		if report == nil || !report.Healthy || node.Fence != "" || report.Features.Has(structs.FeatureControllerOnly) {
			continue
		}
		home, site := instance{plugin: class.Plugin}, report.Topology.String()
		if nodeLocal {
			home.node, site = node.ID, string(node.ID)
		}
		if at, planned := positions[site]; planned {
			s.queue[at].nodes = append(s.queue[at].nodes, node.ID)
		} else if to := c.router.route(home); to.features.Has(structs.FeatureCapacity) {
			positions[site] = len(s.queue)
			s.queue = append(s.queue, errand{to.node, class, report.Topology, []structs.NodeID{node.ID}})
		}
	}
}

func (c *Core) run(e errand) {
	s, deadline := &c.survey, c.now.Add(min(errandTimeout, c.cfg.CallTimeout))
	if e.class == nil {
		c.call(e.via, &Call{Op: OpAnnounce}, deadline, func(reply Reply) {
			s.announced[e.via] = reply.Outcome == Done
			s.running--
		})
		return
	}
	call := &Call{Op: OpCapacity, Plugin: e.class.Plugin, Parameters: e.class.Parameters}
	if len(e.topology) > 0 {
		call.Topologies = []structs.Topology{e.topology}
	}
	c.call(e.via, call, deadline, func(reply Reply) {
		room := structs.Room{Plugin: e.class.Plugin, Class: e.class.ID, Bytes: reply.Bytes}
		outdated := slices.DeleteFunc(e.nodes, func(id structs.NodeID) bool {
			node := c.state.Node(id)
			return node == nil || slices.Contains(node.Node().Room, room)
		})
		if reply.Outcome != Done || len(outdated) == 0 {
			s.running--
			return
		}
		c.propose(&structs.ReportRoom{Nodes: outdated, Room: room}, func(error) { s.running-- })
	})
}
