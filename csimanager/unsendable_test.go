//go:build linux

package csimanager_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// The rig's log checks no limit, so it stores what an older release may have.

func inline(secret string) structs.Secrets {
	return structs.Secrets{Inline: map[string]structs.Secret{"key": structs.NewSecret(secret)}}
}

func (r *controlRig) deleteAndWantNothingLeft(id structs.VolumeID) {
	r.t.Helper()
	r.do(&structs.DeleteVolume{Volume: diskKey(id)})
	if v := r.settle().Volume(diskKey(id)); v != nil {
		r.t.Fatalf("the volume is still %s", v.Status.State)
	}
	r.wantStored(0, 0)
}

func TestStoredVolumeThatNoPluginCanBeSentFailsAndCanBeDeleted(t *testing.T) {
	large := strings.Repeat("x", 5<<20)
	for name, spoil := range map[string]func(*structs.VolumeSpec){
		"a binary parameter": func(v *structs.VolumeSpec) { v.Parameters = map[string]string{"k": "\xff"} },
		"a large parameter":  func(v *structs.VolumeSpec) { v.Parameters = map[string]string{"k": large} },
		"a binary secret":    func(v *structs.VolumeSpec) { v.Secrets = inline("hunter2\xff") },
		"a binary flag":      func(v *structs.VolumeSpec) { v.Mount.Flags = []structs.Secret{structs.NewSecret("hunter2\xff")} },
	} {
		t.Run(name, func(t *testing.T) {
			r, data := newControlRig(t), diskSpec("data", structs.SingleNodeWriter)
			r.addHost("a", localplugin.Config{})
			r.lead(impatient())
			spoil(&data)
			if err := limits.Check(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{data}}); !errors.Is(err, structs.ErrInvalid) {
				t.Errorf("to register it anew would give %v", err)
			}
			r.register(data)
			if failure := r.awaitVolumeFailure("data"); !failure.Final || strings.Contains(failure.Message, "hunter2") {
				t.Errorf("it failed with %+v", failure)
			}
			r.deleteAndWantNothingLeft("data")
		})
	}
}

func TestVolumeWithAnUnsendableSecretCanBeReleasedAndDeleted(t *testing.T) {
	for name, secret := range map[string]string{"binary": "\xff", "large": strings.Repeat("x", 5<<20)} {
		t.Run(name, func(t *testing.T) {
			r, data := newControlRig(t), diskSpec("data", structs.SingleNodeWriter)
			r.addHost("a", localplugin.Config{})
			r.lead(impatient())
			r.register(data)
			r.settle()
			data.Secrets = inline(secret)
			r.register(data)
			r.reserve("db", "data", "a")
			if a := r.awaitAttachment("data", "a", hasFailed); !a.Failure.Final {
				t.Errorf("the attach failed with %+v", a.Failure)
			}
			r.release("db")
			if r.settle().Allocation("db") != nil {
				t.Error("the claim is still held")
			}
			r.deleteAndWantNothingLeft("data")
		})
	}
}

func TestCallWaitsUntilTheHostCorrectsABinarySecret(t *testing.T) {
	r, data := newControlRig(t), diskSpec("data", structs.SingleNodeWriter)
	var corrected atomic.Bool
	r.host.Secrets = func(context.Context, structs.SecretRef) (map[string]structs.Secret, error) {
		if corrected.Load() {
			return inline("hunter2").Inline, nil
		}
		return inline("hunter2\xff").Inline, nil
	}
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	data.Secrets.Refs = map[structs.SecretUse]structs.SecretRef{structs.SecretForAll: {Name: "cloud"}}
	r.register(data)
	if f := r.awaitVolumeFailure("data"); f.Final || !strings.Contains(f.Message, "UTF-8") || strings.Contains(f.Message, "hunter2") {
		t.Errorf("it failed with %+v", f)
	}
	corrected.Store(true)
	r.settle()
	r.wantStored(1, 0)
	corrected.Store(false)
	r.deleteAndWantNothingLeft("data")
}

func TestVolumeThatExistsIsValidatedWithoutParametersThatAreTooLarge(t *testing.T) {
	r, data := newControlRig(t), diskSpec("data", structs.SingleNodeWriter)
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	r.register(data)
	data.ExternalID = r.settle().Volume(diskKey("data")).Status.ExternalID
	r.do(&structs.ForgetVolume{Volume: diskKey("data")})
	data.Parameters = map[string]string{"k": strings.Repeat("x", 5<<20)}
	r.register(data)
	r.reserve("db", "data", "a")
	r.awaitAttachment("data", "a", isAttached)
	if v := r.settle().Volume(diskKey("data")); v.Status.Failure != nil || len(r.calls.Calls(csifault.Validate)) != 1 {
		t.Errorf("its status is %+v", v.Status)
	}
}

func TestDiskWhoseDescriptionCannotBeStoredIsStillDeleted(t *testing.T) {
	r, cfg := newControlRig(t), impatient()
	r.addHost("a", localplugin.Config{})
	cfg.Gates = gatesFunc(func(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
		reply, err := r.gates.CallGate(ctx, node, call)
		if call.Content().Op == control.OpCreate {
			reply = csimanager.GateReplyOf(control.Reply{Outcome: control.Conflict, ExternalID: reply.Content().ExternalID})
		}
		return reply, err
	})
	r.lead(cfg)
	r.register(diskSpec("data", structs.SingleNodeWriter))
	if f := r.awaitVolumeFailure("data"); !f.Final {
		t.Errorf("it failed with %+v", f)
	}
	r.wantStored(1, 0)
	r.deleteAndWantNothingLeft("data")
}

func TestGateAnswersANewerReleasesCallAsNotSent(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	for name, newer := range map[string]map[string]any{
		"an operation":   {"op": "defragment"},
		"a field":        {"op": control.OpDelete, "dry_run": true},
		"a nested field": {"op": control.OpDelete, "mount": map[string]bool{"newer": true}},
	} {
		newer["plugin"], newer["external_id"], newer["deadline"] = "disk", "v", structs.TimestampOf(time.Now().Add(patience))
		data, err := wire.Marshal(newer)
		r.must(err)
		// A host may pass the call on, which encodes it again.
		var received, passedOn csimanager.GateCall
		r.must(received.UnmarshalBinary(data))
		r.must(throughGob(&received, &passedOn))
		reply, err := r.gates.CallGate(t.Context(), "a", &passedOn)
		if err != nil || reply.Content().Outcome != control.Unsent || !strings.Contains(reply.Content().Message, `node "a" runs an older build`) {
			t.Errorf("%s: got %v, %v", name, reply, err)
		}
	}
	if calls := r.calls.Calls(csifault.Delete); len(calls) > 0 {
		t.Errorf("the plugin got %v", calls)
	}
}

func TestNoPluginHasItsNodesReportRefused(t *testing.T) {
	r, large := newControlRig(t), strings.Repeat("x", 1<<20)
	h := r.startHost("a", localplugin.Config{})
	for id, adjust := range map[structs.PluginID]func(*structs.PluginReport){
		"wordy": func(p *structs.PluginReport) { p.Message = large },
		"vast":  func(p *structs.PluginReport) { p.Topology = structs.Topology{"zone": large} },
	} {
		r.must(h.plugins.Add(t.Context(), csimanager.PluginConfig{ID: id, Endpoint: h.Endpoint(), Adjust: adjust}))
	}
	report := h.plugins.Report()
	command := &structs.ReportNodes{Nodes: []structs.NodeReport{report}}
	r.must(limits.Check(command))
	r.do(command)
	if disk, vast, wordy := report.Plugins[0], report.Plugins[1], report.Plugins[2]; !disk.Healthy || !wordy.Healthy ||
		vast.Healthy || !strings.Contains(vast.Message, "topology") {
		t.Errorf("the report is %.200v", report)
	}

	add := func(i int) error {
		return h.plugins.Add(t.Context(), csimanager.PluginConfig{ID: structs.PluginID(fmt.Sprint("p", i)), Endpoint: h.server.Endpoint()})
	}
	for i := len(report.Plugins); i < limits.Plugins; i++ {
		r.must(add(i))
	}
	if err := add(limits.Plugins); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("a plugin beyond the limit gave %v", err)
	}
}
