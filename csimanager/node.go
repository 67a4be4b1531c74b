package csimanager

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/journal"
	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/csimanager/internal/mountpoint"
	"github.com/volclaim/volclaim/csimanager/internal/steps"
	"github.com/volclaim/volclaim/structs"
)

// Node stages and publishes the claims on one machine, and undoes that when they are
// released. It is safe for concurrent use.
type Node struct {
	cfg           NodeConfig
	id            structs.NodeID
	dir           *mountDir
	journal       *journal.Journal
	disks         diskLocks
	healthFailure hourlyWarning

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// toWrite gets a value when writes has grown.
	toWrite chan struct{}
	// viewed gets a value when the view says something new about the node itself.
	viewed chan struct{}
	// steps takes a channel, which is closed after one more step of the core.
	steps     chan chan struct{}
	proposals *steps.Queue[*mounter.Action]

	mu       sync.Mutex
	core     *mounter.Mounter
	view     *structs.NodeView
	identity *identityFile
	waiters  map[structs.OwnerID]int
	// readings holds the last measure of each mounted volume.
	readings map[structs.AttachmentRef]reading
	// writes holds the saves and erasures that have yet to begin.
	writes  []*mounter.Action
	awaited []*condition
	wake    *time.Timer
}

// OpenNode starts a node, which must be closed. It needs no server to start: it
// keeps the journal's mounts that are still there, and cleans up after those
// that aren't. It reports its plugins as soon as it can; see [Node.Report].
//
// The directory is the node's identity. The servers refuse an agent on another
// directory or machine while this one may have mounts, and the node refuses the
// servers of any cluster but its first.
//
// If another node has the directory, the error is [structs.ErrInUse]. On systems
// other than Linux it is [errors.ErrUnsupported].
func OpenNode(cfg NodeConfig) (*Node, error) {
	if !mountpoint.Supported {
		return nil, fmt.Errorf("mounting volumes needs Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	return openNode(cfg, mountpoint.NewTable())
}

func openNode(cfg NodeConfig, table mountTable) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	dir, err := openMountDir(filepath.Join(cfg.Dir, "mounts"), table)
	if err != nil {
		return nil, err
	}
	id := cfg.Plugins.cfg.Node
	j, records, err := journal.Open(filepath.Join(cfg.Dir, "journal.db"), id)
	if err != nil {
		return nil, err
	}
	self, identity := mounter.Identity{Node: id}, (*identityFile)(nil)
	if err = dir.checkKnown(records); err == nil {
		identity, err = openIdentity(cfg.Dir)
	}
	if err == nil {
		self.Home = identity.Home
		self.Agent, err = identity.agent()
	}
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	n := &Node{
		cfg: cfg, id: id, dir: dir, journal: j, identity: identity, core: mounter.New(self, records, rand.Uint64()),
		steps: make(chan chan struct{}), proposals: steps.NewQueue[*mounter.Action](),
		readings: make(map[structs.AttachmentRef]reading),
		viewed:   make(chan struct{}, 1), waiters: make(map[structs.OwnerID]int), toWrite: make(chan struct{}, 1),
	}
	n.core.Locate = dir.locate
	n.noteFeatures(cfg.Plugins.Report().Plugins)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.wake = time.NewTimer(0)
	n.workers.Go(n.followView)
	n.workers.Go(n.followTime)
	n.workers.Go(n.sendSteps)
	n.workers.Go(n.writeJournal)
	n.workers.Go(n.followPlugins)
	n.workers.Go(n.keepReported)
	n.workers.Go(n.watchHealth)
	return n, nil
}

// Close stops the node, and leaves its mounts for the next one on its directory,
// so that workloads outlive a restart. To leave none, see [Node.WaitEmpty].
func (n *Node) Close() error {
	// Under the lock, so that update starts no worker once Wait has begun.
	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	n.workers.Wait()
	return n.journal.Close()
}

// Journal returns what the node may have staged or mounted, for an [Audit]. That
// includes what it has handed back, for as long as that is mounted in its directory.
func (n *Node) Journal() []JournalEntry {
	n.mu.Lock()
	records := n.core.Records()
	n.mu.Unlock()
	var entries []JournalEntry
	for _, r := range records {
		key := structs.AttachmentKey{Volume: r.Disk.Volume, Node: n.id}
		entry := JournalEntry{Attachment: structs.AttachmentRef{Key: key, Generation: r.Disk.Generation}}
		for _, target := range r.Targets {
			entry.Claims = append(entry.Claims, target.Claim)
		}
		entries = append(entries, entry)
	}
	// A mount is noted before it leaves the records, so in this order none is missed.
	for _, path := range n.dir.handedBack() {
		entries = append(entries, JournalEntry{Attachment: structs.AttachmentRef{Key: structs.AttachmentKey{Node: n.id}}, HandedBack: path})
	}
	return entries
}

// WaitEmpty returns once the node has no mount, claim or attachment. It releases
// nothing: drain the node and release its owners, then wait here, and stop the
// plugins last.
func (n *Node) WaitEmpty(ctx context.Context) error {
	if err := n.catchUp(ctx); err != nil {
		return err
	}
	return n.await(ctx, n.core.Empty)
}

func (n *Node) closedError() error {
	return structs.Errorf(structs.ErrClosed, "node %q is closed", n.id)
}

// bound returns a context that also ends with the node, or after the timeout.
func (n *Node) bound(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if ctx == n.ctx {
		return context.WithTimeout(ctx, timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	stop := context.AfterFunc(n.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (n *Node) followTime() {
	probes := time.NewTicker(n.cfg.ProbeInterval)
	defer probes.Stop()
	for {
		select {
		case <-n.wake.C:
			n.update(func() {})
		case stepped := <-n.steps:
			n.update(func() { close(stepped) })
		case <-probes.C:
			n.update(n.core.Recheck)
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) perform(a *mounter.Action) (result mounter.Result) {
	switch a.Kind {
	case mounter.Propose:
		result.Index, result.Err = n.propose(n.ctx, a.Command)
	case mounter.Save, mounter.Erase: // See writeJournal.
	case mounter.Stage, mounter.Publish, mounter.Expand, mounter.Unpublish, mounter.Unstage:
		result = n.callPlugin(a)
	case mounter.Disown:
		result.Err = n.dir.disown(a)
	case mounter.Verify:
		result = n.verify(a)
	case mounter.Probe:
		result.Err = n.probe(a)
	case mounter.Stop:
		result.Err = n.cfg.Stop(n.ctx, a.Target.Claim.Key.Owner, StopReason(a.Target.Leaving))
	case mounter.Drop:
		result.Err = n.cfg.Drop(n.ctx, a.Target.Claim.Key)
	case mounter.Warn:
		if key := a.Target.Claim.Key; n.cfg.Lost != nil {
			n.cfg.Lost(n.ctx, &MountError{Owner: key.Owner, Claim: key.Name, Volume: a.Disk.Volume, Failure: new(*a.Failure)})
		}
	}
	n.log(a, result.Err)
	return result
}

func (n *Node) log(a *mounter.Action, err error) {
	// A stale command is a race with a release, which is no fault.
	failed := err != nil && !errors.Is(err, structs.ErrStale) && n.ctx.Err() == nil
	if !failed && !n.cfg.Logger.IsTrace() {
		return
	}
	fields := []any{"node", n.id, "step", a.Kind, "volume", a.Disk.Volume, "owner", a.Target.Claim.Key.Owner, "error", err}
	if a.Command != nil {
		fields = append(fields, "command", fmt.Sprintf("%T", a.Command))
	}
	if failed {
		n.cfg.Logger.Warn("a step on the node failed", fields...)
	} else {
		n.cfg.Logger.Trace("a step on the node ended", fields...)
	}
}
