package chaos

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

const (
	size         = 3
	plugin       = "disk"
	pollInterval = 20 * time.Millisecond
	// snapshotEntries is also how many entries a server keeps behind a snapshot.
	snapshotEntries = 200
	// patience bounds each wait, so that a hang fails with the logs.
	patience = 2 * time.Minute
)

// cluster is nine processes, and an operator's client.
type cluster struct {
	*testing.T
	dir                      string
	servers, agents, plugins [size]*process
	addresses                []string
	operator                 *transport.Client
	// clone and its plugin run only while a node has a second machine.
	clone, clonePlugin *process
}

// clusters tells the clusters of one test process apart.
var clusters atomic.Int32

func startCluster(t *testing.T) *cluster { return startClusterOf(t, thisBuild) }

func startClusterOf(t *testing.T, b build, serverOptions ...string) *cluster {
	mounttest.Require(t)
	if _, err := exec.LookPath("flock"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("the workloads need flock")
	}
	c := &cluster{T: t, dir: mounttest.TempDir(t)}
	identities := []transport.Identity{{Role: transport.RoleOperator, Name: "admin"}}
	for i := range size {
		c.servers[i], c.agents[i], c.plugins[i] = c.process("s", i), c.process("n", i), c.process("p", i)
		identities = append(identities,
			transport.Identity{Role: transport.RoleServer, Name: c.servers[i].name}, transport.Identity{Role: transport.RoleNode, Name: c.agents[i].name})
	}
	c.clone, c.clonePlugin = c.process("n", size), c.process("p", size)
	c.ok(transport.WriteTrialCertificates(c.path("certs"), identities...))
	c.configure()
	c.Cleanup(c.stop)
	for _, s := range c.servers {
		s.options = serverOptions
	}
	for _, p := range c.all() {
		p.build = b
		p.start()
	}
	c.operator = c.client()
	c.await("every node's plugin is healthy", func(s *state.Snapshot) bool { return s.Plugin(plugin).HealthyControllers == size })
	return c
}

func (c *cluster) process(kind string, i int) *process {
	name := fmt.Sprint(kind, i+1)
	return &process{t: c.T, name: name, build: thisBuild, log: c.path(name + ".log"), env: []string{"CHAOS_DIR=" + c.dir}}
}

func (c *cluster) configure() {
	var peers []string
	for _, s := range c.servers {
		// Outside the ephemeral range, a port is still free when its server comes back.
		listen := fmt.Sprintf("127.%d.%d.1:%d", os.Getpid()>>8&0x7f+1, os.Getpid()&0xff, 7400+int(clusters.Add(1)))
		advertised := c.relay(s, listen)
		c.addresses, peers = append(c.addresses, advertised), append(peers, s.name+"="+advertised)
		s.args = append(c.tlsFlags("server-"+s.name), "--data-dir", c.path(s.name), "--listen", listen, "--advertise", advertised)
	}
	for i, s := range c.servers {
		s.args = slices.Concat([]string{"server"}, s.args, []string{
			"--bootstrap", strings.Join(peers, ","), "--election-timeout=300ms", "--call-timeout=5s",
			"--snapshot-interval=2s", fmt.Sprint("--snapshot-entries=", snapshotEntries),
		})
		c.configureMachine(c.agents[i], c.plugins[i], c.agents[i].name, c.agents[i].name)
	}
}

// configureMachine makes an agent serve the node, with a plugin that knows it as csiNode.
func (c *cluster) configureMachine(agent, driver *process, node, csiNode string) {
	socket := c.path(driver.name + ".sock")
	driver.args = []string{"plugin", "--endpoint", socket, "--root", c.path("storage"), "--node-id", csiNode}
	agent.args = append([]string{
		"agent", "--data-dir", c.path(agent.name), "--address", strings.Join(c.addresses, ","), "--plugin", plugin + "=" + socket, "--exec", workload,
	}, c.tlsFlags("node-"+node)...)
}

func (c *cluster) tlsFlags(holder string) []string {
	stem := c.path("certs", holder)
	return []string{"--tls-ca", c.path("certs", "ca.pem"), "--tls-cert", stem + ".pem", "--tls-key", stem + ".key"}
}

func (c *cluster) client() *transport.Client {
	stem := c.path("certs", "operator-admin")
	credentials, err := transport.LoadCredentials(c.path("certs", "ca.pem"), stem+".pem", stem+".key")
	c.ok(err)
	client, err := transport.NewClient(transport.ClientConfig{
		Addresses: c.addresses, Security: transport.Security{Credentials: credentials}, Patience: patience,
	})
	c.ok(err)
	c.Cleanup(func() { _ = client.Close() })
	return client
}

func (c *cluster) stop() {
	processes := append(c.all(), c.clone, c.clonePlugin)
	for _, p := range processes {
		p.kill()
	}
	for _, p := range processes {
		log := p.logged()
		if strings.Contains(log, "DATA RACE") {
			c.Errorf("%s has a data race:\n%s", p.name, log)
		} else if c.Failed() {
			c.Logf("the end of the log of %s:\n%s", p.name, log[max(0, len(log)-3000):])
		}
	}
}

func (c *cluster) networked() []*process { return slices.Concat(c.servers[:], c.agents[:]) }
func (c *cluster) all() []*process       { return slices.Concat(c.plugins[:], c.networked()) }

func (c *cluster) path(names ...string) string {
	return filepath.Join(c.dir, filepath.Join(names...))
}

func (c *cluster) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) do(command structs.Command) {
	c.Helper()
	_, err := c.operator.Propose(c.Context(), command)
	c.ok(err)
}

func (c *cluster) requireLevel(want structs.Level) {
	c.Helper()
	if got := c.snapshot().Level(); got != want {
		c.Fatalf("the cluster is at level %d, want %d", got, want)
	}
}

// leader returns nil if none answers before ctx ends.
func (c *cluster) leader(ctx context.Context) *process {
	members, _ := c.operator.Members(ctx)
	for _, m := range members {
		if m.Leader {
			return c.servers[slices.Index(c.addresses, m.Address)]
		}
	}
	return nil
}
