package mounter_test

import (
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

func TestRestartAdoptsMountsWithoutAServer(t *testing.T) {
	r := mounted(t, staging)
	r.offline = true
	r.crash()
	r.expect(r.Status("web"), mounter.Pending)
	r.expect(r.mount("web"), mounter.Ready)
	r.offline = false
	r.runFor(time.Hour)
	r.told("probe")
}

func TestRestartNeverHandsOutPartOfAnOwnersMounts(t *testing.T) {
	r := newRig(t, staging)
	lost := r.mount("web", "a", "b").Mounts[1]
	r.published[mountOf(lost.Disk, lost.Target)] = false
	r.offline = true
	r.crash()
	r.expect(r.mount("web"), mounter.Pending)
	r.offline = false
	r.run()
	if n := len(r.Status("web").Mounts); n != 2 {
		t.Errorf("got %d mounts, want 2", n)
	}
}

func TestRestartDoesNotAdoptAMountThatWasBeingGivenUp(t *testing.T) {
	r := mounted(t, staging)
	r.hold = "stop"
	r.must(&structs.FenceNode{Node: node, Reason: structs.FenceOperator})
	r.run()
	r.offline, r.hold = true, ""
	r.crash()
	r.expect(r.mount("web"), mounter.Pending)
	r.told("stop unpublish unstage")
}

func TestRebootIsCleanedUpAndNothingIsMountedWithoutAServer(t *testing.T) {
	r := mounted(t, staging)
	r.offline = true
	r.reboot()
	r.run()
	r.told("probe warn stop unpublish unstage")
	r.expect(r.mount("web"), mounter.Pending)
	r.offline = false
	r.run()
	r.told("BeginPublish stage publish verify FinishPublish")
}

func TestViewOlderThanTheJournalIsIgnored(t *testing.T) {
	r := newRig(t, staging)
	empty := r.store.Snapshot().NodeView(node)
	r.mount("web", "a")
	r.crash()
	if r.Observe(empty) {
		t.Error("a view from before the claim was taken")
	}
	if !r.Observe(&structs.NodeView{Epoch: 1, Index: 1}) || r.Observe(r.store.Snapshot().NodeView(node)) {
		t.Error("the epoch doesn't count before the index")
	}
}

func TestLaggingViewMountsNothingThatWasReleased(t *testing.T) {
	r := mounted(t, staging)
	lagging := r.store.Snapshot().NodeView(node)
	r.must(release("web"))
	r.run()
	r.crash()
	r.story, r.offline = nil, true
	r.Observe(lagging)
	r.Want("web")
	r.plan()
	r.finish(0, true, nil)
	r.run()
	r.told("BeginPublish")
}

func TestFencedNodeStopsAndUnmountsBeforeItRejoins(t *testing.T) {
	r := mounted(t, staging)
	r.must(&structs.FenceNode{Node: node, Reason: structs.FenceOperator})
	r.run()
	r.told("stop unpublish unstage Rejoin")
	r.assertEmpty()
}

func TestRestoreKeepsWhatTheBackupGrantsAndUndoesTheRest(t *testing.T) {
	r := mounted(t, staging)
	r.must(reserve("reserved", "a"))
	backup := r.store.Snapshot()
	r.mount("reserved")
	r.mount("later", "b")
	r.story = nil
	r.store.Restore(backup)
	r.must(&structs.MarkRestored{Epoch: 1000})
	r.hold = "unstage"
	r.Want("reserved")
	r.run()
	if r.count("Rejoin")+r.count("BeginPublish") > 0 || len(r.running) != 1 || !r.running["web"] {
		t.Fatalf("%v still run after %v", r.running, r.story)
	}
	r.hold, r.story = "", nil
	r.run()
	r.told("unstage Rejoin BeginPublish publish verify FinishPublish")
}

func TestSuccessorWaitsUntilAForgottenAttachmentIsUndone(t *testing.T) {
	r := mounted(t, staging)
	r.must(&structs.ForgetClaim{Claim: structs.ClaimKey{Owner: "web", Name: "a"}})
	r.hold = "stop"
	r.expect(r.mount("next", "a"), mounter.Pending)
	r.hold = ""
	r.run()
	r.told("BeginPublish stop unpublish unstage stage publish verify FinishPublish")
}

func TestLostMountIsToldOnceAndMayComeBack(t *testing.T) {
	r := mounted(t, staging)
	r.fail["probe"] = errAborted
	for range 2 {
		r.Recheck()
		r.run()
	}
	r.told("probe warn FailClaim probe")
	clear(r.fail)
	r.Recheck()
	r.run()
	r.told("probe FinishPublish")
	if f := r.claim("web", "a").Failure; f != nil {
		t.Errorf("the claim still shows %v", f)
	}
}

func TestDeadMountsAreReplacedTogetherWhenTheHostAsks(t *testing.T) {
	r := mounted(t, staging)
	r.mount("other", "a")
	r.fail["probe"] = errAborted
	r.PluginRestarted("p")
	r.run()
	if r.count("warn") != 2 || r.count("stop") > 0 {
		t.Fatalf("after the plugin's restart, the node did %v", r.story)
	}
	r.story = nil
	r.expect(r.mount("web"), mounter.Ready)
	if r.count("stop") != 2 || r.count("unstage") != 1 || r.count("stage") != 1 || r.count("publish") != 1 {
		t.Errorf("to replace the mount, the node did %v", r.story)
	}
}
