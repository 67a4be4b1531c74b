// Tutorial creates a CSI volume, mounts it, writes to it and releases it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give one argument: the directory for the program's data")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) error {
	cluster, err := volclaim.Open(ctx, volclaim.Config{DataDir: filepath.Join(dir, "server")})
	if err != nil {
		return err
	}
	defer cluster.Close()

	plugin, err := localplugin.Listen(filepath.Join(dir, "csi.sock"),
		localplugin.Config{Root: filepath.Join(dir, "storage"), NodeID: "node-1"})
	if err != nil {
		return err
	}
	defer plugin.Close()

	// Connect to the plugin's socket. Volumes refer to the plugin by the ID "disk".
	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: "node-1"})
	defer plugins.Close()
	if err := plugins.Add(ctx, csimanager.PluginConfig{ID: "disk", Endpoint: plugin.Endpoint()}); err != nil {
		return err
	}

	// Let the server send its create and attach calls to this node's plugin.
	leave, err := cluster.Attend(transport.Agent{Node: "node-1", Gate: csimanager.NewGate(plugins)})
	if err != nil {
		return err
	}
	defer leave()

	node, err := csimanager.OpenNode(csimanager.NodeConfig{
		Dir: filepath.Join(dir, "node"), Plugins: plugins, Link: cluster,
		// The node calls Stop before it unmounts, and an orchestrator stops the
		// workload here. Ours has always finished by then.
		Stop: func(context.Context, structs.OwnerID, csimanager.StopReason) error { return nil },
	})
	if err != nil {
		return err
	}
	defer node.Close()
	// Make sure that the server knows the node before we ask for a placement.
	if err := node.Report(ctx); err != nil {
		return err
	}

	if err := place(ctx, cluster); err != nil {
		return err
	}
	// Release the claim even if the workload fails.
	return errors.Join(work(ctx, node), release(ctx, cluster, node))
}

func place(ctx context.Context, cluster *volclaim.Cluster) error {
	err := cluster.RegisterVolume(ctx, structs.VolumeSpec{
		ID: "notes", Plugin: "disk",
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	})
	if err != nil {
		return err
	}

	request := structs.Request{Owner: structs.Owner{ID: "writer-1"}, Volumes: []structs.VolumeRequest{{Source: "notes"}}}
	// The volume is created in the background. WaitWhilePassing waits for that.
	placement, err := cluster.PlaceWith(ctx, request, scheduler.Options{Wait: scheduler.WaitWhilePassing})
	if err != nil {
		return err
	}
	fmt.Println("writer-1 is placed on", placement.Node)

	request.Owner.ID = "writer-2"
	_, err = cluster.Place(ctx, request)
	if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
		fmt.Println("writer-2 is refused:", refusal)
		return nil
	}
	return err
}

func work(ctx context.Context, node *csimanager.Node) error {
	// Mount retries a failing plugin until its context ends, so give it a deadline.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	mounts, err := node.Mount(ctx, "writer-1")
	if err != nil {
		return err
	}

	path := filepath.Join(mounts[0].Path, "hello.txt")
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	text = append(text, "hello\n"...)
	if err := os.WriteFile(path, text, 0o644); err != nil {
		return err
	}
	fmt.Printf("hello.txt holds %q\n", text)
	return nil
}

func release(ctx context.Context, cluster *volclaim.Cluster, node *csimanager.Node) error {
	if err := cluster.Release(ctx, "writer-1"); err != nil {
		return err
	}
	if err := node.WaitEmpty(ctx); err != nil {
		return err
	}
	fmt.Println("the volume is unmounted and detached")
	return nil
}
