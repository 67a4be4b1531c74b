package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func sized(bytes int64) structs.VolumeSpec {
	return with(disk("data"), func(s *structs.VolumeSpec) { s.Capacity.MinBytes = bytes })
}

func expand(bytes int64) *structs.ExpandVolume {
	return &structs.ExpandVolume{Volume: key("data"), Capacity: structs.CapacityRange{MinBytes: bytes}}
}

func TestExpansionGoesToTheControllerAndThenToTheNode(t *testing.T) {
	c := newCluster(t, sized(10))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	start, attachment := c.Snapshot().Index(), c.attachment("data", "n1").Ref()
	// These are the size, and what the controller and the node have yet to reach.
	sizes := func(want ...int64) {
		t.Helper()
		status := c.volume("data").Status
		equal(t, []int64{status.CapacityBytes, status.ExpandTo.MinBytes, c.attachment("data", "n1").ExpandBytes}, want)
	}
	c.do(expand(20))
	sizes(10, 20, 0)
	c.do(&structs.FinishExpand{Volume: c.volume("data").Ref(), CapacityBytes: 24, OnNodes: true})
	sizes(24, 0, 24)
	c.ignores(&structs.FinishNodeExpand{Attachment: attachment, Bytes: 10})
	c.do(&structs.FailAttachment{Attachment: attachment, State: structs.AttachmentAttached, Failure: broken("busy", false)},
		&structs.FinishNodeExpand{Attachment: attachment, Bytes: 24})
	sizes(24, 0, 0)
	equal(t, c.attachment("data", "n1").Failure, nil)
	equal(t, c.eventsAfter(start), "failed expanded")
}

func TestDetachedVolumeIsGrownByItsNextNode(t *testing.T) {
	c := newCluster(t, sized(10))
	c.do(register(sized(20)))
	equal(t, c.volume("data").Status.ExpandTo.MinBytes, 20)
	c.do(&structs.FinishExpand{Volume: c.volume("data").Ref(), CapacityBytes: 20, OnNodes: true}, reserve("a", "n1", "data"))
	equal(t, c.attachment("data", "n1").ExpandBytes, 20)
}

func TestVolumeNeverShrinks(t *testing.T) {
	c := newCluster(t, sized(10))
	c.fails(expand(9), structs.ErrConflict, `volume "data" has 10 bytes, and can't shrink to 9`)
	c.do(register(sized(5)))
	c.ignores(&structs.FinishExpand{Volume: c.volume("data").Ref(), CapacityBytes: 5})
	equal(t, c.volume("data").Status.CapacityBytes, 10)
}

func TestAtTheFirstLevelAnExpansionIsLoweredOnlyAfterThePluginHasRefusedIt(t *testing.T) {
	c := newClusterAt(t, 1, sized(10))
	c.settle()
	c.do(expand(1000), expand(20))
	equal(t, c.volume("data").Status.ExpandTo.MinBytes, 1000)
	c.do(&structs.FailVolume{Volume: c.volume("data").Ref(), State: structs.VolumeReady, Failure: broken("too large", true)}, expand(20))
	equal(t, c.volume("data").Status.ExpandTo.MinBytes, 20)
}

func TestLargerSizeAskedForDuringAnExpansionIsKept(t *testing.T) {
	c := newCluster(t, sized(10))
	c.do(expand(20), expand(30), &structs.FinishExpand{Volume: c.volume("data").Ref(), CapacityBytes: 20})
	equal(t, c.volume("data").Status.ExpandTo.MinBytes, 30)
}
