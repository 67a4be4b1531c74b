package mounter

import (
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Identity says which machine a Mounter runs on, and which cluster it serves.
type Identity struct {
	Node  structs.NodeID
	Agent structs.AgentID
	Home  Home
}

// Home is the cluster that a node has last served. It must outlast a restart.
type Home struct {
	Cluster structs.ClusterID `json:"cluster"`
	Epoch   structs.Epoch     `json:"epoch,omitempty"`
}

// Home returns the cluster of the last view that was taken.
func (m *Mounter) Home() Home { return m.self.Home }

// Foreign reports whether a view is from another cluster than the node's. Acting on it
// would stop every workload, or mount a disk that the node's own cluster has given away.
func (m *Mounter) Foreign(view *structs.NodeView) bool {
	return !structs.Internal(private.Access{}).Continues(view.Cluster, view.Epoch, m.self.Home.Cluster, m.self.Home.Epoch)
}

// agentID returns the ID for commands, which is empty until the servers can read one.
func (m *Mounter) agentID() structs.AgentID {
	if m.view == nil || m.view.Level < level.Identity {
		return ""
	}
	return m.self.Agent
}

// shutOut reports whether the node isn't this agent's, or not yet. It then mounts
// nothing and proposes nothing but reports, and still undoes what isn't granted.
func (m *Mounter) shutOut() bool {
	return m.agentID() != "" && (m.view.Node == nil || m.view.Node.Agent != m.self.Agent)
}

// noteAgent follows each view. An agent that loses its node to another one doesn't ask
// for it again before the next fence, or the two would take it from each other for ever.
func (m *Mounter) noteAgent() {
	switch node := m.view.Node; {
	case node == nil || node.Agent == "":
		m.hadNode, m.yielded = false, false
	case node.Agent == m.self.Agent:
		m.hadNode, m.yielded = true, false
	case m.hadNode:
		m.hadNode, m.yielded, m.yieldedAt = false, true, node.Challenge
	case node.Challenge != 0 && node.Challenge != m.yieldedAt:
		m.yielded = false
	}
}

// Report returns what to tell the servers about the node's plugins. It fails with
// ErrConflict if the agent has lost the node to another.
func (m *Mounter) Report(plugins []structs.PluginReport) (structs.NodeReport, error) {
	report := structs.NodeReport{ID: m.self.Node, Plugins: plugins, Agent: m.agentID()}
	if report.Agent != "" {
		report.Level = structs.NewestLevel()
	}
	if m.view == nil || m.view.Level < level.Health {
		report.Plugins = withoutHealth(plugins)
	}
	if m.yielded {
		return report, structs.Errorf(structs.ErrConflict,
			"another agent has taken node %q over; stop one of the two, and restart this one if it is to stay", m.self.Node)
	}
	return report, nil
}
