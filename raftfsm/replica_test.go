package raftfsm

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// history is a log, with what one replica made of it an entry at a time.
type history struct {
	entries []Entry
	results []structs.Result
	final   []byte
}

// drawHistory follows the story for a while, and then mixes its commands, by now
// out of place, with steps that fit the state and with retries.
func drawHistory(t *rapid.T, story []Entry) (h history) {
	store := state.NewStore()
	fsm := New(store)
	add := func(data []byte) {
		n := len(h.entries)
		entry := Entry{Index: store.Snapshot().Index() + structs.Index(rapid.IntRange(1, 3).Draw(t, "gap")), Term: structs.Term(1 + n/16), Data: data}
		results, err := fsm.Apply(entry)
		check(t, err)
		h.entries, h.results = append(h.entries, entry), append(h.results, results[0])
	}
	for _, entry := range story[:rapid.IntRange(2, len(story)).Draw(t, "story")] {
		add(entry.Data)
	}
	for i := range rapid.IntRange(0, 60).Draw(t, "steps") {
		proposal := structs.Proposal{ID: structs.RequestID(fmt.Sprint("step-", i)), Time: structs.Timestamp(i)}
		switch rapid.IntRange(0, 5).Draw(t, "kind") {
		case 0:
			proposal = must(wire.DecodeProposal(rapid.SampledFrom(h.entries).Draw(t, "retry").Data))
		case 1:
			proposal.Command = must(wire.DecodeProposal(rapid.SampledFrom(story).Draw(t, "again").Data)).Command
		default:
			proposal.Command = rapid.SampledFrom(nextSteps(t, store.Snapshot())).Draw(t, "step")
		}
		add(must(Encode(proposal)))
	}
	check(t, store.Snapshot().CheckInvariants())
	h.final = bytesOf(store.Snapshot())
	return h
}

func nextSteps(t *rapid.T, s *state.Snapshot) []structs.Command {
	requests := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) structs.Request {
		return request(rapid.StringMatching("[a-f]").Draw(t, "owner"), rapid.IntRange(0, 2).Draw(t, "node"),
			rapid.SampledFrom([]structs.VolumeID{"solo", "shared", "made"}).Draw(t, "volume"))
	}), 1, 3)
	steps := []structs.Command{&structs.Reserve{Requests: requests.Draw(t, "requests")}}
	for c := range s.Claims() {
		steps = append(steps, steps[0], &structs.BeginPublish{Claim: c.Ref()}, &structs.FinishPublish{Claim: c.Ref()},
			&structs.Release{Owners: []structs.OwnerID{c.Owner}}, &structs.FinishUnpublish{Claim: c.Ref()})
	}
	for a := range s.Attachments() {
		steps = append(steps, &structs.BeginAttach{Attachment: a.Ref()}, &structs.FinishAttach{Attachment: a.Ref()},
			&structs.FinishUnstage{Attachment: a.Ref(), Staging: a.Staging}, &structs.FinishDetach{Attachment: a.Ref()})
	}
	return steps
}

// applyInBatches cuts the entries anywhere.
func applyInBatches(t *rapid.T, fsm *FSM, entries []Entry) (results []structs.Result) {
	for len(entries) > 0 {
		n := rapid.IntRange(1, len(entries)).Draw(t, "batch")
		batch, err := fsm.Apply(entries[:n]...)
		check(t, err)
		results, entries = append(results, batch...), entries[n:]
	}
	return results
}

func (h history) requireSame(t *rapid.T, store *state.Store, results []structs.Result) {
	if diff := cmp.Diff(h.results, results); diff != "" {
		t.Fatalf("the results differ (-want +got):\n%s", diff)
	}
	if got := bytesOf(store.Snapshot()); !bytes.Equal(got, h.final) {
		want := must(ReadSnapshot(bytes.NewReader(h.final)))
		t.Fatalf("the snapshots differ (-want +got):\n%s", cmp.Diff(slices.Collect(want.Rows()), slices.Collect(store.Snapshot().Rows())))
	}
	check(t, store.Snapshot().CheckInvariants())
}

func TestReplicasAreByteIdenticalHoweverTheLogIsCut(t *testing.T) {
	story, _ := recordStory(t)
	rapid.Check(t, func(t *rapid.T) {
		h, store := drawHistory(t, story), state.NewStore()
		h.requireSame(t, store, applyInBatches(t, New(store), h.entries))
	})
}

func TestSnapshotAndRestoreAtAnyPointEqualReplay(t *testing.T) {
	story, _ := recordStory(t)
	rapid.Check(t, func(t *rapid.T) {
		h := drawHistory(t, story)
		cut := rapid.IntRange(0, len(h.entries)).Draw(t, "cut")
		first := New(state.NewStore())
		results := applyInBatches(t, first, h.entries[:cut])

		// The second replica has a state of its own, which must leave no trace.
		store := state.NewStore()
		second := New(store)
		must(second.Apply(h.entries[:rapid.IntRange(0, len(h.entries)).Draw(t, "own")]...))
		check(t, second.Restore(bytes.NewReader(bytesOf(must(first.Snapshot())))))
		h.requireSame(t, store, append(results, applyInBatches(t, second, h.entries[cut:])...))
	})
}
