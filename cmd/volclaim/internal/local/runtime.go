package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// Runtime does in this process what the agents and the leader do in a cluster: it runs
// the nodes, their plugins and a controller. It lets a call on a data directory mount.
type Runtime struct {
	RuntimeConfig
	Dir    *DataDir
	logger hclog.Logger
	// standInLogger shows warnings, since a stand-in says there what it only pretends to do.
	standInLogger hclog.Logger
	named         map[structs.PluginID]csimanager.PluginConfig
	// host has no roots if the nodes serve no host volumes.
	host     csimanager.PluginConfig
	timeouts csimanager.Timeouts
	// sockets is the directory where the stand-ins listen.
	sockets string

	gates   csimanager.LocalGates
	running map[structs.NodeID]*csimanager.Node
	closers []func() error
}

// RuntimeConfig says what a [Runtime] runs.
type RuntimeConfig struct {
	Nodes   []structs.NodeReport
	Secrets map[structs.SecretRef]map[string]structs.Secret
	Trace   func(csimanager.Trace)
	// OnStop ends an owner's workload, and OnLost hears of a dead mount. Both may be nil.
	OnStop func(structs.OwnerID)
	OnLost func(context.Context, *csimanager.MountError)
}

// Start runs the nodes on a data directory. The local plugin stands in for each
// plugin that the flags don't name.
func (f *PluginFlags) Start(cmd *cobra.Command, dir *DataDir, config RuntimeConfig) (_ *Runtime, err error) {
	r := &Runtime{RuntimeConfig: config, Dir: dir, timeouts: f.Timeouts.timeouts, logger: output.NewLogger(cmd, hclog.Off), running: make(map[structs.NodeID]*csimanager.Node)}
	r.standInLogger = output.NewLogger(cmd, hclog.Warn)
	if r.named, err = f.Parse(); err != nil {
		return nil, err
	}
	if r.host, _, err = f.HostPlugin(); err != nil {
		return nil, err
	}
	if r.sockets, err = makeSocketDir(); err != nil {
		return nil, err
	}
	r.onClose(func() error { return os.RemoveAll(r.sockets) })
	for _, node := range config.Nodes {
		if err := r.addNode(cmd.Context(), node); err != nil {
			return nil, errors.Join(fmt.Errorf("node %q: %w", node.ID, err), r.Close())
		}
	}
	controller, err := csimanager.NewController(csimanager.ControllerConfig{
		Store: dir.Store(), Proposer: dir, Gates: &r.gates, Timeouts: r.timeouts, Logger: r.logger,
	})
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	// The controller outlasts a Ctrl-C, to undo what it has done. If the server
	// stops, each later proposal says why.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = dir.Lead(ctx, controller.Run) })
	r.onClose(func() error { cancel(); running.Wait(); return nil })
	return r, nil
}

// Resume starts the nodes that an earlier call left in a data directory, if they can
// serve the state s. It reads the plugins' secrets from the given files.
func (f *PluginFlags) Resume(cmd *cobra.Command, dir *DataDir, s *state.Snapshot, secretFiles []string) (*Runtime, error) {
	files, err := spec.Read(secretFiles, spec.Options{})
	if err != nil {
		return nil, err
	}
	nodes := Nodes(&spec.Bundle{}, s, 1, false)
	if err := f.Check(dir.path, nodes, s); err != nil {
		return nil, err
	}
	return f.Start(cmd, dir, RuntimeConfig{Nodes: nodes, Secrets: files.Secrets})
}

func (r *Runtime) onClose(closer func() error) { r.closers = append(r.closers, closer) }

// Close stops all in reverse order, so that each plugin goes after its users.
func (r *Runtime) Close() (err error) {
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (r *Runtime) addNode(ctx context.Context, node structs.NodeReport) error {
	var configs []csimanager.PluginConfig
	for _, declared := range node.Plugins {
		// Nothing stands in for a node's own directories.
		if declared.ID == structs.HostPlugin && len(r.host.HostRoots) == 0 {
			continue
		}
		config, err := r.provide(node.ID, declared)
		if err != nil {
			return fmt.Errorf("plugin %q: %w", declared.ID, err)
		}
		configs = append(configs, config)
	}
	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: node.ID, Secrets: r.resolve, Trace: r.Trace, Logger: r.logger})
	r.onClose(plugins.Close)
	for _, config := range configs {
		if err := plugins.Add(ctx, config); err != nil {
			return err
		}
	}
	r.gates.Add(csimanager.NewGate(plugins))
	opened, err := csimanager.OpenNode(csimanager.NodeConfig{
		Dir: filepath.Join(r.Dir.path, nodesDir, fileName(node.ID)), Plugins: plugins, Link: r.Dir, Lost: r.OnLost, Timeouts: r.timeouts,
		Stop: func(_ context.Context, owner structs.OwnerID, _ csimanager.StopReason) error {
			if r.OnStop != nil {
				r.OnStop(owner)
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	r.running[node.ID] = opened
	r.onClose(opened.Close)
	return opened.Report(ctx)
}

// provide returns the plugin that --plugin names, or else starts a stand-in that is as declared.
func (r *Runtime) provide(node structs.NodeID, declared structs.PluginReport) (csimanager.PluginConfig, error) {
	config, isReal := r.named[declared.ID]
	if declared.ID == structs.HostPlugin {
		config, isReal = r.host, true
		config.Adjust = func(p *structs.PluginReport) {
			p.Healthy, p.MaxVolumes = p.Healthy && declared.Healthy, declared.MaxVolumes
		}
	}
	if isReal {
		return config, os.MkdirAll(filepath.Join(r.Dir.path, realDir, fileName(declared.ID)), 0o700)
	}
	server, err := localplugin.Listen(filepath.Join(r.sockets, strconv.Itoa(len(r.closers))), localplugin.Config{
		Root: filepath.Join(r.Dir.path, standInsDir, fileName(declared.ID)), NodeID: string(node), StandIn: true,
		Topology: declared.Topology, MaxVolumes: declared.MaxVolumes, Logger: r.standInLogger,
		// The node then applies an fsGroup, to all files and as the policy says, as for a cloud's disks.
		Disable: localplugin.MountGroup,
	})
	if err != nil {
		return csimanager.PluginConfig{}, err
	}
	r.onClose(server.Close)
	return csimanager.PluginConfig{ID: declared.ID, Endpoint: server.Endpoint(), DefaultFSType: "ext4", Adjust: func(p *structs.PluginReport) {
		p.Healthy, p.ReachesAll = p.Healthy && declared.Healthy, declared.ReachesAll
	}}, nil
}

func (r *Runtime) resolve(_ context.Context, ref structs.SecretRef) (map[string]structs.Secret, error) {
	ref.Namespace = ref.Namespace.OrDefault()
	secrets, ok := r.Secrets[ref]
	if !ok && len(r.named) > 0 {
		return nil, fmt.Errorf("the Secret %s is in none of the files", ref)
	}
	return secrets, nil
}

// Mount mounts an allocation's volumes on its node.
func (r *Runtime) Mount(ctx context.Context, p *structs.Placement) ([]csimanager.Mount, error) {
	node := r.running[p.Node]
	if node == nil {
		return nil, fmt.Errorf("%s is placed on node %q, which is not among this call's", p.Owner, p.Node)
	}
	return node.Mount(ctx, p.Owner.ID)
}

// Auditor returns an auditor of the nodes' journals and the storage.
func (r *Runtime) Auditor() (*csimanager.Auditor, error) {
	return csimanager.NewAuditor(csimanager.AuditorConfig{Proposer: r.Dir, Audit: csimanager.AuditConfig{
		Store: r.Dir.Store(), Gates: &r.gates,
		Journal: func(_ context.Context, id structs.NodeID) ([]csimanager.JournalEntry, error) {
			if node := r.running[id]; node != nil {
				return node.Journal(), nil
			}
			return nil, errors.New("it doesn't run")
		},
	}})
}
