package scheduler_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// waiter is a call of Place in a synctest bubble.
type waiter struct {
	t         *testing.T
	owner     structs.Owner
	cancel    context.CancelFunc
	done      chan struct{}
	placement *structs.Placement
	err       error
}

func (c *cluster) start(t *testing.T, request structs.Request, options scheduler.Options) *waiter {
	ctx, cancel := context.WithCancel(t.Context())
	w := &waiter{t: t, owner: request.Owner, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.placement, w.err = c.Place(ctx, request, options)
	}()
	t.Cleanup(func() { <-w.done })
	synctest.Wait()
	return w
}

func (c *cluster) queue(t *testing.T, request structs.Request) *waiter {
	t.Helper()
	w := c.start(t, request, scheduler.Options{Wait: scheduler.WaitUntilFits})
	w.is("waiting")
	return w
}

func (w *waiter) is(want string) {
	w.t.Helper()
	synctest.Wait()
	got := "waiting"
	select {
	case <-w.done:
		if got = "placed"; w.err != nil {
			got = "refused"
		}
	default:
	}
	if got != want {
		w.t.Fatalf("%s is %s (%v), want %s", w.owner, got, w.err, want)
	}
}

func replacing(old structs.OwnerID, request structs.Request) structs.Request {
	request.Replaces = old
	return request
}

// heldDisk has a single-writer volume "disk" that old-0 has mounted.
func heldDisk(t *testing.T) *cluster {
	c := newCluster(t, nodes(3)...)
	c.register(volume("disk", structs.SingleNodeWriter))
	c.place(replica("old", 0, "disk"))
	c.mount("old-0")
	return c
}

func TestWaiterWakesOnEachChangeThatCanHelp(t *testing.T) {
	data := volume("data", structs.SingleNodeWriter)
	far := data
	far.Topologies = []structs.Topology{{"zone": "b"}}
	sick := node("node-1", "a", 2)
	sick.Plugins[0].Healthy = false
	reports := func(report structs.NodeReport) structs.Command {
		return &structs.ReportNodes{Nodes: []structs.NodeReport{report}}
	}
	registers := func(spec structs.VolumeSpec) structs.Command {
		return &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}}
	}
	takes := func(source structs.VolumeID) structs.Command {
		return &structs.Reserve{Requests: []structs.Request{on("node-1", replica("holder", 0, source))}}
	}
	release := &structs.Release{Owners: []structs.OwnerID{"holder-0"}}
	for name, test := range map[string]struct{ block, help structs.Command }{
		"volume registered": {&structs.DeregisterVolume{Volume: data.Key()}, registers(data)},
		"volume resumed":    {&structs.PauseVolume{Volume: data.Key(), Paused: true}, &structs.PauseVolume{Volume: data.Key()}},
		"volume moved":      {registers(far), registers(data)},
		"slot freed":        {takes("data"), release},
		"attach slot freed": {takes("other"), release},
		"limit raised":      {takes("other"), reports(node("node-1", "a", 2))},
		"plugin healthy":    {reports(sick), reports(node("node-1", "a", 2))},
		"node added":        {registers(far), reports(node("node-2", "b", 1))},
		"first node added":  {&structs.RemoveNode{Node: "node-1"}, reports(node("node-2", "a", 1))},
		"drain ended":       {&structs.DrainNode{Node: "node-1", Draining: true}, &structs.DrainNode{Node: "node-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, node("node-1", "a", 1))
				c.register(data, volume("other", structs.SingleNodeWriter))
				c.do(test.block)
				w := c.queue(t, replica("db", 0, "data"))
				c.do(test.help)
				w.is("placed")
			})
		})
	}
}

func TestWaiterSleepsThroughCommitsThatCannotHelp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		looks := 0
		w := c.start(t, replica("db", 0, "disk"), scheduler.Options{
			Wait: scheduler.WaitUntilFits, Filter: func(*structs.Request, *structs.NodeFacts) bool { looks++; return true },
		})
		before := looks
		c.report(node("node-9", "a", 0))
		c.register(volume("other", structs.SingleNodeWriter))
		c.place(replica("other", 0, "other"))
		c.stop("other-0")
		c.release("old-0")
		c.unmount("old-0")
		if w.is("waiting"); before == 0 || looks != before {
			t.Errorf("the filter was called %d times, and then %d more", before, looks-before)
		}
		c.detach("old-0")
		w.is("placed")
	})
}

func TestSlotFreedBetweenRefusalAndSleepIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		// The filter runs after the placer has taken its snapshot.
		c.start(t, replica("db", 0, "disk"), scheduler.Options{
			Wait: scheduler.WaitUntilFits,
			Filter: func(*structs.Request, *structs.NodeFacts) bool {
				if c.Snapshot().Allocation("old-0") != nil {
					c.stop("old-0")
				}
				return true
			},
		}).is("placed")
	})
}

func TestSlotGoesToWhoeverCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		var line []*waiter
		for i := range 20 {
			line = append(line, c.queue(t, replica("db", i, "disk")))
		}
		holder := structs.OwnerID("old-0")
		for _, w := range line {
			c.stop(holder)
			// A newcomer that races with the wake-up still comes last.
			c.refused(replica("late", 0, "disk"), structs.CodeWritersExhausted)
			w.is("placed")
			holder = w.owner.ID
		}
	})
}

func TestCancelledWaiterLeavesTheLineAndSaysWhatItWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		first, second := c.queue(t, replica("db", 0, "disk")), c.queue(t, replica("db", 1, "disk"))
		first.cancel()
		first.is("refused")
		if _, ok := errors.AsType[*structs.Refusal](first.err); !ok || !errors.Is(first.err, context.Canceled) || errors.Is(first.err, structs.ErrUnknownResult) {
			t.Errorf("got %v", first.err)
		}
		c.stop("old-0")
		second.is("placed")
	})
}

func TestWaitWhilePassingWaitsOnlyForAHolderThatLetsGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, options := heldDisk(t), scheduler.Options{Wait: scheduler.WaitWhilePassing}
		c.start(t, replica("db", 0, "disk"), options).is("refused")
		c.release("old-0")
		first, second := c.start(t, replica("db", 0, "disk"), options), c.start(t, replica("db", 1, "disk"), options)
		first.is("waiting")
		second.is("waiting")
		c.stop("old-0")
		first.is("placed")
		second.is("refused")
	})
}

func TestRollingUpdateNeitherDeadlocksNorOverlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, nodes(3)...)
		spec := volume("data", structs.MultiNodeMultiWriter)
		spec.MaxWriters = structs.AtMost(3)
		c.register(spec)
		old := replicas("old", 3, "data")
		c.placeAll(old, scheduler.Options{})
		stranger := c.queue(t, replica("stranger", 0, "data"))
		var successors []*waiter
		for i := range old {
			c.mount(old[i].Owner.ID)
			successors = append(successors, c.queue(t, replacing(old[i].Owner.ID, replica("new", i, "data"))))
		}
		// Each slot goes to the successor of its holder, though others asked earlier.
		for _, i := range []int{2, 0, 1} {
			c.release(old[i].Owner.ID)
			c.unmount(old[i].Owner.ID)
			successors[i].is("waiting")
			c.detach(old[i].Owner.ID)
			successors[i].is("placed")
		}
		stranger.is("waiting")
	})
}

func TestReplacementKeepsTheFirstVolumeWhileItWaitsForTheLast(t *testing.T) {
	for _, givesUp := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, nodes(2)...)
			c.register(volume("data", structs.SingleNodeWriter), volume("log", structs.SingleNodeWriter))
			log := c.place(replica("old", 0, "data", "log")).Claims[1]
			c.mount("old-0")
			stranger := c.queue(t, replica("stranger", 0, "log"))
			successor := c.queue(t, replacing("old-0", replica("new", 0, "data", "log")))
			c.release("old-0")
			c.unmount("old-0")
			c.do(&structs.FinishDetach{Attachment: c.attachmentOf(log).Ref()})
			stranger.is("waiting")
			if givesUp {
				successor.cancel()
				stranger.is("placed")
				return
			}
			c.detach("old-0")
			successor.is("placed")
			stranger.is("waiting")
		})
	}
}

func TestCanaryIsRefusedAtOnceIfTheOldOneMustStopFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		canary := replacing("old-0", replica("new", 0, "disk"))
		canary.Canary = true
		w := c.start(t, canary, scheduler.Options{Wait: scheduler.WaitUntilFits})
		if w.is("refused"); !strings.Contains(w.err.Error(), "old.old[0] must stop first") {
			t.Errorf("got %v", w.err)
		}
		c.release("old-0")
		w = c.queue(t, canary)
		c.stop("old-0")
		w.is("placed")
	})
}

func TestFailedCommitLeavesOtherWaitersInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, failures := heldDisk(t), 1
		c.beforeCommit(func(context.Context, structs.Command) error {
			if failures--; failures == 0 {
				return structs.ErrNotLeader
			}
			return nil
		})
		first, second := c.queue(t, replica("db", 0, "disk")), c.queue(t, replica("db", 1, "disk"))
		c.do(&structs.ForgetClaim{Claim: structs.ClaimKey{Owner: "old-0", Name: "disk"}})
		if first.is("refused"); !errors.Is(first.err, structs.ErrNotLeader) {
			t.Errorf("got %v", first.err)
		}
		second.is("placed")
	})
}

func TestSignalIsSilentUntilTheSlotIsFree(t *testing.T) {
	c := heldDisk(t)
	signal, err := scheduler.Watch(c.Store, replica("db", 0, "disk"), scheduler.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer signal.Close()
	c.report(node("node-9", "a", 0))
	c.release("old-0")
	if len(signal.C) != 0 {
		t.Error("the signal is ready while the slot is held")
	}
	if c.stop("old-0"); len(signal.C) == 0 {
		t.Error("the signal is silent though the slot is free")
	}
}

func TestWaiterWakesWhenItsOwnRoundEndsItsEarlierAllocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, nodes(1)...)
		c.register(volume("share", structs.MultiNodeMultiWriter), volume("logs", structs.MultiNodeMultiWriter))
		c.place(replica("web", 0, "share"))
		c.mount("web-0")
		c.release("web-0")
		// The claim now stays only to hold the attachment, until another takes that over.
		c.do(&structs.FinishUnpublish{Claim: c.claimsOf("web-0")[0].Ref()})
		logs := structs.VolumeKey{ID: "logs"}
		c.do(&structs.PauseVolume{Volume: logs, Paused: true})
		again, other := c.queue(t, replica("web", 0, "logs", "share")), c.queue(t, replica("web", 1, "logs", "share"))
		c.do(&structs.PauseVolume{Volume: logs})
		other.is("placed")
		again.is("placed")
	})
}
