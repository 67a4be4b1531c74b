package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

const retryPause = time.Second

// supervisor is an agent's part as a host: it keeps each allocation of the node
// mounted, and its command started.
type supervisor struct {
	script string
	logger hclog.Logger

	// attempts holds a func() for each owner's ID, which ends its command and waits for that.
	attempts sync.Map
}

// task is the work for one allocation. Its newest claim tells it from a successor.
type task struct {
	owner  structs.Owner
	newest structs.Generation
}

func tasksIn(view *structs.NodeView) map[task]bool {
	newest := make(map[structs.OwnerID]structs.Generation)
	for _, c := range view.Claims {
		newest[c.Owner] = max(newest[c.Owner], c.Generation)
	}
	tasks := make(map[task]bool)
	for _, a := range view.Allocations {
		if !a.Releasing {
			tasks[task{a.Owner, newest[a.Owner.ID]}] = true
		}
	}
	return tasks
}

// follow works until ctx ends, and returns once no command runs.
func (s *supervisor) follow(ctx context.Context, link csimanager.Link, id structs.NodeID, node *csimanager.Node) error {
	// A command that outlived a killed agent could never be stopped, so each has a
	// guard in its process group that waits for this pipe to close.
	lifeline, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	defer held.Close()
	if s.script != "" {
		s.script = fmt.Sprintf(`( (trap '' TERM; read _ </proc/%d/fd/%d; kill -KILL 0) & ); %s`, os.Getpid(), lifeline.Fd(), s.script)
	}

	running := make(map[task]func())
	keepOnly := func(wanted map[task]bool) {
		var ending sync.WaitGroup
		for t, end := range running {
			if !wanted[t] {
				ending.Go(end)
				delete(running, t)
			}
		}
		ending.Wait()
	}
	defer keepOnly(nil)
	for view := new(structs.NodeView); ctx.Err() == nil; {
		next, err := link.NodeView(ctx, id, view.Epoch, view.Index)
		if err != nil {
			rest(ctx) // The node logs why, since it asks too.
			continue
		}
		view = next
		wanted := tasksIn(view)
		keepOnly(wanted)
		for t := range wanted {
			if running[t] == nil {
				running[t] = s.start(ctx, node, &workload{owner: t.owner, node: id})
			}
		}
	}
	return nil
}

func (s *supervisor) start(ctx context.Context, node *csimanager.Node, w *workload) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			s.attempt(ctx, node, w)
		}
	})
	return func() { cancel(); running.Wait() }
}

// attempt mounts, runs the command once, and lasts until the mounts are taken away.
func (s *supervisor) attempt(ctx context.Context, node *csimanager.Node, w *workload) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var inUse sync.Mutex
	s.attempts.Store(w.owner.ID, func() {
		cancel()
		inUse.Lock()
		defer inUse.Unlock()
	})
	defer s.attempts.Delete(w.owner.ID)

	logger := s.logger.With("allocation", printable(w.owner.String()))
	var err error
	if w.mounts, err = node.Mount(ctx, w.owner.ID); errors.Is(err, structs.ErrNotFound) {
		rest(ctx) // The node's view and ours differ for a moment.
		return
	}
	for _, m := range w.mounts {
		logger.Info("mounted", "volume", m.Volume.ID, "path", m.Path, "read_only", m.ReadOnly)
	}
	if err == nil && s.script != "" {
		inUse.Lock()
		err = w.run(ctx, s.script) // It starts nothing once ctx has ended.
		inUse.Unlock()
	}
	if err != nil && ctx.Err() == nil {
		logger.Error("failed", "error", err)
	}
	<-ctx.Done()
}

// interrupt returns once the owner's command has exited. If the owner is still
// placed here, it is mounted afresh.
func (s *supervisor) interrupt(owner structs.OwnerID) {
	if end, ok := s.attempts.Load(owner); ok {
		end.(func())()
	}
}

func (s *supervisor) stop(_ context.Context, owner structs.OwnerID, why csimanager.StopReason) error {
	s.logger.Info("unmounting", "owner", owner, "reason", why)
	s.interrupt(owner)
	return nil
}

func (s *supervisor) lost(_ context.Context, err *csimanager.MountError) { s.interrupt(err.Owner) }

func rest(ctx context.Context) {
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
}
