package scheduler

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// call is one call of [Placer.PlaceAll]. Once done is closed, nothing writes to it.
type call struct {
	options  Options
	policy   policy
	began    time.Time
	outcomes []Outcome
	err      error
	done     chan struct{}
	// turns takes a turn to the caller. late is one that a round has left behind.
	turns chan *turn
	late  *turn

	// requestsBefore counts the requests that the queue had got before the call's.
	requestsBefore uint64
	entries        []entry
	open           int
	selectedNode   map[structs.OwnerID]structs.NodeID
}

// entry is the place in the queue of requests that commit together.
type entry struct {
	call     *call
	requests []structs.Request
	outcomes []Outcome
	arrival  uint64

	// awaited lists the commits that can help the entry.
	awaited []state.Topic
	// contested lists what others may take only in a plan that has this entry too.
	contested []state.Topic
	// lostOn has a node for each request if a late turn chose those and lost them to another filter.
	lostOn []structs.NodeID
	// member is set while the entry sleeps in a class, and probeOf if it stands for one.
	member  *membership
	probeOf *waitClass
	// keepsPlace says that the last plan kept a place for the entry, and committing
	// that it reserved one.
	keepsPlace, committing, closed bool
}

type entries map[*entry]struct{}

// entriesByTopic files entries under topics.
type entriesByTopic map[state.Topic]entries

func (l entriesByTopic) add(topic state.Topic, e *entry) {
	if l[topic] == nil {
		l[topic] = make(entries)
	}
	l[topic][e] = struct{}{}
}

func (l entriesByTopic) remove(topic state.Topic, e *entry) {
	if delete(l[topic], e); len(l[topic]) == 0 {
		delete(l, topic)
	}
}

// queue holds the open entries of a placer, and serves them in rounds.
type queue struct {
	store    *state.Store
	proposer Proposer
	stop     func()
	// wakeUp says that an entry has come due without a commit.
	wakeUp chan struct{}

	// mu guards what follows, and all entries. It is not held during a commit or a turn.
	mu         sync.Mutex
	feed       *state.Feed
	arrivals   uint64
	requests   uint64
	due        entries
	awaiting   entriesByTopic
	contesting entriesByTopic
	// blockedByKept entries may have been refused for a place that was only being kept.
	// No commit announces the end of that.
	blockedByKept entries
	// keptEnds counts the kept places that have ended.
	keptEnds uint64
	// behindStandIns entries stay, whatever their wait mode, until a stand-in ends.
	behindStandIns entries
	late           map[*turn]struct{}
	// classContests counts the members of classes under each of their [entry.contests].
	classes       map[needKey][]*waitClass
	classContests map[state.Topic]int
	// open has the calls that haven't ended, and wakeable those of them that may wait and have a filter.
	open     map[*call]struct{}
	wakeable map[*call]struct{}
}

func startQueue(store *state.Store, proposer Proposer) *queue {
	q := &queue{
		store: store, proposer: proposer, wakeUp: make(chan struct{}, 1), feed: store.Feed(),
		due: make(entries), awaiting: make(entriesByTopic), contesting: make(entriesByTopic), blockedByKept: make(entries),
		behindStandIns: make(entries), late: make(map[*turn]struct{}), open: make(map[*call]struct{}), wakeable: make(map[*call]struct{}),
		classes: make(map[needKey][]*waitClass), classContests: make(map[state.Topic]int),
	}
	// A commit may serve many calls, so it ends with the last of them, not the first.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var expiry <-chan time.Time
		for {
			select {
			case <-expiry:
			case <-q.wakeUp:
			case <-q.feed.C:
			case <-ctx.Done():
				return
			}
			q.expireHolds(ctx)
			q.runRound(ctx)
			expiry = q.nextExpiry()
		}
	})
	q.stop = func() {
		cancel()
		running.Wait()
	}
	return q
}

func (q *queue) add(c *call, requests []structs.Request) {
	size := c.options.setSize(len(requests))
	c.entries = make([]entry, len(requests)/size)
	c.open, c.selectedNode = len(c.entries), make(map[structs.OwnerID]structs.NodeID)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open[c], c.requestsBefore, q.requests = struct{}{}, q.requests, q.requests+uint64(len(requests))
	if c.options.Filter != nil && c.options.Wait != WaitNever {
		q.wakeable[c] = struct{}{}
	}
	for i := range c.entries {
		q.arrivals++
		from, to := i*size, (i+1)*size
		c.entries[i] = entry{call: c, requests: requests[from:to], outcomes: c.outcomes[from:to], arrival: q.arrivals}
		q.makeDue(&c.entries[i])
	}
}

func (q *queue) makeDue(e *entry) {
	if e.closed {
		return
	}
	q.due[e] = struct{}{}
	q.signal()
}

func (q *queue) signal() {
	select {
	case q.wakeUp <- struct{}{}:
	default:
	}
}

func (q *queue) wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for c := range q.wakeable {
		for i := range c.entries {
			q.makeDue(&c.entries[i])
		}
	}
}

func (q *queue) cancel(c *call, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(c.entries, func(e entry) bool { return e.committing && !e.closed }) {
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
	var alike series
	for i := range c.entries {
		q.updateRefusal(&c.entries[i], &alike)
		q.close(&c.entries[i])
	}
}

func (q *queue) close(e *entry) {
	if e.closed {
		return
	}
	e.closed = true
	q.leaveClass(e)
	q.setAwaited(e, nil)
	q.setContested(e, nil)
	delete(q.due, e)
	delete(q.blockedByKept, e)
	q.setKeepsPlace(e, false)
	if delete(q.behindStandIns, e); e.call.late != nil {
		q.endStandIns()
	}
	if e.call.open--; e.call.open == 0 {
		delete(q.open, e.call)
		delete(q.wakeable, e.call)
		close(e.call.done)
	}
}

// setAwaited replaces the entry's topics, and reports whether one of them is new.
func (q *queue) setAwaited(e *entry, topics []state.Topic) (grown bool) {
	for _, topic := range topics {
		if _, awaited := q.awaiting[topic][e]; !awaited {
			grown = true
		}
	}
	for _, topic := range e.awaited {
		q.awaiting.remove(topic, e)
	}
	for _, topic := range topics {
		q.awaiting.add(topic, e)
		q.feed.Add(topic)
	}
	for _, topic := range e.awaited {
		if q.awaiting[topic] == nil {
			q.feed.Remove(topic)
		}
	}
	e.awaited = topics
	return grown
}

func (q *queue) setContested(e *entry, topics []state.Topic) {
	for _, topic := range e.contested {
		q.contesting.remove(topic, e)
	}
	for _, topic := range topics {
		q.contesting.add(topic, e)
	}
	e.contested = topics
}

func (q *queue) setKeepsPlace(e *entry, keepsPlace bool) {
	if e.keepsPlace && !keepsPlace {
		q.keptEnds++
		for other := range q.blockedByKept {
			q.makeDue(other)
		}
		clear(q.blockedByKept)
	}
	e.keepsPlace = keepsPlace
}
