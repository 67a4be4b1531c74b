package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// machine is a node's hardware and kernel: what outlasts its agent.
type machine struct {
	*world
	id      structs.NodeID
	agentID structs.AgentID
	csiNode structs.CSINodeID
	zone    structs.Topology
	watch   *state.Watch

	// misconfigured means that the plugins use another node's ID, or add the features in
	// misreported to their own.
	misconfigured bool
	misreported   structs.Features

	// A retired machine is off for good.
	on, retired bool
	// partitioned cuts the machine off from the servers, and not from the storage.
	partitioned bool
	silentSince time.Time
	upSince     time.Duration
	// agent is nil while none runs.
	agent     *agent
	instances []*instance

	// The home, the journal and the directories outlast a reboot, and the table doesn't.
	home    mounter.Home
	journal map[structs.Generation]*mounter.Record
	dirs    map[string]bool
	table   []*mount
	// lostAt holds, by directory, when a fault last took a mount away.
	lostAt map[string]time.Duration
}

func (w *world) addNode(i int) {
	m := w.addMachine(structs.NodeID(fmt.Sprintf("n%d", i+1)), structs.Topology{"zone": string(rune('a' + i/3))})
	w.nodes = append(w.nodes, m.id)
	for _, p := range w.storage.plugins {
		controls := p.has(structs.FeatureNeedsController) && (p.local() || i == 0 || w.oneIn(2))
		m.instances = append(m.instances, &instance{world: w, plugin: p, machine: m, controls: controls})
	}
}

func (w *world) addMachine(id structs.NodeID, zone structs.Topology) *machine {
	name := fmt.Sprintf("%s-m%d", id, len(w.machines)+1)
	m := &machine{
		world: w, id: id, agentID: structs.AgentID(name), csiNode: structs.CSINodeID("csi-" + name), zone: zone,
		watch:   w.log.store.Watch(state.NodeTopic(id)),
		journal: map[structs.Generation]*mounter.Record{}, dirs: map[string]bool{}, lostAt: map[string]time.Duration{},
	}
	w.machines = append(w.machines, m)
	return m
}

func (m *machine) String() string { return string(m.agentID) }

// up is the machine's part in being reachable, and unheard the leader's.
func (m *machine) up() bool { return m.agent != nil && !m.partitioned }
func (m *machine) unheard() bool {
	return m.log.leader != nil && m.now < m.log.leader.unheardUntil[m.id]
}
func (m *machine) reachable() bool { return m.up() && !m.unheard() }

func (m *machine) instance(id structs.PluginID) *instance {
	return find(m.instances, func(in *instance) bool { return in.id == id })
}

func (m *machine) boot() {
	if !m.on && !m.retired {
		m.say(m, "boots")
		m.on = true
		for _, in := range m.instances {
			in.down = false
		}
	}
	m.startAgent()
}

func (m *machine) powerOff() {
	m.say(m, "loses power")
	m.crashAgent()
	m.on = false
	for _, in := range m.instances {
		in.stop()
	}
	m.host.lose(m)
	for _, mnt := range slices.Clone(m.table) {
		m.unmount(mnt)
	}
}

func (m *machine) crashAgent() {
	m.fallSilent()
	m.agent = nil
}

func (m *machine) fallSilent() {
	if m.up() {
		m.silentSince = m.time()
	}
}

func (m *machine) partition() {
	m.say(m, "is cut off from the servers")
	m.fallSilent()
	m.partitioned = true
	m.later(m.outage(), m.reconnect)
}

func (m *machine) reconnect() {
	m.say(m, "is connected again")
	if m.partitioned, m.upSince = false, m.now; m.agent != nil {
		m.agent.poll()
	}
}

func (m *machine) mountAt(dir string) *mount {
	return find(m.table, func(mnt *mount) bool { return mnt.dir == dir })
}

func (m *machine) mount(mnt *mount) {
	mnt.machine = m
	m.table, mnt.disk.mounts = append(m.table, mnt), append(mnt.disk.mounts, mnt)
	if delete(m.lostAt, mnt.dir); !mnt.dead {
		m.storage.judgeModes(mnt.disk)
	}
}

func (m *machine) unmount(mnt *mount) {
	m.table, mnt.disk.mounts = without(m.table, mnt), without(mnt.disk.mounts, mnt)
}

func (m *machine) kill(mnt *mount) {
	if !mnt.dead {
		mnt.dead, m.lostAt[mnt.dir] = true, m.now
	}
}
