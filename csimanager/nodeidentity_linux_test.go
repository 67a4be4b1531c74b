package csimanager_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// giveClusterID applies an entry as a log does, since a store without a log gets no ID.
func giveClusterID(store *state.Store, index structs.Index) {
	store.Apply(state.Entry{Index: index, Proposal: structs.Proposal{
		ID: structs.RequestID(rand.Text()), Seen: index - 1, Level: structs.NewestLevel(), Command: &structs.Release{},
	}})
}

// misdirectedLink reads its views from another cluster while wrong is set.
type misdirectedLink struct {
	csimanager.Link
	other csimanager.Link
	wrong atomic.Bool
}

func (l *misdirectedLink) NodeView(ctx context.Context, node structs.NodeID, epoch structs.Epoch, after structs.Index) (*structs.NodeView, error) {
	if l.wrong.Load() {
		return l.other.NodeView(ctx, node, epoch, after)
	}
	return l.Link.NodeView(ctx, node, epoch, after)
}

func (m *machine) wantNoStop() {
	m.site.Helper()
	if len(m.stops) > 0 {
		m.site.Errorf("the orchestrator was told to stop %q", <-m.stops)
	}
}

func TestNodeRefusesAnotherClusterAndKeepsItsMounts(t *testing.T) {
	s, other := newSite(t), state.NewStore()
	giveClusterID(s.store, 100)
	giveClusterID(other, 10000) // Its views aren't refused merely for being old.
	link := &misdirectedLink{other: csimanager.NewLink(other, other)}
	m := s.add(func(m *machine) { link.Link, m.cfg.Link = m.link, link })
	s.create("data", structs.SingleNodeWriter)
	path := m.run("web", "data")
	s.write(path, "file")

	link.wrong.Store(true)
	s.read(m.path("web"), "file")
	s.ok(m.Close())
	m.start()
	if err := m.Report(s.ctx); !errors.Is(err, structs.ErrConflict) || !strings.Contains(err.Error(), "another cluster") {
		t.Errorf("after a restart, a report to the other cluster gave %v", err)
	}
	s.read(m.path("web"), "file")
	m.wantNoStop()
	s.countCalls(csifault.Unpublish, 0)

	link.wrong.Store(false)
	s.finish()
}

func TestAgentOnACopiedDirectoryMountsNothingWhileTheOriginalHasMounts(t *testing.T) {
	s, m := oneDisk(t)
	s.ok(m.Close())
	cfg := m.cfg
	cfg.Dir = filepath.Join(s.dir, "copy")
	s.ok(os.CopyFS(cfg.Dir, os.DirFS(m.cfg.Dir)))
	m.start()
	s.write(m.path("web"), "file")
	agent := s.store.Snapshot().NodeView(m.id).Node.Agent

	clone, err := csimanager.OpenNode(cfg)
	s.ok(err)
	defer clone.Close()
	if err := clone.Report(s.ctx); !errors.Is(err, structs.ErrConflict) {
		t.Errorf("the copy's report gave %v", err)
	}
	ctx, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := clone.Mount(ctx, "web"); err == nil || !strings.Contains(err.Error(), "belongs to another agent") {
		t.Errorf("the copy's mount gave %v", err)
	}
	mounttest.AssertNoMounts(t, cfg.Dir)
	s.countCalls(csifault.Stage, 1)
	if now := s.store.Snapshot().NodeView(m.id).Node.Agent; now != agent {
		t.Errorf("the node went from agent %q to %q", agent, now)
	}
	s.read(m.path("web"), "file")
	s.ok(clone.Close())
	s.finish()
}

func TestRestartKeepsTheAgentIDAndAdoptsTheMounts(t *testing.T) {
	s, m := oneDisk(t)
	path, agent := m.path("web"), s.store.Snapshot().NodeView(m.id).Node.Agent
	s.ok(m.Close())
	m.start()
	s.ok(m.Report(s.ctx))
	if now := s.store.Snapshot().NodeView(m.id).Node.Agent; now != agent || now == "" {
		t.Errorf("the node went from agent %q to %q", agent, now)
	}
	if adopted := m.path("web"); adopted != path {
		t.Errorf("adopted %s, want %s", adopted, path)
	}
	m.wantNoStop()
	s.countCalls(csifault.Publish, 1)
	s.finish()
}
