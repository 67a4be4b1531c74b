package hostbench

import (
	"crypto/rand"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const (
	smallFleet = 1000
	largeFleet = 10_000
	// entriesInBatch is the most that raft hands to the state at once.
	entriesInBatch = 256
)

// fleet is a cluster whose nodes each have their disks published.
type fleet struct {
	withDisks, withSharers *state.Snapshot
	// The live heap is noted as the fleet grows, since to build one only to weigh it
	// would take longer than all the short benchmarks.
	heapOfVolumes, heapOfClaims float64
}

// fleets has those that were built, by their number of nodes.
var fleets = map[int]*fleet{}

func fleetOf(b *testing.B, nodes int) *fleet {
	if fleets[nodes] != nil {
		return fleets[nodes]
	}
	store := storeWithNodes(b, nodes)
	feed(b, store, busyShares.register(1), unusedShares.register(1), zoneAShares.register(1))
	f := &fleet{
		heapOfVolumes: heapGrowth(store, func() { feed(b, store, ownDisks.register(nodes*disksPerNode)) }),
		heapOfClaims:  heapGrowth(store, func() { publishAll(b, store, diskWriters(nodes)) }),
	}
	f.withDisks = store.Snapshot()
	publishAll(b, store, shareWriters(nodes))
	f.withSharers = store.Snapshot()
	fleets[nodes] = f
	return f
}

// storeWithNodes is at the newest level of the build under test. A log's first entry would
// have to name that level, which the last release can't; a store's own proposal does so itself.
func storeWithNodes(b *testing.B, nodes int) *state.Store {
	store := state.NewStore()
	_, err := store.Propose(b.Context(), reportNodes(1, inZone))
	noError(b, err)
	feed(b, store, reportNodes(nodes, inZone))
	return store
}

// storeAt returns a store whose changes no other benchmark sees.
func storeAt(snapshot *state.Snapshot) *state.Store {
	store := state.NewStore()
	store.Restore(snapshot)
	return store
}

// feed applies commands as one batch of a log. They go through the codec, so that the
// state shares no string with its caller, or between rows unless it sees to that itself.
func feed(b *testing.B, store *state.Store, commands ...structs.Command) {
	last, now := store.Snapshot().Index(), structs.TimestampOf(time.Now())
	entries := make([]raftfsm.Entry, len(commands))
	for i, command := range commands {
		data, err := raftfsm.Encode(structs.Proposal{ID: structs.RequestID(rand.Text()), Seen: last, Time: now, Command: command})
		noError(b, err)
		entries[i] = raftfsm.Entry{Index: last + structs.Index(i+1), Term: 1, Data: data}
	}
	results, err := raftfsm.New(store).Apply(entries...)
	noError(b, err)
	for _, result := range results {
		noError(b, result.Err())
	}
}

func publishAll(b *testing.B, store *state.Store, requests []structs.Request) {
	for batch := range slices.Chunk(requests, entriesInBatch) {
		commands := make([]structs.Command, len(batch))
		for _, step := range mountSteps {
			for i, request := range batch {
				commands[i] = step(claimView{store.Snapshot(), request})
			}
			feed(b, store, commands...)
		}
	}
}

// heapGrowth returns how many more bytes are live after a change to the store.
func heapGrowth(store *state.Store, change func()) float64 {
	live := func() float64 {
		store.Restore(store.Snapshot()) // This drops the last batch's buffers.
		runtime.GC()
		runtime.GC() // A sync.Pool lets go only at the second collection.
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		runtime.KeepAlive(store)
		return float64(stats.HeapAlloc)
	}
	before := live()
	change()
	return live() - before
}
