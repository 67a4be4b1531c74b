package scheduler

import (
	"context"
	"slices"
	"sync"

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

// Options adjust one call of a [Placer].
type Options struct {
	Wait WaitMode
	// Early takes a volume that has yet to be created as created.
	Early bool
	// AllOrNothing reserves the claims of all requests in one commit, or none.
	AllOrNothing bool
	// Filter is called from another goroutine, one call at a time, and never after
	// the placer's method has returned. It must not call the placer.
	Filter Filter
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
// Requests get a slot in the order of their arrival at one placer, except that
// replacements go first. Its one goroutine runs only while a call does.
type Placer struct {
	store    *state.Store
	proposer Proposer

	mu    sync.Mutex
	calls int
	queue *queue
}

// NewPlacer returns a placer that reads store, and writes through proposer. For a
// store that is its own log, pass it as both.
func NewPlacer(store *state.Store, proposer Proposer) *Placer {
	return &Placer{store: store, proposer: proposer}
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
	c := &call{options: options, outcomes: make([]Outcome, len(requests)), done: make(chan struct{})}
	if options.Wait > WaitUntilFits {
		return c.outcomes, structs.Errorf(structs.ErrInvalid, "%d is not a wait mode", options.Wait)
	}
	if err := context.Cause(ctx); err != nil || len(requests) == 0 {
		return c.outcomes, err
	}
	if err := limits.CheckBatch(requests, options.AllOrNothing); err != nil {
		return c.outcomes, err
	}
	q := p.acquireQueue()
	defer p.releaseQueue()
	q.add(c, slices.Clone(requests))
	select {
	case <-c.done:
	case <-ctx.Done():
		q.cancel(c, context.Cause(ctx))
	}
	return c.outcomes, c.err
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
