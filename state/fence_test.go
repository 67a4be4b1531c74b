package state_test

import (
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

// mountedOnN1 has owner a's claim on data published on n1.
func mountedOnN1(t *testing.T, plugin structs.PluginID) *cluster {
	c := newCluster(t, with(disk("data"), func(s *structs.VolumeSpec) { s.Plugin = plugin }))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	return c
}

func fence(node structs.NodeID, reason structs.FenceReason) *structs.FenceNode {
	return &structs.FenceNode{Node: node, Reason: reason}
}

func (c *cluster) rejoin(node structs.NodeID) *structs.Rejoin {
	return &structs.Rejoin{Node: node, Challenge: c.Snapshot().Node(node).Node().Challenge}
}

func TestFenceWaivesTheUnmountAndNeverTheDetach(t *testing.T) {
	for _, reason := range []structs.FenceReason{structs.FenceOff, structs.FenceOperator, structs.FenceTimeout} {
		t.Run(string(reason), func(t *testing.T) {
			c := mountedOnN1(t, "disk")
			c.do(fence("n1", reason))
			c.holds("a=releasing data@n1=detaching")
			equal(t, c.attachment("data", "n1").Fence, reason)
			c.refuses(reserve("b", "n2", "data"), structs.CodeWritersExhausted)
			c.do(&structs.FinishDetach{Attachment: c.attachment("data", "n1").Ref()}, reserve("b", "n2", "data"))
		})
	}
}

func TestWithoutAnAttachStepOnlyTheWordThatTheNodeIsOffFreesAVolume(t *testing.T) {
	c := mountedOnN1(t, "nfs")
	c.fails(fence("n1", structs.FenceOperator), structs.ErrInUse, "turn the machine off")
	c.do(fence("n1", structs.FenceTimeout), release("a"), fence("n1", structs.FenceTimeout), &structs.RemoveNode{Node: "n1"})
	c.refuses(reserve("b", "n2", "data"), structs.CodeWritersExhausted)
	c.do(fence("n1", structs.FenceOff), reserve("b", "n2", "data"))
	equal(t, c.Snapshot().Node("n1") == nil, true)
}

func TestFencedNodeTakesClaimsOnlyAfterCleaningUpForTheLatestFence(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(fence("n1", structs.FenceOperator))
	early := c.rejoin("n1")
	c.do(fence("n1", structs.FenceOperator), report("n1", diskPlugin()))
	c.fails(early, structs.ErrStale, "fenced or removed after it cleaned up")
	equal(t, c.refuses(reserve("a", "n1", "data"), structs.CodeNodeDraining).Message, `node "n1" is fenced`)
	equal(t, c.Snapshot().Plugin("disk").HealthyControllers, 1)
	c.do(c.rejoin("n1"), reserve("a", "n1", "data"))
}

func TestDrainingNodeKeepsItsClaimsAndTakesNoMore(t *testing.T) {
	c := mountedOnN1(t, "disk")
	c.do(&structs.DrainNode{Node: "n1", Draining: true}, report("n1", diskPlugin()))
	c.holds("a=published data@n1=attached")
	c.refuses(reserve("b", "n1"), structs.CodeNodeDraining)
	c.do(&structs.DrainNode{Node: "n1"}, reserve("b", "n1"))
}

func TestNodeWithClaimsIsRemovedOnlyAfterAFenceAndItsDetaches(t *testing.T) {
	c, remove := mountedOnN1(t, "disk"), &structs.RemoveNode{Node: "n1"}
	c.fails(remove, structs.ErrInUse, "release them, or fence it")
	c.do(fence("n1", structs.FenceOperator), remove)
	c.holds("a=releasing data@n1=detaching")
	c.fails(c.rejoin("n1"), structs.ErrStale, "removed")
	equal(t, c.Snapshot().Plugin("disk").Instances, 1)
	c.settle()
	c.fails(remove, structs.ErrNotFound, `node "n1" doesn't exist`)
}

func TestRestoredStateAdmitsNothingUntilEachNodeOfThePluginIsHeardOrFenced(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(report("n3", nfsPlugin()), &structs.MarkRestored{Epoch: 5000})
	c.fails(&structs.MarkRestored{Epoch: 5000}, structs.ErrConflict, "doesn't exceed")
	c.do(c.rejoin("n1"), report("n2", diskPlugin()))
	equal(t, c.refuses(reserve("a", "n1", "data"), structs.CodeVolumeNotReady).Message,
		`volume "data" admits nothing until 1 more node of plugin "disk" rejoined after the restore`)
	c.do(fence("n2", structs.FenceOff), reserve("a", "n1", "data"))

	equal(t, c.Snapshot().NodeView("n1").Epoch, 5000)
	if generation := c.claim("a", "data").Generation; generation <= 5000 {
		t.Errorf("the lost history may have used generation %d", generation)
	}
}

func TestAwaitedNodeIsWrittenOffOnlyOnTheWordThatItIsOff(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(&structs.MarkRestored{Epoch: 5000})
	c.do(c.rejoin("n1"))
	for _, command := range []structs.Command{
		fence("n2", structs.FenceOperator), fence("n2", structs.FenceTimeout), &structs.RemoveNode{Node: "n2"},
	} {
		c.fails(command, structs.ErrInUse, "fence it as off")
	}
	c.refuses(reserve("a", "n1", "data"), structs.CodeVolumeNotReady)
}

func TestRestoredClaimIsNotMountedAgainWhileAnotherNodeIsAwaited(t *testing.T) {
	c := mountedOnN1(t, "disk")
	c.do(&structs.MarkRestored{Epoch: 5000})
	c.do(c.rejoin("n1"))
	begin := &structs.BeginPublish{Claim: c.claim("a", "data").Ref()}
	c.fails(begin, structs.ErrStale, "has yet to rejoin")
	c.do(c.rejoin("n2"), begin)
}

func TestEachClaimOnAFencedNodeHoldsItsSlotUntilTheDetach(t *testing.T) {
	c := newCluster(t, with(shared("data"), func(s *structs.VolumeSpec) { s.MaxWriters = structs.AtMost(2) }))
	c.do(reserve("a", "n1", "data"), reserve("b", "n1", "data"))
	c.settle()
	c.do(fence("n1", structs.FenceOperator))
	c.refuses(reserve("c", "n2", "data"), structs.CodeWritersExhausted)
	c.do(&structs.FinishDetach{Attachment: c.attachment("data", "n1").Ref()}, reserve("c", "n2", "data"), reserve("d", "n2", "data"))
}

func TestForgetFreesAVolumeWhoseDetachCanNeverSucceed(t *testing.T) {
	for name, forget := range map[string]structs.Command{
		"claim":      &structs.ForgetClaim{Claim: structs.ClaimKey{Owner: "a", Name: "data"}},
		"attachment": &structs.ForgetAttachment{Attachment: structs.AttachmentKey{Volume: structs.VolumeKey{ID: "data"}, Node: "n1"}},
		"volume":     &structs.ForgetVolume{Volume: key("data")},
	} {
		t.Run(name, func(t *testing.T) {
			c := mountedOnN1(t, "disk")
			c.do(fence("n1", structs.FenceOff), &structs.RemoveNode{Node: "n1"}, &structs.FailAttachment{
				Attachment: c.attachment("data", "n1").Ref(), State: structs.AttachmentDetaching, Failure: broken("no such machine", true), Unsure: true,
			})
			c.refuses(reserve("b", "n2", "data"), structs.CodeWritersExhausted)
			start := c.Snapshot().Index()
			c.do(forget)
			equal(t, c.eventsAfter(start), "forgotten released")
			equal(t, c.Snapshot().Node("n1") == nil, true)
			equal(t, slices.Collect(c.Snapshot().Sweeps()), nil)
			c.fails(forget, structs.ErrNotFound, `"data"`)
			c.do(register(disk("data")), reserve("b", "n2", "data"))
		})
	}
}

func TestForgettingOneClaimLeavesItsNeighbour(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"), reserve("b", "n1", "data"))
	c.settle()
	c.do(&structs.ForgetClaim{Claim: c.claim("a", "data").Key()})
	c.holds("b=published data@n1=attached")
}

func TestForgetEndsASweepAVolumeAndASnapshotThatCanNeverEnd(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"), &structs.CreateSnapshot{Volume: key("data"), ID: "monday"})
	a := c.attachment("data", "n1").Ref()
	c.do(&structs.BeginAttach{Attachment: a}, release("a"), &structs.FinishDetach{Attachment: a, Unsure: true})
	c.do(&structs.ForgetAttachment{Attachment: a.Key}, &structs.ForgetSnapshot{Snapshot: structs.SnapshotKey{ID: "monday"}},
		&structs.DeleteVolume{Volume: key("data"), Destroy: true}, &structs.ForgetVolume{Volume: key("data")})
	equal(t, dueSteps(c.Snapshot()), nil)
}
