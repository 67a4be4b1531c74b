package csifault_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*csifault.Proxy
	t     *testing.T
	calls csifault.Recorder
	conn  *grpc.ClientConn
}

func newRig(t *testing.T) *rig {
	dir := mounttest.TempDir(t)
	plugin, err := localplugin.Listen(filepath.Join(dir, "s"), localplugin.Config{Root: dir, NodeID: "n1", StandIn: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { plugin.Close() })
	r := &rig{t: t}
	r.Proxy = csifault.Start(t, plugin.Endpoint(), &r.calls)
	if r.conn, err = grpc.NewClient(r.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials())); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.conn.Close() })
	return r
}

func capability() *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
	}
}

func (r *rig) attach(ctx context.Context) codes.Code {
	_, err := csi.NewControllerClient(r.conn).ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: "v", NodeId: "n1", VolumeCapability: capability(), Readonly: true,
	})
	return status.Code(err)
}

func (r *rig) attached() bool {
	list, err := csi.NewControllerClient(r.conn).ListVolumes(r.t.Context(), &csi.ListVolumesRequest{})
	if err != nil {
		r.t.Fatal(err)
	}
	return len(list.GetEntries()) > 0 && len(list.GetEntries()[0].GetStatus().GetPublishedNodeIds()) > 0
}

func TestFailedCallMissesThePluginAndDroppedReplyDoesNot(t *testing.T) {
	r := newRig(t)
	r.On(csifault.Attach, 1, csifault.Fail(codes.Aborted))
	r.On(csifault.Attach, csifault.Every, csifault.DropReply())
	if code := r.attach(t.Context()); code != codes.Aborted || r.attached() {
		t.Errorf("failed call: %v, attached %v", code, r.attached())
	}
	if code := r.attach(t.Context()); code != codes.DeadlineExceeded || !r.attached() {
		t.Errorf("dropped reply: %v, attached %v", code, r.attached())
	}
	r.Heal()
	r.attach(t.Context())
	want := []string{
		`ControllerPublishVolume #1 volume="v" node="n1" read-only (Aborted)`,
		`ControllerPublishVolume #2 volume="v" node="n1" read-only (DeadlineExceeded)`,
		`ControllerPublishVolume #3 volume="v" node="n1" read-only (OK)`,
		"",
	}
	if !slices.Equal(strings.Split(r.calls.String(), "\n"), want) {
		t.Errorf("recorded:\n%s", &r.calls)
	}
}

func TestHeldCallReachesThePluginAfterItsCallerGaveUp(t *testing.T) {
	r, gate := newRig(t), csifault.Hold()
	r.On(csifault.Attach, 1, gate)
	ctx, cancel := context.WithCancel(t.Context())
	go r.attach(ctx)
	<-gate.Reached()
	cancel()
	call, err := r.calls.Wait(t.Context(), func(c csifault.Call) bool { return c.Method == csifault.Attach })
	if err != nil || !call.Abandoned || r.attached() {
		t.Fatalf("%v: error %v, attached %v", call, err, r.attached())
	}
	gate.Release()
	<-gate.Forwarded()
	if !r.attached() {
		t.Error("the late call never arrived")
	}
}

func TestCallDuringAHeldReplyIsAnOverlap(t *testing.T) {
	r, gate := newRig(t), csifault.HoldReply()
	r.On(csifault.Attach, 1, gate)
	first := make(chan codes.Code)
	go func() { first <- r.attach(t.Context()) }()
	<-gate.Reached()
	if !r.attached() {
		t.Error("the call was held, not its reply")
	}
	r.attach(t.Context())
	gate.Release()
	if code := <-first; code != codes.OK {
		t.Errorf("the held call gave %v", code)
	}
	if err := r.calls.Check(); err == nil || !strings.Contains(err.Error(), "overlaps") {
		t.Errorf("Check gave %v", err)
	}
}

func TestProxyLearnsTheNodeAndItsSteps(t *testing.T) {
	r := newRig(t)
	_, _ = csi.NewNodeClient(r.conn).NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: "v", TargetPath: filepath.Join(t.TempDir(), "t"), VolumeCapability: capability(),
	})
	err := r.calls.Check()
	for _, want := range []string{`node="n1"`, "FailedPrecondition", "successful attach", "successful stage"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check gave %v, without %q", err, want)
		}
	}
}

func TestCloseDropsHeldCalls(t *testing.T) {
	r, gate := newRig(t), csifault.Hold()
	r.On(csifault.Attach, 1, gate)
	result := make(chan codes.Code)
	go func() { result <- r.attach(t.Context()) }()
	<-gate.Reached()
	r.Close()
	if code := <-result; code != codes.Unavailable {
		t.Errorf("got %v", code)
	}
}
