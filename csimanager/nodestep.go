package csimanager

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/journal"
	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/csimanager/internal/steps"
)

// update gives the core an input, and starts what it then asks for.
func (n *Node) update(input func()) {
	if a := n.updateAndTake(input); a != nil {
		go n.work(a)
	}
}

// updateAndTake is like update, but leaves one action, if there is any, for the caller to
// give to [Node.work].
func (n *Node) updateAndTake(input func()) (taken *mounter.Action) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil
	}
	input()
	actions, wake := n.core.Next(time.Now())
	for _, a := range actions {
		switch {
		case a.Kind == mounter.Save || a.Kind == mounter.Erase:
			n.writes = append(n.writes, a)
			signal(n.toWrite)
		case a.Kind == mounter.Propose && n.view != nil && steps.Fits(a.Command, n.view.Level):
			n.proposals.Add(a, a.Command)
		case taken == nil:
			n.workers.Add(1)
			taken = a
		default:
			n.workers.Add(1)
			go n.work(a)
		}
	}
	if n.wake.Stop(); !wake.IsZero() {
		n.wake.Reset(time.Until(wake))
	}
	n.awaited = slices.DeleteFunc(n.awaited, func(c *condition) bool {
		met := c.met()
		if met {
			close(c.done)
		}
		return met
	})
	return taken
}

// work performs an action, and then one of those that follow from it. A new goroutine
// would have to grow its stack again for each gRPC call.
func (n *Node) work(a *mounter.Action) {
	for a != nil {
		result := n.perform(a)
		a = n.updateAndTake(func() { n.core.Done(a, result, time.Now()) })
		n.workers.Done()
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (n *Node) sendSteps() {
	n.proposals.Run(n.ctx, n.propose, func(ended []steps.Step[*mounter.Action]) {
		for _, step := range ended {
			n.log(step.Of, step.Err)
		}
		n.update(func() {
			for _, step := range ended {
				n.core.Done(step.Of, mounter.Result{Index: step.Index, Err: step.Err}, time.Now())
			}
		})
	})
}

// writeJournal commits one transaction at a time, so the writes that come meanwhile share the next sync.
func (n *Node) writeJournal() {
	for {
		select {
		case <-n.toWrite:
		case <-n.ctx.Done():
			return
		}
		runtime.Gosched() // Those who are ready to run may have writes too.
		n.mu.Lock()
		actions := n.writes
		n.writes = nil
		n.mu.Unlock()
		if len(actions) > 0 {
			n.write(actions)
		}
	}
}

func (n *Node) write(actions []*mounter.Action) {
	changes, results := make([]journal.Change, len(actions)), make([]mounter.Result, len(actions))
	for i, a := range actions {
		changes[i] = journal.Change{Generation: a.Disk.Generation, Record: a.Record}
	}
	err := n.journal.Write(changes...)
	for i, a := range actions {
		if results[i].Err = err; err == nil && a.Kind == mounter.Save {
			results[i].Err = n.dir.noteAdopted(a.Record)
		}
		n.log(a, results[i].Err)
	}
	n.update(func() {
		for i, a := range actions {
			n.core.Done(a, results[i], time.Now())
		}
	})
}

// condition is what a caller of await waits for. Each update asks it, so that its
// goroutine wakes once, and not for every step of every other mount.
type condition struct {
	met  func() bool
	done chan struct{}
}

// await returns once met, which is called with the lock held, has reported true. It
// asks a last time after ctx has ended, so that what met noted is not out of date.
func (n *Node) await(ctx context.Context, met func() bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return n.closedError()
	} else if met() {
		return nil
	}
	c := &condition{met, make(chan struct{})}
	n.awaited = append(n.awaited, c)
	n.mu.Unlock()
	select {
	case <-c.done:
	case <-n.ctx.Done():
	case <-ctx.Done():
	}
	n.mu.Lock()
	at := slices.Index(n.awaited, c)
	if at < 0 {
		return nil
	}
	n.awaited = slices.Delete(n.awaited, at, at+1)
	switch {
	case n.ctx.Err() != nil:
		return n.closedError()
	case met():
		return nil
	}
	return context.Cause(ctx)
}
