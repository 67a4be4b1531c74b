//go:build linux

package csimanager_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestStepsThatAPluginLacksAreSkipped(t *testing.T) {
	for name, c := range map[string]struct {
		disable localplugin.Feature
		mode    structs.AccessMode
		calls   int
	}{
		"controller":               {localplugin.Controller, structs.SingleNodeWriter, 0},
		"attach":                   {localplugin.Attach, structs.SingleNodeWriter, 0},
		"staging":                  {localplugin.Staging, structs.SingleNodeWriter, 2},
		"read-only attach":         {localplugin.ReadOnlyAttach, structs.MultiNodeReaderOnly, 2},
		"single-node multi-writer": {localplugin.SingleNodeMultiWriter, structs.SingleNodeMultiWriter, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newControlRig(t)
			r.addHost("a", localplugin.Config{Disable: c.disable, StandIn: true})
			r.lead(impatient())
			data := diskSpec("data", c.mode)
			data.ExternalID = "data"
			r.register(data)
			r.reserve("web", "data", "a")
			if got := r.settle().Volume(diskKey("data")).Status.Validation; got != structs.ValidationPassed {
				t.Errorf("the validation is %s", got)
			}
			r.release("web")
			r.settle()
			if calls := r.calls.Calls(csifault.Attach, csifault.Detach); len(calls) != c.calls {
				t.Errorf("want %d calls, got %v", c.calls, calls)
			}
			r.must(r.calls.CheckUndone())
		})
	}
}

func TestWhatAPluginCannotDoFailsForGoodWithoutACall(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{Disable: localplugin.Controller})
	r.lead(impatient())
	r.register(diskSpec("data", structs.SingleNodeWriter))
	if f := r.awaitVolumeFailure("data"); !f.Final || !strings.Contains(f.Message, "can't create volumes") || len(r.calls.Calls(csifault.Create)) > 0 {
		t.Errorf("status shows %+v", *f)
	}
}

func TestVolumeThatThePluginRejectsAdmitsNothing(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	r.must(os.Mkdir(filepath.Join(r.dir, "root", "volumes", "data"), 0o700))
	data := diskSpec("data", structs.SingleNodeWriter)
	data.ExternalID, data.Capabilities[0].AttachmentMode = "data", structs.BlockDevice
	r.register(data)
	if got := r.settle().Volume(diskKey("data")).Status.Validation; got != structs.ValidationRejected {
		t.Fatalf("a directory as a block device has the validation %s", got)
	}
	_, err := r.Propose(t.Context(), &structs.Reserve{Requests: []structs.Request{diskRequest("web", "data", "a")}})
	if _, refused := errors.AsType[*structs.Refusal](err); !refused {
		t.Errorf("the claim gave %v", err)
	}
}

func TestFinalFailureIsNotRetriedUntilTheInputChanges(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	data := diskSpec("data", structs.SingleNodeWriter)
	data.Mount.FSType = "nfs"
	r.register(data)
	r.lead(impatient())
	if f := r.awaitVolumeFailure("data"); !f.Final {
		t.Errorf("status shows %+v", *f)
	}
	data.Mount.FSType = "ext4"
	r.register(data)
	r.settle()
	if calls := r.calls.Calls(csifault.Create); len(calls) != 2 {
		t.Errorf("want one refused create and one that succeeds, got %v", calls)
	}
}

func TestRestoredAndClonedVolumesHoldTheirSourcesData(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	file := func(id structs.VolumeID) string {
		return filepath.Join(r.dir, "root", "volumes", string(r.settle().Volume(diskKey(id)).Status.ExternalID), "file")
	}
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.must(os.WriteFile(file("data"), []byte("before"), 0o600))
	r.do(&structs.CreateSnapshot{Volume: diskKey("data"), ID: "nightly"})
	r.must(os.WriteFile(file("data"), []byte("after"), 0o600))

	restored, clone := diskSpec("restored", structs.SingleNodeWriter), diskSpec("clone", structs.SingleNodeWriter)
	restored.Source.Snapshot, clone.Source.Volume = "nightly", "data"
	r.register(restored, clone)
	for id, want := range map[structs.VolumeID]string{"restored": "before", "clone": "after"} {
		if got, err := os.ReadFile(file(id)); string(got) != want {
			t.Errorf("volume %s holds %q (%v), want %q", id, got, err, want)
		}
	}
}

func TestDetachTellsThePluginWhy(t *testing.T) {
	for fence, want := range map[structs.FenceReason]csi.ControllerUnpublishVolumeRequest_Reason{
		"":                    csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED,
		structs.FenceOff:      csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE,
		structs.FenceOperator: csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT,
		structs.FenceTimeout:  csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT,
	} {
		t.Run(string(fence), func(t *testing.T) {
			r := newControlRig(t)
			r.addHost("a", localplugin.Config{})
			r.addHost("b", localplugin.Config{})
			r.lead(impatient())
			r.register(diskSpec("data", structs.SingleNodeWriter))
			r.reserve("web", "data", "a")
			r.awaitAttachment("data", "a", isAttached)
			if fence == "" {
				r.release("web")
			} else {
				r.publish("web")
				r.do(&structs.FenceNode{Node: "a", Reason: fence})
			}
			r.settle()
			got := r.calls.Calls(csifault.Detach)[0].Request.(*csi.ControllerUnpublishVolumeRequest)
			if got.GetReason() != want || got.GetNodeId() != "csi-a" {
				t.Errorf("the detach is %v, want the reason %v", got, want)
			}
		})
	}
}

func TestNodeLocalVolumesCallsGoToItsNode(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{NodeLocal: true}).OnCall(func(c csifault.Call) csifault.Fault {
		if c.Volume != "" || c.Name != "" {
			t.Errorf("node a got %v", c)
		}
		return nil
	})
	r.addHost("b", localplugin.Config{NodeLocal: true})
	r.lead(impatient())
	r.register(diskSpec("data", structs.SingleNodeWriter))
	for _, command := range []structs.Command{
		&structs.SelectNode{Node: "b", Volumes: []structs.VolumeKey{diskKey("data")}},
		&structs.Reserve{Requests: []structs.Request{diskRequest("web", "data", "b")}},
		&structs.ExpandVolume{Volume: diskKey("data"), Capacity: structs.CapacityRange{MinBytes: 2 << 20}},
		&structs.CreateSnapshot{Volume: diskKey("data"), ID: "nightly"},
		&structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "nightly"}},
		&structs.Release{Owners: []structs.OwnerID{"web"}},
	} {
		r.do(command)
		r.settle()
		r.wantNoDrift()
	}
	made := len(r.stored("nodes/csi-b/volumes"))
	r.do(&structs.DeleteVolume{Volume: diskKey("data")})
	r.settle()
	if left := len(r.stored("nodes/csi-b/volumes")); made != 1 || left != 0 {
		t.Errorf("node b had %d volumes, and has %d after the delete", made, left)
	}
}

func TestSecretsReachThePluginAndNothingElse(t *testing.T) {
	r, cfg := newControlRig(t), impatient()
	r.host.Secrets = func(_ context.Context, ref structs.SecretRef) (map[string]structs.Secret, error) {
		return map[string]structs.Secret{"token": structs.NewSecret("hidden-" + ref.Name)}, nil
	}
	r.addHost("a", localplugin.Config{StandIn: true}).OnCall(func(c csifault.Call) csifault.Fault {
		if c.Method == csifault.Attach {
			return csifault.FailWith(status.Errorf(codes.InvalidArgument, "bad request %v", c.Request))
		}
		return nil
	})
	var log bytes.Buffer
	cfg.Logger = hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Trace})
	stop := r.lead(cfg)
	data := diskSpec("data", structs.SingleNodeWriter)
	data.Mount.Flags = []structs.Secret{structs.NewSecret("password=hidden-flag")}
	data.Secrets = structs.Secrets{
		Inline: map[string]structs.Secret{"user": structs.NewSecret("hidden-inline")},
		Refs:   map[structs.SecretUse]structs.SecretRef{structs.SecretForAll: {Name: "all"}, structs.SecretForAttach: {Name: "attach"}},
	}
	r.register(data)
	r.reserve("web", "data", "a")
	failure := r.awaitAttachment("data", "a", hasFailed).Failure
	stop()

	for method, token := range map[csifault.Method]string{csifault.Create: "hidden-all", csifault.Attach: "hidden-attach"} {
		got := r.calls.Calls(method)[0].Request.(interface{ GetSecrets() map[string]string }).GetSecrets()
		if got["token"] != token || got["user"] != "hidden-inline" {
			t.Errorf("%s got the secrets %v", method, got)
		}
	}
	for _, shown := range []string{failure.Message, log.String()} {
		if strings.Contains(shown, "hidden") || !strings.Contains(shown, "bad request") {
			t.Errorf("want the plugin's message without secrets, got %s", shown)
		}
	}
}

func TestSecretWithoutAResolverShowsInStatus(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	data := diskSpec("data", structs.SingleNodeWriter)
	data.Secrets.Refs = map[structs.SecretUse]structs.SecretRef{structs.SecretForAll: {Name: "cloud"}}
	r.register(data)
	if f := r.awaitVolumeFailure("data"); f.Final || f.Message != `secret "cloud" is needed, and node "a" has no secret resolver` {
		t.Errorf("status shows %+v", *f)
	}
}

func TestManyVolumesOnManyNodesBreakNoRuleOfCSI(t *testing.T) {
	r := newControlRig(t)
	nodes := []structs.NodeID{"a", "b", "c"}
	for _, node := range nodes {
		r.addHost(node, localplugin.Config{})
	}
	r.lead(impatient())
	var owners []structs.OwnerID
	for i := range 6 {
		id := structs.VolumeID(fmt.Sprint("data-", i))
		r.register(diskSpec(id, structs.MultiNodeMultiWriter))
		for _, node := range nodes {
			owners = append(owners, structs.OwnerID(string(id)+string(node)))
			r.reserve(owners[len(owners)-1], id, node)
		}
	}
	r.settle()
	r.wantNoDrift()
	r.release(owners...)
	r.settle()
	r.must(r.calls.CheckUndone())
	if calls := r.calls.Calls(csifault.Attach, csifault.Detach); len(calls) != 2*len(owners) {
		t.Errorf("%d attachments took %d calls", len(owners), len(calls))
	}
}

func TestBadControllerConfigIsRefused(t *testing.T) {
	store := state.NewStore()
	for name, cfg := range map[string]csimanager.ControllerConfig{
		"negative":        {CallTimeout: -time.Second},
		"crossed backoff": {MinBackoff: time.Minute, MaxBackoff: time.Second},
		"blind fence":     {FenceAfter: time.Minute},
		"no gates":        {},
	} {
		if cfg.Store, cfg.Proposer = store, store; name != "no gates" {
			cfg.Gates = &csimanager.LocalGates{}
		}
		if _, err := csimanager.NewController(cfg); !errors.Is(err, structs.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
