package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// A data directory that has touched storage holds these, with a fileName in each.
const (
	// standInsDir has the local plugin's root for each plugin that it stands in for.
	standInsDir = "storage/stand-ins"
	// realDir has a file for each plugin that --plugin has named. A stand-in in its
	// place would report disks as detached or deleted that aren't.
	realDir = "storage/real"
	// nodesDir has each node's journal and mounts.
	nodesDir = "storage/nodes"
)

// maxInstances bounds the plugins of all nodes, since each is a server on a socket.
const maxInstances = 2000

// PluginWait is how long a plugin that was only just started gets to answer.
const PluginWait = 3 * time.Second

// PluginFlags holds the flags that name real plugins.
type PluginFlags struct {
	Endpoints, paths  []string
	podInfo, strict   []string
	hostRoots         []string
	policies, fsTypes map[string]string
	Timeouts          TimeoutFlag
}

// AddFlags adds --plugin, and the flags that say how to call those plugins.
func (f *PluginFlags) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.Endpoints, "plugin", nil, "use the plugin that runs at a socket, as `ID=ENDPOINT`")
	cmd.Flags().StringArrayVar(&f.paths, "plugin-path", nil, "say where plugins in a container see a directory, as `HOST=PLUGIN`")
	cmd.Flags().StringSliceVar(&f.strict, "strict-topology", nil, "offer these `plugins` only the chosen node's topology for a first-use volume")
	cmd.Flags().StringArrayVar(&f.hostRoots, "host-root", nil, "serve host volumes at or beneath this `directory`; new ones are made in the first")
	f.Timeouts.AddFlags(cmd)
}

// AddMountFlags adds the flags that matter only to a command that mounts.
func (f *PluginFlags) AddMountFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.podInfo, "pod-info", nil, "tell these `plugins` which pod each mount is for")
	cmd.Flags().StringToStringVar(&f.policies, "fs-group-policy", nil, "say which of a plugin's volumes get an fsGroup, as `ID=POLICY`: single-node, always or never")
	cmd.Flags().StringToStringVar(&f.fsTypes, "default-fs-type", nil, "give a plugin's volumes that name no file system this one, as `ID=TYPE`")
}

// Parse returns the plugins that the flags name.
func (f *PluginFlags) Parse() (map[structs.PluginID]csimanager.PluginConfig, error) {
	var paths []csimanager.PathMapping
	for _, text := range f.paths {
		onMachine, plugin, _ := strings.Cut(text, "=")
		if !filepath.IsAbs(onMachine) || !filepath.IsAbs(plugin) {
			return nil, fmt.Errorf("--plugin-path %q is not of the form HOST=PLUGIN, with two absolute paths", text)
		}
		paths = append(paths, csimanager.PathMapping{Host: onMachine, Plugin: plugin})
	}
	plugins := make(map[structs.PluginID]csimanager.PluginConfig)
	for _, text := range f.Endpoints {
		name, endpoint, _ := strings.Cut(text, "=")
		id := structs.PluginID(name)
		if _, twice := plugins[id]; twice {
			return nil, fmt.Errorf("--plugin names %q twice; one endpoint is one node", id)
		}
		if id == "" || endpoint == "" {
			return nil, fmt.Errorf("--plugin %q is not of the form ID=ENDPOINT, as in disk=unix:///run/csi.sock", text)
		}
		if id == structs.HostPlugin {
			return nil, fmt.Errorf("plugin %q is built in; give --host-root instead of --plugin", id)
		}
		policy := structs.FSGroupPolicy(f.policies[name])
		if err := policy.Validate(); err != nil {
			return nil, fmt.Errorf("--fs-group-policy of %q: %w", id, err)
		}
		plugins[id] = csimanager.PluginConfig{
			ID: id, Endpoint: endpoint, Paths: paths, StrictTopology: slices.Contains(f.strict, name),
			PodInfo: slices.Contains(f.podInfo, name), FSGroupPolicy: policy, DefaultFSType: f.fsTypes[name],
		}
	}
	for _, id := range slices.Concat(f.podInfo, f.strict, slices.Sorted(maps.Keys(f.policies)), slices.Sorted(maps.Keys(f.fsTypes))) {
		if _, ok := plugins[structs.PluginID(id)]; !ok {
			return nil, fmt.Errorf("no --plugin has the ID %q", id)
		}
	}
	return plugins, nil
}

// TouchesStorage reports whether the state stands for real volumes, rather than for a plan.
func (f *PluginFlags) TouchesStorage(dataDir string) bool {
	return len(f.Endpoints)+len(f.hostRoots) > 0 || exists(filepath.Join(dataDir, nodesDir))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Check returns what would keep a [Runtime] from serving the state, and changes nothing.
func (f *PluginFlags) Check(dataDir string, nodes []structs.NodeReport, s *state.Snapshot) error {
	named, err := f.Parse()
	if err != nil {
		return err
	}
	if len(named) > 0 && len(nodes) > 1 {
		return fmt.Errorf("--plugin serves one node, and there are %d", len(nodes))
	}
	instances := 0
	for _, node := range nodes {
		instances += max(len(node.Plugins), 1)
	}
	if instances > maxInstances {
		return fmt.Errorf("%s are too many to mount on one machine; `volclaim place` takes more", output.Plural(len(nodes), "node"))
	}
	for id := range PluginsInUse(&spec.Bundle{}, s) {
		if _, ok := named[id]; !ok && id != structs.HostPlugin && dataDir != "" && exists(filepath.Join(dataDir, realDir, fileName(id))) {
			return fmt.Errorf("%s has volumes of a real plugin %q; name it with --plugin", dataDir, id)
		}
	}
	if err := f.checkHostRoots(dataDir, s); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(named)) {
		if err := awaitSocket(named[id].Endpoint); err != nil {
			return fmt.Errorf("plugin %q doesn't answer: %w", id, err)
		}
	}
	return checkNoPlannedClaims(named, s)
}

// checkNoPlannedClaims keeps a real plugin from attaching to a node that `place` made up.
func checkNoPlannedClaims(named map[structs.PluginID]csimanager.PluginConfig, s *state.Snapshot) error {
	for a := range s.UnsettledAttachments() {
		if _, ok := named[a.Plugin]; ok && a.State == structs.AttachmentWanted {
			for c := range s.ClaimsOfVolume(a.Volume) {
				owner := s.Allocation(c.Owner).Owner
				return fmt.Errorf("job %q has claimed volume %s without storage; stop it before using --plugin", cmp.Or(owner.Job, string(owner.ID)), a.Volume)
			}
		}
	}
	return nil
}

func awaitSocket(endpoint string) error {
	path := strings.TrimPrefix(strings.TrimPrefix(endpoint, "unix://"), "unix:")
	if strings.Contains(path, "://") {
		return fmt.Errorf("endpoint %q is not a Unix socket; write unix:///path/to/csi.sock", endpoint)
	}
	conn, err := backoff.Retry(context.Background(), func() (net.Conn, error) { return net.DialTimeout("unix", path, PluginWait) },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(PluginWait))
	if err != nil {
		return err
	}
	return conn.Close()
}
