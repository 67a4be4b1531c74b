package control

import (
	"slices"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// fenceRig has four nodes that each hold a claim, and fences a node after a minute.
type fenceRig struct {
	*rig
	// silentSince holds the nodes that aren't heard. All others are heard all the time.
	silentSince map[structs.NodeID]time.Time
}

func newFenceRig(t *testing.T) *fenceRig {
	r := &fenceRig{silentSince: map[structs.NodeID]time.Time{}}
	r.rig = newRig(t, Config{FenceAfter: time.Minute, LastHeard: func(node structs.NodeID) time.Time {
		if since, silent := r.silentSince[node]; silent {
			return since
		}
		return r.now
	}})
	r.do(healthy("a", allFeatures), worker("b"), worker("c"), worker("d"))
	r.ready("x")
	r.do(reserve("x", "a"), reserve("x", "b"), reserve("x", "c"), reserve("x", "d"))
	return r
}

func (r *fenceRig) wantFenced(want ...structs.NodeID) {
	r.t.Helper()
	var got []structs.NodeID
	for facts := range r.store.Snapshot().Nodes() {
		if node := facts.Node(); node.Fence != "" {
			got = append(got, node.ID)
		}
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the fenced nodes are %v, want %v", got, want)
	}
}

func TestLeadersOwnPauseIsNotANodesSilence(t *testing.T) {
	r := newFenceRig(t)
	r.silentSince["d"] = r.now
	r.now = r.now.Add(10 * time.Minute) // No step runs in this time.
	r.step()
	r.pass(59 * time.Second)
	r.wantFenced()
	r.pass(time.Second)
	r.wantFenced("d")
}

func TestTimedFencesStopWhileHalfOfTheNodesAreSilent(t *testing.T) {
	r := newFenceRig(t)
	r.silentSince["c"] = r.now
	r.pass(10 * time.Second)
	r.silentSince["d"] = r.now
	r.pass(time.Hour)
	r.wantFenced()
	if got := r.core.Outage(); got != (Outage{Silent: 2, Nodes: 4}) {
		t.Errorf("the outage is %+v", got)
	}

	// The node that stays silent gets the whole time again once the other is back.
	delete(r.silentSince, "c")
	r.pass(59 * time.Second)
	r.wantFenced()
	if got := r.core.Outage(); got != (Outage{}) {
		t.Errorf("the outage goes on as %+v", got)
	}
	r.pass(10 * time.Second)
	r.wantFenced("d")
}

func TestIdleNodesStillCountInAnOutageThatOutlastsAPause(t *testing.T) {
	r := newFenceRig(t)
	r.do(release("x", "b"), release("x", "c"), release("x", "d"))
	for len(r.open) > 0 {
		r.answer(r.open[0].Call.Op, ended(Done))
	}
	for _, node := range []structs.NodeID{"a", "b", "c", "d"} {
		r.silentSince[node] = r.now
	}
	r.now = r.now.Add(10 * time.Minute) // No step runs in this time.
	r.step()
	r.pass(time.Hour)
	r.wantFenced()
}
