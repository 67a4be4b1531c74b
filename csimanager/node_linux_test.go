package csimanager_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func (m *machine) stopped(want string) {
	m.site.Helper()
	if got := received(m.site, m.stops); got != want {
		m.site.Errorf("the host was told to stop %q, want %q", got, want)
	}
}

func TestMountsAreAdoptedAfterKillWithoutAServerOrPlugin(t *testing.T) {
	s := newSite(t)
	path, kill := s.child("node", 0)
	s.write(path, "file")
	kill()

	plugins := csimanager.NewPlugins(csimanager.PluginsConfig{Node: "n1"})
	defer plugins.Close()
	m := &machine{site: s, cfg: csimanager.NodeConfig{
		Dir: filepath.Join(s.dir, "n1"), Plugins: plugins, Link: &faultyLink{Link: csimanager.NewLink(s.store, s.store), cut: true},
		Stop: func(context.Context, structs.OwnerID, csimanager.StopReason) error {
			t.Error("the workload was stopped")
			return nil
		},
	}}
	m.start()
	if adopted := m.path("web"); adopted != path {
		t.Errorf("adopted %s, want %s", adopted, path)
	}
	s.read(path, "file")
	s.ok(m.Close())
}

func TestRebootIsCleanedUpAndTheDataMountsAgain(t *testing.T) {
	s, m := oneDisk(t)
	s.write(m.path("web"), "file")
	s.ok(m.Close())
	mounttest.UnmountAll(t, m.cfg.Dir)
	m.link.setCut(true)
	m.start()
	if lost := received(s, m.lost); lost.Owner != "web" || lost.Claim != "data" {
		t.Errorf("lost %v", lost)
	}
	m.stopped("web lost")
	result := m.mountLater("web")
	_, err := s.calls.Wait(s.ctx, func(c csifault.Call) bool { return c.Method == csifault.Unstage })
	s.ok(err)
	s.countCalls(csifault.Stage, 1)
	m.link.setCut(false)
	s.ok(<-result)
	s.read(m.path("web"), "file")
	s.finish()
}

func TestSilentNodeKeepsItsSlotAndUnmountsFirstAfterAFence(t *testing.T) {
	exited := make(chan struct{})
	s, m := oneDisk(t, func(m *machine) {
		stop := m.cfg.Stop
		m.cfg.Stop = func(ctx context.Context, owner structs.OwnerID, why csimanager.StopReason) error {
			err := stop(ctx, owner, why)
			select {
			case <-exited:
			case <-ctx.Done():
			}
			return err
		}
	})
	other := s.add()
	path := m.path("web")
	s.write(path, "file")
	m.link.setCut(true)
	s.do(releaseOf("web"))
	next := other.request("next", structs.VolumeRequest{Source: "data"})
	if _, err := s.store.Propose(s.ctx, next); err == nil {
		t.Fatal("a silent node's volume went to another")
	}
	s.do(&structs.FenceNode{Node: m.id, Reason: structs.FenceOperator})
	s.await(func(now *state.Snapshot) bool { return now.Allocation("web") == nil })
	s.do(next)
	s.read(other.path("next"), "file")

	m.link.setCut(false)
	m.stopped("web fenced")
	if s.read(path, "file"); s.store.Snapshot().NodeView(m.id).Node.Open() {
		t.Error("the node rejoined while its workload ran")
	}
	close(exited)
	s.await(func(now *state.Snapshot) bool { return now.NodeView(m.id).Node.Open() })
	mounttest.AssertNoMounts(t, m.cfg.Dir)
	s.finish()
}

func TestRestoreRevokesMountsThatTheBackupLacks(t *testing.T) {
	s := newSite(t)
	m := s.add(func(m *machine) { m.storage.Disable, m.storage.StandIn = localplugin.Controller, true })
	s.do(existingVolume("data"))
	kept := m.run("kept", "data")
	backup := s.store.Snapshot()
	revoked := m.run("later", "data")

	restored, err := backup.With(&structs.MarkRestored{Epoch: 1000})
	s.ok(err)
	s.store.Restore(restored)
	m.stopped("later revoked")
	s.await(func(now *state.Snapshot) bool { return now.NodeView(m.id).Node.Open() })
	if mounttest.AssertNoMounts(t, revoked); len(mounttest.Mounts(t, kept)) != 1 || len(m.stops) > 0 {
		t.Error("a mount that the backup has was given up")
	}
	s.finish()
}

func TestVanishedMountIsToldAndReplacedOnRequest(t *testing.T) {
	s, m := oneDisk(t, func(m *machine) { m.cfg.ProbeInterval = 10 * time.Millisecond })
	path := m.path("web")
	s.write(path, "file")
	mounttest.UnmountAll(t, path)
	if lost := received(s, m.lost); lost.Failure.Code != structs.CodeMountNotVisible || !strings.Contains(lost.Error(), path) {
		t.Errorf("lost %v", lost)
	}
	s.await(func(*state.Snapshot) bool { return s.claimOf("web").Failure != nil })
	s.read(m.path("web"), "file")
	if m.stopped("web lost"); s.claimOf("web").Failure != nil {
		t.Errorf("the claim still shows %v", s.claimOf("web").Failure)
	}
	s.finish()
}

func TestPluginRestartIsReportedAndItsDeadMountsAreFound(t *testing.T) {
	s, m := oneDisk(t, func(m *machine) { m.plugin.Endpoint, m.cfg.ProbeInterval = m.socket(), time.Hour })
	path := m.path("web")
	s.ok(mounttest.Unserved(t, path).Close())
	s.ok(m.server.Close())
	m.awaitHealth(false)
	m.startPlugin()
	m.awaitHealth(true)
	if lost := received(s, m.lost); !strings.Contains(lost.Error(), unix.ENOTCONN.Error()) {
		t.Errorf("lost %v", lost)
	}
	s.ok(unix.Unmount(path, unix.MNT_DETACH))
	s.finish()
}

func TestDrainedNodeIsEmptyOnlyAfterTheDetach(t *testing.T) {
	s, m := oneDisk(t)
	m.path("web")
	s.do(&structs.DrainNode{Node: m.id, Draining: true})
	gate := csifault.Hold()
	m.proxy.On(csifault.Detach, 1, gate)
	s.do(releaseOf("web"))
	received(s, gate.Reached())
	ctx, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	if err := m.WaitEmpty(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("during the detach, WaitEmpty gave %v", err)
	}
	gate.Release()
	s.finish()
	m.stopped("web released")
}

func TestDirectoryServesOneNodeAndNeedsItsJournal(t *testing.T) {
	s, m := oneDisk(t)
	m.path("web")
	if _, err := csimanager.OpenNode(m.cfg); !errors.Is(err, structs.ErrInUse) {
		t.Errorf("a second node on the directory gave %v", err)
	}
	s.ok(m.Close())
	if _, err := m.Mount(s.ctx, "web"); !errors.Is(err, structs.ErrClosed) {
		t.Errorf("a closed node gave %v", err)
	}
	journal := filepath.Join(m.cfg.Dir, "journal.db")
	s.ok(os.Rename(journal, journal+".away"))
	if _, err := csimanager.OpenNode(m.cfg); !errors.Is(err, structs.ErrConflict) {
		t.Errorf("a node with mounts and no journal gave %v", err)
	}
	s.ok(os.Rename(journal+".away", journal))
	m.start()
	s.finish()
}

func TestDirectoryMayBeBehindASymbolicLink(t *testing.T) {
	s, m := oneDisk(t, func(m *machine) {
		m.site.ok(errors.Join(os.Mkdir(m.cfg.Dir+" real", 0o700), os.Symlink(m.cfg.Dir+" real", m.cfg.Dir)))
	})
	s.write(m.path("web"), "file")
	s.finish()
}

func TestNodeNamesWhatItsConfigurationLacks(t *testing.T) {
	if _, err := csimanager.OpenNode(csimanager.NodeConfig{Dir: t.TempDir()}); !errors.Is(err, structs.ErrInvalid) || !strings.Contains(err.Error(), "Plugins") {
		t.Errorf("got %v", err)
	}
}
