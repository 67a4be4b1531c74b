package scheduler_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// growthShapes are jobs whose cost must grow no faster than their size.
var growthShapes = []struct {
	name string
	// full is the size of the larger benchmark.
	full int
	run  func(t testing.TB, n int)
}{
	{"waiters-on-one-volume", 2000, func(t testing.TB, n int) {
		c := newCluster(t, nodes(3)...)
		c.register(volume("disk", structs.SingleNodeWriter))
		c.takeTurns(t, replicas("db", n, "disk"), scheduler.Options{})
	}},
	{"waiters-on-attach-limit", 1500, func(t testing.TB, n int) {
		c := newCluster(t, node("node-1", "a", 1))
		c.takeTurns(t, c.withOwnDisks(replicas("db", n)), scheduler.Options{})
	}},
	{"volume-lists-hosts", 5000, func(t testing.TB, n int) {
		reports := make([]structs.NodeReport, n)
		for i := range reports {
			reports[i] = nodeInRack(i, "a", 0)
		}
		c, spec := newCluster(t, reports...), volume("data", structs.MultiNodeMultiWriter)
		spec.Topologies = hosts(n, 1)
		c.register(spec)
		for i := range n / 10 {
			if got := c.place(replica("web", i, "data")).Node; got != nodeID(i) {
				t.Fatalf("replica %d is on %s", i, got)
			}
		}
	}},
}

// withOwnDisks adds a volume of its own to each request.
func (c *cluster) withOwnDisks(requests []structs.Request) []structs.Request {
	specs := make([]structs.VolumeSpec, len(requests))
	for i := range requests {
		specs[i] = volume(structs.VolumeID(fmt.Sprintf("own[%d]", i)), structs.SingleNodeWriter)
		requests[i].Volumes = append(requests[i].Volumes, structs.VolumeRequest{Source: "own", PerAlloc: true})
	}
	c.register(specs...)
	return requests
}

// takeTurns has requests wait for a place that one can have at a time, which must go to each in order.
func (c *cluster) takeTurns(t testing.TB, requests []structs.Request, options scheduler.Options) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	placed, done := make(chan structs.OwnerID, len(requests)), make(chan error, 1)
	placer := scheduler.NewPlacer(c.Store, announcer{c, placed})
	options.Wait = scheduler.WaitUntilFits
	go func() {
		_, err := placer.PlaceAll(ctx, requests, options)
		done <- err
	}()
	for _, request := range requests {
		if owner := <-placed; owner != request.Owner.ID {
			t.Fatalf("%s is placed, want %s", owner, request.Owner.ID)
		}
		c.release(request.Owner.ID)
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

// announcer is a log that tells whom it has reserved a place for.
type announcer struct {
	*cluster
	placed chan<- structs.OwnerID
}

func (a announcer) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	index, err := a.cluster.Propose(ctx, command)
	if reserve, ok := command.(*structs.Reserve); ok && err == nil {
		for _, request := range reserve.Requests {
			a.placed <- request.Owner.ID
		}
	}
	return index, err
}

func BenchmarkGrowth(b *testing.B) {
	for _, shape := range growthShapes {
		for _, n := range []int{shape.full / 10, shape.full} {
			b.Run(fmt.Sprintf("%s/n=%d", shape.name, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					shape.run(b, n)
				}
			})
		}
	}
}

// growsLinearly counts allocations, which unlike time don't depend on the machine's load.
func growsLinearly(t *testing.T, run func(t testing.TB, n int)) {
	const n, factor = 50, 8
	allocations := func(n int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run(t, n)
		runtime.ReadMemStats(&after)
		return after.Mallocs - before.Mallocs
	}
	if small, large := allocations(n), allocations(factor*n); large > 2*factor*small {
		t.Errorf("%d allocations for %d, and %d for %d", small, n, large, factor*n)
	}
}

func TestWorkGrowsNoFasterThanTheJob(t *testing.T) {
	for _, shape := range growthShapes {
		t.Run(shape.name, func(t *testing.T) { growsLinearly(t, shape.run) })
	}
	t.Run("waiters with a filter and disks of their own on one volume", func(t *testing.T) {
		growsLinearly(t, func(t testing.TB, n int) {
			c := newCluster(t, nodes(3)...)
			c.register(volume("disk", structs.SingleNodeMultiWriter), volume("lock", structs.SingleNodeWriter))
			filter := func(_ *structs.Request, node *structs.NodeFacts) bool { return node.Node().ID != nodeID(0) }
			c.takeTurns(t, c.withOwnDisks(replicas("db", n, "disk", "lock")), scheduler.Options{Filter: filter})
		})
	})
}
