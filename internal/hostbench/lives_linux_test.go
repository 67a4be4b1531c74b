package hostbench

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

// BenchmarkLives takes claims through whole lives, from the reservation to the end of the
// detach. All parts are real: a raft log on the disk, the controller, nodes with journals,
// plugins on sockets that answer at once, and bind mounts. Each disk of each node has one
// workload after another. One process does the work of all the machines.
func BenchmarkLives(b *testing.B) {
	const nodeCount, disksEach, livesEach = 25, 10, 4
	livesRequireMounts(b)
	ctx := b.Context()
	cluster, err := volclaim.Open(ctx, volclaim.Config{DataDir: b.TempDir()})
	noError(b, err)
	b.Cleanup(func() { noError(b, cluster.Close()) })
	// Real nodes have a disk each. On one disk, their syncs would be what is measured.
	dir, err := os.MkdirTemp("/dev/shm", "lives")
	noError(b, err)
	b.Cleanup(func() { noError(b, os.RemoveAll(dir)) })
	var nodes []*csimanager.Node
	for i := range nodeCount {
		nodes = append(nodes, livesOpenNode(b, cluster, nodeAt(i), filepath.Join(dir, fmt.Sprint(i))))
	}
	disks := ownDisks.register(nodeCount * disksEach)
	for i := range disks.Volumes {
		disks.Volumes[i].Plugin = livesPluginID
	}
	_, err = cluster.Propose(ctx, disks)
	noError(b, err)

	rounds := 0
	round := func() {
		var group errgroup.Group
		for disk := range nodeCount * disksEach {
			group.Go(func() (err error) {
				for life := 0; life < livesEach && err == nil; life++ {
					request := writer(fmt.Sprint("life-", rounds, "-", life), disk, ownDisks.at(disk), nodeAt(disk%nodeCount))
					err = livesLive(ctx, cluster, nodes[disk%nodeCount], request)
				}
				return err
			})
		}
		noError(b, group.Wait())
		rounds++
	}
	round() // This one also waits for the volumes' validation.
	index, busy := cluster.Store().Snapshot().Index(), livesProcessorTime(b)
	b.ReportAllocs()
	for b.Loop() {
		round()
	}
	lives := float64(b.N * nodeCount * disksEach * livesEach)
	b.ReportMetric(lives/b.Elapsed().Seconds(), "lives/s")
	b.ReportMetric(float64(cluster.Store().Snapshot().Index()-index)/lives, "entries/life")
	b.ReportMetric(float64(livesProcessorTime(b)-busy)/lives, "cpu-ns/life")
}

func livesLive(ctx context.Context, cluster *volclaim.Cluster, node *csimanager.Node, request structs.Request) error {
	owner := request.Owner.ID
	if _, err := cluster.Propose(ctx, &structs.Reserve{Requests: []structs.Request{request}}); err != nil {
		return err
	}
	if _, err := node.Mount(ctx, owner); err != nil {
		return err
	}
	if err := cluster.Release(ctx, owner); err != nil {
		return err
	}
	// The last claim of an attachment goes with its detach.
	_, err := cluster.Store().WaitFor(ctx, func(s *state.Snapshot) bool { return s.Allocation(owner) == nil }, state.OwnerTopic(owner))
	return err
}

const livesPluginID = "instant"

func livesOpenNode(b *testing.B, cluster *volclaim.Cluster, id structs.NodeID, dir string) *csimanager.Node {
	listener, err := net.Listen("unix", dir+".sock")
	noError(b, err)
	server, plugin := grpc.NewServer(), &livesPlugin{node: string(id)}
	csi.RegisterIdentityServer(server, plugin)
	csi.RegisterControllerServer(server, plugin)
	csi.RegisterNodeServer(server, plugin)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	b.Cleanup(func() { server.Stop(); serving.Wait() })

	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: id})
	b.Cleanup(func() { noError(b, plugins.Close()) })
	noError(b, plugins.Add(b.Context(), csimanager.PluginConfig{ID: livesPluginID, Endpoint: dir + ".sock"}))
	leave, err := cluster.Attend(transport.Agent{Node: id, Gate: csimanager.NewGate(plugins)})
	noError(b, err)
	b.Cleanup(leave)
	node, err := csimanager.OpenNode(csimanager.NodeConfig{
		Dir: dir, Plugins: plugins, Link: cluster,
		Stop: func(context.Context, structs.OwnerID, csimanager.StopReason) error { return nil },
	})
	noError(b, err)
	b.Cleanup(func() { noError(b, node.Close()) })
	noError(b, node.Report(b.Context()))
	return node
}

func livesProcessorTime(b *testing.B) (nanoseconds int64) {
	var usage syscall.Rusage
	noError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}
