package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func selectNode(node structs.NodeID, id structs.VolumeID) *structs.SelectNode {
	return &structs.SelectNode{Node: node, Volumes: []structs.VolumeKey{key(id)}}
}

func firstUse(id structs.VolumeID) structs.VolumeSpec {
	return with(newDisk(id), func(s *structs.VolumeSpec) { s.Binding = structs.BindOnFirstUse })
}

func local(id structs.VolumeID) structs.VolumeSpec {
	return with(newDisk(id), func(s *structs.VolumeSpec) { s.Plugin = "lvm" })
}

func TestVolumeTakesClaimsOnlyBetweenItsCreationAndItsDeletion(t *testing.T) {
	c := newCluster(t, newDisk("data"))
	volume := c.volume("data").Ref()
	waits := func(state structs.VolumeState) {
		t.Helper()
		equal(t, c.volume("data").Status.State, state)
		equal(t, c.refuses(reserve("a", "n1", "data"), structs.CodeVolumeNotReady).Passing, true)
	}
	waits(structs.VolumePending)
	c.ignores(&structs.FinishCreate{Volume: volume, ExternalID: "never-begun"})
	c.do(&structs.BeginCreate{Volume: volume})
	waits(structs.VolumeCreating)
	c.fails(&structs.DeregisterVolume{Volume: key("data")}, structs.ErrInUse, "lost track of")
	c.do(&structs.FinishCreate{Volume: volume, ExternalID: "vol-1"}, reserve("a", "n1", "data"))

	c.fails(&structs.DeleteVolume{Volume: key("data"), Destroy: true}, structs.ErrInUse, `volume "data" is claimed by a on n1`)
	c.fails(&structs.DeregisterVolume{Volume: key("data")}, structs.ErrInUse, "claimed")
	c.ignores(&structs.FinishDelete{Volume: volume})
	c.do(release("a"), &structs.DeleteVolume{Volume: key("data")})
	waits(structs.VolumeDeleting)
	c.fails(register(newDisk("data")), structs.ErrInUse, "being deleted")
	c.do(&structs.FinishDelete{Volume: volume})
	equal(t, c.eventsAfter(0), "created claimed released deleted")
}

func TestVolumeOfTheSameNameIsANewDisk(t *testing.T) {
	c := newCluster(t, newDisk("data"))
	old := c.volume("data")
	c.do(&structs.DeleteVolume{Volume: key("data")}, register(newDisk("data")))
	if c.volume("data").Status.CreateName == old.Status.CreateName {
		t.Error("the plugin would take the new volume for the old one")
	}
	c.fails(&structs.BeginCreate{Volume: old.Ref()}, structs.ErrStale, "not to be created")
	c.do(&structs.BeginCreate{Volume: c.volume("data").Ref()})
	c.ignores(&structs.FinishCreate{Volume: old.Ref(), ExternalID: "old"},
		&structs.FailVolume{Volume: old.Ref(), State: structs.VolumeCreating, Failure: broken("late", true)})
}

func TestOnlyCreatedAndUnretainedDisksAreDeletedUnlessAskedOutright(t *testing.T) {
	retained := with(newDisk("data"), func(s *structs.VolumeSpec) { s.Reclaim = structs.ReclaimRetain })
	remove, destroy := &structs.DeleteVolume{Volume: key("data")}, &structs.DeleteVolume{Volume: key("data"), Destroy: true}
	for name, tc := range map[string]struct {
		spec    structs.VolumeSpec
		command structs.Command
		events  string
	}{
		"created":               {newDisk("data"), remove, "deleted"},
		"created, deregistered": {newDisk("data"), &structs.DeregisterVolume{Volume: key("data")}, ""},
		"retained":              {retained, remove, ""},
		"retained, destroyed":   {retained, destroy, "deleted"},
		"registered":            {disk("data"), remove, ""},
		"registered, destroyed": {disk("data"), destroy, "deleted"},
		"never made":            {firstUse("data"), destroy, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, tc.spec)
			c.settle()
			start := c.Snapshot().Index()
			c.do(tc.command)
			c.settle()
			equal(t, c.volume("data"), nil)
			equal(t, c.eventsAfter(start), tc.events)
		})
	}
}

func TestDeleteDuringACreationLearnsTheDisksIDFirst(t *testing.T) {
	c := newCluster(t, newDisk("data"))
	volume := c.volume("data").Ref()
	c.do(&structs.BeginCreate{Volume: volume}, &structs.DeleteVolume{Volume: key("data")},
		&structs.FinishCreate{Volume: volume, ExternalID: "vol-1", Unsure: true})
	status := c.volume("data").Status
	equal(t, []any{status.State, status.ExternalID, status.Unsure}, []any{structs.VolumeDeleting, structs.ExternalID("vol-1"), true})
}

func TestCreationKeepsItsArgumentsUntilItFailsForGood(t *testing.T) {
	from := func(id structs.ExternalID) *structs.RegisterVolumes {
		return register(with(newDisk("data"), func(s *structs.VolumeSpec) { s.Source.ExternalSnapshot = id }))
	}
	c := newCluster(t)
	c.do(from("typo"))
	volume := c.volume("data").Ref()
	c.do(&structs.BeginCreate{Volume: volume})
	c.fails(from("right"), structs.ErrInUse, "being created")

	c.do(&structs.FailVolume{Volume: volume, State: structs.VolumeCreating, Failure: broken("no such snapshot", true)})
	equal(t, c.refuses(reserve("a", "n1", "data"), structs.CodePluginError).Message, `volume "data" can't be created: no such snapshot`)
	c.do(from("right"))
	equal(t, c.volume("data").Status.Source.ExternalSnapshot, "right")
	equal(t, c.volume("data").Status.Failure, nil)
}

func TestFirstUseVolumeIsMadeInTheZoneOfTheFirstNodeChosen(t *testing.T) {
	c := newCluster(t, firstUse("data"))
	c.fails(&structs.BeginCreate{Volume: c.volume("data").Ref()}, structs.ErrStale, "not to be created")
	c.refuses(reserve("a", "n2", "data"), structs.CodeVolumeNotReady)
	c.do(selectNode("n2", "data"))
	c.ignores(selectNode("n1", "data"), selectNode("gone", "data"))
	c.settle()
	c.refuses(reserve("a", "n1", "data"), structs.CodeTopologyMismatch)
	c.do(reserve("a", "n2", "data"))
}

func TestStaleChoiceOfNodeCannotLeaveTheVolumesTopology(t *testing.T) {
	c := newCluster(t, with(firstUse("data"), func(s *structs.VolumeSpec) { s.Topologies = zone("a") }))
	c.fails(selectNode("n2", "data"), structs.ErrStale, `can't be made for node "n2"`)
}

func TestZoneWithoutRoomIsPassedOverUntilItIsRetried(t *testing.T) {
	c := newCluster(t, firstUse("data"))
	volume := c.volume("data").Ref()
	fits := func(node structs.NodeID) bool {
		admission, err := c.Snapshot().Admit(new(request("a", node, "data")), false)
		return err == nil && admission.Check(c.Snapshot().Node(node)).Fits()
	}
	c.do(selectNode("n1", "data"), &structs.BeginCreate{Volume: volume},
		&structs.FailVolume{Volume: volume, State: structs.VolumeCreating, Failure: broken("full", true), NoRoomOn: "n1"})
	equal(t, []bool{fits("n1"), fits("n2")}, []bool{false, true})
	c.do(&structs.RetrySites{Volume: volume})
	equal(t, fits("n1"), true)

	c.do(selectNode("n2", "data"), &structs.BeginCreate{Volume: volume})
	c.ignores(&structs.FinishCreate{Volume: volume, Node: "n1", ExternalID: "late"})
}

func TestEarlyClaimWaitsForItsVolumeToBeMade(t *testing.T) {
	c, early := newCluster(t, firstUse("data")), reserve("a", "n2", "data")
	early.Early = true
	c.do(early)
	c.fails(&structs.BeginAttach{Attachment: c.attachment("data", "n2").Ref()}, structs.ErrStale, "not to be attached")
	c.settle()
	c.holds("a=published data@n2=attached")
	equal(t, c.volume("data").Status.Topologies, zone("b"))
}

func TestCopyFollowsANodeLocalSourceThatWasMadeElsewhere(t *testing.T) {
	c := newCluster(t, local("data"), with(local("clone"), func(s *structs.VolumeSpec) { s.Source.Volume = "data" }))
	c.do(selectNode("n1", "clone"), selectNode("n2", "data"))
	c.settle()
	equal(t, c.volume("clone").Status.State, structs.VolumeReady)
	equal(t, c.volume("clone").Status.Node, "n2")
}

func TestCreationThatHasBegunDoesNotMoveToANewSourcesNode(t *testing.T) {
	c := newCluster(t, local("data"))
	c.do(selectNode("n2", "data"))
	c.settle()
	c.do(register(local("copy")), selectNode("n1", "copy"))
	ref := c.volume("copy").Ref()
	c.do(&structs.BeginCreate{Volume: ref}, &structs.FailVolume{Volume: ref, State: structs.VolumeCreating, Failure: broken("no", true)})
	c.fails(register(with(local("copy"), func(s *structs.VolumeSpec) { s.Source.Volume = "data" })), structs.ErrConflict, `node "n1"`)
}

func TestNodeLocalVolumeKeepsItsWorkloadsAndCopiesOnItsNode(t *testing.T) {
	c := newCluster(t, local("data"), with(local("clone"), func(s *structs.VolumeSpec) { s.Source.Volume = "data" }))
	equal(t, c.Snapshot().Creatable(c.volume("data")), false)
	c.do(selectNode("n2", "data"))
	c.settle()
	equal(t, c.refuses(reserve("a", "n1", "data"), structs.CodeTopologyMismatch).Message, `volume "data" is local to node "n2"`)
	c.fails(selectNode("n1", "clone"), structs.ErrStale, "can't be made")
	c.do(reserve("a", "n2", "data"), selectNode("n2", "clone"), &structs.CreateSnapshot{Volume: key("data"), ID: "monday"})
	equal(t, c.snapshot("monday").Node, "n2")
}

func TestOneExternalIDOnTwoNodesIsTwoLocalDisks(t *testing.T) {
	on := func(id structs.VolumeID, node structs.NodeID) structs.VolumeSpec {
		return with(local(id), func(s *structs.VolumeSpec) { s.ExternalID, s.Node = "lv0", node })
	}
	c := newCluster(t, on("one", "n1"), on("two", "n2"))
	c.fails(register(on("three", "n2")), structs.ErrConflict, `same disk as volume "two"`)
}
