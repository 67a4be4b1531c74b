package control

import (
	"context"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// OpCapacity is GetCapacity.
const OpCapacity Op = "capacity"

func init() {
	registerKind(kind{
		op: OpCapacity, send: sendCapacity, readOnly: true,
		features: featureMap{csi.ControllerServiceCapability_RPC_GET_CAPACITY: structs.FeatureCapacity},
	})
}

// capacityQuery asks how large a volume of a class can be made within reach of some nodes.
type capacityQuery struct {
	via      structs.NodeID
	class    *structs.Class
	topology structs.Topology
	nodes    []structs.NodeID
}

// queueCapacityQueries asks once for each topology, or for each node of a node-local plugin.
func (c *Core) queueCapacityQueries(class *structs.Class) {
	// Free capacity matters only where a scheduler chooses the volume's place.
	features := c.state.Plugin(class.Plugin).Features
	nodeLocal := features.Has(structs.FeatureNodeLocal)
	if !features.Has(structs.FeatureCapacity) || class.Binding != structs.BindOnFirstUse && !nodeLocal {
		return
	}
	byLocation := map[string]*capacityQuery{}
	for facts := range c.state.Nodes() {
		node := facts.Node()
		report := node.Plugin(class.Plugin)
		if report == nil || !report.Healthy || node.Fence != "" || report.Features.Has(structs.FeatureControllerOnly) {
			continue
		}
		controller, location := instance{plugin: class.Plugin}, report.Topology.String()
		if nodeLocal {
			controller.node, location = node.ID, string(node.ID)
		}
		if q := byLocation[location]; q != nil {
			q.nodes = append(q.nodes, node.ID)
		} else if to := c.router.route(controller); to.features.Has(structs.FeatureCapacity) {
			byLocation[location] = &capacityQuery{to.node, class, report.Topology, []structs.NodeID{node.ID}}
			c.poller.queue = append(c.poller.queue, byLocation[location].poll)
		}
	}
}

// poll writes to the log only for the nodes whose figure has changed.
func (q *capacityQuery) poll(c *Core, deadline time.Time, done func()) {
	call := &Call{Op: OpCapacity, Plugin: q.class.Plugin, Parameters: q.class.Parameters}
	if len(q.topology) > 0 {
		call.Topologies = []structs.Topology{q.topology}
	}
	c.call(q.via, call, deadline, func(reply Reply) {
		room := structs.Room{Plugin: q.class.Plugin, Class: q.class.ID, Bytes: reply.Bytes}
		outdated := slices.DeleteFunc(q.nodes, func(id structs.NodeID) bool {
			node := c.state.Node(id)
			return node == nil || slices.Contains(node.Node().Room, room)
		})
		if reply.Outcome != Done || len(outdated) == 0 {
			done()
			return
		}
		c.propose(&structs.ReportRoom{Nodes: outdated, Room: room}, func(error) { done() })
	})
}

func sendCapacity(ctx context.Context, r Request) (Reply, error) {
	reply, err := r.Service.GetCapacity(ctx, &csi.GetCapacityRequest{Parameters: r.Parameters, AccessibleTopology: first(r.topologies(r.Topologies))})
	if largest := reply.GetMaximumVolumeSize(); largest != nil {
		return Reply{Bytes: largest.GetValue()}, err
	}
	return Reply{Bytes: reply.GetAvailableCapacity()}, err
}
