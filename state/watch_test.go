package state_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// wakes checks that the last command wakes a watch on the topic, and that no other does.
func (c *cluster) wakes(topic state.Topic, commands ...structs.Command) {
	c.t.Helper()
	w := c.Watch(topic)
	defer w.Close()
	for i, command := range commands {
		c.do(command)
		if got := woken(w); got != (i == len(commands)-1) {
			c.t.Fatalf("after command %d, a %T, woken is %v", i, command, got)
		}
	}
}

func TestVolumeOpensOnlyWhenARefusedRequestMayFit(t *testing.T) {
	c, opened := newCluster(t), state.VolumeOpenedTopic(structs.VolumeKey{ID: "data"})
	c.wakes(opened, register(disk("data-2")), register(ofClass("data", "fast")))
	c.wakes(opened, class("slow", true), class("fast", false))
	volume := c.volume("data").Ref()
	failure := func(final bool) structs.Command {
		return &structs.FailVolume{Volume: volume, State: structs.VolumeCreating, Failure: broken("busy", final)}
	}
	c.wakes(opened, &structs.BeginCreate{Volume: volume}, failure(false), failure(true))
	c.wakes(opened, &structs.FinishCreate{Volume: volume, ExternalID: "vol-1"})
	c.wakes(opened, register(ofClass("data", "fast")), &structs.PauseVolume{Volume: key("data"), Paused: true}, &structs.PauseVolume{Volume: key("data")})
	c.wakes(opened, reserve("a", "n1", "data"), expand(10), release("a"))

	c.do(reserve("a", "n1", "data"))
	a := c.attachment("data", "n1").Ref()
	c.wakes(opened, &structs.BeginAttach{Attachment: a}, release("a"), &structs.FinishDetach{Attachment: a})
	c.wakes(opened, &structs.DeleteVolume{Volume: key("data")}, &structs.FinishDelete{Volume: volume})
}

func TestCopyOpensWhenItsSourceIsReady(t *testing.T) {
	c := newCluster(t, with(firstUse("clone"), func(s *structs.VolumeSpec) { s.Source.Volume = "data" }),
		with(firstUse("copy"), func(s *structs.VolumeSpec) { s.Source.Snapshot = "monday" }))
	c.wakes(state.VolumeOpenedTopic(key("clone")), register(disk("data-2")), register(disk("data")))
	c.do(&structs.CreateSnapshot{Volume: key("data"), ID: "monday"})
	snapshot := c.snapshot("monday").Ref()
	c.wakes(state.VolumeOpenedTopic(key("copy")), &structs.FinishSnapshot{Snapshot: snapshot, ExternalID: "snap-1"},
		&structs.FinishSnapshot{Snapshot: snapshot, ExternalID: "snap-1", Ready: true})
}

func TestPluginOpensOnlyWhenANodeMayTakeMore(t *testing.T) {
	c, opened := newCluster(t), state.PluginOpenedTopic("disk")
	n3 := func(healthy bool, limit int) structs.Command {
		plugin := diskPlugin()
		plugin.Healthy, plugin.MaxVolumes = healthy, limit
		return report("n3", plugin)
	}
	room := func(bytes int64) structs.Command {
		return &structs.ReportRoom{Nodes: []structs.NodeID{"n3"}, Room: structs.Room{Plugin: "disk", Bytes: bytes}}
	}
	c.wakes(opened, report("n3", nfsPlugin()), n3(false, 0), n3(true, 0))
	c.wakes(opened, n3(true, 0), n3(true, 5), n3(true, 2), n3(true, 3))
	c.wakes(opened, room(10), room(5), room(6))
	c.wakes(opened, &structs.DrainNode{Node: "n3", Draining: true}, &structs.DrainNode{Node: "n3"})
	c.wakes(opened, &structs.MarkRestored{Epoch: 1000}, fence("n1", structs.FenceOff), fence("n2", structs.FenceOff), fence("n3", structs.FenceOff))
	c.wakes(opened, c.rejoin("n1"))
}

func TestAttachSlotOpensOnlyWhereThereIsALimit(t *testing.T) {
	c, limited := newCluster(t, shared("data")), diskPlugin()
	limited.MaxVolumes = 1
	c.wakes(state.AttachSlotTopic("disk"), report("n3", limited),
		reserve("a", "n1", "data"), reserve("b", "n3", "data"), reserve("c", "n3", "data"), release("a"), release("b"), release("c"))
}

func TestNodeOpensWhenItIsAddedOrTakesAllocationsAgain(t *testing.T) {
	c := newCluster(t)
	c.wakes(state.NodeOpenedTopic(), report("n1"), report("n3"))
	c.do(fence("n1", structs.FenceOff))
	c.wakes(state.NodeOpenedTopic(), &structs.DrainNode{Node: "n1", Draining: true}, c.rejoin("n1"), &structs.DrainNode{Node: "n1"})
}

func TestSteadyClusterGivesAControllerNoWork(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	c.wakes(state.WorkTopic(), register(shared("data")), report("n1", c.Snapshot().Node("n1").Node().Plugins...),
		reserve("b", "n1", "data"), release("a"), reserve("c", "n2", "data"))
}

func TestClosedWatchSleepsAndRestoreWakesAllOthers(t *testing.T) {
	c := newCluster(t)
	closed, open := c.Watch(state.AnyTopic()), c.Watch(state.OwnerTopic("a"))
	defer open.Close()
	closed.Close()
	closed.Close()
	c.do(release())
	c.Restore(c.Snapshot())
	equal(t, []bool{woken(closed), woken(open), woken(open)}, []bool{false, true, false})
}

func TestWaitForSeesACommitThatLandsWhileItLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		s, err := c.WaitFor(t.Context(), func(s *state.Snapshot) bool {
			c.do(register(disk("data")))
			return s.Volume(key("data")) != nil
		}, state.VolumeTopic(key("data")))
		if err != nil || s.Volume(key("data")) == nil {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitForEndsWithItsContextsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("gave up")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, cause)
		defer cancel()
		if _, err := state.NewStore().WaitFor(ctx, func(*state.Snapshot) bool { return false }, state.AnyTopic()); !errors.Is(err, cause) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitForSeesACommitThatCameBeforeItsContextEnded(t *testing.T) {
	for range 50 {
		c := newCluster(t)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := c.WaitFor(ctx, func(s *state.Snapshot) bool {
			c.do(register(disk("data")))
			cancel()
			return s.Volume(key("data")) != nil
		}, state.VolumeTopic(key("data")))
		if err != nil {
			t.Fatal(err)
		}
	}
}
