package scheduler_test

import (
	"fmt"
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

func TestMultiWriterVolumeAdmitsSecondJob(t *testing.T) {
	c := newCluster(t, nodes(2)...)
	c.register(volume("site", structs.MultiNodeMultiWriter))
	first, second := c.place(replica("web", 0, "site")), c.place(replica("upload", 0, "site"))
	if first.Node == second.Node || first.Claims[0].ReadOnly || second.Claims[0].ReadOnly {
		t.Errorf("got %+v and %+v, want a writer on each node", first.Claims[0], second.Claims[0])
	}
}

func TestEachModeAdmitsItsMaximumAndNoMore(t *testing.T) {
	// Three writers and then three readers of one job ask, on three nodes.
	for mode, want := range map[structs.AccessMode]structs.Usage{
		structs.SingleNodeReaderOnly:   {Readers: 1, Nodes: 1},
		structs.SingleNodeWriter:       {Writers: 1, Nodes: 1},
		structs.SingleNodeSingleWriter: {Writers: 1, Nodes: 1},
		structs.SingleNodeMultiWriter:  {Writers: 3, Readers: 3, Nodes: 1},
		structs.MultiNodeReaderOnly:    {Readers: 3, Nodes: 3},
		structs.MultiNodeSingleWriter:  {Writers: 1, Readers: 3, Nodes: 3},
		structs.MultiNodeMultiWriter:   {Writers: 3, Readers: 3, Nodes: 3},
	} {
		c := newCluster(t, nodes(3)...)
		c.register(volume("data", mode))
		requests := replicas("job", 6, "data")
		for i := range requests {
			requests[i].Volumes[0].Intent = []structs.Intent{structs.IntentWrite, structs.IntentRead}[i/3]
		}
		c.placeAll(requests, scheduler.Options{})
		if got := c.Snapshot().Usage(structs.VolumeKey{ID: "data"}); got.Writers != want.Writers || got.Readers != want.Readers || got.Nodes != want.Nodes {
			t.Errorf("%s: got %+v, want %+v", mode, got, want)
		}
	}
}

func TestReadOnlyRequestIsAttachedReadOnlyAwayFromTheWriter(t *testing.T) {
	c := newCluster(t, nodes(2)...)
	c.register(volume("data", structs.MultiNodeSingleWriter))
	c.place(on("node-1", replica("db", 0, "data")))
	for i := range 3 {
		claim := c.place(reading(replica("report", i, "data"))).Claims[0]
		if claim.Node != "node-2" || !claim.ReadOnly || !c.attachmentOf(claim).ReadOnly {
			t.Errorf("got %+v on %+v", claim, c.attachmentOf(claim))
		}
	}
	c.do(&structs.DrainNode{Node: "node-2", Draining: true})
	if claim := c.place(reading(replica("report", 3, "data"))).Claims[0]; claim.Node != "node-1" || !claim.ReadOnly {
		t.Errorf("with no other node: got %+v", claim)
	}
}

func TestAttachLimitCountsReservedDetachingAndOwnVolumes(t *testing.T) {
	c := newCluster(t, node("node-1", "a", 2))
	c.register(volume("a", structs.SingleNodeMultiWriter), volume("b", structs.SingleNodeWriter), volume("c", structs.SingleNodeWriter))
	c.refused(replica("own", 0, "a", "b", "c"), structs.CodeAttachLimit)

	c.place(replica("a", 0, "a"))
	c.place(replica("b", 0, "b"))
	if reason := c.refused(replica("c", 0, "c"), structs.CodeAttachLimit); reason.Used != 2 || reason.Limit != structs.AtMost(2) {
		t.Errorf("got %+v", reason)
	}
	c.place(replica("a", 1, "a")) // An attached volume needs no new slot.

	c.mount("b-0")
	c.release("b-0")
	c.unmount("b-0")
	c.refused(replica("c", 0, "c"), structs.CodeAttachLimit)
	c.detach("b-0")
	c.place(replica("c", 0, "c"))
	c.checkInvariants()
}

func TestNodeWithoutAReportDoesNotFit(t *testing.T) {
	c := newCluster(t, structs.NodeReport{ID: "bare"})
	c.register(volume("data", structs.MultiNodeMultiWriter))
	c.refused(replica("web", 0, "data"), structs.CodePluginMissing)
	if reason := c.refused(on("unknown", replica("web", 0, "data")), structs.CodePluginMissing); reason.Message != `node "unknown" has not reported` {
		t.Errorf("got %q", reason.Message)
	}
	prepared, err := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{}).Prepare(replica("web", 0, "data"))
	if err != nil || prepared.Check(c.Snapshot().Node("unknown")).Code() != structs.CodePluginMissing {
		t.Errorf("a node that is unknown fits, or: %v", err)
	}
}

func TestRefusalNamesTheHolderAndCountsTheNodes(t *testing.T) {
	c := newCluster(t, nodes(3)...)
	spec := volume("site", structs.MultiNodeMultiWriter)
	spec.MaxWriters = structs.AtMost(1)
	c.register(spec)
	c.place(reading(replica("report", 0, "site")))
	c.place(replica("web", 0, "site"))
	reason := c.refused(replica("upload", 0, "site"), structs.CodeWritersExhausted)
	if want := `volume "site" allows 1 writer, held by web.web[0] on node-2`; reason.Message != want ||
		reason.Nodes != 3 || len(reason.Holders) != 1 || reason.Holders[0].Owner.ID != "web-0" {
		t.Errorf("got %+v, want %s", reason, want)
	}
}

func TestBarredWriterIsToldOfTheReadersOnEveryNode(t *testing.T) {
	c := newCluster(t, nodes(3)...)
	c.register(volume("data", structs.MultiNodeSingleWriter))
	for i := range 3 {
		c.place(reading(replica("report", i, "data")))
	}
	reason := c.refused(replica("db", 0, "data"), structs.CodeAttachmentConflict)
	if got, want := fmt.Sprint(reason.Holders), "[report.report[0] on node-1 report.report[1] on node-2 report.report[2] on node-3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCheckAllocatesNothing(t *testing.T) {
	c := newCluster(t, node("node-1", "a", 1), node("node-2", "b", 1), node("node-3", "a", 1))
	spec := volume("shared", structs.MultiNodeMultiWriter)
	spec.Topologies = []structs.Topology{{"zone": "a"}}
	c.register(spec)
	c.place(replica("web", 0, "shared"))
	prepared, err := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{}).Prepare(replica("web", 1, "shared"))
	if err != nil {
		t.Fatal(err)
	}
	for node := range c.Snapshot().Nodes() {
		if allocations := testing.AllocsPerRun(100, func() { prepared.Check(node) }); allocations > 0 {
			t.Errorf("%s: %v allocations", node.Node().ID, allocations)
		}
	}
}
