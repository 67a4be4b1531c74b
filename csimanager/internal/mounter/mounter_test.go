package mounter_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

const staging = structs.FeatureStage

func (r *rig) expect(status mounter.Status, want mounter.State) {
	r.Helper()
	if status.State != want {
		r.Fatalf("the status is %+v (%v), want state %d, after %v", status, status.Failure, want, r.story)
	}
}

// mounted returns a rig on which "web" runs with volume "a".
func mounted(t *testing.T, features structs.Features) *rig {
	r := newRig(t, features)
	r.expect(r.mount("web", "a"), mounter.Ready)
	r.story = nil
	return r
}

func TestVolumeIsStagedOnceAndPublishedPerClaim(t *testing.T) {
	r := newRig(t, staging)
	r.mount("one", "a")
	r.told("BeginPublish stage publish verify FinishPublish")
	r.mount("two", "a")
	r.told("BeginPublish publish verify FinishPublish")
	r.must(release("one"))
	r.run()
	r.told("stop unpublish FinishUnpublish")
	r.must(release("two"))
	r.run()
	r.told("stop unpublish FinishUnpublish unstage FinishUnstage")
	r.assertEmpty()
}

func TestPluginWithoutStagingGetsNoStageCalls(t *testing.T) {
	r := newRig(t, 0)
	r.mount("web", "a")
	r.must(release("web"))
	r.run()
	r.told("BeginPublish publish verify FinishPublish stop unpublish FinishUnpublish FinishUnstage")
	r.assertEmpty()
}

func TestNothingIsMountedUntilTheHostAsks(t *testing.T) {
	r := newRig(t, staging)
	r.must(reserve("web", "a"))
	r.runFor(time.Hour)
	r.told("")
}

func TestNoCallComesBeforeTheServersAndTheJournalAgree(t *testing.T) {
	for _, step := range []string{"BeginPublish", "save"} {
		r := newRig(t, staging)
		r.fail[step] = errAborted
		r.mount("web", "a")
		r.runFor(time.Minute)
		if r.count("stage") > 0 {
			t.Errorf("staged although each %s failed", step)
		}
		clear(r.fail)
		r.runFor(time.Minute)
		r.expect(r.Status("web"), mounter.Ready)
	}
}

func TestReleaseDuringAStageUndoesItAndPublishesNothing(t *testing.T) {
	r := newRig(t, staging)
	r.hold = "stage"
	r.mount("web", "a")
	r.must(release("web"))
	r.run()
	if r.expect(r.Status("web"), mounter.Unplaced); r.claim("web", "a") == nil {
		t.Fatal("the slot was freed while the stage was in flight")
	}
	r.hold = ""
	r.run()
	r.told("BeginPublish FinishUnpublish stage unstage FinishUnstage")
	r.assertEmpty()
}

func TestCallThatWasNeverSentIsNotUndone(t *testing.T) {
	r := newRig(t, staging)
	r.hold = "stage"
	r.mount("web", "a")
	r.Done(r.pending[0], mounter.Result{Err: errAborted, Unsent: true}, r.now)
	r.pending = nil
	clear(r.staged)
	r.must(release("web"))
	r.run()
	if r.assertEmpty(); r.count("unstage") > 0 {
		t.Error("the plugin was asked to undo a call that it never got")
	}
}

func TestAnHourOfAbortedCostsFewCallsAndTheMountFollows(t *testing.T) {
	for _, call := range []string{"stage", "publish"} {
		r := newRig(t, staging)
		r.fail[call] = errAborted
		owners := []structs.OwnerID{"one", "two", "three"}
		for _, owner := range owners {
			r.mount(owner, "a")
		}
		r.runFor(time.Hour)
		// Half of 100, so that two nodes keep the limit together.
		if n := r.count("stage") + r.count("publish"); n > 50 || n < 20 {
			t.Errorf("an hour of failed %s calls cost %d calls", call, n)
		}
		if f := r.claim("one", "a").Failure; f == nil || f.Final || f.Message != "aborted" || f.Attempts < 20 || f.RetryAt == 0 {
			t.Errorf("the claim's failure is %+v", f)
		}
		clear(r.fail)
		r.runFor(3 * time.Minute)
		for _, owner := range owners {
			if r.expect(r.Status(owner), mounter.Ready); r.claim(owner, "a").Failure != nil {
				t.Errorf("%s still shows a failure", owner)
			}
		}
	}
}

func TestPluginRestartEndsTheBackoff(t *testing.T) {
	r := newRig(t, staging)
	r.fail["stage"] = errAborted
	r.mount("web", "a")
	r.runFor(time.Hour)
	clear(r.fail)
	r.PluginRestarted("p")
	r.run()
	r.expect(r.Status("web"), mounter.Ready)
}

func TestFinalFailureIsReportedAtOnceAndUndone(t *testing.T) {
	for step, story := range map[string]string{
		"stage":   "BeginPublish stage FailClaim unstage",
		"publish": "BeginPublish stage publish FailClaim unpublish unstage",
		"verify":  "BeginPublish stage publish verify FailClaim unpublish unstage",
	} {
		r := newRig(t, staging)
		r.fail[step] = errFinal
		r.must(reserve("web", "a"))
		r.Want("web")
		r.runFor(time.Hour)
		r.expect(r.Status("web"), mounter.Failed)
		r.told(story)
		if f := r.claim("web", "a").Failure; f == nil || !f.Final {
			t.Errorf("after a failed %s, the claim's failure is %+v", step, f)
		}
		r.Unwant("web")
		clear(r.fail)
		r.expect(r.mount("web"), mounter.Ready)
	}
}

func TestFinalFailureToAttachFailsTheMount(t *testing.T) {
	r := newRig(t, staging)
	r.must(reserve("web", "a"))
	ref := r.store.Snapshot().NodeView(node).Attachments[0].Ref()
	r.must(&structs.BeginAttach{Attachment: ref})
	r.must(&structs.FailAttachment{Attachment: ref, State: structs.AttachmentAttaching, Failure: *errFinal})
	r.Observe(r.store.Snapshot().NodeView(node))
	r.expect(r.Status("web"), mounter.Failed)
}

func TestFinalFailureToUndoIsTriedAgainSlowly(t *testing.T) {
	for _, call := range []string{"unpublish", "unstage"} {
		r := mounted(t, staging)
		r.fail[call] = errFinal
		r.must(release("web"))
		r.runFor(time.Hour)
		if f, n := r.claim("web", "a").Failure, r.count(call); n < 10 || n > 25 || f.Final || f.RetryAt == 0 {
			t.Errorf("an hour cost %d calls to %s, and the failure is %+v", n, call, f)
		}
		clear(r.fail)
		r.runFor(5 * time.Minute)
		r.assertEmpty()
	}
}

func TestCallsFollowThePluginsPresentStaging(t *testing.T) {
	r := mounted(t, 0)
	r.NoteFeatures("p", staging)
	r.mount("second", "a")
	r.told("BeginPublish stage publish verify FinishPublish")
	r.NoteFeatures("p", 0)
	r.mount("third", "a")
	r.told("BeginPublish publish verify FinishPublish")
	r.crash()
	r.must(release("web", "second", "third"))
	r.run()
	if r.assertEmpty(); r.count("unstage") != 1 {
		t.Errorf("the stage was not undone once: %v", r.story)
	}
}

func TestReleaseAbandonsAVerificationUnderWay(t *testing.T) {
	r := newRig(t, staging)
	r.hold = "verify"
	r.mount("web", "a")
	verify := r.pending[0]
	before := r.Abandoned(verify)
	r.must(release("web"))
	if r.run(); before || !r.Abandoned(verify) || r.count("unpublish") > 0 {
		t.Errorf("abandoned before the release: %t, after: %t; the node did %v", before, r.Abandoned(verify), r.story)
	}
}

func TestMountStaysUntilTheHostHasStoppedTheWorkload(t *testing.T) {
	r := mounted(t, staging)
	r.fail["stop"] = errAborted
	r.must(release("web"))
	r.runFor(time.Minute)
	if f := r.claim("web", "a").Failure; r.count("unpublish") > 0 || f == nil || !strings.Contains(f.Message, "stop the workload") {
		t.Errorf("the failure is %v after %v", f, r.story)
	}
	clear(r.fail)
	r.runFor(time.Minute)
	r.assertEmpty()
}

func TestExpansionFollowsTheMountAndIsRetried(t *testing.T) {
	r := mounted(t, staging|structs.FeatureNodeExpand)
	key := structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: "a"}
	grow := func(bytes int64) *structs.Attachment {
		r.must(&structs.ExpandVolume{Volume: key, Capacity: structs.CapacityRange{MinBytes: bytes}})
		r.must(&structs.FinishExpand{Volume: r.store.Snapshot().Volume(key).Ref(), CapacityBytes: bytes, OnNodes: true})
		r.runFor(time.Hour)
		return r.store.Snapshot().NodeView(node).Attachments[0]
	}
	r.fail["expand"] = errFinal
	if a := grow(100); a.ExpandBytes != 100 || a.Failure == nil {
		t.Errorf("after a failed expansion, the attachment is %+v", a)
	}
	if n := r.count("expand"); n < 10 || n > 25 {
		t.Errorf("an hour of final failures cost %d calls", n)
	}
	r.story = nil
	clear(r.fail)
	if a := grow(200); a.ExpandBytes != 0 {
		t.Errorf("%d bytes are still to be expanded to", a.ExpandBytes)
	}
	r.told("expand FinishNodeExpand")
}

func TestIDsNeverLeaveTheDirectory(t *testing.T) {
	r := newRig(t, staging)
	seen := map[string]bool{}
	for _, owner := range []structs.OwnerID{"..", "../../etc", "/", "a/b", "a_b", `..\x`, "é ü", structs.OwnerID(strings.Repeat("x", 1000))} {
		dir := r.mount(owner, "a").Mounts[0].Target.Dir
		if !filepath.IsLocal(dir) || strings.ContainsAny(dir, `/\. `) || len(dir) > 48 || seen[dir] {
			t.Errorf("owner %q has the directory %q", owner, dir)
		}
		seen[dir] = true
	}
}
