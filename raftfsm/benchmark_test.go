package raftfsm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-memdb"
	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const (
	commitCallers = 256
	commitNodes   = 1000
	commitVolumes = 997
	// Three servers and their callers share one machine, and must not take a
	// pause for a failure.
	commitElectionTimeout = 2 * time.Second
)

func volumeID(i int) structs.VolumeID { return structs.VolumeID(fmt.Sprintf("volume-%d", i)) }

func registerMany(from, to int) *structs.RegisterVolumes {
	c := register()
	for i := from; i < to; i++ {
		c.Volumes = append(c.Volumes, volumeSpec(volumeID(i), structs.MultiNodeMultiWriter))
	}
	return c
}

// BenchmarkCommit reserves one claim an operation, each with an allocation and an
// attachment of its own, on three servers over TCP with fsync on.
func BenchmarkCommit(b *testing.B) {
	config := Config{ElectionTimeout: commitElectionTimeout, SnapshotEntries: 1 << 40}
	b.Run("claim", func(b *testing.B) {
		leader := startCluster(b, 3, config).leader().server.Load()
		propose(b, leader, reportNodes(commitNodes), registerMany(0, commitVolumes))
		commitAll(b, leader)
		if got := countClaims(leader.Store().Snapshot()); got != b.N {
			b.Fatalf("%d claims after %d commits", got, b.N)
		}
	})
	b.Run("floor", func(b *testing.B) { commitAll(b, startBareCluster(b, config, newFloorFSM)) })
	b.Run("noop", func(b *testing.B) {
		commitAll(b, startBareCluster(b, config, func() raft.FSM { return noopFSM{} }))
	})
}

func commitAll(b *testing.B, p proposer) {
	var next atomic.Int64
	var callers sync.WaitGroup
	b.ReportAllocs()
	runtime.GC()
	b.ResetTimer()
	for range commitCallers {
		callers.Go(func() {
			for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
				if _, err := p.Propose(b.Context(), reserve(fmt.Sprint("alloc-", i), i%commitNodes, volumeID(i%commitVolumes))); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
}

// bareRaft is a server's raft, disk and transport under another FSM.
type bareRaft struct{ *raft.Raft }

func startBareCluster(b *testing.B, config Config, newFSM func() raft.FSM) bareRaft {
	c := newCluster(b, config)
	for range 3 {
		c.config.Bootstrap = append(c.config.Bootstrap, c.addMember().Peer)
	}
	leaders := make(chan *raft.Raft, len(c.members))
	for _, m := range c.members {
		s := must(newServer(c.configOf(m)))
		s.identity.Store(newFounder("", nil, 1))
		check(b, s.bootstrap())
		r := must(s.newRaft(newFSM(), nil, s.transport, true))
		b.Cleanup(func() { check(b, errors.Join(r.Shutdown().Error(), s.release())) })
		go func() {
			select {
			case <-r.LeaderCh():
				leaders <- r
			case <-b.Context().Done():
			}
		}()
	}
	leader := <-leaders
	check(b, leader.Barrier(0).Error())
	return bareRaft{leader}
}

func (r bareRaft) Propose(_ context.Context, command structs.Command) (structs.Index, error) {
	data, err := wire.EncodeProposal(structs.Proposal{
		ID: structs.RequestID(rand.Text()), Seen: structs.Index(r.AppliedIndex()), Time: structs.TimestampOf(time.Now()), Command: command,
	})
	if err != nil {
		return 0, err
	}
	future := r.Apply(data, 0)
	err = future.Error()
	return structs.Index(future.Index()), err
}

type noopFSM struct{}

func (noopFSM) Apply(*raft.Log) any                 { return nil }
func (noopFSM) ApplyBatch(logs []*raft.Log) []any   { return make([]any, len(logs)) }
func (noopFSM) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (noopFSM) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

// floorFSM decodes each command and inserts its three rows, in one transaction
// for a batch, into tables that have no index but their key.
type floorFSM struct {
	noopFSM
	db *memdb.MemDB
}

func newFloorFSM() raft.FSM {
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, name := range []string{"allocation", "claim", "attachment"} {
		schema.Tables[name] = &memdb.TableSchema{Name: name, Indexes: map[string]*memdb.IndexSchema{
			"id": {Name: "id", Unique: true, Indexer: &memdb.StringFieldIndex{Field: "Key"}},
		}}
	}
	return floorFSM{db: must(memdb.NewMemDB(schema))}
}

type floorRow[T any] struct {
	Key string
	Row T
}

func (f floorFSM) ApplyBatch(logs []*raft.Log) []any {
	tx := f.db.Txn(true)
	defer tx.Commit()
	for _, log := range logs {
		if log.Type != raft.LogCommand {
			continue
		}
		r := &must(wire.DecodeProposal(log.Data)).Command.(*structs.Reserve).Requests[0]
		owner, name, volume := r.Owner.ID, r.Volumes[0].Name, r.Volumes[0].VolumeKey(r.Owner)
		must(0, errors.Join(
			tx.Insert("allocation", &floorRow[structs.Allocation]{string(owner), structs.Allocation{Owner: r.Owner, Node: r.Node}}),
			tx.Insert("claim", &floorRow[structs.Claim]{
				string(owner) + "\x00" + string(name), structs.Claim{Owner: owner, Name: name, Volume: volume, Node: r.Node},
			}),
			tx.Insert("attachment", &floorRow[structs.Attachment]{
				string(volume.Namespace) + "\x00" + string(volume.ID) + "\x00" + string(r.Node), structs.Attachment{Volume: volume, Node: r.Node},
			}),
		))
	}
	return make([]any, len(logs))
}

// largeState has 10,000 nodes and a tenth as many volumes as claims. Each claim
// has an allocation and an attachment of its own.
func largeState(b *testing.B, claims int) *state.Store {
	const nodes, batch = 10_000, 1000
	store := state.NewStore()
	propose(b, store, reportNodes(nodes))
	for i := 0; i < claims/10; i += batch {
		propose(b, store, registerMany(i, i+batch))
	}
	for i := 0; i < claims; i += batch {
		c := &structs.Reserve{}
		for j := i; j < i+batch; j++ {
			r := request(fmt.Sprint("alloc-", j), j%nodes, volumeID(j/10))
			r.Owner.Job, r.Owner.Group, r.Owner.Index = fmt.Sprint("job-", j/10), "app", j%10
			c.Requests = append(c.Requests, r)
		}
		propose(b, store, c)
	}
	return store
}

func forEachSize(b *testing.B, run func(b *testing.B, claims int)) {
	for _, claims := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("claims=", claims), func(b *testing.B) { run(b, claims) })
	}
}

type countingWriter struct{ bytes int }

func (w *countingWriter) Write(data []byte) (int, error) {
	w.bytes += len(data)
	return len(data), nil
}

func BenchmarkSnapshot(b *testing.B) {
	forEachSize(b, func(b *testing.B, claims int) {
		fsm := New(largeState(b, claims))
		var w countingWriter
		runtime.GC()
		b.ReportAllocs()
		for b.Loop() {
			w.bytes = 0
			check(b, WriteSnapshot(&w, must(fsm.Snapshot())))
		}
		b.ReportMetric(float64(w.bytes)/float64(claims), "file-B/claim")
	})
}

func BenchmarkRestore(b *testing.B) {
	forEachSize(b, func(b *testing.B, claims int) {
		section := bytesOf(largeState(b, claims).Snapshot())
		var store *state.Store
		var before uint64
		b.ReportAllocs()
		for b.Loop() {
			b.StopTimer()
			store = state.NewStore()
			before = liveHeap()
			b.StartTimer()
			check(b, New(store).Restore(bytes.NewReader(section)))
		}
		b.ReportMetric(float64(liveHeap()-before)/float64(claims), "heap-B/claim")
		runtime.KeepAlive(section)
		if got := countClaims(store.Snapshot()); got != claims {
			b.Fatalf("restored %d claims of %d", got, claims)
		}
	})
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
