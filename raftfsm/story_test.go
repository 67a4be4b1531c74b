package raftfsm

import (
	"context"
	"fmt"
	"io/fs"
	"testing"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// story uses every command, and ends in a state with every kind of row.
type story struct {
	t     testing.TB
	store *state.Store
	log   proposer
}

var (
	storyFailure = structs.Failure{Code: structs.CodePluginError, Message: "try later", Attempts: 2, RetryAt: 1_700_000_000_000}
	storySecrets = structs.Secrets{
		Inline: map[string]structs.Secret{"user": structs.NewSecret("admin"), "password": structs.NewSecret("correct horse")},
		Refs:   map[structs.SecretUse]structs.SecretRef{structs.SecretForStage: {Name: "stage-key"}},
	}
)

func key(id structs.VolumeID) structs.VolumeKey {
	return structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: id}
}

func (s story) do(commands ...structs.Command) {
	s.t.Helper()
	propose(s.t, s.log, commands...)
}

func (s story) volume(id structs.VolumeID) structs.VolumeRef {
	return structs.VolumeRef{Key: key(id), Generation: s.store.Snapshot().Volume(key(id)).Status.Generation}
}

func (s story) attachment(id structs.VolumeID, node int) *structs.Attachment {
	return s.store.Snapshot().Attachment(structs.AttachmentKey{Volume: key(id), Node: nodeID(node)})
}

func (s story) tell() {
	s.t.Helper()
	s.do(setUp()...)
	s.provision()
	s.mountAndUnmount()
	s.snapshots()
	s.removals()
	s.do(reserve("keeper", 0, "solo"))
	if _, err := s.log.Propose(bounded(s.t), reserve("latecomer", 1, "solo")); err == nil {
		s.t.Fatal("a second writer was admitted")
	}
	s.do(&structs.RaiseLevel{To: 1}, &structs.MarkRestored{Epoch: 1000})
	s.do(&structs.Rejoin{Node: nodeID(0), Challenge: s.store.Snapshot().Node(nodeID(0)).Node().Challenge})
}

// tellLevel2 goes on with the commands that the first release lacks.
func (s story) tellLevel2() {
	s.t.Helper()
	spare := structs.DiskSpec{ID: "spare", Volume: volumeSpec("spare", structs.SingleNodeWriter), Labels: map[string]string{"tier": "gold"}}
	s.do(&structs.RaiseLevel{To: 2})
	s.do(&structs.RegisterDisks{Disks: []structs.DiskSpec{spare}}, &structs.ReuseDisk{Disk: "spare"}, &structs.DeregisterDisk{Disk: "spare"})
	s.do(&structs.SetQuotas{Quotas: []structs.Quota{{Namespace: "team", Volumes: structs.AtMost(0), Bytes: structs.ByteLimit{Bounded: true, Max: 1 << 40}}}})
	s.do(&structs.Revoke{Revocations: []structs.Revocation{{Holder: "node/stolen"}, {Serial: "1f"}}})
	s.do(&structs.RegisterDrivers{Drivers: []structs.Driver{{Plugin: "disk", PodInfo: true}}})
	s.do(&structs.Commit{Steps: []structs.Reserve{{Release: []structs.OwnerID{"nobody"}, Volumes: []structs.VolumeSpec{volumeSpec("planned", structs.SingleNodeWriter)}}}})

	s.do(&structs.ExpireHolds{AsOf: 1})
	s.do(&structs.ReportSteps{Steps: []structs.ReportedStep{{}, {FinishDelete: &structs.FinishDelete{Volume: s.volume("made")}}}})

	sick := s.volume("made")
	s.do(&structs.ReportHealth{Reports: []structs.HealthReport{
		{Volume: sick.Key, Generation: sick.Generation, Symptoms: []structs.Symptom{{Kind: structs.ConditionDegraded, Message: "one replica"}}},
	}})

	faster := map[string]string{"iops": "9000"}
	s.do(&structs.ModifyVolume{Volume: key("made"), Parameters: faster}, &structs.FinishModify{Volume: s.volume("made"), Parameters: faster})

	group := structs.SnapshotSpec{ID: "together", Volumes: []structs.VolumeID{"made", "solo"}}
	s.do(&structs.RegisterSnapshots{Snapshots: []structs.SnapshotSpec{group}})
	s.do(&structs.FinishSnapshotGroup{
		Group:   structs.FinishSnapshot{Snapshot: s.store.Snapshot().VolumeSnapshot(group.Key()).Ref(), ExternalID: "ext-together", Ready: true},
		Members: []structs.TakenMember{{Disk: "ext-made", ExternalID: "of-made"}, {Disk: "ext-solo", ExternalID: "of-solo"}},
	})
	s.adoptAndHandBack()
	s.do(&structs.BeginSweep{
		Action: structs.MendDetach, Attachment: structs.AttachmentKey{Volume: key("running"), Node: nodeID(0)},
		CSINode: s.store.Snapshot().Node(nodeID(0)).Node().Plugins[0].CSINode, AsOf: s.store.Snapshot().Index(), NoOtherSystem: true,
	})
}

func (s story) adoptAndHandBack() {
	report, moving := reportNodes(1), reserve("moving", 0, "running")
	report.Nodes[0].ID, report.Nodes[0].Agent, report.Nodes[0].Level = "old", "agent", 2
	report.Nodes[0].Plugins[0].CSINode = "i-old"
	moving.Requests[0].Node, moving.Requests[0].Adopt = "old", true
	s.do(&structs.FenceNode{Node: nodeID(1), Reason: structs.FenceOff}, report, register(volumeSpec("running", structs.SingleNodeWriter)), moving)
	of := func() structs.OwnerClaims {
		return structs.OwnerClaims{Node: "old", Agent: "agent", Claims: []structs.ClaimRef{s.store.Snapshot().NodeView("old").Claims[0].Ref()}}
	}
	attachment := s.store.Snapshot().NodeView("old").Attachments[0]
	s.do(
		&structs.BeginAdopt{Of: of()}, &structs.FinishAttach{Attachment: attachment.Ref()},
		&structs.FinishAdopt{Of: of(), Alone: []structs.Generation{attachment.Foreign}},
		&structs.HandBack{Of: of(), Paths: []structs.MountPaths{{Target: "/pods/moving", Staging: "/staged/running"}}},
	)
	s.do(&structs.CancelAdopt{Of: of()})
}

func (s story) provision() {
	made := volumeSpec("made", structs.SingleNodeWriter)
	made.Plugin, made.ExternalID, made.Class, made.Capacity.MinBytes = "", "", "fast", 1<<30
	s.do(&structs.RegisterClass{Class: structs.Class{
		ID: "fast", Plugin: "disk", Binding: structs.BindOnFirstUse, Parameters: map[string]string{"iops": "3000", "type": "ssd"},
		Secrets: storySecrets, Mount: structs.MountOptions{FSType: "ext4", Flags: []structs.Secret{structs.NewSecret("noatime")}},
	}}, register(made))
	ref, spec := s.volume("made"), s.store.Snapshot().Volume(key("solo")).Spec
	s.do(
		&structs.FinishValidate{Volume: s.volume("solo"), Capabilities: spec.Capabilities},
		&structs.ReportRoom{Nodes: []structs.NodeID{nodeID(0)}, Room: structs.Room{Plugin: "disk", Class: "fast", Bytes: 1 << 40}},
		&structs.SelectNode{Node: nodeID(1), Volumes: []structs.VolumeKey{ref.Key}},
		&structs.BeginCreate{Volume: ref},
		&structs.FailVolume{Volume: ref, State: structs.VolumeCreating, Failure: storyFailure, NoRoomOn: nodeID(1)},
		&structs.RetrySites{Volume: ref},
		&structs.SelectNode{Node: nodeID(0), Volumes: []structs.VolumeKey{ref.Key}},
		&structs.BeginCreate{Volume: ref},
		&structs.FinishCreate{
			Volume: ref, Node: nodeID(0), ExternalID: "ext-made", Context: map[string]string{"pool": "a"},
			Topologies: []structs.Topology{{"zone": "0"}}, CapacityBytes: 1 << 30,
		},
	)
}

func (s story) mountAndUnmount() {
	db := reserve("db", 0, "made")
	db.Requests[0].Volumes[0].Root = &structs.RootAccess{UID: new(uint32(0)), GID: new(uint32(70)), Mode: new(fs.FileMode(0o750))}
	s.do(db)
	attachment := s.attachment("made", 0).Ref()
	claim := s.store.Snapshot().Claim(structs.ClaimKey{Owner: "db", Name: "data"}).Ref()
	s.do(
		&structs.BeginAttach{Attachment: attachment},
		&structs.FailAttachment{Attachment: attachment, State: structs.AttachmentAttaching, Failure: storyFailure},
		&structs.FinishAttach{Attachment: attachment, PublishContext: map[string]string{"device": "/dev/xvdb"}},
		&structs.BeginPublish{Claim: claim},
		&structs.FailClaim{Claim: claim, Failure: storyFailure},
		&structs.FinishPublish{Claim: claim},
		&structs.ExpandVolume{Volume: key("made"), Capacity: structs.CapacityRange{MinBytes: 2 << 30}},
		&structs.FinishExpand{Volume: s.volume("made"), CapacityBytes: 2 << 30, OnNodes: true},
		&structs.FinishNodeExpand{Attachment: attachment, Bytes: 2 << 30},
		&structs.Release{Owners: []structs.OwnerID{"db"}},
		&structs.FinishUnpublish{Claim: claim},
	)
	s.do(
		&structs.FinishUnstage{Attachment: attachment, Staging: s.attachment("made", 0).Staging},
		&structs.FinishDetach{Attachment: attachment, Unsure: true},
		&structs.FinishSweep{Attachment: attachment},
		reserve("swept", 1, "shared"),
	)
	swept := s.attachment("shared", 1).Ref()
	s.do(
		&structs.BeginAttach{Attachment: swept},
		&structs.ReleaseOrphans{Alive: []structs.OwnerID{"other"}, AsOf: s.store.Snapshot().Index()},
		&structs.FinishDetach{Attachment: swept, Unsure: true},
	)
}

func (s story) snapshots() {
	refs := map[structs.SnapshotID]structs.SnapshotRef{}
	for _, id := range []structs.SnapshotID{"kept", "deleted", "forgotten"} {
		s.do(&structs.CreateSnapshot{Volume: key("made"), ID: id, Parameters: map[string]string{"tier": "cold"}})
		k := structs.SnapshotKey{Namespace: structs.DefaultNamespace, ID: id}
		refs[id] = structs.SnapshotRef{Key: k, Generation: s.store.Snapshot().VolumeSnapshot(k).Generation}
		s.do(
			&structs.FailSnapshot{Snapshot: refs[id], State: structs.SnapshotCreating, Failure: storyFailure},
			&structs.FinishSnapshot{Snapshot: refs[id], ExternalID: structs.ExternalID("ext-" + id), SizeBytes: 1 << 20, Ready: true},
		)
	}
	s.do(
		&structs.DeleteSnapshot{Snapshot: refs["deleted"].Key},
		&structs.FinishSnapshotDelete{Snapshot: refs["deleted"]},
		&structs.ForgetSnapshot{Snapshot: refs["forgotten"].Key},
	)
}

func (s story) removals() {
	for _, id := range []structs.VolumeID{"deregistered", "deleted", "forgotten"} {
		s.do(register(volumeSpec(id, structs.MultiNodeMultiWriter)))
	}
	s.do(
		&structs.RegisterClass{Class: structs.Class{ID: "slow", Plugin: "disk"}},
		&structs.DeregisterClass{Class: "slow"},
		&structs.DeregisterVolume{Volume: key("deregistered")},
		&structs.DeleteVolume{Volume: key("deleted"), Destroy: true},
		&structs.FinishDelete{Volume: s.volume("deleted")},
		reserve("lost-1", 1, "forgotten"), reserve("lost-2", 2, "forgotten"),
		&structs.ForgetClaim{Claim: structs.ClaimKey{Owner: "lost-1", Name: "data"}},
		&structs.ForgetAttachment{Attachment: structs.AttachmentKey{Volume: key("forgotten"), Node: nodeID(2)}},
		&structs.ForgetVolume{Volume: key("forgotten")},
		&structs.PauseVolume{Volume: key("made"), Paused: true},
		&structs.DrainNode{Node: nodeID(2), Draining: true},
		&structs.FenceNode{Node: nodeID(2), Reason: structs.FenceOff},
		&structs.RemoveNode{Node: nodeID(2)},
	)
}

// recorder is a log that keeps its entries, with fixed IDs and times.
type recorder struct {
	fsm     *FSM
	entries []Entry
}

func (r *recorder) Propose(_ context.Context, command structs.Command) (structs.Index, error) {
	n := len(r.entries)
	data, err := Encode(structs.Proposal{
		ID: structs.RequestID(fmt.Sprint("request-", n)), Seen: r.fsm.machine.Store.Snapshot().Index(),
		Time: structs.Timestamp(1_700_000_000_000 + n), Command: command,
	})
	if err != nil {
		return 0, err
	}
	// The gaps stand for the host's own entries.
	r.entries = append(r.entries, Entry{Index: structs.Index(2*n + 1), Term: structs.Term(1 + n/16), Data: data})
	result := must(r.fsm.Apply(r.entries[n]))[0]
	return result.Index, result.Err()
}

func recordStory(t testing.TB, sequels ...func(story)) ([]Entry, *state.Snapshot) {
	store := state.NewStore()
	log := &recorder{fsm: New(store)}
	s := story{t, store, log}
	s.tell()
	for _, sequel := range sequels {
		sequel(s)
	}
	return log.entries, store.Snapshot()
}

func TestStoryUsesEveryCommand(t *testing.T) {
	entries, _ := recordStory(t, story.tellLevel2)
	unused := wire.Commands()
	for _, entry := range entries {
		delete(unused, wire.NameOf(must(wire.DecodeProposal(entry.Data)).Command))
	}
	for name := range unused {
		t.Errorf("the story lacks %s", name)
	}
}
