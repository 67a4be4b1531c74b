package csimanager_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const benchDelay = 20 * time.Millisecond

// BenchmarkMount times from the reservation until every Mount has returned, with
// real nodes, journals and gRPC. x-chain is that time over the time of the calls
// that must be serial: the attaches of one node or one volume, a stage and a publish.
// One process does the work of all 100 machines, so cpu-us/mount tells when the
// cores are the limit. tenth has the chain of spread with a tenth of the machines.
func BenchmarkMount(b *testing.B) {
	own := func(node, i int) string { return fmt.Sprint("volume-", node, "-", i) }
	b.Run("spread", func(b *testing.B) { benchmarkMount(b, 100, 10, 10+2, own) })
	b.Run("tenth", func(b *testing.B) { benchmarkMount(b, 10, 10, 10+2, own) })
	b.Run("shared", func(b *testing.B) { benchmarkMount(b, 100, 1, 100+2, func(int, int) string { return "shared" }) })
}

func benchmarkMount(b *testing.B, nodeCount, perNode, chain int, volumeOf func(node, i int) string) {
	ctx, store := b.Context(), state.NewStore()
	propose := func(command structs.Command) {
		_, err := store.Propose(ctx, command)
		benchCheck(b, err)
	}
	nodes := startBenchCluster(b, store, nodeCount)
	var reserve structs.Reserve
	for n := range nodes {
		for i := range perNode {
			volume := structs.VolumeID(volumeOf(n, i))
			propose(existingVolume(volume))
			reserve.Requests = append(reserve.Requests, structs.Request{
				Owner: structs.Owner{ID: structs.OwnerID(fmt.Sprint("owner-", n, "-", i))},
				Node:  structs.NodeID(fmt.Sprint("node-", n)), Volumes: []structs.VolumeRequest{{Source: volume}},
			})
		}
	}
	_, err := store.WaitFor(ctx, func(s *state.Snapshot) bool {
		for range s.UnsettledVolumes() {
			return false
		}
		return true
	}, state.AnyTopic())
	benchCheck(b, err)

	var busy time.Duration
	for b.Loop() {
		busy -= processorTime(b)
		propose(&reserve)
		var mounts errgroup.Group
		for i, request := range reserve.Requests {
			mounts.Go(func() error {
				_, err := nodes[i/perNode].Mount(ctx, request.Owner.ID)
				return err
			})
		}
		benchCheck(b, mounts.Wait())

		busy += processorTime(b)
		b.StopTimer()
		propose(&structs.ReleaseOrphans{AsOf: store.Snapshot().Index()})
		for _, node := range nodes {
			benchCheck(b, node.WaitEmpty(ctx))
		}
		b.StartTimer()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*chain)/float64(benchDelay), "x-chain")
	b.ReportMetric(float64(busy.Microseconds())/float64(b.N*len(reserve.Requests)), "cpu-us/mount")
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	benchCheck(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchCheck(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func startBenchCluster(b *testing.B, store *state.Store, nodeCount int) (nodes []*csimanager.Node) {
	// Real nodes have a disk each. On one disk, their syncs would be what is measured.
	if _, err := os.Stat("/dev/shm"); err == nil {
		b.Setenv("TMPDIR", "/dev/shm")
	}
	ctx, dir, link := b.Context(), mounttest.TempDir(b), csimanager.NewLink(store, store)
	var gates csimanager.LocalGates
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	for n := range nodeCount {
		id := fmt.Sprint("node-", n)
		socket := filepath.Join(dir, id+".sock")
		listener, err := net.Listen("unix", socket)
		benchCheck(b, err)
		server, plugin := grpc.NewServer(), &slowPlugin{node: id}
		csi.RegisterIdentityServer(server, plugin)
		csi.RegisterControllerServer(server, plugin)
		csi.RegisterNodeServer(server, plugin)
		running.Go(func() { _ = server.Serve(listener) })
		b.Cleanup(server.Stop)

		plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: structs.NodeID(id)})
		b.Cleanup(func() { plugins.Close() })
		benchCheck(b, plugins.Add(ctx, csimanager.PluginConfig{ID: "local", Endpoint: socket}))
		gates.Add(csimanager.NewGate(plugins))
		node, err := csimanager.OpenNodeWithoutMounts(csimanager.NodeConfig{
			Dir: filepath.Join(dir, id), Plugins: plugins, Link: link,
			Stop: func(context.Context, structs.OwnerID, csimanager.StopReason) error { return nil },
		})
		benchCheck(b, err)
		b.Cleanup(func() { node.Close() })
		benchCheck(b, node.Report(ctx))
		nodes = append(nodes, node)
	}
	controller, err := csimanager.NewController(csimanager.ControllerConfig{Store: store, Proposer: store, Gates: &gates})
	benchCheck(b, err)
	running.Go(func() { controller.Run(ctx, 0) })
	return nodes
}

// slowPlugin attaches, stages and publishes by taking its time.
type slowPlugin struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedNodeServer
	node string
}

func delayed[Reply any]() (*Reply, error) {
	time.Sleep(benchDelay)
	return new(Reply), nil
}

func (*slowPlugin) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{}, nil
}

func (*slowPlugin) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: "slow"}, nil
}

func (*slowPlugin) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{{Type: &csi.PluginCapability_Service_{
		Service: &csi.PluginCapability_Service{Type: csi.PluginCapability_Service_CONTROLLER_SERVICE},
	}}}}, nil
}

func (*slowPlugin) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	return &csi.ControllerGetCapabilitiesResponse{Capabilities: []*csi.ControllerServiceCapability{{Type: &csi.ControllerServiceCapability_Rpc{
		Rpc: &csi.ControllerServiceCapability_RPC{Type: csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME},
	}}}}, nil
}

func (*slowPlugin) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{Type: &csi.NodeServiceCapability_Rpc{
		Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME},
	}}}}, nil
}

func (p *slowPlugin) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: p.node}, nil
}

func (*slowPlugin) ControllerPublishVolume(context.Context, *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	return delayed[csi.ControllerPublishVolumeResponse]()
}

func (*slowPlugin) ControllerUnpublishVolume(context.Context, *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	return delayed[csi.ControllerUnpublishVolumeResponse]()
}

func (*slowPlugin) NodeStageVolume(context.Context, *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	return delayed[csi.NodeStageVolumeResponse]()
}

func (*slowPlugin) NodeUnstageVolume(context.Context, *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return delayed[csi.NodeUnstageVolumeResponse]()
}

func (*slowPlugin) NodePublishVolume(context.Context, *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	return delayed[csi.NodePublishVolumeResponse]()
}

func (*slowPlugin) NodeUnpublishVolume(context.Context, *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return delayed[csi.NodeUnpublishVolumeResponse]()
}
