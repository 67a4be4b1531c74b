//go:build linux

package csimanager_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/control"
	"github.com/volclaim/volclaim/internal/csifault"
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
		if call.Op != control.OpDetach {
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
	if reply := <-answer; reply.Outcome != control.Unsent || !strings.Contains(reply.Message, "from term 1") {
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
	for want, call := range map[string]csimanager.GateCall{
		"after its deadline":    {Op: control.OpDetach, Plugin: "disk", ExternalID: "v", CSINode: "csi-a", Deadline: 1},
		"names no node":         {Op: control.OpDetach, Plugin: "disk", ExternalID: "v", Deadline: soon},
		"doesn't run plugin":    {Op: control.OpDetach, Plugin: "other", ExternalID: "v", CSINode: "csi-a", Deadline: soon},
		"doesn't know the call": {Op: "modify", Plugin: "disk", ExternalID: "v", Deadline: soon},
	} {
		reply, err := r.gates.CallGate(t.Context(), "a", &call)
		if err != nil || reply.Outcome == control.Done || !strings.Contains(reply.Message, want) {
			t.Errorf("want %q, got %+v, %v", want, reply, err)
		}
	}
	if calls := r.calls.String(); calls != "" {
		t.Errorf("the plugin got %s", calls)
	}
}

func throughMsgpack[T any](t *testing.T, value T) (decoded T) {
	var wire []byte
	handle := &codec.MsgpackHandle{WriteExt: true}
	if err := codec.NewEncoderBytes(&wire, handle).Encode(&value); err != nil {
		t.Error(err)
	}
	if err := codec.NewDecoderBytes(wire, handle).Decode(&decoded); err != nil {
		t.Error(err)
	}
	return decoded
}

func TestGateCallsAndRepliesSurviveMsgpack(t *testing.T) {
	call := csimanager.GateCall{
		Op: control.OpCreate, Term: 2, Deadline: 3, Topologies: []structs.Topology{{"zone": "a"}},
		Secrets:  structs.Secrets{Inline: map[string]structs.Secret{"key": structs.NewSecret("text")}},
		Mount:    structs.MountOptions{Flags: []structs.Secret{structs.NewSecret("noatime")}},
		Capacity: structs.CapacityRange{MinBytes: 1}, Source: structs.ContentSource{ExternalVolume: "v"},
	}
	reply := csimanager.GateReply{Outcome: control.Done, Volumes: []control.Published{{ExternalID: "v", Nodes: []structs.CSINodeID{"n"}}}}
	if diff := cmp.Diff(call, throughMsgpack(t, call)) + cmp.Diff(reply, throughMsgpack(t, reply)); diff != "" {
		t.Error(diff)
	}
}
