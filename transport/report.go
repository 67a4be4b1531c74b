package transport

import (
	"context"
	"slices"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/structs"
)

// mayControl is the one place that decides which nodes may serve controller calls.
func (s *Server) mayControl(node structs.NodeID) bool {
	return len(s.controllerNodes) == 0 || slices.Contains(s.controllerNodes, node)
}

// dropControllers leaves only the node service of plugins on a node that may not serve
// controller calls, and reports whether that changed the report. What a controller can
// do holds for the whole plugin, so such a node has no say in that either.
func (s *Server) dropControllers(node *structs.NodeReport) (changed bool) {
	for i := 0; i < len(node.Plugins) && !s.mayControl(node.ID); i++ {
		plugin := &node.Plugins[i]
		before := plugin.Features
		if plugin.Features = structs.Internal(private.Access{}).WithoutController(before); before.Has(structs.FeatureNodeLocal) {
			*plugin = structs.PluginReport{ID: plugin.ID, Message: "the plugin is node-local, and the node isn't among the controller nodes"}
		}
		changed = changed || plugin.Features != before
	}
	return changed
}

// checkAgent refuses the commands of a node's second agent.
func (s *Server) checkAgent(ctx context.Context, from caller, command structs.Command) error {
	nodes, _ := nodesOf(s.backend.Store().Snapshot(), command)
	for i, node := range nodes {
		var named structs.AgentID
		if report, ok := command.(*structs.ReportNodes); ok {
			named = report.Nodes[i].Agent
		}
		if bound := s.agents.boundAgent(node); named != "" && bound != "" && named != bound {
			// The node's own agent may yet have to find a new leader.
			s.awaitAgent(ctx, node)
		}
		if err := s.agents.checkFirst(node, from, named); err != nil {
			return err
		}
	}
	return nil
}

// correctReport serves an agent that has connected. One of the first release reports only
// when its plugins change, but the list of controller nodes may have changed, or the
// agent may have taken the place of a newer build.
func (s *Server) correctReport(ctx context.Context, node structs.NodeID, supports structs.Level) error {
	snapshot := s.backend.Store().Snapshot()
	facts := snapshot.Node(node)
	if facts == nil || facts.Node().Removed {
		return nil
	}
	stored := facts.Node()
	report := structs.NodeReport{ID: node, Plugins: slices.Clone(stored.Plugins), Level: min(stored.Level, supports)}
	if changed := s.dropControllers(&report); !changed && report.Level == stored.Level {
		return nil
	}
	report.Level = level.Stored(report.Level)
	_, err := s.backend.Submit(ctx, retry.NewProposal(&structs.ReportNodes{Nodes: []structs.NodeReport{report}}, snapshot.Index()))
	return err
}
