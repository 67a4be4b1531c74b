package jobs

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

var editSeeds = flag.Uint64("edit-seeds", 60, "how many histories of edited files to try")

// Each history applies random edits of files, some at a time and in any order, between which
// an operator deletes volumes and reuses disks. One in three begins at level 1.
func TestNoEditOfFilesMovesAVolumeOrDeletesARetainedDisk(t *testing.T) {
	seen := map[string]int{}
	for seed := range *editSeeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			h := newHistory(t, seed, seen)
			for range 25 {
				if files := h.nextCall(); h.apply(files) && h.IntN(3) == 0 && h.store.Snapshot().Level() > 1 && !h.apply(files) {
					t.Fatal("files that have just been applied are refused")
				}
				h.operate()
			}
		})
	}
	t.Log(seen)
	// A run of a few seeds needn't meet everything.
	if t.Failed() || seen["histories"] < 60 {
		return
	}
	for _, event := range []string{"bound", "created", "refused", "deleted", "kept by its class", "kept by its PersistentVolume", "reused", "upgraded"} {
		if seen[event] == 0 {
			t.Errorf("no history has the event %q", event)
		}
	}
}

// history is a state, and what its user has been led to expect of it.
type history struct {
	*testing.T
	*manifests
	store *state.Store
	seen  map[string]int

	// diskOf holds the first disk of each volume that the user hasn't deleted since.
	diskOf map[structs.VolumeKey]structs.ExternalID
	// keptBy says what has asked to retain each disk that was created.
	keptBy map[structs.ExternalID]string
	// dataOf names the deleted volume whose data is on a stored disk.
	dataOf map[structs.DiskID]structs.VolumeKey
}

var zoneNodes = []structs.NodeID{"x", "z"}

func newHistory(t *testing.T, seed uint64, seen map[string]int) *history {
	h := &history{
		T: t, manifests: newManifests(rand.New(rand.NewPCG(seed, 0))), store: state.NewStore(), seen: seen,
		diskOf: map[structs.VolumeKey]structs.ExternalID{}, keptBy: map[structs.ExternalID]string{}, dataOf: map[structs.DiskID]structs.VolumeKey{},
	}
	seen["histories"]++
	if seed%3 == 0 {
		// A state takes the level of its first entry.
		first := structs.Proposal{Command: &structs.RegisterClass{Class: structs.Class{ID: "old", Plugin: "disk"}}}
		h.store.Apply(state.Entry{Index: 1, Proposal: first})
		if level := h.store.Snapshot().Level(); level != 1 {
			t.Fatalf("the state is at level %d, want 1", level)
		}
	}
	for _, id := range zoneNodes {
		plugin := structs.PluginReport{
			ID: "disk", Healthy: true, Topology: structs.Topology{"zone": string(id)},
			Features: structs.FeatureController | structs.FeatureCreate | structs.FeatureAttach,
		}
		h.must(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: id, Plugins: []structs.PluginReport{plugin}}}})
	}
	return h
}

// apply does what `volclaim place` does on a cluster, and reports whether the files were accepted.
func (h *history) apply(files []spec.File) bool {
	for _, f := range files {
		h.Logf("--- %s\n%s", f.Name, f.Data)
	}
	s := h.store.Snapshot()
	bundle, err := spec.Parse(files, spec.Options{State: s})
	if err != nil && s.Level() > 1 {
		h.Fatal(err)
	}
	var sub *submission
	if err == nil {
		sub, err = newSubmission(bundle, zoneNodes, s)
	}
	if err != nil {
		h.Log("refused:", err)
		h.seen["refused"]++
		return false
	}
	for _, command := range sub.registrations {
		h.must(command)
	}
	for _, f := range files {
		// At level 1, a PersistentVolume that no claim is bound to is left out with a warning.
		id := structs.ExternalID(f.Name)
		taken := s.Level() > 1 || slices.ContainsFunc(bundle.Volumes, func(v structs.VolumeSpec) bool { return v.ExternalID == id })
		if _, created := h.keptBy[id]; created && taken {
			if h.keptBy[id] = ""; h.files[f.Name].values[0] == "Retain" {
				h.keptBy[id] = "its PersistentVolume"
			}
		}
	}
	// The second round places those whose disks the first has had created.
	for range 2 {
		h.serve()
		// A template conflicts if the disk that is reserved for it is another volume's under a second name.
		_, err := scheduler.NewPlacer(h.store, h.store).PlaceAll(h.Context(), sub.requests, scheduler.Options{})
		if err != nil && !strings.Contains(err.Error(), "is the same disk as") {
			h.Fatal(err)
		}
		h.check()
	}
	return true
}

// serve commits what a controller would once its plugin had created and deleted disks.
func (h *history) serve() {
	for v := range h.store.Snapshot().UnsettledVolumes() {
		switch id := v.Status.ExternalID; {
		case h.store.Snapshot().Creatable(v):
			if v.Spec.Match != nil && len(v.Spec.Match.Selector) > 0 {
				h.Fatalf("volume %s has a selector, and gets a new disk", v.Key())
			}
			id = structs.ExternalID(fmt.Sprint("made-", len(h.keptBy)))
			h.must(&structs.BeginCreate{Volume: v.Ref()})
			h.must(&structs.FinishCreate{Volume: v.Ref(), Node: v.Status.Node, ExternalID: id, CapacityBytes: v.Spec.Capacity.MinBytes})
			if h.keptBy[id] = ""; v.Status.Class.Reclaim == structs.ReclaimRetain {
				h.keptBy[id] = "its class"
			}
			h.describe(h.store.Snapshot().Volume(v.Key()))
			h.seen["created"]++
		case v.Status.State == structs.VolumeDeleting:
			if keeper, created := h.keptBy[id]; !created || keeper != "" {
				h.Fatalf("disk %s is deleted, although it is retained by %q or wasn't created here", id, keeper)
			}
			h.must(&structs.FinishDelete{Volume: v.Ref()})
			delete(h.files, string(id))
			h.seen["deleted"]++
		}
	}
}

// operate does some of what an operator does between calls.
func (h *history) operate() {
	s := h.store.Snapshot()
	if s.Level() == 1 && h.IntN(8) == 0 {
		h.must(&structs.RaiseLevel{To: structs.NewestLevel()})
		h.seen["upgraded"]++
	}
	// An unclaimed volume is the easiest to move.
	for a := range s.Allocations() {
		if h.IntN(3) > 0 {
			h.must(&structs.Release{Owners: []structs.OwnerID{a.Owner.ID}})
		}
	}
	for v := range s.Volumes() {
		if h.IntN(10) == 0 && !v.Status.Unnamed {
			h.deleteVolume(v)
		}
	}
	for d := range h.store.Snapshot().Disks() {
		if id := d.Spec.ID; h.store.Snapshot().Disk(id).State == structs.DiskReleased && h.IntN(5) == 0 {
			delete(h.dataOf, id)
			if h.try([]structs.Command{&structs.ReuseDisk{Disk: id}, &structs.DeregisterDisk{Disk: id}}[h.IntN(2)], structs.ErrConflict) {
				h.seen["reused"]++
			}
			h.check()
		}
	}
}

func (h *history) deleteVolume(v *structs.Volume) {
	h.Log("deleting", v.Key())
	if !h.try(&structs.DeleteVolume{Volume: v.Key()}, structs.ErrInUse) {
		return
	}
	if keeper := h.keptBy[h.diskOf[v.Key()]]; keeper != "" {
		h.seen["kept by "+keeper]++
	}
	if delete(h.diskOf, v.Key()); v.Status.Disk != "" {
		h.dataOf[v.Status.Disk] = v.Key()
	}
	h.serve()
	h.check()
}

// try reports whether a command was committed, and allows it one kind of refusal.
func (h *history) try(command structs.Command, refusal error) bool {
	h.Helper()
	_, err := h.store.Propose(h.Context(), command)
	if err != nil && !errors.Is(err, refusal) {
		h.Fatalf("%T: %v", command, err)
	}
	return err == nil
}

func (h *history) must(command structs.Command) {
	h.Helper()
	h.try(command, nil)
	h.check()
}

// check runs after each commit, since a node may act on any state.
func (h *history) check() {
	s := h.store.Snapshot()
	for key, id := range h.diskOf {
		if v := s.Volume(key); v == nil || v.Status.ExternalID != id {
			h.Fatalf("volume %s had disk %s, and is now %+v", key, id, v)
		}
	}
	for v := range s.Volumes() {
		if _, known := h.diskOf[v.Key()]; known || v.Status.State != structs.VolumeReady || v.Status.Unnamed {
			continue
		}
		if former, ok := h.dataOf[v.Status.Disk]; ok && former != v.Key() {
			h.Fatalf("volume %s gets disk %s, with the data of volume %s", v.Key(), v.Status.Disk, former)
		}
		if h.diskOf[v.Key()] = v.Status.ExternalID; v.Status.Disk != "" {
			h.seen["bound"]++
		}
	}
}
