package csimanager_test

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/structs"
)

func callWithSecrets() *csimanager.GateCall {
	return csimanager.GateCallOf(control.Call{
		Op: control.OpCreate, Plugin: "disk", Term: 2, Deadline: 3, Topologies: []structs.Topology{{"zone": "a"}},
		Secrets:  structs.Secrets{Inline: map[string]structs.Secret{"key": structs.NewSecret("hunter2")}},
		Mount:    structs.MountOptions{Flags: []structs.Secret{structs.NewSecret("password=hunter2")}},
		Capacity: structs.CapacityRange{MinBytes: 1}, Source: structs.ContentSource{ExternalVolume: "v"},
	})
}

func throughMsgpack(from, to any) error {
	var data []byte
	handle := &codec.MsgpackHandle{WriteExt: true}
	return errors.Join(codec.NewEncoderBytes(&data, handle).Encode(from), codec.NewDecoderBytes(data, handle).Decode(to))
}

func throughGob(from, to any) error {
	var data bytes.Buffer
	return errors.Join(gob.NewEncoder(&data).Encode(from), gob.NewDecoder(&data).Decode(to))
}

func TestGateCallsAndRepliesSurviveMsgpackAndGob(t *testing.T) {
	type message struct {
		Call  *csimanager.GateCall
		Reply csimanager.GateReply
	}
	sent := message{callWithSecrets(), csimanager.GateReplyOf(control.Reply{
		Outcome: control.Done, Volumes: []control.Published{{ExternalID: "v", Nodes: []structs.CSINodeID{"n"}}},
	})}
	for name, carry := range map[string]func(from, to any) error{"msgpack": throughMsgpack, "gob": throughGob} {
		var got message
		if err := carry(sent, &got); err != nil {
			t.Fatal(name, err)
		}
		if diff := cmp.Diff(sent.Call.Content(), got.Call.Content()) + cmp.Diff(sent.Reply.Content(), got.Reply.Content()); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestViewSurvivesMsgpack(t *testing.T) {
	call := callWithSecrets().Content()
	sent := structs.NodeView{
		Index: 7, Claims: []*structs.Claim{{Root: &structs.RootAccess{UID: new(uint32(0))}}},
		Attachments: []*structs.Attachment{{Secrets: call.Secrets, Mount: call.Mount}},
	}
	var got structs.NodeView
	if err := throughMsgpack(sent, &got); err != nil || !cmp.Equal(sent, got) {
		t.Error(err, cmp.Diff(sent, got))
	}
}

func TestGateCallShowsNoSecret(t *testing.T) {
	call := callWithSecrets()
	if shown := fmt.Sprintf("%v %+v %#v", call, *call, *call); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "create") {
		t.Errorf("the call shows as %s", shown)
	}
}

func TestGateCallThatIsCutShortIsRefusedAndChangesNothing(t *testing.T) {
	data, err := callWithSecrets().MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	for size := range data {
		call := csimanager.GateCallOf(control.Call{Op: control.OpList})
		if err := call.UnmarshalBinary(data[:size]); !errors.Is(err, structs.ErrInvalid) || call.Content().Op != control.OpList {
			t.Fatalf("%d of %d bytes gave %v and %v", size, len(data), call, err)
		}
	}
}
