package csimanager_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/rpc"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// gateService is the node's end of the transport.
type gateService func(context.Context, *csimanager.GateCall) csimanager.GateReply

func (serve gateService) Call(call *csimanager.GateCall, reply *csimanager.GateReply) error {
	// A call carries its own deadline.
	*reply = serve(context.Background(), call)
	return nil
}

// rpcGates is the leader's end.
type rpcGates map[structs.NodeID]*rpc.Client

func (g rpcGates) CallGate(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
	client := g[node]
	if client == nil {
		return csimanager.GateReply{}, structs.Errorf(structs.ErrNotFound, "node %q isn't connected", node)
	}
	reply := new(csimanager.GateReply)
	select {
	case done := <-client.Go("Gate.Call", call, reply, nil).Done:
		return *reply, done.Error
	case <-ctx.Done():
		return csimanager.GateReply{}, ctx.Err()
	}
}

// A host carries the controller's calls over its own net/rpc connections. Real ones
// need TLS, and a node must take calls from servers alone.
func ExampleGates() {
	near, far := net.Pipe()

	// On the node.
	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: "a1"})
	defer plugins.Close()
	server := rpc.NewServer()
	if err := server.RegisterName("Gate", gateService(csimanager.NewGate(plugins).Call)); err != nil {
		log.Print(err)
		return
	}
	go server.ServeConn(far)

	// On the leader, where gates goes into the ControllerConfig.
	client := rpc.NewClient(near)
	defer client.Close()
	var gates csimanager.Gates = rpcGates{"a1": client}

	_, err := gates.CallGate(context.Background(), "a1", new(csimanager.GateCall))
	fmt.Println(err)
	_, err = gates.CallGate(context.Background(), "a2", new(csimanager.GateCall))
	fmt.Println(err)
	// Output:
	// <nil>
	// node "a2" isn't connected
}
