package control

import (
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func TestOneCallPerVolumeAndOneAttachPerNodeAndTheRestInParallel(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), worker("b"))
	r.ready("x", "y")
	r.do(reserve("x", "a"), reserve("x", "b"), reserve("y", "a"), reserve("y", "b"))
	for _, want := range []string{"x@a", "y@b", "x@b", "y@a"} {
		if len(r.open) > 2 {
			t.Fatalf("%d calls are in flight", len(r.open))
		}
		call := r.open[0].Call
		id := structs.VolumeID(call.ExternalID)
		if got := owner(id, call.Node); string(got) != want || r.attachment(id, call.Node).State != structs.AttachmentAttaching {
			t.Fatalf("the call is for %s, want %s with its intent stored", got, want)
		}
		if want[0] == 'x' {
			r.wantOpen(OpAttach, OpAttach)
		}
		r.answer(OpAttach, ended(Done))
	}
	r.wantOpen()
}

func TestBackoffHoldsUpNoOtherWork(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), worker("b"))
	r.ready("x", "y")
	r.do(reserve("x", "a"), reserve("x", "b"), reserve("y", "a"))
	r.wantOpen(OpAttach)
	r.answer(OpAttach, ended(Retry))
	r.wantOpen(OpAttach, OpAttach)
}

func TestCallsToOnePluginAreBounded(t *testing.T) {
	r := newRig(t, Config{MaxCalls: 2})
	r.do(healthy("a", allFeatures), register(spec("x"), spec("y"), spec("z")))
	r.wantOpen(OpCreate, OpCreate)
	r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "x"})
	r.wantOpen(OpCreate, OpCreate)
}

func TestBackoffDoublesToItsCapAndOutlastsTheLeader(t *testing.T) {
	r := newRig(t, Config{MinBackoff: time.Second, MaxBackoff: 5 * time.Second})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(reserve("x", "a"))
	waits := map[time.Duration]bool{}
	for _, seconds := range []time.Duration{1, 2, 4, 5, 5, 5} {
		r.answer(OpAttach, ended(Retry))
		wait := r.attachment("x", "a").Failure.RetryAt.Time().Sub(r.now)
		if most := seconds * time.Second; wait > most || wait < most*3/4 {
			t.Errorf("the wait is %v, want up to %v", wait, most)
		}
		waits[wait] = true
		r.elect()
		r.pass(wait - time.Millisecond)
		r.wantOpen()
		r.pass(time.Millisecond)
	}
	if len(waits) != 6 {
		t.Errorf("the waits %v have no jitter", waits)
	}
}

func TestRetryTimeFromAFastClockIsIgnored(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), register(spec("x")))
	r.answer(OpCreate, ended(Retry))
	r.now = r.now.Add(-time.Hour)
	r.elect()
	r.wantOpen(OpCreate)
}

func TestOnlyAnUnsureAttachmentIsSweptAndOnlyAfterTheSettleTime(t *testing.T) {
	for outcome, swept := range map[Outcome]bool{Unknown: true, "of a later build": true, Retry: false, Unsent: false} {
		r := newRig(t, Config{SettleTime: time.Hour})
		r.do(healthy("a", allFeatures))
		r.ready("x")
		r.do(reserve("x", "a"))
		r.do(release("x", "a"))
		r.answer(OpAttach, ended(outcome))
		r.answer(OpDetach, ended(Done))
		r.pass(time.Hour - time.Second)
		r.wantOpen()
		if r.pass(time.Second); swept {
			r.answer(OpDetach, ended(Retry))
			r.wantOpen()
			r.pass(time.Second)
			r.answer(OpDetach, ended(Done))
		}
		r.pass(24 * time.Hour)
		r.wantOpen()
	}
}

func TestFencedNodeIsNotDetachedWhileAnAttachMayLandAfterThat(t *testing.T) {
	for _, end := range []string{"settle time", "fence as off", "rejoin"} {
		r := newRig(t, Config{SettleTime: time.Hour})
		r.do(healthy("a", allFeatures), worker("b"))
		r.ready("x")
		r.do(reserve("x", "b"))
		r.answer(OpAttach, ended(Unknown))
		r.pass(time.Second)
		r.answer(OpAttach, ended(Done))
		r.do(&structs.BeginPublish{Claim: r.store.Snapshot().NodeView("b").Claims[0].Ref()}, &structs.FenceNode{Node: "b", Reason: structs.FenceOperator})
		r.pass(time.Hour - 2*time.Second)
		if r.wantOpen(); r.attachment("x", "b").Failure.Message != waitForAttach {
			t.Errorf("status shows %v", r.attachment("x", "b").Failure)
		}
		switch end {
		case "settle time":
			r.pass(time.Second)
		case "fence as off":
			r.do(&structs.FenceNode{Node: "b", Reason: structs.FenceOff})
		case "rejoin":
			r.do(&structs.Rejoin{Node: "b", Challenge: r.store.Snapshot().Node("b").Node().Challenge})
		}
		r.wantOpen(OpDetach)
	}
}

// unsure returns a rig in which a detach of x from a may yet take effect.
func unsure(t *testing.T) *rig {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(reserve("x", "a"))
	r.answer(OpAttach, ended(Done))
	r.do(release("x", "a"))
	r.answer(OpDetach, ended(Unknown))
	r.pass(time.Second)
	r.answer(OpDetach, ended(Done))
	return r
}

func TestRepeatAttachesOnceMoreWhatIsInUseAgainUnderAnyName(t *testing.T) {
	for _, id := range []structs.VolumeID{"x", "renamed"} {
		r := unsure(t)
		if v := spec(id); id != "x" {
			v.ExternalID = "x"
			r.do(&structs.DeregisterVolume{Volume: key("x")}, register(v))
			r.answer(OpValidate, ended(Done))
		}
		r.do(reserve(id, "a"))
		r.answer(OpAttach, ended(Done))
		r.pass(59 * time.Minute)
		r.wantOpen()
		r.pass(time.Minute)
		r.answer(OpAttach, Reply{Outcome: Done, Context: map[string]string{"device": "sdc"}})
		r.pass(24 * time.Hour)
		if r.wantOpen(); r.attachment(id, "a").PublishContext["device"] != "sdc" {
			t.Errorf("%s doesn't have the context of its last attach", id)
		}
	}
}

func TestRepeatSparesADiskInUseAfterItsPluginHasTurnedNodeLocal(t *testing.T) {
	r := unsure(t)
	r.do(healthy("a", allFeatures|structs.FeatureNodeLocal), reserve("x", "a"))
	r.answer(OpAttach, ended(Done))
	r.pass(time.Hour)
	r.wantOpen(OpAttach)
}

func TestRepeatedAttachIsRetriedAfterARefusal(t *testing.T) {
	r := unsure(t)
	r.do(reserve("x", "a"))
	r.answer(OpAttach, ended(Done))
	r.pass(time.Hour)
	r.answer(OpAttach, ended(Final))
	r.pass(time.Hour)
	r.answer(OpAttach, ended(Done))
	r.pass(24 * time.Hour)
	r.wantOpen()
}

func TestRepeatOutlastsItsOwnCallOfUnknownResult(t *testing.T) {
	r := unsure(t)
	r.pass(time.Hour)
	r.answer(OpDetach, ended(Unknown))
	r.do(reserve("x", "a"))
	r.answer(OpAttach, ended(Done))
	r.pass(59 * time.Minute)
	r.wantOpen()
	r.pass(time.Minute)
	r.wantOpen(OpAttach)
}

// paused returns a rig whose controller is about to propose the barrier of a detach.
func paused(t *testing.T) (*rig, Action) {
	r := newRig(t, Config{CallTimeout: time.Minute})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(reserve("x", "a"))
	r.answer(OpAttach, ended(Done))
	if err := r.apply(release("x", "a")); err != nil {
		t.Fatal(err)
	}
	actions, _ := r.stepOnce()
	if len(actions) != 1 || actions[0].Command == nil {
		t.Fatalf("want a barrier before the detach, got %+v", actions)
	}
	return r, actions[0]
}

func TestDetachIsNotMadeIfItsBarrierShowsThatItIsDone(t *testing.T) {
	r, barrier := paused(t)
	r.do(&structs.FinishDetach{Attachment: r.attachment("x", "a").Ref()})
	r.step(Result{ID: barrier.ID})
	r.wantOpen()
}

func TestDeadlineIsFixedBeforeLeadershipIsConfirmed(t *testing.T) {
	r, barrier := paused(t)
	want := structs.TimestampOf(r.now.Add(time.Minute))
	r.now = r.now.Add(50 * time.Second)
	r.step(Result{ID: barrier.ID})
	if call := r.answer(OpDetach, ended(Done)).Call; call.Deadline != want || call.Term != 1 {
		t.Errorf("the call is %+v, want term 1 and the deadline %d", call, want)
	}
}

func TestNoCallIsMadeWhileTheLogFailsAndNoResultIsLost(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x", "y")
	r.do(reserve("x", "a"))
	r.refuse = func(structs.Command) error { return structs.ErrNotLeader }
	r.answer(OpAttach, ended(Done))
	r.do(expand("y", 5))
	r.pass(time.Hour)
	r.wantOpen()

	r.refuse = nil
	r.pass(time.Minute)
	r.wantOpen(OpExpand)
	if got := r.attachment("x", "a").State; got != structs.AttachmentAttached {
		t.Errorf("the attachment is %s", got)
	}
}

func TestWaitForAControllerShowsInStatusAndEndsWithIt(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(reserve("x", "a"), report("a", structs.PluginReport{Features: allFeatures, Message: "the token has expired"}))
	const want = `the plugin's controller runs on node "a", and is unhealthy: the token has expired`
	if f := r.attachment("x", "a").Failure; f == nil || f.Final || f.Message != want {
		t.Errorf("status shows %v", f)
	}
	r.wantOpen()
	r.do(healthy("a", allFeatures))
	r.wantOpen(OpAttach)
}

func TestSilentNodeIsFencedOnlyIfAskedAndAfterTheWholeTime(t *testing.T) {
	for _, after := range []time.Duration{0, time.Minute} {
		var r *rig
		r = newRig(t, Config{FenceAfter: after, LastHeard: func(node structs.NodeID) time.Time {
			if node == "a" {
				return r.now
			}
			return time.Time{}
		}})
		fence := func(node structs.NodeID) structs.FenceReason { return r.store.Snapshot().Node(node).Node().Fence }
		r.do(healthy("a", allFeatures), worker("silent"), worker("idle"))
		r.ready("x")
		r.do(reserve("x", "a"), reserve("x", "silent"))
		r.pass(50 * time.Second)
		r.elect()
		if r.pass(59 * time.Second); fence("silent") != "" {
			t.Error("the new leader didn't give the node the whole time")
		}
		if r.pass(time.Second); (fence("silent") == structs.FenceTimeout) != (after > 0) {
			t.Errorf("with a timeout of %v, the fence is %q", after, fence("silent"))
		}
		if r.pass(time.Hour); fence("a")+fence("idle") != "" {
			t.Error("a node that is heard, or holds nothing, was fenced")
		}
	}
}

func TestRestoredStateLeavesTheStorageAloneUntilEachNodeHasRejoined(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), worker("b"))
	r.ready("x", "y")
	r.do(reserve("x", "b"))
	r.answer(OpAttach, ended(Done))
	r.do(&structs.MarkRestored{Epoch: 5000}, release("x", "b"), &structs.DeleteVolume{Volume: key("y")})
	for _, node := range []structs.NodeID{"a", "b"} {
		if r.wantOpen(); r.attachment("x", "b").Failure.Message != waitForNodes {
			t.Errorf("status shows %v", r.attachment("x", "b").Failure)
		}
		r.do(&structs.Rejoin{Node: node, Challenge: r.store.Snapshot().Node(node).Node().Challenge})
	}
	r.wantOpen(OpDelete, OpDetach)
}

func TestFenceAlsoWaitsForALateAttachOfAnEarlierAttachment(t *testing.T) {
	for _, unanswered := range []string{"the first attach", "its repeat"} {
		r := newRig(t, Config{SettleTime: time.Hour})
		r.do(healthy("a", allFeatures), worker("b"))
		r.ready("x")
		r.do(reserve("x", "b"))
		r.do(release("x", "b"))
		r.answer(OpAttach, ended(Unknown))
		r.answer(OpDetach, ended(Done))
		r.do(reserve("x", "b"))
		if r.answer(OpAttach, ended(Done)); unanswered == "its repeat" {
			r.pass(time.Hour)
			r.answer(OpAttach, ended(Unknown))
		}
		r.do(&structs.BeginPublish{Claim: r.store.Snapshot().NodeView("b").Claims[0].Ref()}, &structs.FenceNode{Node: "b", Reason: structs.FenceOperator})
		r.pass(time.Hour - time.Second)
		r.wantOpen()
		r.pass(time.Second)
		r.wantOpen(OpDetach)
	}
}
