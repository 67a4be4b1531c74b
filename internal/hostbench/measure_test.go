package hostbench

import (
	"runtime/debug"
	"testing"

	"github.com/hashicorp/go-memdb"
)

// noError doesn't call Helper unless it fails, since that would be timed.
func noError(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// collectSeldom keeps the garbage collector out of a short case. A cycle over the large
// fleet takes longer than the whole case, whose time would depend on whether it met one.
func collectSeldom(b *testing.B) {
	usual := debug.SetGCPercent(400)
	b.Cleanup(func() { debug.SetGCPercent(usual) })
}

// timeWarm times op from its second call. The first grows the buffers of a new store,
// which a short run would otherwise count against its few operations.
func timeWarm(b *testing.B, op func()) {
	op()
	b.ReportAllocs()
	for b.Loop() {
		op()
	}
}

// reportTimeEach reports the time for each of the items that one operation handles.
func reportTimeEach(b *testing.B, item string, count int) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/"+item)
}

// BenchmarkYardstick is the lookup that other times are given in, so that they can be
// compared between machines. It runs no code of volclaim's.
func BenchmarkYardstick(b *testing.B) {
	type row struct{ ID string }
	index := &memdb.IndexSchema{Name: "id", Unique: true, Indexer: &memdb.StringFieldIndex{Field: "ID"}}
	table := &memdb.TableSchema{Name: "row", Indexes: map[string]*memdb.IndexSchema{index.Name: index}}
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{table.Name: table}})
	noError(b, err)
	ids, write := make([]string, largeFleet), db.Txn(true)
	for i := range ids {
		ids[i] = randomID[string]("row", i)
		noError(b, write.Insert(table.Name, &row{ids[i]}))
	}
	write.Commit()

	read := db.Txn(false)
	timeWarm(b, func() {
		for _, id := range ids {
			if found, err := read.First(table.Name, index.Name, id); found == nil {
				b.Fatalf("no row %s: %v", id, err)
			}
		}
	})
	reportTimeEach(b, "lookup", len(ids))
}
