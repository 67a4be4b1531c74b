//go:build linux

package csimanager_test

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const modifyCall csifault.Method = "ControllerModifyVolume"

func iops(value string) map[string]string { return map[string]string{"iops": value} }

// lastRequest returns the arguments of the last call of a method, which must have succeeded.
func lastRequest[T any](r *controlRig, method csifault.Method) T {
	r.t.Helper()
	calls := r.calls.Calls(method)
	if len(calls) == 0 || calls[len(calls)-1].Code != codes.OK {
		r.t.Fatalf("want a %s that succeeded, got %v", method, calls)
	}
	return calls[len(calls)-1].Request.(T)
}

// newChangeRig is at the newest level, and resolves each secret to a token that is its name.
func newChangeRig(t *testing.T) *controlRig {
	r := newControlRig(t)
	r.do(&structs.RaiseLevel{To: structs.NewestLevel()})
	r.host.Secrets = func(_ context.Context, ref structs.SecretRef) (map[string]structs.Secret, error) {
		return map[string]structs.Secret{"token": structs.NewSecret(ref.Name)}, nil
	}
	return r
}

func secretNamed(use structs.SecretUse, name string) structs.Secrets {
	return structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{use: {Name: name}}}
}

func TestVolumeInUseIsModifiedWithoutADetach(t *testing.T) {
	r := newChangeRig(t)
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	class := structs.Class{ID: "gold", Kind: structs.ClassForAttributes, Plugin: "disk", Parameters: iops("100")}
	data := diskSpec("data", structs.SingleNodeWriter)
	data.AttributesClass, data.Secrets = "gold", secretNamed(structs.SecretForExpand, "resizer")
	r.do(&structs.RegisterClass{Class: class})
	r.register(data)
	r.reserve("web", "data", "a")
	r.publish("web")
	if got := lastRequest[*csi.CreateVolumeRequest](r, csifault.Create).GetMutableParameters(); !maps.Equal(got, iops("100")) {
		t.Errorf("the volume was created with %v", got)
	}

	class.Parameters = iops("200")
	r.do(&structs.RegisterClass{Class: class})
	r.settle()
	got := lastRequest[*csi.ControllerModifyVolumeRequest](r, modifyCall)
	if !maps.Equal(got.GetMutableParameters(), iops("200")) || got.GetSecrets()["token"] != "resizer" {
		t.Errorf("got the call %v", got)
	}
	if calls := r.calls.Calls(modifyCall, csifault.Detach); len(calls) != 1 {
		t.Errorf("want one modification and no detach, got %v", calls)
	}
}

func TestRefusedModificationShowsUntilItIsWithdrawn(t *testing.T) {
	for saying, cfg := range map[string]localplugin.Config{"with a whole number": {}, "modify the parameters": {Disable: localplugin.Modification}} {
		t.Run(saying, func(t *testing.T) {
			r, data := newChangeRig(t), diskSpec("data", structs.SingleNodeWriter)
			r.addHost("a", cfg)
			r.lead(impatient())
			r.register(data)
			r.settle()
			r.do(&structs.ModifyVolume{Volume: diskKey("data"), Parameters: iops("many")})
			if failure := r.awaitVolumeFailure("data"); !strings.Contains(failure.Message, saying) {
				t.Errorf("got the failure %v", failure)
			}
			r.register(data)
			if v := r.settle().Volume(diskKey("data")); v.Status.Failure != nil || len(v.Spec.MutableParameters) > 0 {
				t.Errorf("the volume is %+v", v)
			}
		})
	}
}

func TestSizeThatTheStorageLacksIsLowered(t *testing.T) {
	r := newChangeRig(t)
	r.addHost("a", localplugin.Config{CapacityBytes: 4 << 20})
	r.lead(impatient())
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.settle()
	r.do(&structs.ExpandVolume{Volume: diskKey("data"), Capacity: structs.CapacityRange{MinBytes: 3 << 30}})
	if failure := r.awaitVolumeFailure("data"); failure.Final {
		t.Errorf("a lack of room may pass, but the failure is final: %v", failure)
	}
	r.do(&structs.ExpandVolume{Volume: diskKey("data"), Capacity: structs.CapacityRange{MinBytes: 3 << 20}})
	if got := r.settle().Volume(diskKey("data")).Status.CapacityBytes; got != 3<<20 {
		t.Errorf("the volume has %d bytes", got)
	}
}

func TestDeletesThatFailedOnAnOldSecretEndWithTheNewOne(t *testing.T) {
	r, data := newChangeRig(t), diskSpec("data", structs.SingleNodeWriter)
	host := r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	data.Secrets = secretNamed(structs.SecretForAll, "old")
	r.register(data)
	r.settle()
	r.do(&structs.CreateSnapshot{Volume: diskKey("data"), ID: "monday"})
	r.settle()
	host.OnCall(func(c csifault.Call) csifault.Fault {
		if request, ok := c.Request.(interface{ GetSecrets() map[string]string }); ok && request.GetSecrets()["token"] == "old" {
			return csifault.Fail(codes.Unauthenticated)
		}
		return nil
	})
	monday := structs.SnapshotKey{ID: "monday"}
	r.do(&structs.DeleteSnapshot{Snapshot: monday})
	r.do(&structs.DeleteVolume{Volume: diskKey("data")})
	r.await("both deletes fail", func(s *state.Snapshot) bool {
		return s.VolumeSnapshot(monday).Failure != nil && s.Volume(diskKey("data")).Status.Failure != nil
	})
	data.Secrets = secretNamed(structs.SecretForAll, "new")
	r.register(data)
	r.settle()
	r.wantStored(0, 0)
}

func TestVolumeIsNotCreatedWithAnotherPluginsAttributes(t *testing.T) {
	r, data := newChangeRig(t), diskSpec("data", structs.SingleNodeWriter)
	r.addHost("a", localplugin.Config{})
	r.lead(impatient())
	data.Plugin, data.Class, data.AttributesClass = "", "late", "gold"
	r.do(&structs.RegisterClass{Class: structs.Class{ID: "gold", Kind: structs.ClassForAttributes, Plugin: "nfs", Parameters: iops("100")}})
	r.register(data)
	r.do(&structs.RegisterClass{Class: structs.Class{ID: "late", Plugin: "disk"}})
	if failure := r.awaitVolumeFailure("data"); !strings.Contains(failure.Message, "is for another plugin") {
		t.Errorf("got the failure %v", failure)
	}
	r.wantStored(0, 0)
}
