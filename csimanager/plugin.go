package csimanager

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"sync/atomic"

	"github.com/volclaim/volclaim/csimanager/internal/csiconn"
	"github.com/volclaim/volclaim/csimanager/internal/hostplugin"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

// PluginConfig describes one plugin on a machine. It needs an ID, and an Endpoint or HostRoots.
type PluginConfig struct {
	// ID is the name by which volumes and classes know the plugin.
	ID structs.PluginID
	// Endpoint is the plugin's socket: unix:///path, unix:/path or a bare path.
	Endpoint string
	// HostRoots is for [structs.HostPlugin], which runs in this process and has no Endpoint.
	// The node serves host volumes only at or beneath these directories, and makes new ones
	// in the first. They are absolute, must exist, and can't lie inside each other.
	HostRoots []string
	// Role limits which of the plugin's services are used. By default, all are.
	Role PluginRole
	// NodeLocal says that this instance is the controller of this node's own
	// volumes and no others, as with LVM. CSI has no way to ask.
	NodeLocal bool
	// StrictTopology has a first-use volume made in the topology of its node. By default
	// the plugin may choose another, and the workload follows. One instance's word counts for all.
	StrictTopology bool
	// Paths says where a plugin in a container sees the machine's directories.
	// Without any, it sees them as the machine does.
	Paths []PathMapping
	// DefaultFSType is the file system type of the volumes that name none.
	DefaultFSType string
	// FSGroupPolicy, if set, decides in place of each claim's and the [structs.Driver]'s.
	FSGroupPolicy structs.FSGroupPolicy
	// PodInfo gives each claim [structs.PublishOptions.PodInfo].
	PodInfo bool
	// Adjust may change each report before it is used, for instance to set a
	// topology or a limit that the plugin doesn't know.
	Adjust func(*structs.PluginReport)
}

// PluginRole names the one service of a plugin that is to be used.
type PluginRole string

// The roles. RoleNode suits an instance that answers controller calls, but lacks
// the credentials to carry them out.
const (
	RoleController PluginRole = "controller"
	RoleNode       PluginRole = "node"
)

// PathMapping says that the machine's directory Host is Plugin to the plugin. Both
// are absolute.
type PathMapping struct {
	Host, Plugin string
}

func (c *PluginConfig) validate(node structs.NodeID) error {
	if c.Role != "" && c.Role != RoleController && c.Role != RoleNode {
		return structs.Errorf(structs.ErrInvalid, "plugin %q: the role %q is neither %q nor %q", c.ID, c.Role, RoleController, RoleNode)
	}
	if builtIn := c.ID == structs.HostPlugin; builtIn != (len(c.HostRoots) > 0) || builtIn && (c.Endpoint != "" || len(c.Paths) > 0) {
		return structs.Errorf(structs.ErrInvalid, "plugin %q: the built-in plugin %q needs roots and takes no endpoint or path mapping, and no other has roots",
			c.ID, structs.HostPlugin)
	}
	if err := c.FSGroupPolicy.Validate(); err != nil {
		return structs.Errorf(structs.ErrInvalid, "plugin %q: %v", c.ID, err)
	}
	for _, m := range c.Paths {
		if !filepath.IsAbs(m.Host) || !path.IsAbs(m.Plugin) {
			return structs.Errorf(structs.ErrInvalid, "plugin %q: the paths %q and %q must both be absolute", c.ID, m.Host, m.Plugin)
		}
	}
	return (&structs.NodeReport{ID: node, Plugins: []structs.PluginReport{{ID: c.ID}}}).Validate()
}

// plugin is a plugin that has been added.
type plugin struct {
	cfg  PluginConfig
	conn *csiconn.Conn
	// server is nil unless the plugin is the built-in one.
	server *hostplugin.Server
	last   atomic.Pointer[probed]

	stop    context.CancelFunc
	stopped chan struct{}
}

// probed is the result of a probe. It never changes.
type probed struct {
	info   csiconn.Info
	report structs.PluginReport
}

func (p *plugin) probe(ctx context.Context, last csiconn.Info) *probed {
	use := csiconn.Services{Controller: p.cfg.Role != RoleNode, Node: p.cfg.Role != RoleController}
	info := p.conn.Probe(ctx, use, last)
	report := info.Report
	report.Topology = maps.Clone(report.Topology)
	if p.cfg.NodeLocal || p.server != nil {
		report.Features |= structs.FeatureNodeLocal
	}
	if p.cfg.StrictTopology {
		report.Features |= structs.FeatureStrictTopology
	}
	if p.cfg.Adjust != nil {
		p.cfg.Adjust(&report)
		report.ID = p.cfg.ID
	}
	return &probed{info, reportable(report)}
}

// reportable keeps one plugin from having the node's whole report refused. A plugin
// whose description would be refused is reported as unhealthy, with the cause.
func reportable(report structs.PluginReport) structs.PluginReport {
	report.Message = csiconn.Shorten(report.Message)
	err := limits.CheckPart(&report)
	if err == nil {
		err = (&structs.NodeReport{ID: "this node", Plugins: []structs.PluginReport{report}}).Validate()
	}
	if err != nil {
		return structs.PluginReport{ID: report.ID, Features: report.Features, Message: csiconn.Shorten(err.Error())}
	}
	return report
}

// restarts rises each time that the plugin may have restarted.
func (p *plugin) restarts() uint64 { return max(p.last.Load().info.Connection, 1) - 1 }

// mayHaveChanged reports whether the plugin may have restarted since it last described itself.
func (p *plugin) mayHaveChanged() bool {
	info := p.last.Load().info
	return !info.Report.Healthy || info.Connection != p.conn.Connections()
}

// pluginPath returns the plugin's name for a path of the machine. The innermost
// mapping decides, as the innermost mount does.
func (p *plugin) pluginPath(hostPath string) (string, error) {
	if len(p.cfg.Paths) == 0 {
		return hostPath, nil
	}
	mapped, depth := "", -1
	for _, m := range p.cfg.Paths {
		host := filepath.Clean(m.Host)
		if rest, err := filepath.Rel(host, hostPath); err == nil && filepath.IsLocal(rest) && len(host) > depth {
			mapped, depth = path.Join(m.Plugin, filepath.ToSlash(rest)), len(host)
		}
	}
	if mapped == "" {
		return "", structs.Errorf(structs.ErrInvalid, "plugin %q can't see %q: none of its path mappings covers it", p.cfg.ID, hostPath)
	}
	return mapped, nil
}

func (p *plugin) close() error {
	p.stop()
	<-p.stopped
	return p.disconnect()
}

// connect first starts the plugin if it is the built-in one.
func (p *plugin) connect(cfg csiconn.Config) (err error) {
	if len(p.cfg.HostRoots) > 0 {
		if p.server, err = hostplugin.Start(p.cfg.HostRoots); err != nil {
			return err
		}
		cfg.Connect = p.server.Connect
	}
	if p.conn, err = csiconn.Dial(cfg); err != nil && p.server != nil {
		p.server.Close()
	}
	return err
}

func (p *plugin) disconnect() error {
	if p.server != nil {
		defer p.server.Close()
	}
	return p.conn.Close()
}
