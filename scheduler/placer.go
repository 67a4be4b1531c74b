package scheduler

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Proposer commits a command, and returns once it is applied to the local store.
type Proposer interface {
	Propose(context.Context, structs.Command) (structs.Index, error)
}

// WaitMode says what becomes of a request that doesn't fit yet.
type WaitMode uint8

// The modes. A canary that its predecessor keeps out waits in none of them.
const (
	// WaitNever returns the refusal at once.
	WaitNever WaitMode = iota
	// WaitWhilePassing waits as long as some reason is [structs.Reason.Passing]: a
	// volume is being created, or a holder is letting go.
	WaitWhilePassing
	// WaitUntilFits waits until the request is placed or the context ends.
	WaitUntilFits
)

// Options adjust one call of a [Placer], or of [Plan.Place].
type Options struct {
	Wait WaitMode
	// Priority orders the requests of one placer: the highest goes first, and among equals
	// the earliest. It takes no slot away, not even one that a replacement is due.
	Priority int
	// Early takes a volume that has yet to be created as created.
	Early bool
	// AllOrNothing reserves the claims of all requests in one commit, or none. If they don't
	// fit in their order, each on its best node, other nodes are searched for.
	AllOrNothing bool
	// OneNode is like AllOrNothing, and puts all requests on the same node.
	OneNode bool

	// Nodes, unless it is nil, lists the only nodes to consider. Those that haven't reported
	// are skipped. An owner that is placed already stays where it is.
	Nodes []structs.NodeID
	// Filter is called on the caller's goroutine, so one call at a time, and never after the
	// placer's method has returned. It must not call the placer, except for [Placer.Wake].
	//
	// The filters of calls that overlap take turns, but one that takes more than 50 ms over
	// its call's requests is left to run beside the others. What they share needs a lock.
	Filter Filter
	// Score rates each node that fits and that Filter allows, and the highest wins. It is called
	// as Filter is. Ties and nodes that are a last resort are treated as by [Prepared.Best].
	Score func(*structs.Request, *structs.NodeFacts) float64
}

// check returns an ErrInvalid if the options or the batch are beyond a limit.
func (o *Options) check(requests []structs.Request) error {
	if o.Wait > WaitUntilFits {
		return structs.Errorf(structs.ErrInvalid, "%d is not a wait mode", o.Wait)
	}
	if o.Nodes != nil {
		if err := limits.CheckNodes(o.Nodes); err != nil {
			return err
		}
	}
	return limits.CheckBatch(requests, o.AllOrNothing || o.OneNode)
}

// setSize returns how many requests of a batch commit together.
func (o *Options) setSize(batch int) int {
	if o.AllOrNothing || o.OneNode {
		return batch
	}
	return 1
}

// Outcome is what became of one request of a batch. Its fields must not be changed.
type Outcome struct {
	Placement *structs.Placement
	// Refusal is set if Placement isn't. Under AllOrNothing it is the same for all,
	// and its Owner says which request didn't fit.
	Refusal *structs.Refusal
}

// Placer chooses nodes for requests and reserves their claims. It is safe for
// concurrent use: calls that overlap are planned together and share commits.
//
// Requests get a slot in the order of their priority and their arrival at one placer,
// except that replacements go first. Its one goroutine runs only while a call does.
type Placer struct {
	store    *state.Store
	proposer Proposer

	views atomic.Pointer[hostViews]

	mu    sync.Mutex
	calls int
	queue *queue
	// refused has the last requests that ended in a refusal.
	refused map[structs.OwnerID]placed.Unplaced
}

// NewPlacer returns a placer that reads store, and writes through proposer. For a
// store that is its own log, pass it as both.
func NewPlacer(store *state.Store, proposer Proposer) *Placer {
	return &Placer{store: store, proposer: proposer, refused: make(map[structs.OwnerID]placed.Unplaced)}
}

// Place reserves all of a request's claims on the best node, or fails with a
// [*structs.Refusal]. It registers the request's templates, has its first-use
// volumes made, and plans again if another commit gets in between. For an owner
// that is placed already, it adds only what is missing.
//
// If the context ends, the error wraps its cause and the last refusal, or
// ErrUnknownResult if a commit was under way.
func (p *Placer) Place(ctx context.Context, request structs.Request, options Options) (*structs.Placement, error) {
	outcomes, err := p.PlaceAll(ctx, []structs.Request{request}, options)
	return placed.Result(outcomes[0].Placement, outcomes[0].Refusal, err)
}

// PlaceAll is like [Placer.Place] for each request in turn, with few commits. It
// always returns an outcome for each. A refusal is no error here.
//
// If a request is invalid, beyond a limit or contradicts the state, the call fails
// before it changes anything. After another error, the outcomes say how far it got;
// those that it never judged are empty. The requests must not be changed afterwards.
func (p *Placer) PlaceAll(ctx context.Context, requests []structs.Request, options Options) ([]Outcome, error) {
	c := &call{options: options, began: time.Now(), outcomes: make([]Outcome, len(requests)), done: make(chan struct{})}
	if err := cmp.Or(options.check(requests), context.Cause(ctx)); err != nil || len(requests) == 0 {
		return c.outcomes, err
	}
	c.policy = policyOf(&options)
	if c.policy.ended = c.done; c.policy.asksHost() || options.setSize(len(requests)) > 1 {
		c.turns = make(chan *turn, 1)
	}
	q := p.acquireQueue()
	defer p.releaseQueue()
	defer p.noteOutcomes(c, requests)
	q.add(c, slices.Clone(requests))
	for {
		select {
		case t := <-c.turns:
			views := p.borrowViews()
			q.takeTurn(ctx, t, views)
			p.returnViews(views)
		case <-c.done:
			return c.outcomes, c.err
		case <-ctx.Done():
			q.cancel(c, context.Cause(ctx))
			return c.outcomes, c.err
		}
	}
}

// Wake has each waiting request that has a filter judged again. Call it after a change that
// may make a filter allow more, such as a workload that has ended. It doesn't wait, and it
// covers a request whose filter is running at that moment.
func (p *Placer) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queue != nil {
		p.queue.wake()
	}
}

func (p *Placer) acquireQueue() *queue {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls++; p.calls == 1 {
		p.queue = startQueue(p.store, p.proposer)
	}
	return p.queue
}

func (p *Placer) releaseQueue() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls--; p.calls == 0 {
		p.queue.stop()
		p.queue = nil
	}
}
