package scheduler

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// call is one call of [Placer.PlaceAll]. Once done is closed, nothing writes to it.
type call struct {
	options  Options
	outcomes []Outcome
	err      error
	done     chan struct{}

	tickets []ticket
	open    int
	madeFor map[structs.OwnerID]structs.NodeID
}

// ticket is the place in the queue of requests that commit together.
type ticket struct {
	call     *call
	requests []structs.Request
	outcomes []Outcome
	arrival  uint64

	// awaits lists the commits that can help the ticket.
	awaits []state.Topic
	// guards lists what others may take only in a plan that has this ticket too.
	guards []state.Topic
	// holding says that the last plan kept a place for the ticket, and committing
	// that it reserved one.
	holding, committing, closed bool
}

type tickets map[*ticket]struct{}

// lines files tickets under topics.
type lines map[state.Topic]tickets

func (l lines) join(topic state.Topic, t *ticket) {
	if l[topic] == nil {
		l[topic] = make(tickets)
	}
	l[topic][t] = struct{}{}
}

func (l lines) part(topic state.Topic, t *ticket) {
	if delete(l[topic], t); len(l[topic]) == 0 {
		delete(l, topic)
	}
}

// queue holds the open tickets of a placer, and serves them in rounds.
type queue struct {
	store    *state.Store
	proposer Proposer
	stop     func()
	// nudge says that a ticket has come due without a commit.
	nudge chan struct{}

	// mu guards what follows, and all tickets. It is not held during a commit.
	mu       sync.Mutex
	feed     *state.Feed
	arrivals uint64
	due      tickets
	awaiting lines
	guarding lines
	// shadowed tickets may have been refused for a place that was only being kept.
	// No commit announces the end of that.
	shadowed tickets
}

func startQueue(store *state.Store, proposer Proposer) *queue {
	q := &queue{
		store: store, proposer: proposer, nudge: make(chan struct{}, 1), feed: store.Feed(),
		due: make(tickets), awaiting: make(lines), guarding: make(lines), shadowed: make(tickets),
	}
	// A commit may serve many calls, so it ends with the last of them, not the first.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-q.nudge:
			case <-q.feed.C:
			case <-ctx.Done():
				return
			}
			q.serve(ctx)
		}
	})
	q.stop = func() {
		cancel()
		running.Wait()
	}
	return q
}

func (q *queue) add(c *call, requests []structs.Request) {
	size := 1
	if c.options.AllOrNothing {
		size = len(requests)
	}
	c.tickets = make([]ticket, len(requests)/size)
	c.open, c.madeFor = len(c.tickets), make(map[structs.OwnerID]structs.NodeID)
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range c.tickets {
		q.arrivals++
		from, to := i*size, (i+1)*size
		c.tickets[i] = ticket{call: c, requests: requests[from:to], outcomes: c.outcomes[from:to], arrival: q.arrivals}
		q.makeDue(&c.tickets[i])
	}
}

func (q *queue) makeDue(t *ticket) {
	if t.closed {
		return
	}
	q.due[t] = struct{}{}
	select {
	case q.nudge <- struct{}{}:
	default:
	}
}

func (q *queue) cancel(c *call, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(c.tickets, func(t ticket) bool { return t.committing && !t.closed }) {
		cause = fmt.Errorf("%w: %w", cause, structs.Errorf(structs.ErrUnknownResult, "the claims may yet be reserved"))
	}
	q.fail(c, cause)
}

// fail ends a call, unless it has ended.
func (q *queue) fail(c *call, err error) {
	if c.open == 0 {
		return
	}
	c.err = err
	for i := range c.tickets {
		q.close(&c.tickets[i])
	}
}

func (q *queue) close(t *ticket) {
	if t.closed {
		return
	}
	t.closed = true
	q.await(t, nil)
	q.guard(t, nil)
	delete(q.due, t)
	delete(q.shadowed, t)
	q.setHolding(t, false)
	if t.call.open--; t.call.open == 0 {
		close(t.call.done)
	}
}

// await replaces the ticket's topics, and reports whether one of them is new.
func (q *queue) await(t *ticket, topics []state.Topic) (grown bool) {
	for _, topic := range topics {
		if !slices.Contains(t.awaits, topic) {
			q.awaiting.join(topic, t)
			q.feed.Add(topic)
			grown = true
		}
	}
	for _, topic := range t.awaits {
		if slices.Contains(topics, topic) {
			continue
		}
		if q.awaiting.part(topic, t); q.awaiting[topic] == nil {
			q.feed.Remove(topic)
		}
	}
	t.awaits = topics
	return grown
}

func (q *queue) guard(t *ticket, topics []state.Topic) {
	for _, topic := range t.guards {
		q.guarding.part(topic, t)
	}
	for _, topic := range topics {
		q.guarding.join(topic, t)
	}
	t.guards = topics
}

func (q *queue) setHolding(t *ticket, holding bool) {
	if t.holding && !holding {
		for other := range q.shadowed {
			q.makeDue(other)
		}
		clear(q.shadowed)
	}
	t.holding = holding
}
