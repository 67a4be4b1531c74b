package scheduler

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// refusalsKept is how many of the last refused requests a placer remembers at least.
const refusalsKept = 1024

// Internal returns what package query reads of the placer. A host can't call it.
func (p *Placer) Internal(private.Access) internalPlacer { return internalPlacer{p} }

type internalPlacer struct{ *Placer }

// Waiting yields the requests that wait, in the order of their arrival, and begins after the
// given one. It holds the queue's lock for one request at a time, so a long list delays no round.
func (p internalPlacer) Waiting(afterArrival uint64) iter.Seq[placed.Unplaced] {
	return func(yield func(placed.Unplaced) bool) {
		p.mu.Lock()
		q := p.queue
		p.mu.Unlock()
		if q == nil {
			return
		}
		q.mu.Lock()
		calls := slices.Collect(maps.Keys(q.open))
		q.mu.Unlock()
		slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.requestsBefore, b.requestsBefore) })
		for _, c := range calls {
			for i := max(afterArrival, c.requestsBefore) - c.requestsBefore; i < uint64(len(c.outcomes)); i++ {
				if waiter, waits := q.waiter(c, int(i)); waits && !yield(waiter) {
					return
				}
			}
		}
	}
}

func (q *queue) waiter(c *call, position int) (_ placed.Unplaced, waits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := c.options.setSize(len(c.outcomes))
	e := &c.entries[position/size]
	q.updateRefusal(e, new(series))
	return c.unplaced(&e.requests[position%size], position, true), !e.closed && c.outcomes[position].Refusal != nil
}

// Refused returns the last 1,024 or more requests that ended in a refusal and haven't been
// placed since, those of the latest call first.
func (p internalPlacer) Refused() []placed.Unplaced {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.refused), latestFirst)
}

func latestFirst(a, b placed.Unplaced) int {
	return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(a.Arrival, b.Arrival))
}

func (c *call) unplaced(request *structs.Request, position int, waiting bool) placed.Unplaced {
	o := &c.options
	return placed.Unplaced{
		Request: request, Refusal: c.outcomes[position].Refusal, Since: c.began, Arrival: c.requestsBefore + uint64(position) + 1,
		Priority: o.Priority, Early: o.Early, Waiting: waiting, Narrowed: o.Filter != nil || o.Nodes != nil || o.AllOrNothing || o.OneNode,
	}
}

// noteOutcomes remembers the first refusals of a call that has ended. Once there are twice as
// many as must be kept, the older half goes, so that each costs a constant time on average.
func (p *Placer) noteOutcomes(c *call, requests []structs.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	noted := 0
	for i, outcome := range c.outcomes {
		switch owner := requests[i].Owner.ID; {
		case outcome.Refusal != nil && noted < refusalsKept:
			// A pointer into the batch would keep all of it in memory.
			p.refused[owner] = c.unplaced(new(requests[i]), i, false)
			noted++
		case outcome != Outcome{}:
			delete(p.refused, owner)
		}
	}
	if len(p.refused) >= 2*refusalsKept {
		for _, old := range slices.SortedFunc(maps.Values(p.refused), latestFirst)[refusalsKept:] {
			delete(p.refused, old.Request.Owner.ID)
		}
	}
}
