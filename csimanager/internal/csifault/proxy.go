package csifault

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Every is the ordinal that matches each call of a method.
const Every = 0

// A Proxy passes CSI calls on to one plugin socket.
type Proxy struct {
	socket   string
	plugin   *grpc.ClientConn
	recorder *Recorder
	ctx      context.Context
	stop     func()

	mu     sync.Mutex
	rules  []func(Call) Fault
	counts map[Method]int
	facts  *facts
}

// facts are what judging a call needs, and its request doesn't say.
type facts struct {
	node  string
	steps steps
}

// Start serves a proxy for the plugin at endpoint (unix:///path, unix:/path or a path) until the test ends. The
// plugin may start later, or restart. The recorder may be nil.
func Start(t testing.TB, endpoint string, recorder *Recorder) *Proxy {
	t.Helper()
	dir, err := os.MkdirTemp("", "csi") // t.TempDir may be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	if recorder == nil {
		recorder = &Recorder{}
	}
	p := &Proxy{socket: filepath.Join(dir, "s"), recorder: recorder, counts: map[Method]int{}}

	listener, err := net.Listen("unix", p.socket)
	if err != nil {
		t.Fatal(err)
	}
	p.plugin, err = grpc.NewClient("unix:"+strings.TrimPrefix(endpoint, "unix:"),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 1, MaxDelay: 5 * time.Millisecond},
			MinConnectTimeout: time.Minute,
		}))
	if err != nil {
		listener.Close()
		t.Fatal(err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	server := grpc.NewServer(grpc.UnknownServiceHandler(p.handle), grpc.WaitForHandlers(true))
	var serving sync.WaitGroup
	p.ctx, p.stop = ctx, sync.OnceFunc(func() {
		cancel()
		server.Stop()
		serving.Wait()
		p.plugin.Close()
	})
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(p.Close)
	return p
}

// Endpoint returns the proxy's address in the form unix:///path.
func (p *Proxy) Endpoint() string { return "unix://" + p.socket }

// Close stops the proxy before the test ends. Calls that are still held never reach the plugin.
func (p *Proxy) Close() { p.stop() }

// On gives the fault to the call of a method that has this ordinal, counted from 1 since Start, or to Every call.
func (p *Proxy) On(method Method, ordinal int, fault Fault) {
	p.OnCall(func(c Call) Fault {
		if c.Method == method && (ordinal == Every || ordinal == c.Ordinal) {
			return fault
		}
		return nil
	})
}

// OnCall asks choose about each call as it arrives, from many goroutines at once. Of the rules given to On and
// OnCall, the earliest that returns a fault decides.
func (p *Proxy) OnCall(choose func(Call) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, choose)
}

// Heal drops all rules. Calls that wait at a gate go on waiting.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

func (p *Proxy) handle(_ any, stream grpc.ServerStream) error {
	path, _ := grpc.MethodFromServerStream(stream)
	method, request, reply, err := messagesOf(path)
	if err != nil {
		return err
	}
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	call := newCall(method, request)
	if call.Volume != "" {
		known, err := p.learn(stream.Context())
		if err != nil {
			return err
		}
		if call.steps = known.steps; method.onNode() {
			call.Node = known.node
		}
	}

	p.mu.Lock()
	p.counts[method]++
	call.Ordinal, call.Start = p.counts[method], time.Now()
	rules, index := p.rules, p.recorder.begin(call)
	p.mu.Unlock()
	abandon := func() { p.recorder.end(index, status.FromContextError(stream.Context().Err()).Code(), true) }
	defer context.AfterFunc(stream.Context(), abandon)()

	err = inject(p.ctx, rules, call, func() error {
		err := p.plugin.Invoke(p.ctx, path, request, reply)
		if created, ok := reply.(*csi.CreateVolumeResponse); ok {
			p.recorder.setVolume(index, created.GetVolume().GetVolumeId())
		}
		return err
	})
	if stream.Context().Err() != nil {
		abandon()
	}
	// The end is recorded before the caller can hear of it, so its next call comes later in the record.
	p.recorder.end(index, status.Code(err), false)
	if err != nil {
		return err
	}
	return stream.SendMsg(reply)
}

func inject(ctx context.Context, rules []func(Call) Fault, call Call, forward func() error) error {
	for _, choose := range rules {
		if fault := choose(call); fault != nil {
			return fault.apply(ctx, forward)
		}
	}
	return forward()
}

func messagesOf(path string) (method Method, request, reply proto.Message, err error) {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(path, "/"), "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	m, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return "", nil, nil, status.Errorf(codes.Unimplemented, "unknown method %s", path)
	}
	in, err := protoregistry.GlobalTypes.FindMessageByName(m.Input().FullName())
	if err != nil {
		return "", nil, nil, err
	}
	out, err := protoregistry.GlobalTypes.FindMessageByName(m.Output().FullName())
	if err != nil {
		return "", nil, nil, err
	}
	return Method(m.Name()), in.New().Interface(), out.New().Interface(), nil
}

// learn asks the plugin itself, once: a caller that skips a step may never have asked.
func (p *Proxy) learn(ctx context.Context) (*facts, error) {
	p.mu.Lock()
	known := p.facts
	p.mu.Unlock()
	if known != nil {
		return known, nil
	}
	node := csi.NewNodeClient(p.plugin)
	info, infoErr := node.NodeGetInfo(ctx, &csi.NodeGetInfoRequest{})
	ofNode, nodeErr := node.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	ofController, controllerErr := csi.NewControllerClient(p.plugin).ControllerGetCapabilities(ctx, &csi.ControllerGetCapabilitiesRequest{})
	for _, err := range []error{infoErr, nodeErr, controllerErr} {
		if err != nil && status.Code(err) != codes.Unimplemented {
			return nil, err
		}
	}
	known = &facts{node: info.GetNodeId(), steps: steps{
		attach: slices.ContainsFunc(ofController.GetCapabilities(), func(c *csi.ControllerServiceCapability) bool {
			return c.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME
		}),
		stage: slices.ContainsFunc(ofNode.GetCapabilities(), func(c *csi.NodeServiceCapability) bool {
			return c.GetRpc().GetType() == csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME
		}),
	}}
	if known.node == "" {
		known.node = p.socket
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.facts = known
	return known, nil
}
