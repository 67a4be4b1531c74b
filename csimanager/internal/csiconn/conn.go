package csiconn

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-metrics"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/volclaim/volclaim/structs"
)

// Config says where a plugin listens. Metrics and Trace may be nil.
type Config struct {
	// Endpoint is unix:///path, unix:/path or a bare path.
	Endpoint string
	// Connect, if set, takes the place of Endpoint for a plugin in this process.
	Connect func(context.Context) (net.Conn, error)
	Plugin  structs.PluginID
	Metrics metrics.MetricSink
	Trace   func(Trace)
}

// Conn is a connection to a plugin.
type Conn struct {
	cfg   Config
	grpc  *grpc.ClientConn
	dials atomic.Uint64
}

// maxReplyBytes leaves room for a plugin that lists all its volumes on one page.
const maxReplyBytes = 64 << 20

const windowBytes = 1 << 20

// Dial returns at once; the plugin may start later.
func Dial(cfg Config) (*Conn, error) {
	socket, hasScheme := strings.CutPrefix(cfg.Endpoint, "unix:")
	if hasScheme {
		socket = strings.TrimPrefix(socket, "//")
	}
	if cfg.Connect == nil {
		if socket == "" || strings.Contains(socket, "://") {
			return nil, structs.Errorf(structs.ErrInvalid, "endpoint %q is not a Unix socket: write unix:///path/to/csi.sock", cfg.Endpoint)
		}
		cfg.Connect = func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", socket) }
	}
	c := &Conn{cfg: cfg}
	var err error
	// With a dialer of our own, gRPC doesn't read the path as a URL, in which % and ? mean something.
	c.grpc, err = grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.dial(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(c.intercept),
		grpc.WithIdleTimeout(0),
		// Otherwise gRPC measures the socket's bandwidth, with a ping after each reply.
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}))
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conn) dial(ctx context.Context) (net.Conn, error) {
	conn, err := c.cfg.Connect(ctx)
	if err == nil {
		c.dials.Add(1)
	}
	return conn, err
}

// Node returns the plugin's node service.
func (c *Conn) Node() csi.NodeClient { return csi.NewNodeClient(c.grpc) }

// Connections counts the times that the socket was connected. When it rises, the
// plugin may have restarted.
func (c *Conn) Connections() uint64 { return c.dials.Load() }

// AwaitChange returns when ctx ends, or as soon as the connection is no longer as
// [Info] found it: lost, made, or made anew.
func (c *Conn) AwaitChange(ctx context.Context, last Info) {
	for {
		state := c.grpc.GetState()
		if ready := state == connectivity.Ready; ready != last.connected || ready && c.Connections() != last.Connection {
			return
		}
		if state == connectivity.Idle {
			c.grpc.Connect()
		}
		if !c.grpc.WaitForStateChange(ctx, state) {
			return
		}
	}
}

// Close ends the calls in flight, whose results are then unknown.
func (c *Conn) Close() error { return c.grpc.Close() }
