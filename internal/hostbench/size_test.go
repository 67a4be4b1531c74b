package hostbench

import (
	"bytes"
	"testing"

	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
)

const diskClaims = largeFleet * disksPerNode

// BenchmarkHeap weighs published claims in a running store, with their allocations and
// attachments, and with the events and receipts that they leave. A name is volumes x claims on each.
func BenchmarkHeap(b *testing.B) {
	var heapOfSharers float64 // It is the same in each run.
	b.Run("1x10000", func(b *testing.B) {
		if heapOfSharers == 0 {
			store := storeWithNodes(b, largeFleet)
			feed(b, store, busyShares.register(1))
			heapOfSharers = heapGrowth(store, func() { publishAll(b, store, shareWriters(largeFleet)) })
		}
		timeNothing(b)
		b.ReportMetric(heapOfSharers/largeFleet, "B/claim")
	})
	b.Run("100000x1", func(b *testing.B) {
		f := fleetOf(b, largeFleet)
		timeNothing(b)
		b.ReportMetric(f.heapOfClaims/diskClaims, "B/claim")
		b.ReportMetric((f.heapOfClaims+f.heapOfVolumes)/diskClaims, "B/claim+volume")
	})
}

// timeNothing keeps a benchmark without a loop from being called again with a larger b.N.
func timeNothing(b *testing.B) {
	for b.Loop() {
		continue
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkSnapshot writes and restores the large fleet: its claims, volumes and nodes.
func BenchmarkSnapshot(b *testing.B) {
	snapshot := fleetOf(b, largeFleet).withDisks
	var file bytes.Buffer
	noError(b, raftfsm.WriteSnapshot(&file, snapshot))

	b.Run("write", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			file.Reset()
			noError(b, raftfsm.WriteSnapshot(&file, snapshot))
		}
		reportTimeEach(b, "claim", diskClaims)
		b.ReportMetric(float64(file.Len())/diskClaims, "file-B/claim")
	})
	b.Run("restore", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			store := state.NewStore()
			noError(b, raftfsm.New(store).Restore(bytes.NewReader(file.Bytes())))
			if got := store.Snapshot().Node(nodeAt(0)).Attached(diskPlugin); got != disksPerNode {
				b.Fatalf("a restored node has %d disks", got)
			}
		}
		reportTimeEach(b, "claim", diskClaims)
	})
}
