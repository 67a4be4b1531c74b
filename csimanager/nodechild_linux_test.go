package csimanager_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// The test binary is its own child, for what needs a process: kill -9, and a
// mount namespace. A child prints one line when it is ready, and ends with its input.
const nodeChildVariable = "VOLCLAIM_NODE_CHILD"

func init() {
	role := os.Getenv(nodeChildVariable)
	if role == "" {
		return
	}
	check := func(_ any, err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, "child:", err)
			os.Exit(1)
		}
	}
	dir, line := os.Args[1], "ready"
	socket := filepath.Join(dir, "n1.sock")
	check(localplugin.Listen(socket, localplugin.Config{
		Root: filepath.Join(dir, "storage"), NodeID: "n1", StandIn: true, Disable: localplugin.Controller,
	}))
	if role == "node" {
		ctx, store, plugins := context.Background(), state.NewStore(), csimanager.NewPlugins(csimanager.PluginsConfig{Node: "n1"})
		check(nil, plugins.Add(ctx, csimanager.PluginConfig{ID: "local", Endpoint: socket}))
		node, err := csimanager.OpenNode(csimanager.NodeConfig{
			Dir: filepath.Join(dir, "n1"), Plugins: plugins, Link: csimanager.NewLink(store, store),
			Stop: func(context.Context, structs.OwnerID, csimanager.StopReason) error { return nil },
		})
		check(nil, err)
		check(nil, node.Report(ctx))
		check(store.Propose(ctx, existingVolume("data")))
		check(store.Propose(ctx, (&machine{id: "n1"}).request("web", structs.VolumeRequest{Source: "data"})))
		mounts, err := node.Mount(ctx, "web")
		check(nil, err)
		line = mounts[0].Path
	}
	fmt.Println(line)
	check(io.Copy(io.Discard, os.Stdin))
	os.Exit(0)
}

func existingVolume(id structs.VolumeID) *structs.RegisterVolumes {
	return &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
		ID: id, Plugin: "local", ExternalID: structs.ExternalID(id),
		Capabilities: []structs.Capability{{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem}},
	}}}
}

// child starts a process that serves the plugin of "n1", and as a "node" also mounts "web".
func (s *site) child(role string, unshare uintptr) (line string, kill func()) {
	self, err := os.Executable()
	s.ok(err)
	cmd := exec.CommandContext(s.ctx, self, s.dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), nodeChildVariable+"="+role), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unshare}
	_, err = cmd.StdinPipe()
	s.ok(err)
	output, err := cmd.StdoutPipe()
	s.ok(err)
	s.ok(cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	s.Cleanup(kill)
	line, err = bufio.NewReader(output).ReadString('\n')
	s.ok(err)
	return strings.TrimSpace(line), kill
}
