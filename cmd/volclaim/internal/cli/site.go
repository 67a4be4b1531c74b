package cli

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

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/structs"
)

// site is a whole cluster in this process: the nodes, their plugins and a controller.
type site struct {
	siteConfig
	state  *local
	logger hclog.Logger
	named  map[structs.PluginID]csimanager.PluginConfig
	// sockets is the directory where the stand-ins listen.
	sockets string

	gates   csimanager.LocalGates
	hosts   map[structs.NodeID]*csimanager.Node
	closers []func() error
}

type siteConfig struct {
	nodes   []structs.NodeReport
	secrets map[structs.SecretRef]map[string]structs.Secret
	trace   func(csimanager.Trace)
	// stop ends an owner's workload, and lost hears of a dead mount. Both may be nil.
	stop func(structs.OwnerID)
	lost func(context.Context, *csimanager.MountError)
}

func (st *storage) open(cmd *cobra.Command, state *local, config siteConfig) (_ *site, err error) {
	s := &site{siteConfig: config, state: state, logger: newLogger(cmd, hclog.Off), hosts: make(map[structs.NodeID]*csimanager.Node)}
	if s.named, err = st.plugins(); err != nil {
		return nil, err
	}
	if s.sockets, err = makeSocketDir(); err != nil {
		return nil, err
	}
	s.onClose(func() error { return os.RemoveAll(s.sockets) })
	for _, node := range config.nodes {
		if err := s.addNode(cmd.Context(), node); err != nil {
			return nil, errors.Join(fmt.Errorf("node %q: %w", node.ID, err), s.Close())
		}
	}
	controller, err := csimanager.NewController(csimanager.ControllerConfig{Store: state.Store(), Proposer: state, Gates: &s.gates, Logger: s.logger})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	// The controller outlasts a Ctrl-C, to undo what it has done. If the server
	// stops, each later proposal says why.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = state.Lead(ctx, controller.Run) })
	s.onClose(func() error { cancel(); running.Wait(); return nil })
	return s, nil
}

func (s *site) onClose(closer func() error) { s.closers = append(s.closers, closer) }

// Close stops all in reverse order, so that each plugin goes after its users.
func (s *site) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *site) addNode(ctx context.Context, node structs.NodeReport) error {
	var configs []csimanager.PluginConfig
	for _, declared := range node.Plugins {
		config, err := s.provide(node.ID, declared)
		if err != nil {
			return fmt.Errorf("plugin %q: %w", declared.ID, err)
		}
		configs = append(configs, config)
	}
	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: node.ID, Secrets: s.resolve, Trace: s.trace, Logger: s.logger})
	s.onClose(plugins.Close)
	for _, config := range configs {
		if err := plugins.Add(ctx, config); err != nil {
			return err
		}
	}
	s.gates.Add(csimanager.NewGate(plugins))
	host, err := csimanager.OpenNode(csimanager.NodeConfig{
		Dir: filepath.Join(s.state.dir, nodesDir, fileName(node.ID)), Plugins: plugins, Link: s.state, Lost: s.lost,
		Stop: func(_ context.Context, owner structs.OwnerID, _ csimanager.StopReason) error {
			if s.stop != nil {
				s.stop(owner)
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	s.hosts[node.ID] = host
	s.onClose(host.Close)
	return host.Report(ctx)
}

// provide returns the plugin that --plugin names, or else starts a stand-in that is as declared.
func (s *site) provide(node structs.NodeID, declared structs.PluginReport) (csimanager.PluginConfig, error) {
	if config, ok := s.named[declared.ID]; ok {
		return config, os.MkdirAll(filepath.Join(s.state.dir, realDir, fileName(declared.ID)), 0o700)
	}
	server, err := localplugin.Listen(filepath.Join(s.sockets, strconv.Itoa(len(s.closers))), localplugin.Config{
		Root: filepath.Join(s.state.dir, standInsDir, fileName(declared.ID)), NodeID: string(node), StandIn: true,
		Topology: declared.Topology, MaxVolumes: declared.MaxVolumes, Logger: s.logger,
	})
	if err != nil {
		return csimanager.PluginConfig{}, err
	}
	s.onClose(server.Close)
	return csimanager.PluginConfig{ID: declared.ID, Endpoint: server.Endpoint(), Adjust: func(r *structs.PluginReport) {
		r.Healthy, r.ReachesAll = r.Healthy && declared.Healthy, declared.ReachesAll
	}}, nil
}

func (s *site) resolve(_ context.Context, ref structs.SecretRef) (map[string]structs.Secret, error) {
	ref.Namespace = ref.Namespace.OrDefault()
	secrets, ok := s.secrets[ref]
	if !ok && len(s.named) > 0 {
		return nil, fmt.Errorf("the Secret %s is in none of the files", ref)
	}
	return secrets, nil
}

func (s *site) mount(ctx context.Context, p *structs.Placement) ([]csimanager.Mount, error) {
	host := s.hosts[p.Node]
	if host == nil {
		return nil, fmt.Errorf("%s is placed on node %q, which is not among this call's", p.Owner, p.Node)
	}
	return host.Mount(ctx, p.Owner.ID)
}
