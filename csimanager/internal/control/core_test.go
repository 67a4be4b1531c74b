package control

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func TestGateRefusesOlderTermsAndLateCalls(t *testing.T) {
	var gate Gate
	for i, c := range []struct {
		call Call
		want error
	}{
		{Call{Op: OpAnnounce, Term: 5, Deadline: 11}, nil},
		{Call{Op: OpAttach, Term: 5, Deadline: 11}, nil},
		{Call{Op: OpAttach, Term: 5, Deadline: 10}, structs.ErrExpired},
		{Call{Op: OpDetach, Term: 4, Deadline: 11}, structs.ErrNotLeader},
		{Call{Op: OpList, Deadline: 11}, nil},
		{Call{Op: OpDetach, Term: 4, Deadline: 11}, structs.ErrNotLeader},
		{Call{Op: OpAttach, Epoch: 1, Term: 1, Deadline: 11}, nil},
		{Call{Op: OpAttach, Term: 9, Deadline: 11}, structs.ErrNotLeader},
	} {
		if got := gate.Admit(&c.call, time.UnixMilli(10)); !errors.Is(got, c.want) {
			t.Errorf("call %d: got %v, want %v", i, got, c.want)
		}
	}
}

func TestEachControllersGateIsToldTheTermUntilItHasHeard(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), healthy("b", allFeatures), worker("c"))
	r.pass(time.Second)
	r.wantOpen(OpAnnounce, OpAnnounce)
	r.answer(OpAnnounce, ended(Done))
	r.answer(OpAnnounce, ended(Unknown))
	r.pass(time.Minute)
	if via := r.answer(OpAnnounce, ended(Done)).Via; via != "b" {
		t.Errorf("the repeat went to %s", via)
	}
	r.pass(time.Hour)
	r.wantOpen()
}

func TestRoomIsAskedOncePerTopologyAndStoredOnlyWhenItChanges(t *testing.T) {
	r := newRig(t, Config{})
	in := func(zone string, features structs.Features) structs.PluginReport {
		return structs.PluginReport{Healthy: true, Features: features, Topology: structs.Topology{"zone": zone}}
	}
	r.do(report("a", in("1", allFeatures|structs.FeatureCapacity)), report("b", in("2", 0)), report("c", in("1", 0)),
		&structs.RegisterClass{Class: structs.Class{ID: "late", Plugin: "disk", Binding: structs.BindOnFirstUse}},
		&structs.RegisterClass{Class: structs.Class{ID: "immediate", Plugin: "disk"}})
	var indexes []structs.Index
	for range 2 {
		r.pass(time.Minute)
		r.wantOpen(OpCapacity, OpCapacity)
		r.answer(OpCapacity, Reply{Outcome: Done, Bytes: 1, Available: 1})
		r.answer(OpCapacity, Reply{Outcome: Done, Bytes: 2, Available: 2})
		indexes = append(indexes, r.store.Snapshot().Index())
	}
	for node, want := range map[structs.NodeID]int64{"a": 1, "b": 2, "c": 1} {
		if got := r.store.Snapshot().Node(node).Node().Room; !slices.Equal(got, []structs.Room{{Plugin: "disk", Class: "late", Bytes: want}}) {
			t.Errorf("node %s has the room %v", node, got)
		}
	}
	if indexes[0] != indexes[1] {
		t.Error("unchanged room was written to the log")
	}
}

func TestLargestVolumeAndFreeSpaceAreToldApart(t *testing.T) {
	for _, c := range []struct{ largest, available, bytes, total int64 }{
		{10, 10, 10, 0}, {10, 50, 10, 50}, {50, 10, 10, 0}, {10, 0, 10, math.MaxInt64}, {0, 50, 0, 0},
	} {
		if bytes, total := roomOf(Reply{Bytes: c.largest, Available: c.available}); bytes != c.bytes || total != c.total {
			t.Errorf("%+v: got %d and %d", c, bytes, total)
		}
	}
}

// A thin pool reports the same figure after a creation.
func TestReservationEndsWithTheFirstQuestionAfterTheCreation(t *testing.T) {
	r := newRig(t, Config{})
	key, free := structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: "data"}, Reply{Outcome: Done, Bytes: 100, Available: 100}
	r.do(healthy("a", allFeatures|structs.FeatureCapacity), &structs.RegisterClass{Class: structs.Class{ID: "late", Plugin: "disk", Binding: structs.BindOnFirstUse}})
	r.pass(time.Minute)
	r.answer(OpCapacity, free)
	r.pass(time.Minute)
	r.wantOpen(OpCapacity)
	r.do(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
		ID: key.ID, Class: "late", Capacity: structs.CapacityRange{MinBytes: 40},
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	}}}, &structs.SelectNode{Node: "a", Volumes: []structs.VolumeKey{key}})
	r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "made"})
	for _, want := range []int64{40, 0} {
		r.answer(OpCapacity, free)
		if _, reserved := structs.Internal(private.Access{}).Reservation(r.store.Snapshot().Volume(key)); reserved != want {
			t.Fatalf("%d bytes are reserved, want %d", reserved, want)
		}
		r.pass(time.Minute)
	}
}

func TestEqualInputsGiveEqualActions(t *testing.T) {
	history := func() (calls []string) {
		r, random := newRig(t, Config{Seed: 7}), rand.New(rand.NewPCG(1, 2))
		r.do(healthy("0", allFeatures), healthy("1", allFeatures), healthy("2", allFeatures))
		r.ready("0", "1", "2", "3")
		for range 500 {
			id, node := structs.VolumeID(fmt.Sprint(random.IntN(4))), structs.NodeID(fmt.Sprint(random.IntN(3)))
			_ = r.apply([]structs.Command{reserve(id, node), release(id, node)}[random.IntN(2)]) // Some are refused.
			r.step()
			if r.pass(10 * time.Second); len(r.open) > 0 {
				action := r.answer(r.open[0].Call.Op, ended([]Outcome{Done, Done, Retry, Unknown}[random.IntN(4)]))
				calls = append(calls, fmt.Sprint(action.ID, action.Via, *action.Call, r.wake))
			}
		}
		return calls
	}
	if first := history(); len(first) < 200 || !slices.Equal(first, history()) {
		t.Errorf("a history of %d calls didn't repeat", len(first))
	}
}

// BenchmarkStep is a step that can start nothing, beside settled attachments and ones
// that wait for their node.
func BenchmarkStep(b *testing.B) {
	for _, size := range [][2]int{{0, 100}, {10000, 100}, {0, 10000}} {
		b.Run(fmt.Sprintf("settled=%d/waiting=%d", size[0], size[1]), func(b *testing.B) {
			r := newRig(b, Config{})
			r.do(healthy("a", allFeatures))
			for i := range size[0] + size[1] {
				v := spec(structs.VolumeID(fmt.Sprint(i)))
				v.ExternalID = structs.ExternalID(v.ID)
				err := errors.Join(r.apply(register(v)), r.apply(reserve(v.ID, "a")),
					r.apply(&structs.FinishValidate{Volume: r.volume(v.ID).Ref(), Capabilities: v.Capabilities}))
				if ref := r.attachment(v.ID, "a").Ref(); i < size[0] {
					err = errors.Join(err, r.apply(&structs.BeginAttach{Attachment: ref}), r.apply(&structs.FinishAttach{Attachment: ref}))
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			r.step()
			r.wantOpen(OpAttach)
			b.ReportAllocs()
			for b.Loop() {
				r.stepOnce()
			}
		})
	}
}
