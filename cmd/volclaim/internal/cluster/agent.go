package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
	"github.com/volclaim/volclaim/transport"
)

type agentCommand struct {
	remote                target.RemoteFlags
	pluginFlags           local.PluginFlags
	metrics               metricsFlags
	node, dataDir, script string
	secrets               []string
	nodeLocal, nodeOnly   []string
	healthInterval        time.Duration
	nearlyFull            int
}

// NewAgent returns `volclaim agent`.
func NewAgent() *cobra.Command {
	var a agentCommand
	cmd := &cobra.Command{
		Use:   "agent --address HOST:PORT --data-dir DIR [--plugin ID=ENDPOINT]... [--host-root DIR]...",
		Short: "Run one of a cluster's nodes",
		Long: "Report this node's plugins, mount the volumes of each allocation that is placed here, and run --exec\n" +
			"for it, as `run` does. An allocation keeps its claims until `volclaim stop`, even if its command exits.\n\n" +
			"The commands end with the agent. The mounts stay, and the next agent on the directory adopts them.",
		Args: cobra.NoArgs,
		RunE: a.run,
	}
	subcommand.AddFlags(cmd, &a.remote, &a.pluginFlags, &a.metrics)
	a.pluginFlags.AddMountFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&a.node, "id", "", "the node's `name` (default: the certificate's)")
	flags.StringVar(&a.dataDir, "data-dir", "", "keep the journal and the mounts in this `directory`")
	flags.StringVar(&a.script, "exec", "", "run this shell `command` for each allocation, once it is mounted")
	flags.StringArrayVar(&a.secrets, "secrets", nil, "resolve the plugins' secrets from the Kubernetes Secrets in this `file`")
	flags.StringSliceVar(&a.nodeLocal, "node-local", nil, "these `plugins` control only this node's own volumes, as with LVM")
	flags.StringSliceVar(&a.nodeOnly, "node-only", nil, "make no controller calls to these `plugins`")
	flags.DurationVar(&a.healthInterval, "health-interval", 0, "how often to read each volume's health and usage (default 1m)")
	flags.IntVar(&a.nearlyFull, "nearly-full", 0, "report a volume once this `percent` of its bytes or inodes is used (default 90)")
	subcommand.RequireFlags(cmd, "address", "data-dir")
	cmd.MarkFlagsOneRequired("plugin", "host-root")
	return cmd
}

func (a *agentCommand) plugins() ([]csimanager.PluginConfig, error) {
	named, err := a.pluginFlags.Parse()
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Concat(a.nodeLocal, a.nodeOnly) {
		if _, ok := named[structs.PluginID(id)]; !ok {
			return nil, fmt.Errorf("no --plugin has the ID %q", id)
		}
	}
	configs := slices.Collect(maps.Values(named))
	for i, config := range configs {
		configs[i].NodeLocal = slices.Contains(a.nodeLocal, string(config.ID))
		if slices.Contains(a.nodeOnly, string(config.ID)) {
			configs[i].Role = csimanager.RoleNode
		}
	}
	host, given, err := a.pluginFlags.HostPlugin()
	if given {
		configs = append(configs, host)
	}
	return configs, err
}

func (a *agentCommand) resolver() (csimanager.SecretResolver, error) {
	files, err := spec.Read(a.secrets, spec.Options{})
	return func(_ context.Context, ref structs.SecretRef) (map[string]structs.Secret, error) {
		ref.Namespace = ref.Namespace.OrDefault()
		if secrets, ok := files.Secrets[ref]; ok {
			return secrets, nil
		}
		return nil, errors.New("it is in none of the agent's --secrets files")
	}, err
}

func (a *agentCommand) run(cmd *cobra.Command, _ []string) error {
	security, err := a.remote.Security.Load()
	if err != nil {
		return err
	}
	id, logger := structs.NodeID(cmp.Or(a.node, target.CertificateName(security))), output.NewLogger(cmd, hclog.Info)
	if id == "" {
		return errors.New("name the node with --id")
	}
	configs, err := a.plugins()
	if err != nil {
		return err
	}
	timeouts, err := a.pluginFlags.Timeouts.ForAgent()
	if err != nil {
		return err
	}
	resolve, err := a.resolver()
	if err != nil {
		return err
	}
	sink, stop, err := a.metrics.start(cmd)
	if err != nil {
		return err
	}
	defer stop()

	client, err := transport.NewClient(transport.ClientConfig{Addresses: a.remote.Addresses, Security: security, Logger: logger, Metrics: sink})
	if err != nil {
		return err
	}
	defer client.Close()
	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: id, Secrets: resolve, Logger: logger, Metrics: sink})
	defer plugins.Close()
	for _, config := range configs {
		if err := plugins.Add(cmd.Context(), config); err != nil {
			return err
		}
	}
	s := &supervisor{script: a.script, logger: logger}
	node, err := csimanager.OpenNode(csimanager.NodeConfig{
		Dir: a.dataDir, Plugins: plugins, Link: client, Stop: s.stop, Lost: s.lost, Timeouts: timeouts,
		HealthInterval: a.healthInterval, NearlyFullPercent: a.nearlyFull,
	})
	if err != nil {
		return err
	}
	leave, err := client.Attend(transport.Agent{Node: id, Gate: csimanager.NewGate(plugins), Journal: node.Journal, Usage: node.VolumeUsage})
	if err == nil {
		a.metrics.watch(node)
		logger.Info("serving", "node", id)
		err = s.run(cmd.Context(), client, id, node)
		leave()
	}
	return errors.Join(err, node.Close())
}
