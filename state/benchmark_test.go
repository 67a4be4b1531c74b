package state_test

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"github.com/hashicorp/go-memdb"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// BenchmarkMemdbLookup is the yardstick that BenchmarkClaim is measured in.
func BenchmarkMemdbLookup(b *testing.B) {
	type row struct{ ID string }
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{"node": {
		Name:    "node",
		Indexes: map[string]*memdb.IndexSchema{"id": {Name: "id", Unique: true, Indexer: &memdb.StringFieldIndex{Field: "ID"}}},
	}}})
	if err != nil {
		b.Fatal(err)
	}
	ids, tx := make([]string, 10_000), db.Txn(true)
	for i := range ids {
		ids[i] = "node-" + strconv.Itoa(i)
		if err := tx.Insert("node", &row{ids[i]}); err != nil {
			b.Fatal(err)
		}
	}
	tx.Commit()
	tx = db.Txn(false)
	for i := 0; b.Loop(); i++ {
		if found, err := tx.First("node", "id", ids[i%len(ids)]); found == nil {
			b.Fatal("no row:", err)
		}
	}
}

// fleet is a store with nodes and multi-writer volumes, on which any request fits.
type fleet struct {
	*state.Store
	b              *testing.B
	nodes, volumes int
}

func newFleet(b *testing.B, nodes, volumes int) fleet {
	f := fleet{state.NewStore(), b, nodes, volumes}
	report, register := &structs.ReportNodes{}, &structs.RegisterVolumes{}
	for i := range nodes {
		report.Nodes = append(report.Nodes, structs.NodeReport{
			ID:      structs.NodeID("node-" + strconv.Itoa(i)),
			Plugins: []structs.PluginReport{{ID: "disk", Healthy: true, Features: structs.FeatureController | structs.FeatureAttach}},
		})
	}
	for i := range volumes {
		id := "volume-" + strconv.Itoa(i)
		register.Volumes = append(register.Volumes, structs.VolumeSpec{
			ID: structs.VolumeID(id), Plugin: "disk", ExternalID: structs.ExternalID(id),
			Capabilities: []structs.Capability{{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem}},
		})
	}
	f.apply(report, register)
	return f
}

// requests returns n requests, numbered from first and dealt out over the nodes and volumes.
func (f fleet) requests(first, n int) []structs.Request {
	requests := make([]structs.Request, n)
	for i := range requests {
		k := first + i
		requests[i] = structs.Request{
			Owner:   structs.Owner{ID: structs.OwnerID("alloc-" + strconv.Itoa(k)), Job: "web", Group: "web", Index: k},
			Node:    structs.NodeID("node-" + strconv.Itoa(k%f.nodes)),
			Volumes: []structs.VolumeRequest{{Source: structs.VolumeID("volume-" + strconv.Itoa(k/10%f.volumes))}},
		}
	}
	return requests
}

// apply applies the commands as one batch of a log.
func (f fleet) apply(commands ...structs.Command) {
	seen, entries := f.Snapshot().Index(), make([]state.Entry, len(commands))
	for i, command := range commands {
		index := seen + structs.Index(i) + 1
		id := structs.RequestID(strconv.FormatUint(uint64(index), 36))
		entries[i] = state.Entry{Index: index, Proposal: structs.Proposal{ID: id, Seen: seen, Command: command}}
	}
	for _, result := range f.Apply(entries...) {
		if err := result.Err(); err != nil {
			f.b.Fatal(err)
		}
	}
}

func BenchmarkClaim(b *testing.B) {
	for _, claims := range []int{0, 100, 10_000} {
		b.Run(fmt.Sprintf("claims=%d", claims), func(b *testing.B) {
			// The claim goes to a node of its own, so it makes and ends an attachment too.
			f := newFleet(b, 101, 1)
			f.nodes = 100
			f.apply(&structs.Reserve{Requests: f.requests(0, claims)})
			reserve := &structs.Reserve{Requests: f.requests(claims, 1)}
			reserve.Requests[0].Node = "node-100"
			release := &structs.Release{Owners: []structs.OwnerID{reserve.Requests[0].Owner.ID}}
			b.ReportAllocs()
			for b.Loop() {
				f.apply(reserve)
				f.apply(release)
			}
			if got := f.Snapshot().Usage(structs.VolumeKey{ID: "volume-0"}).Writers; got != claims {
				b.Fatalf("%d claims are left, want %d", got, claims)
			}
		})
	}
}

// BenchmarkReserve adds 1,000 claims to 100,000, as one command or as one batch of 1,000.
func BenchmarkReserve(b *testing.B) {
	const held, added = 100_000, 1000
	f := newFleet(b, 1000, 20_000)
	f.apply(&structs.Reserve{Requests: f.requests(0, held)})
	requests, release := f.requests(held, added), &structs.Release{}
	var batch []structs.Command
	for i := range requests {
		batch = append(batch, &structs.Reserve{Requests: requests[i : i+1]})
		release.Owners = append(release.Owners, requests[i].Owner.ID)
	}
	run := func(commands ...structs.Command) func(*testing.B) {
		return func(b *testing.B) {
			f.b = b
			b.ReportAllocs()
			for b.Loop() {
				f.apply(commands...)
				b.StopTimer()
				f.apply(release)
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*added), "ns/claim")
		}
	}
	b.Run("command", run(&structs.Reserve{Requests: requests}))
	b.Run("batch", run(batch...))
}

// BenchmarkBuild makes a state of 100,000 claims, each with its own attachment, from rows.
func BenchmarkBuild(b *testing.B) {
	const claims = 100_000
	f := newFleet(b, 1000, claims/10)
	f.apply(&structs.Reserve{Requests: f.requests(0, claims)})
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	var built *state.Snapshot
	for b.Loop() {
		var err error
		if built, err = state.Build(rowsOf(f.Snapshot().Rows())); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric((heap()-before)/claims, "heap-B/claim")
	runtime.KeepAlive(built)
	runtime.KeepAlive(f)
}
