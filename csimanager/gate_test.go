//go:build linux

package csimanager_test

import (
	"context"
	"net"
	"net/rpc"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/structs"
)

func TestDeposedLeadersDetachIsRefusedByTerm(t *testing.T) {
	r, cfg := newControlRig(t), impatient()
	r.addHost("a", localplugin.Config{})
	paused, resume, answer := make(chan struct{}), make(chan struct{}), make(chan csimanager.GateReply, 1)
	wake := sync.OnceFunc(func() { close(resume) })
	defer wake()
	var once sync.Once
	cfg.Gates = gatesFunc(func(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (reply csimanager.GateReply, err error) {
		if call.Content().Op != control.OpDetach {
			return r.gates.CallGate(ctx, node, call)
		}
		once.Do(func() {
			close(paused)
			<-resume
			reply, err = r.gates.CallGate(ctx, node, call)
			answer <- reply
		})
		return reply, err
	})
	r.lead(cfg)
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.reserve("old", "data", "a")
	r.awaitAttachment("data", "a", isAttached)
	r.release("old")
	<-paused

	// The first leader still runs, and would now detach the disk from under a new holder.
	r.lead(impatient())
	r.settle()
	r.reserve("new", "data", "a")
	r.awaitAttachment("data", "a", isAttached)
	detaches := len(r.calls.Calls(csifault.Detach))
	wake()
	if reply := (<-answer).Content(); reply.Outcome != control.Unsent || !strings.Contains(reply.Message, "from term 1") {
		t.Errorf("the gate answered %+v", reply)
	}
	if len(r.calls.Calls(csifault.Detach)) != detaches {
		t.Error("the detach reached the plugin")
	}
	r.wantNoDrift()
}

func TestGateKeepsBadCallsFromThePlugin(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	soon := structs.TimestampOf(time.Now().Add(patience))
	for want, call := range map[string]control.Call{
		"must use MarshalBinary": {},
		"after its deadline":     {Op: control.OpDetach, Plugin: "disk", ExternalID: "v", CSINode: "csi-a", Deadline: 1},
		"names no node":          {Op: control.OpDetach, Plugin: "disk", ExternalID: "v", Deadline: soon},
		"doesn't run plugin":     {Op: control.OpDetach, Plugin: "other", ExternalID: "v", CSINode: "csi-a", Deadline: soon},
		"doesn't know the call":  {Op: "defragment", Plugin: "disk", ExternalID: "v", Deadline: soon},
	} {
		reply, err := r.gates.CallGate(t.Context(), "a", csimanager.GateCallOf(call))
		if err != nil || reply.Content().Outcome == control.Done || !strings.Contains(reply.Content().Message, want) {
			t.Errorf("want %q, got %+v, %v", want, reply, err)
		}
	}
	if calls := r.calls.String(); calls != "" {
		t.Errorf("the plugin got %s", calls)
	}
}

func TestWholeLifeRunsThroughAHostsOwnTransport(t *testing.T) {
	r, cfg := newControlRig(t), impatient()
	r.addHost("a", localplugin.Config{})
	server := rpc.NewServer()
	r.must(server.RegisterName("Gate", gateService(func(ctx context.Context, call *csimanager.GateCall) csimanager.GateReply {
		reply, _ := r.gates.CallGate(ctx, "a", call)
		return reply
	})))
	near, far := net.Pipe()
	go server.ServeConn(far)
	client := rpc.NewClient(near)
	t.Cleanup(func() { client.Close() })
	cfg.Gates = rpcGates{"a": client}
	r.lead(cfg)
	r.liveWholeLife(func() {})
}
