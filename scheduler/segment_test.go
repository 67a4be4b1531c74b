package scheduler_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/model"
	"github.com/volclaim/volclaim/structs"
)

// fewSharers is the most nodes that share a rare segment.
const fewSharers = 128

func host(i int) string { return fmt.Sprint("host-", i) }

// nodeInRack has two segments that few nodes share, and neither is its ID.
func nodeInRack(i int, zone string, limit int) structs.NodeReport {
	report := node(nodeID(i), zone, limit)
	report.Plugins[0].Topology["host"], report.Plugins[0].Topology["rack"] = host(i), fmt.Sprint("rack-", i/40)
	return report
}

func hosts(count, stride int) (places []structs.Topology) {
	for i := range count {
		places = append(places, structs.Topology{"host": host(i * stride)})
	}
	return places
}

// Zone a has about as many nodes as make a segment common, and nodes move in and out of it.
func TestChoicesAgreeWithTheModelWhetherASegmentIsRareOrNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		inZone, limit := fewSharers+oneOf(t, "beyond the line", 1, 0), oneOf(t, "limit", 0, 1, 5)
		reports := make([]structs.NodeReport, fewSharers+4)
		for i := range reports {
			reports[i] = nodeInRack(i, "a", limit)
			if i < len(reports)-inZone {
				reports[i] = nodeInRack(i, "b", limit)
			}
		}
		w := &twins{cluster: newCluster(t, reports...), specs: drawVolumes(t)}
		for _, report := range reports {
			w.model.Nodes = append(w.model.Nodes, &model.Node{NodeReport: report})
		}
		if w.binds = rarely(t, "binds"); w.binds {
			w.askForDisks(t)
			w.offerDisks(t)
		}
		for i := range w.specs {
			if spec := &w.specs[i]; spec.Match == nil && i < len(w.specs)-maxReplicas+1 {
				spec.Plugin, spec.Node = "disk", ""
				spec.Topologies = oneOf(t, "places", []structs.Topology{{"zone": "a"}}, []structs.Topology{{"rack": "rack-1"}},
					[]structs.Topology{{"zone": "a", "host": host(5)}, {"zone": "a", "host": host(0)}, {"rack": "rack-9"}},
					[]structs.Topology{{"zone": "c"}}, hosts(3, 7), hosts(40, 3)[1:], append(hosts(40, 1000), structs.Topology{"zone": "a"})[1:])
			}
			w.model.Register(w.specs[i])
		}
		w.register(w.specs...)
		for range 2 {
			moved := rapid.IntRange(0, 6).Draw(t, "moved")
			w.model.Nodes[moved].NodeReport = nodeInRack(moved, oneOf(t, "zone", "a", "b"), limit)
			w.report(w.model.Nodes[moved].NodeReport)
			w.placeAsTheModel(t, w.drawGroup(t, oneOf(t, "replicas", 1, 3)))
		}
		w.compare(t)
	})
}

func TestSegmentsThatFewNodesShareMakeNoKinds(t *testing.T) {
	c := newCluster(t)
	kinds := func() int {
		seen := make(map[structs.NodeKind]bool)
		for node := range c.Snapshot().Nodes() {
			seen[node.Kind()] = true
		}
		c.checkInvariants()
		return len(seen)
	}
	for i := range 2*fewSharers + 1 {
		c.report(nodeInRack(i, []string{"a", "b"}[i%2], 0))
	}
	if got := kinds(); got != 2 {
		t.Errorf("with one common zone there are %d kinds, want 2", got)
	}
	if c.do(&structs.RemoveNode{Node: nodeID(0)}); kinds() != 1 {
		t.Errorf("with no common zone there are %d kinds, want 1", kinds())
	}
}

func TestRefusalJudgesFewNodesThoughEachHasItsOwnSegment(t *testing.T) {
	c := newCluster(t)
	for i := range 400 {
		c.report(nodeInRack(i, []string{"a", "b"}[i%2], 0))
	}
	far := volume("far", structs.SingleNodeWriter)
	far.Topologies = []structs.Topology{{"zone": "c"}, {"zone": "b", "host": host(0)}}
	c.register(far)
	admission, err := c.Snapshot().Admit(new(replica("db", 0, "far")), false)
	if err != nil {
		t.Fatal(err)
	}
	judged := 0
	for range c.Snapshot().Census(admission) {
		judged++
	}
	if reason := c.refused(replica("db", 0, "far"), structs.CodeTopologyMismatch); judged != 3 || reason.Nodes != 400 {
		t.Errorf("%d nodes were judged and %d refused, want 3 and 400", judged, reason.Nodes)
	}
}
