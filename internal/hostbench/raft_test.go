package hostbench

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/structs"
)

// plainStream connects servers without TLS.
type plainStream struct{ net.Listener }

func (plainStream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	return net.DialTimeout("tcp", string(address), timeout)
}

// openThreeServers gives each a folder under dir and a free loopback port.
func openThreeServers(b *testing.B, dir string) (servers []*raftfsm.Server, leader *raftfsm.Server) {
	var peers []raftfsm.Peer
	var streams []plainStream
	for i := range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		noError(b, err)
		streams = append(streams, plainStream{listener})
		peers = append(peers, raftfsm.Peer{ID: raftfsm.ServerID(fmt.Sprint("server-", i)), Address: listener.Addr().String()})
	}
	for i, peer := range peers {
		server, err := raftfsm.Open(b.Context(), raftfsm.Config{
			Dir: filepath.Join(dir, string(peer.ID)), ID: peer.ID, Stream: streams[i], Bootstrap: peers,
			// All share one machine, and must not take a pause for a failure.
			ElectionTimeout: 2 * time.Second,
			// With the default, a run would end before its first snapshot.
			SnapshotInterval: time.Second,
		})
		noError(b, err)
		b.Cleanup(func() { noError(b, server.Close()) })
		servers = append(servers, server)
	}
	elected, err := servers[0].WaitLeader(b.Context())
	noError(b, err)
	return servers, servers[slices.Index(peers, elected)]
}

// BenchmarkRaft commits whole lives on three servers, over TCP and with fsync, beside
// 10,000 other claims. It ends when all three have applied them.
func BenchmarkRaft(b *testing.B) {
	const callers, livesEach = 256, 16
	ctx, dir := b.Context(), b.TempDir()
	servers, leader := openThreeServers(b, dir)
	for _, command := range []structs.Command{
		reportNodes(smallFleet, inZone), ownDisks.register(smallFleet * disksPerNode), spareDisks.register(callers),
		&structs.Reserve{Requests: diskWriters(smallFleet)},
	} {
		_, err := leader.Propose(ctx, command)
		noError(b, err)
	}

	b.ReportAllocs()
	for b.Loop() {
		var group errgroup.Group
		for caller := range callers {
			group.Go(func() error {
				for life := range livesEach {
					i := caller*livesEach + life
					request := writer("churn", i, spareDisks.at(caller), nodeAt(i%smallFleet))
					if err := commitSteps(ctx, leader.Propose, leader.Store(), request, wholeLife); err != nil {
						return err
					}
				}
				return nil
			})
		}
		noError(b, group.Wait())
		for _, server := range servers {
			_, err := server.WaitIndex(ctx, leader.Store().Snapshot().Index())
			noError(b, err)
		}
	}
	b.ReportMetric(float64(b.N*callers*livesEach)/b.Elapsed().Seconds(), "lives/s")
	snapshots, err := filepath.Glob(filepath.Join(dir, "*", "snapshots", "*"))
	noError(b, err)
	b.ReportMetric(float64(len(snapshots)), "snapshots-on-disk")
}
