package state

import (
	"maps"
	"slices"
)

// Feed is a watch whose topics come and go, and that says which of them fired.
// It serves a queue of many waiters, and is not safe for concurrent use.
type Feed struct {
	// C gets a value after a commit on one of the topics, or a restore.
	C <-chan struct{}

	signal  chan struct{}
	store   *Store
	watches map[Topic]*Watch
	// fired is guarded by the store's watches.mu.
	fired map[Topic]struct{}
}

// Feed returns a feed without topics.
func (s *Store) Feed() *Feed {
	signal := make(chan struct{}, 1)
	return &Feed{C: signal, signal: signal, store: s, watches: make(map[Topic]*Watch), fired: make(map[Topic]struct{})}
}

// Add subscribes to a topic.
func (f *Feed) Add(topic Topic) {
	if f.watches[topic] == nil {
		onFire := func() { f.fired[topic] = struct{}{} }
		f.watches[topic] = &Watch{signal: f.signal, onFire: onFire, topics: []Topic{topic}, watches: &f.store.watches}
		f.store.watches.add(f.watches[topic])
	}
}

// Remove ends the subscription to a topic. A feed without topics holds nothing.
func (f *Feed) Remove(topic Topic) {
	if w := f.watches[topic]; w != nil {
		w.Close()
		delete(f.watches, topic)
	}
}

// Take returns the current state, and in no order the topics that have fired since
// the last call. Each commit that is in the state has fired by then.
func (f *Feed) Take() (*Snapshot, []Topic) {
	f.store.writing.Lock()
	defer f.store.writing.Unlock()
	f.store.watches.mu.Lock()
	defer f.store.watches.mu.Unlock()
	fired := slices.Collect(maps.Keys(f.fired))
	if len(fired) > 0 {
		f.fired = make(map[Topic]struct{})
	}
	return f.store.Snapshot(), fired
}
