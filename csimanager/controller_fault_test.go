//go:build linux

package csimanager_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// liveWholeLife makes every kind of controller call, one at a time, and counts what
// the storage holds on the way. It calls settled after each step.
func (r *controlRig) liveWholeLife(settled func()) {
	r.t.Helper()
	step := func(command structs.Command, volumes, snapshots int) *state.Snapshot {
		r.t.Helper()
		r.do(command)
		s := r.settle()
		settled()
		r.wantStored(volumes, snapshots)
		r.wantNoDrift()
		return s
	}
	register := func(spec structs.VolumeSpec) structs.Command {
		return &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}}
	}
	data := diskSpec("data", structs.SingleNodeWriter)
	data.ExternalID = step(register(data), 1, 0).Volume(diskKey("data")).Status.ExternalID
	r.do(&structs.DeregisterVolume{Volume: diskKey("data")})
	step(register(data), 1, 0)
	step(&structs.Reserve{Requests: []structs.Request{diskRequest("web", "data", "a")}}, 1, 0)
	s := step(&structs.ExpandVolume{Volume: diskKey("data"), Capacity: structs.CapacityRange{MinBytes: 2 << 20}}, 1, 0)
	if status := s.Volume(diskKey("data")).Status; status.CapacityBytes != 2<<20 || status.Validation != structs.ValidationPassed {
		r.t.Errorf("the volume is %+v, want it validated and of 2 MiB", status)
	}
	step(&structs.Release{Owners: []structs.OwnerID{"web"}}, 1, 0)
	step(&structs.CreateSnapshot{Volume: diskKey("data"), ID: "nightly"}, 1, 1)
	step(&structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{ID: "nightly"}}, 1, 0)
	step(&structs.DeleteVolume{Volume: diskKey("data"), Destroy: true}, 0, 0)
	r.must(r.calls.CheckUndone())
}

func TestEachControllerCallSurvivesEachFault(t *testing.T) {
	ops := map[csifault.Method]string{
		csifault.Create: "create", csifault.Validate: "validate", csifault.Attach: "attach", csifault.ControllerExpand: "expand",
		csifault.Detach: "detach", csifault.CreateSnapshot: "snapshot", csifault.DeleteSnapshot: "delete-snapshot", csifault.Delete: "delete",
	}
	for method, op := range ops {
		for _, fault := range []string{"failed", "dropped", "late"} {
			t.Run(string(method)+"/"+fault, func(t *testing.T) {
				t.Parallel()
				r, cfg, hold := newControlRig(t), impatient(), csifault.Hold()
				faults := map[string]csifault.Fault{"failed": csifault.Fail(codes.Internal), "dropped": csifault.DropReply(), "late": hold}
				r.addHost("a", localplugin.Config{}).On(method, 1, faults[fault])
				cfg.Gates = r.timeOutAt(op, hold)
				r.lead(cfg)
				r.liveWholeLife(func() {
					select {
					case <-hold.Reached():
						hold.Release()
						<-hold.Forwarded()
					default:
					}
				})
				if calls := r.calls.Calls(method); len(calls) < 2 || calls[0].Code == codes.OK {
					t.Errorf("want the faulty call and its repeat, got %v", calls)
				}
			})
		}
	}
}

func TestCrashAtAnyStepNeitherLeaksNorDoublesADisk(t *testing.T) {
	// A crash point lies before and after each proposal and call.
	liveWithCrashAt := func(t *testing.T, point int64) (points int64) {
		r, cfg := newControlRig(t), impatient()
		r.addHost("a", localplugin.Config{})
		ctx, crash := context.WithCancel(t.Context())
		var passed atomic.Int64
		pass := func() {
			if passed.Add(1) == point {
				crash()
			}
		}
		cfg.Proposer = controlProposer(func(ctx context.Context, command structs.Command) (structs.Index, error) {
			pass()
			defer pass()
			return r.Propose(ctx, command)
		})
		cfg.Gates = gatesFunc(func(ctx context.Context, node structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
			pass()
			defer pass()
			return r.gates.CallGate(ctx, node, call)
		})
		first, term := r.controller(cfg)
		var leaders sync.WaitGroup
		t.Cleanup(leaders.Wait)
		leaders.Go(func() {
			defer crash()
			first.Run(ctx, term)
			second, term := r.controller(impatient())
			second.Run(t.Context(), term)
		})
		r.liveWholeLife(func() {})
		return passed.Load()
	}
	points := liveWithCrashAt(t, 0)
	if points < 8*4 {
		t.Fatalf("eight calls and their results gave only %d crash points", points)
	}
	for point := range points {
		t.Run(fmt.Sprint(point+1), func(t *testing.T) {
			t.Parallel()
			liveWithCrashAt(t, point+1)
		})
	}
}

func TestAttachThatSucceedsAfterItsDetachIsSwept(t *testing.T) {
	r, cfg, hold := newControlRig(t), impatient(), csifault.Hold()
	r.addHost("a", localplugin.Config{}).On(csifault.Attach, 1, hold)
	cfg.Gates, cfg.SettleTime = r.timeOutAt("attach", hold), time.Hour
	stop := r.lead(cfg)
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.reserve("web", "data", "a")
	r.awaitAttachment("data", "a", isAttached)
	r.release("web")
	r.await("the slot is free", func(s *state.Snapshot) bool { return s.Placement("web") == nil })
	hold.Release()
	<-hold.Forwarded()
	if found := r.audit(); len(found) != 1 || found[0].Kind != csimanager.FindingStrayAttachment || found[0].Node != "a" {
		t.Fatalf("after the late attach, the audit found %v", found)
	}

	stop()
	r.lead(impatient())
	r.settle()
	r.wantNoDrift()
}

func TestVolumeDeletedWhileItsCreateIsUnansweredLeavesNoDisk(t *testing.T) {
	r, cfg, hold := newControlRig(t), impatient(), csifault.HoldReply()
	r.addHost("a", localplugin.Config{}).On(csifault.Create, 1, hold)
	stop := r.lead(cfg)
	r.register(diskSpec("data", structs.SingleNodeWriter))
	<-hold.Reached()
	r.do(&structs.DeleteVolume{Volume: diskKey("data")})
	stop()
	r.wantStored(1, 0)

	r.lead(cfg)
	r.settle()
	r.wantStored(0, 0)
}

func TestClaimThatArrivesDuringADetachGetsANewAttachment(t *testing.T) {
	r, hold := newControlRig(t), csifault.Hold()
	r.addHost("a", localplugin.Config{}).On(csifault.Detach, 1, hold)
	r.lead(impatient())
	r.register(diskSpec("data", structs.MultiNodeMultiWriter))
	r.reserve("old", "data", "a")
	first := r.awaitAttachment("data", "a", isAttached)
	r.release("old")
	<-hold.Reached()
	r.reserve("new", "data", "a")
	hold.Release()

	if second := r.awaitAttachment("data", "a", isAttached); second.Generation == first.Generation {
		t.Error("the new claim got the attachment that was being detached")
	}
	if calls := r.calls.Calls(csifault.Attach, csifault.Detach); len(calls) != 3 {
		t.Errorf("want attach, detach and attach, got %v", calls)
	}
	r.wantNoDrift()
	r.must(r.calls.Check())
}

func TestDetachDoesNotOvertakeAnAttach(t *testing.T) {
	r, hold := newControlRig(t), csifault.Hold()
	r.addHost("a", localplugin.Config{}).On(csifault.Attach, 1, hold)
	r.lead(impatient())
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.reserve("web", "data", "a")
	<-hold.Reached()
	r.release("web")
	// Another volume's creation shows that the controller has seen the release, and isn't blocked.
	r.register(diskSpec("other", structs.SingleNodeWriter))
	r.await("the other volume is ready", func(s *state.Snapshot) bool { return s.Volume(diskKey("other")).Settled() })
	hold.Release()
	r.settle()
	r.must(r.calls.CheckUndone())
	r.wantNoDrift()
}

func TestReleaseResumesOnANewLeaderAfterTheNodesReportIsGone(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{}).On(csifault.Detach, csifault.Every, csifault.Fail(codes.NotFound))
	stop := r.lead(impatient())
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.reserve("web", "data", "a")
	r.awaitAttachment("data", "a", isAttached)
	r.release("web")
	r.awaitAttachment("data", "a", hasFailed) // NOT_FOUND is no success.
	stop()

	r.do(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "a"}}})
	r.gates.Remove("a")
	r.addHost("b", localplugin.Config{})
	r.lead(impatient())
	if s := r.settle(); s.Placement("web") != nil {
		t.Error("the claim is still held")
	}
	r.must(r.calls.CheckUndone())
	r.wantNoDrift()
}

func TestCallsMoveToAnotherControllerWhenOneFallsSilent(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{}).Close()
	r.addHost("b", localplugin.Config{})
	r.lead(impatient())
	r.register(diskSpec("data", structs.SingleNodeWriter))
	r.settle()
	r.wantStored(1, 0)
}

func TestAnHourOfAbortedCostsAtMostAHundredCalls(t *testing.T) {
	r := newControlRig(t)
	host := r.addHost("a", localplugin.Config{})
	host.On(csifault.Attach, csifault.Every, csifault.Fail(codes.Aborted))
	r.must(os.Mkdir(filepath.Join(r.dir, "root", "volumes", "data"), 0o700))
	data := diskSpec("data", structs.SingleNodeWriter)
	data.ExternalID = "data"
	r.register(data)
	r.reserve("web", "data", "a")

	// Sockets can't be used in virtual time, so each call is made outside it.
	calls, replies := make(chan csimanager.GateCall), make(chan csimanager.GateReply)
	defer close(calls)
	go func() {
		for call := range calls {
			call.Content().Deadline = structs.TimestampOf(time.Now().Add(patience))
			reply, _ := r.gates.CallGate(context.Background(), "a", &call)
			replies <- reply
		}
	}()
	controller, term := r.controller(csimanager.ControllerConfig{
		Gates: gatesFunc(func(_ context.Context, _ structs.NodeID, call *csimanager.GateCall) (csimanager.GateReply, error) {
			calls <- *call
			return <-replies, nil
		}),
	})

	synctest.Test(t, func(t *testing.T) {
		go controller.Run(t.Context(), term)
		attachment := func() *structs.Attachment {
			synctest.Wait()
			return r.store.Snapshot().Attachment(structs.AttachmentKey{Volume: diskKey("data"), Node: "a"})
		}
		time.Sleep(time.Hour)
		failure, made := attachment().Failure, len(r.calls.Calls(csifault.Attach))
		if made < 50 || made > 100 {
			t.Errorf("an hour cost %d calls, want about one a minute", made)
		}
		if failure.Attempts != made || !failure.RetryAt.Time().After(time.Now()) || failure.Message != "ControllerPublishVolume: Aborted: injected fault" {
			t.Errorf("after %d calls, status shows %+v", made, *failure)
		}
		host.Heal()
		time.Sleep(time.Minute)
		if a := attachment(); !isAttached(a) || a.Failure != nil {
			t.Errorf("a minute after the plugin recovered, the attachment is %+v", a)
		}
	})
}
