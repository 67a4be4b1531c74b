package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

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

// pluginWait is how long a plugin that was only just started gets to answer.
const pluginWait = 3 * time.Second

// storage holds the flags that name real plugins.
type storage struct {
	endpoints, paths []string
}

func (st *storage) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&st.endpoints, "plugin", nil, "use the plugin that runs at a socket, as `ID=ENDPOINT`")
	cmd.Flags().StringArrayVar(&st.paths, "plugin-path", nil, "say where plugins in a container see a directory, as `HOST=PLUGIN`")
}

func (st *storage) plugins() (map[structs.PluginID]csimanager.PluginConfig, error) {
	var paths []csimanager.PathMapping
	for _, text := range st.paths {
		host, plugin, _ := strings.Cut(text, "=")
		if !filepath.IsAbs(host) || !filepath.IsAbs(plugin) {
			return nil, fmt.Errorf("--plugin-path %q is not of the form HOST=PLUGIN, with two absolute paths", text)
		}
		paths = append(paths, csimanager.PathMapping{Host: host, Plugin: plugin})
	}
	plugins := make(map[structs.PluginID]csimanager.PluginConfig)
	for _, text := range st.endpoints {
		name, endpoint, _ := strings.Cut(text, "=")
		id := structs.PluginID(name)
		if _, twice := plugins[id]; twice {
			return nil, fmt.Errorf("--plugin names %q twice; one endpoint is one node", id)
		}
		if id == "" || endpoint == "" {
			return nil, fmt.Errorf("--plugin %q is not of the form ID=ENDPOINT, as in disk=unix:///run/csi.sock", text)
		}
		plugins[id] = csimanager.PluginConfig{ID: id, Endpoint: endpoint, Paths: paths}
	}
	return plugins, nil
}

// inUse reports whether the state stands for real volumes, rather than for a plan.
func (st *storage) inUse(dataDir string) bool {
	return len(st.endpoints) > 0 || exists(filepath.Join(dataDir, nodesDir))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// check returns what would keep a site from serving the state, and changes nothing.
func (st *storage) check(dataDir string, nodes []structs.NodeReport, s *state.Snapshot) error {
	named, err := st.plugins()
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
		return fmt.Errorf("%s are too many to mount on one machine; `volclaim place` takes more", plural(len(nodes), "node"))
	}
	for id := range pluginsInUse(&spec.Bundle{}, s) {
		if _, ok := named[id]; !ok && dataDir != "" && exists(filepath.Join(dataDir, realDir, fileName(id))) {
			return fmt.Errorf("%s has volumes of a real plugin %q; name it with --plugin", dataDir, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(named)) {
		if err := awaitSocket(named[id].Endpoint); err != nil {
			return fmt.Errorf("plugin %q doesn't answer: %w", id, err)
		}
	}
	return checkNothingImagined(named, s)
}

// checkNothingImagined keeps a real plugin from attaching to a node that `place` made up.
func checkNothingImagined(named map[structs.PluginID]csimanager.PluginConfig, s *state.Snapshot) error {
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
	for deadline := time.Now().Add(pluginWait); ; time.Sleep(20 * time.Millisecond) {
		conn, err := net.DialTimeout("unix", path, pluginWait)
		if err == nil {
			return conn.Close()
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}
