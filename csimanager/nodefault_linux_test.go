package csimanager_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

var nodeCalls = []csifault.Method{csifault.Stage, csifault.Publish, csifault.NodeExpand, csifault.Unpublish, csifault.Unstage}

func releaseOf(owner structs.OwnerID) *structs.Release {
	return &structs.Release{Owners: []structs.OwnerID{owner}}
}

func (s *site) claimOf(owner structs.OwnerID) *structs.Claim {
	return s.store.Snapshot().Claim(structs.ClaimKey{Owner: owner, Name: "data"})
}

// oneDisk returns a machine on which "web" has claimed the single-writer volume "data".
func oneDisk(t *testing.T, options ...func(*machine)) (*site, *machine) {
	s := newSite(t)
	m := s.add(options...)
	s.create("data", structs.SingleNodeWriter)
	m.place("web", "data")
	return s, m
}

// live takes the mount of "web" through each node call, and returns once the volume is
// free. Whenever interrupted is closed, it kills the node and starts another.
func (m *machine) live(interrupted <-chan struct{}, afterKill func()) {
	s := m.site
	step := func(do func() <-chan error) {
		for {
			result := do()
			select {
			case err := <-result:
				s.ok(err)
				return
			case <-interrupted:
				s.ok(m.Close())
				afterKill()
				m.start()
				interrupted = nil
			}
		}
	}
	until := func(done func(*state.Snapshot) bool) func() <-chan error {
		return func() <-chan error {
			result := make(chan error, 1)
			go func() {
				_, err := s.store.WaitFor(s.ctx, done, state.AnyTopic())
				result <- err
			}()
			return result
		}
	}
	step(func() <-chan error { return m.mountLater("web") })
	s.write(m.path("web"), "file")
	if mounts := mounttest.Mounts(s, m.cfg.Dir); len(mounts) != 2 {
		s.Errorf("want a stage and a publish, got %q", mounts)
	}
	s.do(&structs.ExpandVolume{Volume: defaultKey("data"), Capacity: structs.CapacityRange{MinBytes: 2 << 20}})
	s.await(func(now *state.Snapshot) bool { return now.Volume(defaultKey("data")).Status.CapacityBytes == 2<<20 })
	step(until(func(now *state.Snapshot) bool { return now.Volume(defaultKey("data")).Status.NodeExpandBytes == 0 }))
	s.do(releaseOf("web"))
	step(until(func(now *state.Snapshot) bool { return now.Allocation("web") == nil }))
	if interrupted != nil {
		s.Error("the step at which to kill the node never came")
	}
}

func TestEachNodeCallMayFailOrLoseItsReply(t *testing.T) {
	faults := map[string]csifault.Fault{"aborted": csifault.Fail(codes.Aborted), "not found": csifault.Fail(codes.NotFound), "reply lost": csifault.DropReply()}
	for _, method := range nodeCalls {
		for name, fault := range faults {
			t.Run(string(method)+"/"+name, func(t *testing.T) {
				t.Parallel()
				s, m := oneDisk(t)
				m.proxy.On(method, 1, fault)
				m.live(nil, nil)
				s.finish()
				s.countCalls(method, 2)
			})
		}
	}
}

func TestEachNodeCallMayTimeOut(t *testing.T) {
	for _, method := range nodeCalls {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			s, m := oneDisk(t, func(m *machine) { m.cfg.CallTimeout = 300 * time.Millisecond })
			m.proxy.On(method, 1, csifault.HoldReply())
			m.live(nil, nil)
			s.finish()
			if calls := s.calls.Calls(method); len(calls) < 2 || !calls[0].Abandoned {
				t.Errorf("the calls were %v", calls)
			}
		})
	}
}

func TestNodeMayBeKilledAtEachCall(t *testing.T) {
	for _, method := range nodeCalls {
		for when, hold := range map[string]func() *csifault.Gate{"before": csifault.Hold, "after": csifault.HoldReply} {
			t.Run(when+" "+string(method), func(t *testing.T) {
				t.Parallel()
				s, m := oneDisk(t)
				gate := hold()
				m.proxy.On(method, 1, gate)
				m.live(gate.Reached(), func() {})
				s.finish()
			})
		}
	}
}

func TestNodeMayBeKilledAtEachCommand(t *testing.T) {
	for _, at := range []structs.Command{
		&structs.BeginPublish{}, &structs.FinishPublish{}, &structs.FinishNodeExpand{}, &structs.FinishUnpublish{}, &structs.FinishUnstage{},
	} {
		for _, committed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%T committed %t", at, committed), func(t *testing.T) {
				t.Parallel()
				s, m := oneDisk(t)
				reached, late := make(chan struct{}), make(chan structs.Command, 1)
				m.link.set(func() {
					m.link.intercept = func(ctx context.Context, command structs.Command, commit func() error) error {
						if reflect.TypeOf(command) != reflect.TypeOf(at) {
							return commit()
						}
						late <- command
						close(reached)
						<-ctx.Done()
						return ctx.Err()
					}
				})
				m.live(reached, func() {
					if m.link.set(func() { m.link.intercept = nil }); committed {
						s.do(<-late)
					}
				})
				s.finish()
			})
		}
	}
}

func TestReleaseThatRacesWithAStageKeepsTheSlotUntilItIsUndone(t *testing.T) {
	s, m := oneDisk(t)
	other := s.add()
	gate := csifault.Hold()
	m.proxy.On(csifault.Stage, 1, gate)
	result := m.mountLater("web")
	received(s, gate.Reached())
	s.do(releaseOf("web"))
	if err := <-result; !errors.Is(err, structs.ErrNotFound) {
		t.Errorf("the mount of a released owner gave %v", err)
	}
	s.await(func(*state.Snapshot) bool { return s.claimOf("web").Unmounted })
	if _, err := s.store.Propose(s.ctx, other.request("next", structs.VolumeRequest{Source: "data"})); err == nil {
		t.Fatal("the volume went to another node while the stage was in flight")
	}
	gate.Release()
	s.finish()
	s.countCalls(csifault.Publish, 0)
	s.countCalls(csifault.Unstage, 1)
}

func TestCallThatLandsAfterItsUndoingMountsNothing(t *testing.T) {
	for _, method := range []csifault.Method{csifault.Stage, csifault.Publish} {
		s, m := oneDisk(t, func(m *machine) { m.storage.Disable = localplugin.Attach })
		gate := csifault.Hold()
		m.proxy.On(method, 1, gate)
		m.mountLater("web")
		received(s, gate.Reached())
		s.ok(m.Close())
		m.start()
		s.finish()
		gate.Release()
		received(s, gate.Forwarded())
		mounttest.AssertNoMounts(t, m.cfg.Dir)
	}
}

func TestFinalErrorsAreReturnedAtOnce(t *testing.T) {
	for _, c := range []struct {
		method csifault.Method
		code   codes.Code
	}{
		{csifault.Stage, codes.InvalidArgument}, {csifault.Stage, codes.AlreadyExists},
		{csifault.Publish, codes.Unimplemented}, {csifault.Publish, codes.FailedPrecondition},
	} {
		s, m := oneDisk(t)
		m.proxy.On(c.method, csifault.Every, csifault.Fail(c.code))
		m.refused("web", structs.CodePluginError, string(c.method), c.code.String())
		s.await(func(*state.Snapshot) bool { return s.claimOf("web").Failure != nil })
		s.finish()
		s.countCalls(c.method, 1)
	}
}

func TestWaitLooksAgainAfterItsContextHasEnded(t *testing.T) {
	s := newSite(t)
	m := s.add()
	for range 20 {
		ctx, cancel := context.WithCancel(s.ctx)
		var sawTheEnd bool
		err := m.Await(ctx, func() bool {
			sawTheEnd = ctx.Err() != nil
			cancel()
			return false
		})
		if !sawTheEnd || !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v; looked after the end: %t", err, sawTheEnd)
		}
	}
}

func TestInterruptedMountNamesTheLastFailure(t *testing.T) {
	s, m := oneDisk(t)
	m.proxy.On(csifault.Stage, csifault.Every, csifault.Fail(codes.Aborted))
	ctx, cancel := context.WithCancel(s.ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		defer cancel()
		_, _ = s.store.WaitFor(ctx, func(*state.Snapshot) bool { return s.claimOf("web").Failure != nil }, state.AnyTopic())
	})
	_, err := m.Mount(ctx, "web")
	if failure, ok := errors.AsType[*structs.Failure](err); !ok || failure.Final || !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "Aborted") {
		t.Errorf("got %v", err)
	}
	m.proxy.Heal()
	s.write(m.path("web"), "file")
	s.finish()
}

func TestUnpublishThatLeavesTheMountFreesNothing(t *testing.T) {
	for _, code := range []codes.Code{codes.OK, codes.NotFound} {
		s, m := oneDisk(t)
		path := m.path("web")
		s.write(path, "file")
		m.proxy.On(csifault.Unpublish, csifault.Every, csifault.Fail(code))
		s.do(releaseOf("web"))
		s.await(func(*state.Snapshot) bool { return s.claimOf("web").Failure != nil })
		if c := s.claimOf("web"); c.Unmounted || !strings.Contains(c.Failure.Message, "still mounted") {
			t.Errorf("after %v the claim is %+v: %v", code, c, c.Failure)
		}
		s.read(path, "file")
		m.proxy.Heal()
		s.finish()
	}
}

func TestDataBesideAMountIsNeverRemoved(t *testing.T) {
	s, m := oneDisk(t)
	path := m.path("web")
	mounttest.UnmountAll(t, path)
	s.write(path, "astray")
	s.write(filepath.Dir(path), "beside")
	s.empty()
	s.read(path, "astray")
	s.read(filepath.Dir(path), "beside")
}
