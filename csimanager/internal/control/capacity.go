package control

import (
	"context"
	"math"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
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

// capacityQuery asks for the space that new volumes of a class have within reach of some nodes.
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

// poll writes to the log only for the nodes whose figure has changed, or has counted a new volume.
func (q *capacityQuery) poll(c *Core, deadline time.Time, done func()) {
	call := &Call{Op: OpCapacity, Plugin: q.class.Plugin, Parameters: q.class.Parameters}
	if len(q.topology) > 0 {
		call.Topologies = []structs.Topology{q.topology}
	}
	askedAt := c.state.Index()
	c.call(q.via, call, deadline, func(reply Reply) {
		report := &structs.ReportRoom{Room: structs.Room{Plugin: q.class.Plugin, Class: q.class.ID, Bytes: reply.Bytes}}
		if c.state.Level() >= level.Binding {
			report.AsOf = askedAt
			report.Room.Bytes, report.Room.Total = roomOf(reply)
		}
		report.Nodes = c.state.Internal(private.Access{}).NodesLacking(report.Room, q.nodes)
		if reply.Outcome != Done || len(report.Nodes) == 0 {
			done()
			return
		}
		c.propose(report, func(error) { done() })
	})
}

// roomOf returns the size of the largest volume, and of all together if that is more. A plugin that
// names a largest volume and no free space is taken not to know it, as Kubernetes would still use it.
func roomOf(reply Reply) (largest, total int64) {
	switch {
	case reply.Bytes <= 0:
		return 0, 0
	case reply.Available <= 0:
		return reply.Bytes, math.MaxInt64
	case reply.Available <= reply.Bytes:
		return reply.Available, 0
	}
	return reply.Bytes, reply.Available
}

func sendCapacity(ctx context.Context, r Request) (Reply, error) {
	reply, err := r.Service.GetCapacity(ctx, &csi.GetCapacityRequest{Parameters: r.Parameters, AccessibleTopology: first(r.topologies(r.Topologies))})
	if largest := reply.GetMaximumVolumeSize(); largest != nil {
		return Reply{Bytes: largest.GetValue(), Available: reply.GetAvailableCapacity()}, err
	}
	return Reply{Bytes: reply.GetAvailableCapacity(), Available: reply.GetAvailableCapacity()}, err
}
