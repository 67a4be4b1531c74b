package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func (c *cluster) createIn(id structs.VolumeID, places []structs.Topology) {
	c.t.Helper()
	ref := c.volume(id).Ref()
	c.do(&structs.BeginCreate{Volume: ref}, &structs.FinishCreate{Volume: ref, ExternalID: structs.ExternalID(id), Topologies: places})
}

func inZone(name string) structs.PluginReport {
	plugin := diskPlugin()
	plugin.Topology = zone(name)[0]
	return plugin
}

func withoutTopology() structs.PluginReport {
	plugin := diskPlugin()
	plugin.Topology = nil
	return plugin
}

func TestCreatedVolumeIsInReachOfAllOnceItsPluginHasNoTopology(t *testing.T) {
	c := newCluster(t, newDisk("made"), with(disk("declared"), func(s *structs.VolumeSpec) { s.Topologies = zone("a") }))
	c.createIn("made", zone("a"))
	c.do(report("n2", withoutTopology()))
	c.refuses(reserve("a", "n2", "made"), structs.CodeTopologyMismatch)

	c.do(report("n1", withoutTopology()), reserve("a", "n2", "made"))
	c.refuses(reserve("b", "n2", "declared"), structs.CodeTopologyMismatch)
}

func TestVolumeFromBeforeItsPluginHadATopologyStaysInReach(t *testing.T) {
	c := newCluster(t, newDisk("data"))
	c.do(report("n1", withoutTopology()), report("n2", withoutTopology()))
	c.createIn("data", nil)
	c.do(report("n1", inZone("a")), report("n2", inZone("b")), reserve("a", "n2", "data"))
	equal(t, c.attachment("data", "n2").State, structs.AttachmentWanted)
}

func TestFirstUseCloneGetsOnlyANodeThatReachesItsSource(t *testing.T) {
	clone := with(newDisk("clone"), func(s *structs.VolumeSpec) { s.Binding, s.Source.Volume = structs.BindOnFirstUse, "origin" })
	c := newCluster(t, newDisk("origin"), clone)
	c.createIn("origin", zone("b"))
	c.fails(&structs.SelectNode{Node: "n1", Volumes: []structs.VolumeKey{key("clone")}}, structs.ErrStale, `can't be made for node "n1"`)
	c.do(&structs.SelectNode{Node: "n2", Volumes: []structs.VolumeKey{key("clone")}})
	equal(t, c.volume("clone").Status.Topologies, zone("b"))
}
