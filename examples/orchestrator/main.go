// Orchestrator is a small scheduler with its own machines, tasks, scheduler loop
// and log, which gets its volumes from volclaim. It runs three tasks that take
// turns on one single-writer disk. Run it as root, or under `unshare -Urm`:
//
//	orchestrator DIR
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/structs"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: orchestrator DIR")
	}
	tasks := []task{sign("first", 1, os.Stdout), sign("second", 1, os.Stdout), sign("third", 4, os.Stdout)}
	if err := run(context.Background(), os.Args[1], tasks); err != nil {
		log.Fatal(err)
	}
}

// sign returns a task that adds its name to a file on the volume.
func sign(name structs.OwnerID, cpus int, out io.Writer) task {
	return task{name, cpus, "ledger", func(_ context.Context, machine structs.NodeID, dir string) error {
		path := filepath.Join(dir, "names")
		names, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		fmt.Fprintf(out, "%s on %s finds %q\n", name, machine, names)
		return os.WriteFile(path, fmt.Appendf(names, "%s;", name), 0o644)
	}}
}

func run(ctx context.Context, dir string, tasks []task) (err error) {
	cpus := map[structs.NodeID]int{"small": 2, "large": 4}
	endpoints := make(map[structs.NodeID]string)
	for name := range cpus {
		plugin, err := localplugin.Listen(filepath.Join(dir, string(name)+".sock"),
			localplugin.Config{Root: filepath.Join(dir, "storage"), NodeID: string(name)})
		if err != nil {
			return err
		}
		defer plugin.Close()
		endpoints[name] = plugin.Endpoint()
	}

	o, err := open(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.close(ctx)) }()
	for name, endpoint := range endpoints {
		plugin := csimanager.PluginConfig{ID: "disk", Endpoint: endpoint}
		if err := o.addMachine(ctx, name, cpus[name], filepath.Join(dir, string(name)), plugin); err != nil {
			return err
		}
	}
	_, err = o.proposer.Propose(ctx, &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
		ID: "ledger", Plugin: "disk",
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	}}})
	if err != nil {
		return err
	}
	return o.schedule(ctx, tasks)
}
