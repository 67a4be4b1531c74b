package sim

import (
	"maps"
	"slices"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// This file has the faults by which a node ID gets a second machine, or a machine a
// second cluster.

func boundAgent(s *state.Snapshot, id structs.NodeID) structs.AgentID {
	if facts := s.Node(id); facts != nil {
		return facts.Node().Agent
	}
	return ""
}

// machine returns the machine whose agent the state names for a node, or else the first
// that is in service.
func (w *world) machine(id structs.NodeID) *machine {
	bound := boundAgent(w.log.state(), id)
	return find(w.machines, func(m *machine) bool { return m.id == id && (m.agentID == bound || bound == "" && !m.retired) })
}

func (w *world) inService() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.retired })
}

// twin returns another machine in service that has the same node ID, or nil.
func (m *machine) twin() *machine {
	return find(m.machines, func(other *machine) bool { return other != m && other.id == m.id && !other.retired })
}

// displaced reports whether the node has changed hands since an attachment was made, between
// clones that the plugins know by one ID. No detach can cut off one of those alone, so a late
// call for that attachment would reach the other's disk. That is a limit of fencing, and such
// calls fail here.
func (m *machine) displaced(attachment structs.Generation) bool {
	facts := m.log.state().Node(m.id)
	return facts != nil && attachment < facts.Node().AgentSince &&
		slices.ContainsFunc(m.machines, func(other *machine) bool { return other != m && other.id == m.id && other.csiNode == m.csiNode })
}

// lostID is the same limit between two nodes: the machine has been fenced off the disk, and
// another node has since taken its ID with the plugin and had the disk attached under it.
func (m *machine) lostID(d *disk, mounting mounter.Disk) bool {
	row := m.log.state().Attachment(structs.AttachmentKey{Volume: mounting.Volume, Node: m.id})
	return d.attachedTo(m).machine.id != m.id && (row == nil || row.Generation != mounting.Generation)
}

// identified reports whether the cluster could tell a second machine from this one.
func (m *machine) identified() bool {
	return boundAgent(m.log.state(), m.id) == m.agentID && m.twin() == nil
}

// successor adds a machine with the same node ID and plugins, and a new agent ID.
func (m *machine) successor() *machine {
	if backup := m.log.backup; backup != nil && boundAgent(backup, m.id) != m.agentID {
		m.log.backup = nil // It would believe either machine.
	}
	next := m.addMachine(m.id, m.zone)
	for _, in := range m.instances {
		next.instances = append(next.instances, &instance{world: m.world, plugin: in.plugin, machine: next, controls: in.controls})
	}
	if m.oneIn(2) && !m.misconfigured {
		next.csiNode = m.csiNode
	}
	return next
}

// clone boots an image of the machine's disk beside it.
func (m *machine) clone() {
	clone := m.successor()
	clone.journal, clone.dirs, clone.home = maps.Clone(m.journal), maps.Clone(m.dirs), m.home
	m.say(m, "is cloned as %v, which plugins call %s", clone, clone.csiNode)
	clone.boot()
}

// rebuild replaces the machine by one with an empty agent directory. Its node-local disks move over.
func (m *machine) rebuild() {
	m.retire()
	next := m.successor()
	switch other := pick(m.world, m.machines...); {
	case slices.ContainsFunc(m.machines, func(m *machine) bool { return m.misconfigured && !m.retired }):
	case other.id != m.id && m.fault("plugin's node ID used twice", 0.25):
		next.csiNode, next.misconfigured = other.csiNode, true
	case m.log.state().NodeCount() == len(m.nodes) && m.fault("plugin misreported as node-local", 0.25):
		next.misreported, next.misconfigured = structs.FeatureNodeLocal, true
	}
	m.say(m, "is rebuilt as %v, which plugins call %s", next, next.csiNode)
	m.later(m.outage(), next.boot)
	m.after(m.outage(), func() { m.operator.writeOff(m) })
}

func (m *machine) retire() {
	m.powerOff()
	m.retired, m.journal, m.dirs = true, nil, nil
}

// misdirect points the machine at another cluster for a while. That one doesn't know the
// node, and has a longer log, so that its view doesn't pass for an old one.
func (m *machine) misdirect() {
	foreign := state.NewStore()
	foreign.Apply(state.Entry{Index: m.log.state().Index() + 1000, Proposal: m.log.proposal(&structs.RaiseLevel{To: level.Identity})})
	m.partition()
	m.agent.observe(foreign.Snapshot().NodeView(m.id))
}

// mendMachines does what the problems in the cluster's status ask for, until each node
// has one machine that is set up right.
func (o *operator) mendMachines() {
	for _, id := range o.nodes {
		switch m := o.machine(id); {
		case m.retired:
			o.doNow(&structs.FenceNode{Node: id, Reason: structs.FenceOff})
		case m.twin() != nil:
			m.twin().retire()
		case slices.ContainsFunc(o.log.state().Problems(), func(p structs.Problem) bool { return p.Node == id && p.Kind == structs.ProblemMachineReplaced }):
			m.powerOff()
			o.doNow(&structs.FenceNode{Node: id, Reason: structs.FenceOff})
			m.boot()
		case m.misconfigured:
			m.rebuild()
		}
	}
}
