package hostbench

import (
	"fmt"
	"math"
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// growingGroup is a job on a share in zone a. It begins with a replica on each node that it
// may use, so the right choice is known: each of those nodes in turn.
type growingGroup struct {
	store    *state.Store
	placer   *scheduler.Placer
	usable   []structs.NodeID
	replicas int
	// room is the host's own view of its nodes, such as their free memory.
	room map[structs.NodeID]int
}

// newGrowingGroup gives room to one node in every so many.
func newGrowingGroup(b *testing.B, nodes, every int, first ...structs.Command) *growingGroup {
	store := storeAt(fleetOf(b, nodes).withDisks)
	g := &growingGroup{store: store, placer: scheduler.NewPlacer(store, store), room: map[structs.NodeID]int{}}
	reserve := &structs.Reserve{}
	for i := 0; i < nodes; i += every {
		node := nodeAt(i)
		g.usable, g.room[node] = append(g.usable, node), math.MaxInt32
		reserve.Requests = append(reserve.Requests, writer("web", g.replicas, zoneAShares.at(0), node))
		g.replicas++
	}
	feed(b, store, append(first, reserve)...)
	return g
}

func (g *growingGroup) next() structs.Request {
	return writer("web", g.replicas, zoneAShares.at(0), "")
}

func (g *growingGroup) place(b *testing.B, request structs.Request, options scheduler.Options) {
	placement, err := g.placer.Place(b.Context(), request, options)
	noError(b, err)
	if want := g.usable[g.replicas%len(g.usable)]; placement.Node != want {
		b.Fatalf("replica %d is on %s, want %s", g.replicas, placement.Node, want)
	}
	g.room[placement.Node]--
	g.replicas++
}

// roomiest is a host's own choice among the nodes that fit.
func (g *growingGroup) roomiest(b *testing.B, request structs.Request) (best structs.NodeID) {
	snapshot, most := g.store.Snapshot(), 0
	prepared := prepareOn(b, snapshot, request)
	for node := range snapshot.Nodes() {
		if !prepared.Check(node).Fits() {
			continue
		}
		if id := node.Node().ID; g.room[id] > most {
			best, most = id, g.room[id]
		}
	}
	return best
}

func forEachFleet(b *testing.B, prefix string, run func(b *testing.B, nodes int)) {
	for _, nodes := range []int{smallFleet, largeFleet} {
		b.Run(fmt.Sprint(prefix, "nodes=", nodes), func(b *testing.B) { run(b, nodes) })
	}
}

// BenchmarkPlace chooses a node for one more replica, and reserves its claim.
func BenchmarkPlace(b *testing.B) {
	collectSeldom(b)
	forEachFleet(b, "zone/", func(b *testing.B, nodes int) {
		g := newGrowingGroup(b, nodes, 2)
		timeWarm(b, func() { g.place(b, g.next(), scheduler.Options{}) })
	})
	forEachFleet(b, "host-segment/", func(b *testing.B, nodes int) {
		g := newGrowingGroup(b, nodes, 2, reportNodes(nodes, inZoneAndHost))
		timeWarm(b, func() { g.place(b, g.next(), scheduler.Options{}) })
	})
	forEachFleet(b, "filter/", func(b *testing.B, nodes int) {
		g := newGrowingGroup(b, nodes, 10)
		hasRoom := func(_ *structs.Request, node *structs.NodeFacts) bool { return g.room[node.Node().ID] > 0 }
		timeWarm(b, func() { g.place(b, g.next(), scheduler.Options{Filter: hasRoom}) })
	})
	// The host scores the nodes in a loop of its own. BenchmarkScore leaves that to the placer.
	forEachFleet(b, "score/", func(b *testing.B, nodes int) {
		g := newGrowingGroup(b, nodes, 2)
		timeWarm(b, func() {
			request := g.next()
			request.Node = g.roomiest(b, request)
			g.place(b, request, scheduler.Options{})
		})
	})
}
