package scheduler_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/hashicorp/go-memdb"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// BenchmarkMemdbLookup is the yardstick for the others.
func BenchmarkMemdbLookup(b *testing.B) {
	type row struct{ ID string }
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{"node": {
		Name: "node", Indexes: map[string]*memdb.IndexSchema{"id": {Name: "id", Unique: true, Indexer: &memdb.StringFieldIndex{Field: "ID"}}},
	}}})
	if err != nil {
		b.Fatal(err)
	}
	ids, tx := make([]string, 10_000), db.Txn(true)
	for i := range ids {
		ids[i] = string(nodeID(i))
		if err := tx.Insert("node", &row{ids[i]}); err != nil {
			b.Fatal(err)
		}
	}
	tx.Commit()
	tx = db.Txn(false)
	for i := 0; b.Loop(); i++ {
		if found, err := tx.First("node", "id", ids[i%len(ids)]); found == nil {
			b.Fatal(err)
		}
	}
}

const otherVolumes = 10

// busyCluster has a volume "shared" in zone a, and on each node an allocation with
// ten disks of its own.
func busyCluster(b *testing.B, count int, report func(i int) structs.NodeReport) *cluster {
	c := newCluster(b)
	shared := volume("shared", structs.MultiNodeMultiWriter)
	shared.Topologies = []structs.Topology{{"zone": "a"}}
	c.register(shared)
	const perCommand = 100
	for from := 0; from < count; from += perCommand {
		var usable, actual []structs.NodeReport
		var specs []structs.VolumeSpec
		var requests []structs.Request
		for i := from; i < from+perCommand; i++ {
			var sources []structs.VolumeID
			for j := range otherVolumes {
				sources = append(sources, structs.VolumeID(fmt.Sprintf("disk-%d-%d", i, j)))
				specs = append(specs, volume(sources[j], structs.SingleNodeWriter))
			}
			usable, actual = append(usable, node(nodeID(i), "a", 0)), append(actual, report(i))
			requests = append(requests, on(nodeID(i), replica(fmt.Sprint("other-", i/10), i%10, sources...)))
		}
		c.report(usable...)
		c.register(specs...)
		c.do(&structs.Reserve{Requests: requests})
		c.report(actual...)
	}
	return c
}

func BenchmarkFeasible(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("nodes=", count), func(b *testing.B) {
			// A quarter of the nodes is in the wrong zone, and a quarter at its limit.
			c := busyCluster(b, count, func(i int) structs.NodeReport {
				return node(nodeID(i), []string{"a", "b", "a", "a"}[i%4], []int{25, 25, 25, otherVolumes}[i%4])
			})
			for _, claims := range []int{0, 10_000} {
				c.placeAll(replicas("holder", claims, "shared"), scheduler.Options{})
				b.Run(fmt.Sprint("claims=", claims), func(b *testing.B) { benchmarkFeasible(b, c, count) })
			}
		})
	}
}

func benchmarkFeasible(b *testing.B, c *cluster, count int) {
	request := replica("web", 0, "shared")
	b.ReportAllocs()
	for b.Loop() {
		plan := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{})
		prepared, err := plan.Prepare(request)
		if err != nil {
			b.Fatal(err)
		}
		fitting := 0
		for node := range plan.Snapshot().Nodes() {
			if prepared.Check(node).Fits() {
				fitting++
			}
		}
		if fitting != count/2 {
			b.Fatalf("%d of %d nodes fit", fitting, count)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/node")
}

// BenchmarkPlace grows one group on a shared volume, one call at a time. The group
// has a replica on each node that fits, and the others are less loaded, so neither
// the first free node nor the least loaded is the answer.
func BenchmarkPlace(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprintf("nodes=%d", count), func(b *testing.B) {
			c := busyCluster(b, count, func(i int) structs.NodeReport {
				report := node(nodeID(i), "a", 25)
				switch plugin := &report.Plugins[0]; i % 10 {
				case 0, 1, 2, 3:
					plugin.Topology = structs.Topology{"zone": []string{"b", "c"}[i%2]}
				case 4, 5, 6, 7:
					plugin.MaxVolumes = otherVolumes
				case 8:
					plugin.Healthy = false
				}
				report.Plugins[0].Topology["host"] = string(report.ID)
				return report
			})
			fitting := count / 10
			c.placeAll(replicas("web", fitting, "shared"), scheduler.Options{})
			runtime.GC()
			b.ReportAllocs()
			for i := fitting; b.Loop(); i++ {
				// The model's rule takes the nodes that fit in turn.
				if got, want := c.place(replica("web", i, "shared")).Node, nodeID(i%fitting*10+9); got != want {
					b.Fatalf("replica %d is on %s, want %s", i, got, want)
				}
			}
		})
	}
}

// BenchmarkPlaceAll is a large job file: ten allocations for each node.
func BenchmarkPlaceAll(b *testing.B) {
	perAlloc := func(r structs.Request) structs.Request {
		template := volume("", structs.SingleNodeWriter)
		template.ExternalID = ""
		r.Volumes = append(r.Volumes, structs.VolumeRequest{Source: structs.VolumeID(r.Owner.Job), PerAlloc: true, Template: &template})
		return r
	}
	for _, load := range []struct {
		name    string
		limit   int
		request func(i int) structs.Request
	}{
		{"one-group", 0, func(i int) structs.Request { return replica("web", i, "shared") }},
		{"many-groups", 0, func(i int) structs.Request { return replica(fmt.Sprint("job-", i/10), i%10, "shared") }},
		{"per-alloc", 0, func(i int) structs.Request { return perAlloc(replica("db", i)) }},
		{"no-slot", 0, func(i int) structs.Request { return replica("db", i, "single") }},
		{"no-volume", 0, func(i int) structs.Request { return replica(fmt.Sprint("job-", i), 0, "absent") }},
		{"over-limit", 3, func(i int) structs.Request { return perAlloc(replica(fmt.Sprint("job-", i/10), i%10, "shared")) }},
		{"mixed", 0, func(i int) structs.Request {
			return replica(fmt.Sprint("job-", i), 0, []structs.VolumeID{"shared", "far", "one-node", "single"}[i%4])
		}},
	} {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/nodes=%d", load.name, count), func(b *testing.B) {
				reports, requests := make([]structs.NodeReport, count), make([]structs.Request, 10*count)
				for i := range reports {
					reports[i] = node(nodeID(i), "a", load.limit)
				}
				for i := range requests {
					requests[i] = load.request(i)
				}
				far := volume("far", structs.MultiNodeMultiWriter)
				far.Topologies = []structs.Topology{{"zone": "z"}}
				b.ReportAllocs()
				for b.Loop() {
					c := newCluster(b, reports...)
					c.register(volume("shared", structs.MultiNodeMultiWriter), volume("single", structs.SingleNodeWriter),
						volume("one-node", structs.SingleNodeMultiWriter), far)
					c.placeAll(requests, scheduler.Options{Early: true})
				}
			})
		}
	}
}

// BenchmarkWake frees a slot, and is done when the first waiter has it. The one that
// let go joins the end of the line, so ten wait on that volume throughout.
func BenchmarkWake(b *testing.B) {
	const inLine = 10
	for _, waiters := range []int{100, 10_000} {
		b.Run(fmt.Sprintf("waiters=%d", waiters), func(b *testing.B) {
			c := newCluster(b, nodes(100)...)
			for i := range waiters / inLine {
				c.register(volume(structs.VolumeID(fmt.Sprint("disk-", i)), structs.SingleNodeWriter))
				c.place(replica("holder", i, structs.VolumeID(fmt.Sprint("disk-", i))))
			}
			ctx, cancel := context.WithCancel(b.Context())
			var calls sync.WaitGroup
			defer calls.Wait()
			defer cancel()
			placed := make(chan structs.OwnerID)
			wait := func(request structs.Request, filter scheduler.Filter) {
				calls.Go(func() {
					if placement, err := c.Place(ctx, request, scheduler.Options{Wait: scheduler.WaitUntilFits, Filter: filter}); err == nil {
						placed <- placement.Owner.ID
					}
				})
			}
			// A filter is the one way to see from outside that a request has been judged.
			var judged sync.WaitGroup
			judged.Add(waiters)
			for i := range waiters {
				seen := sync.OnceFunc(judged.Done)
				wait(replica("waiter", i, structs.VolumeID(fmt.Sprint("disk-", i/inLine))), func(*structs.Request, *structs.NodeFacts) bool {
					seen()
					return true
				})
			}
			judged.Wait()
			c.place(replica("last", 0))

			holder := structs.OwnerID("holder-0")
			b.ReportAllocs()
			for i := waiters; b.Loop(); i++ {
				c.release(holder)
				holder = <-placed
				wait(replica("waiter", i, "disk-0"), nil)
			}
		})
	}
}
