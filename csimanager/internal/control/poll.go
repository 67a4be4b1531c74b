package control

import (
	"iter"
	"slices"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// OpAnnounce tells a gate of a new term, and reaches no plugin.
const OpAnnounce Op = "announce"

func init() { registerKind(kind{op: OpAnnounce}) }

// poller makes, in rounds, the calls that no row asks for: it tells gates the term, and
// asks controllers for their free capacity. A call that fails waits for the next round.
type poller struct {
	// plugins and classes are as the last round found them.
	plugins []structs.Plugin
	classes []*structs.Class
	// classChanged means that a class has been written since they were compared.
	classChanged bool
	// stale means that the last round's answers may be out of date. The next round then
	// starts at earliest, and not at dueAt.
	stale           bool
	earliest, dueAt time.Time

	queue     []poll
	running   int
	announced map[structs.NodeID]bool
}

// A poll starts one call of a round, and calls done when it has dealt with the reply.
type poll func(c *Core, deadline time.Time, done func())

const (
	maxPolls    = 8
	pollTimeout = 10 * time.Second
	// pollSpacing is the pause after a round for each of its calls. It keeps a large
	// cluster that changes all the time from being polled all the time.
	pollSpacing = 100 * time.Millisecond
)

func (c *Core) runPolls() {
	p := &c.poller
	if len(p.queue)+p.running == 0 {
		p.stale = p.stale || !sameItems(p.plugins, c.state.Plugins()) || p.classChanged && !sameItems(p.classes, c.state.Classes())
		p.classChanged = false
		if p.stale && c.reached(p.earliest) || !p.dueAt.IsZero() && c.reached(p.dueAt) {
			c.queueRound()
		}
	}
	for ; len(p.queue) > 0 && p.running < maxPolls; p.queue = p.queue[1:] {
		p.running++
		p.queue[0](c, c.now.Add(min(pollTimeout, c.cfg.CallTimeout)), func() { p.running-- })
	}
}

// sameItems doesn't collect the sequence, since it runs in each step.
func sameItems[T comparable](list []T, seq iter.Seq[T]) bool {
	for item := range seq {
		if len(list) == 0 || list[0] != item {
			return false
		}
		list = list[1:]
	}
	return len(list) == 0
}

func (c *Core) queueRound() {
	p := &c.poller
	p.plugins, p.classes = slices.Collect(c.state.Plugins()), slices.Collect(c.state.Classes())
	c.queueAnnouncements()
	for _, class := range p.classes {
		c.queueCapacityQueries(class)
	}
	// Even a round without calls has cost a look at each node, so it gets a pause too.
	p.stale, p.earliest, p.dueAt = false, c.now.Add(min(time.Duration(len(p.queue)+1)*pollSpacing, c.cfg.CapacityInterval)), time.Time{}
	if len(p.queue) > 0 {
		p.dueAt = c.now.Add(c.cfg.CapacityInterval)
	}
}

// queueAnnouncements tells the term to each gate in front of a plugin with several
// controllers. The last leader may have used another gate than this one does, and that
// gate would otherwise go on admitting its calls. A node-local volume has only one gate.
func (c *Core) queueAnnouncements() {
	p := &c.poller
	shared := slices.DeleteFunc(slices.Clone(p.plugins), func(plugin structs.Plugin) bool {
		return plugin.Controllers < 2 || plugin.Features.Has(structs.FeatureNodeLocal)
	})
	if len(shared) == 0 {
		return
	}
	for facts := range c.state.Nodes() {
		node := facts.Node()
		if p.announced[node.ID] || !slices.ContainsFunc(shared, func(plugin structs.Plugin) bool { return Controls(node, plugin.ID) }) {
			continue
		}
		p.queue = append(p.queue, func(c *Core, deadline time.Time, done func()) {
			c.call(node.ID, &Call{Op: OpAnnounce}, deadline, func(reply Reply) {
				p.announced[node.ID] = reply.Outcome == Done
				done()
			})
		})
	}
}
