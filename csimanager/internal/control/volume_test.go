package control

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/structs"
)

func TestDeleteWaitsUntilNoCreateCanArrive(t *testing.T) {
	for _, newLeader := range []bool{false, true} {
		r := newRig(t, Config{SettleTime: time.Hour})
		r.do(healthy("a", allFeatures), register(spec("x")))
		r.answer(OpCreate, ended(Unknown))
		r.pass(time.Second)
		r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "x"})
		if newLeader {
			r.elect()
		}
		r.do(&structs.DeleteVolume{Volume: key("x")})
		r.pass(59 * time.Minute)
		r.wantOpen()
		r.pass(time.Minute)
		r.wantOpen(OpDelete)
	}
}

func TestVolumeThatWasNeverMadeIsDeletedWithoutAnID(t *testing.T) {
	for outcome, gone := range map[Outcome]bool{Final: true, NoRoom: true, NotFound: true, Conflict: false, Retry: false, Unknown: false} {
		r := newRig(t, Config{})
		r.do(healthy("a", allFeatures), register(spec("x")))
		first := r.answer(OpCreate, ended(Conflict))
		r.do(&structs.DeleteVolume{Volume: key("x")})
		second := r.answer(OpCreate, ended(outcome))
		if got := r.volume("x") == nil; got != gone || first.Call.Name != second.Call.Name {
			t.Errorf("after %s, the volume is gone: %v; the names are %q and %q", outcome, got, first.Call.Name, second.Call.Name)
		}
	}
}

func TestFullNodeIsLeftOnlyWhenNoCreateCanArriveAndIsTriedAgainLater(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour, MaxBackoff: time.Minute})
	r.do(healthy("a", allFeatures|structs.FeatureNodeLocal), register(spec("x")), &structs.SelectNode{Node: "a", Volumes: []structs.VolumeKey{key("x")}})
	r.answer(OpCreate, ended(Unknown))
	r.pass(time.Second)
	if r.answer(OpCreate, ended(NoRoom)); r.volume("x").Status.Node != "a" {
		t.Fatal("the volume left a node where it may yet be made")
	}
	r.pass(time.Hour)
	r.answer(OpCreate, ended(NoRoom))
	if r.pass(59 * time.Second); r.volume("x").Status.Node != "" || len(r.volume("x").Status.NoRoom) != 1 {
		t.Fatalf("want the node marked as full, got %+v", r.volume("x").Status)
	}
	if r.pass(time.Second); len(r.volume("x").Status.NoRoom) != 0 {
		t.Error("the node is never tried again")
	}
}

func TestNodeLocalVolumeIsNeverDeletedOnAnotherNode(t *testing.T) {
	r := newRig(t, Config{})
	local, homed, homeless := allFeatures|structs.FeatureNodeLocal, spec("homed"), spec("homeless")
	homed.ExternalID, homed.Node, homeless.ExternalID = "1", "b", "2"
	r.do(healthy("a", local), register(homed, homeless),
		&structs.DeleteVolume{Volume: key("homed"), Destroy: true}, &structs.DeleteVolume{Volume: key("homeless"), Destroy: true})
	r.wantOpen()
	if !r.volume("homeless").Status.Failure.Final || r.volume("homed").Status.Failure.Message != waitForLocalPlugin {
		t.Error("status doesn't say why nothing is deleted")
	}
	r.do(healthy("b", local))
	if via := r.answer(OpDelete, ended(Done)).Via; via != "b" {
		t.Errorf("the delete went to %s", via)
	}
}

func TestPluginThatHasNeverAnsweredIsNotTakenForOneWithoutAController(t *testing.T) {
	r := newRig(t, Config{})
	existing := spec("y")
	existing.ExternalID = "y"
	r.do(report("a", structs.PluginReport{}), register(spec("x"), existing))
	r.do(healthy("a", allFeatures))
	r.wantOpen(OpValidate, OpCreate)
}

func TestOfflineExpansionRunsBetweenADetachAndTheNextAttach(t *testing.T) {
	r := newRig(t, Config{})
	r.unchecked = true // A look at every row would make up for a wait that the expansion failed to note.
	r.do(healthy("a", allFeatures|structs.FeatureExpandOffline), worker("b"))
	r.ready("x")
	r.do(reserve("x", "a"))
	r.answer(OpAttach, ended(Done))
	r.do(expand("x", 5))
	r.wantOpen()
	r.do(release("x", "a"))
	r.do(reserve("x", "b"))
	r.answer(OpDetach, ended(Done))
	r.wantOpen(OpExpand)
	r.answer(OpExpand, Reply{Outcome: Done, Bytes: 8, OnNodes: true})
	r.wantOpen(OpAttach)
	if status := r.volume("x").Status; status.CapacityBytes != 8 || status.Failure != nil || r.attachment("x", "b").ExpandBytes != 8 {
		t.Errorf("the volume is %+v", status)
	}
}

func TestExpansionWithoutTheControllersHelpIsLeftToTheNodes(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures&^structs.FeatureExpand|structs.FeatureNodeExpand))
	r.ready("x")
	r.do(expand("x", 5))
	if r.wantOpen(); r.volume("x").Status.NodeExpandBytes != 5 {
		t.Errorf("the volume is %+v", r.volume("x").Status)
	}
}

func TestRefusalOfAnOldSizeDoesNotEndTheExpansionToANewOne(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(expand("x", 5))
	r.do(expand("x", 8))
	r.answer(OpExpand, ended(Final))
	r.pass(time.Second)
	if call := r.answer(OpExpand, ended(Final)).Call; call.Capacity.MinBytes != 8 {
		t.Errorf("the call is %+v", call)
	}
	if !r.volume("x").Status.Failure.Final {
		t.Error("the refusal of the new size isn't final")
	}
}

func TestNonsenseFromAPluginIsAFailureAndNoBusyLoop(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(expand("x", 5), register(spec("y")))
	r.answer(OpExpand, Reply{Outcome: Done, Bytes: 4})
	r.wantOpen(OpCreate)
	r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "\x1b"})
	r.pass(time.Minute)
	r.wantOpen(OpExpand)
	if r.volume("x").Status.Failure == nil || !r.volume("y").Status.Failure.Final {
		t.Error("status shows no failure")
	}
}

func TestPreferredPlacesAreAmongTheRequiredOnes(t *testing.T) {
	r, x := newRig(t, Config{}), spec("x")
	x.Topologies = []structs.Topology{{"zone": "a", "rack": "1"}, {"zone": "b", "rack": "1"}}
	x.PreferredTopologies = []structs.Topology{{"zone": "c"}, {"zone": "b"}}
	r.do(healthy("a", allFeatures), register(x))
	call := r.answer(OpCreate, ended(Retry)).Call
	if diff := cmp.Diff(x.Topologies, call.Topologies) + cmp.Diff(x.Topologies[1:], call.Preferred); diff != "" {
		t.Error(diff)
	}
}

func TestSnapshotIsAskedForWithBackoffUntilItIsReady(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: "s"})
	for _, ready := range []bool{false, false, true} {
		r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "s", Ready: ready})
		r.wantOpen()
		r.pass(time.Second)
	}
	r.wantOpen()
	r.do(&structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "s"}})
	r.wantOpen(OpDeleteSnapshot)
}

func TestSnapshotWithoutRoomFailsForGoodAndCanBeDeleted(t *testing.T) {
	r, s := newRig(t, Config{}), structs.SnapshotKey{ID: "s"}
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: s.ID})
	r.answer(OpSnapshot, ended(NoRoom))
	r.pass(time.Hour)
	r.wantOpen()
	r.do(&structs.DeleteSnapshot{Snapshot: s})
	if r.answer(OpSnapshot, ended(NoRoom)); r.store.Snapshot().VolumeSnapshot(s) != nil {
		t.Error("the snapshot is still there")
	}
}

func TestVolumeThatNoPluginCouldCreateIsCreatedOnceOneCan(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", structs.FeatureStage), register(spec("x")))
	if f := r.volume("x").Status.Failure; f == nil || !f.Final {
		t.Errorf("status shows %v", f)
	}
	r.do(healthy("b", allFeatures))
	r.wantOpen(OpCreate)
}

func TestSettledDoubtDelaysNoLaterLeader(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures), register(spec("x")))
	r.elect()
	r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "x"})
	r.pass(time.Hour)
	r.elect()
	r.do(&structs.DeleteVolume{Volume: key("x")})
	r.wantOpen(OpDelete)
}

func (r *rig) wantSnapshotDeletedAfterAnHour() {
	r.t.Helper()
	r.pass(59 * time.Minute)
	r.wantOpen()
	r.pass(time.Minute)
	r.wantOpen(OpDeleteSnapshot)
}

func TestSnapshotThatAnEarlierLeaderMayBeTakingIsDeletedAfterTheSettleTime(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: "s"}, &structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "s"}})
	r.elect()
	r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "s"})
	r.wantSnapshotDeletedAfterAnHour()
}

func TestSnapshotThatAnEarlierLeaderMayBePollingIsDeletedAfterTheSettleTime(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: "s"})
	r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "s"})
	r.pass(time.Second)
	r.do(&structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "s"}})
	r.wantOpen(OpSnapshot)
	r.elect()
	r.wantSnapshotDeletedAfterAnHour()
}

func TestSnapshotIsDeletedAfterTheSettleTimeThoughARestoreRepeatsItsTerm(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: "s"}, &structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "s"}})
	r.do(&structs.MarkRestored{Epoch: 5000})
	r.do(&structs.Rejoin{Node: "a", Challenge: r.store.Snapshot().Node("a").Node().Challenge})
	r.cfg.Term--
	r.elect()
	r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "s"})
	r.wantSnapshotDeletedAfterAnHour()
}

func TestReadySnapshotIsDeletedAtOnceByALaterLeader(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: "s"})
	r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "s", Ready: true})
	r.do(&structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "s"}})
	r.elect()
	r.wantOpen(OpDeleteSnapshot)
}

func TestSnapshotThatMayExistIsNotDroppedWhileItsPluginSeemsNodeLocal(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	snapshot := structs.SnapshotKey{Namespace: structs.DefaultNamespace, ID: "s"}
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: snapshot.ID})
	r.answer(OpSnapshot, ended(Unknown))
	r.do(healthy("a", allFeatures|structs.FeatureNodeLocal), &structs.DeleteSnapshot{Snapshot: snapshot})
	r.pass(time.Hour)
	r.do(healthy("a", allFeatures))
	r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "snap-1", Ready: true})
	if call := r.answer(OpDeleteSnapshot, ended(Done)).Call; call.ExternalID != "snap-1" {
		t.Errorf("the call is %+v", call)
	}
}
