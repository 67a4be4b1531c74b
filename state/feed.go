package state

// Feed is a watch whose topics come and go, and that says which of them fired.
// It serves a queue of many waiters, and is not safe for concurrent use.
type Feed struct {
	// C gets a value when [Feed.Take] has something to return.
	C <-chan struct{}

	signal  chan struct{}
	store   *Store
	watches map[Topic]*Watch
}

// Feed returns a feed without topics.
func (s *Store) Feed() *Feed {
	signal := make(chan struct{}, 1)
	return &Feed{C: signal, signal: signal, store: s, watches: make(map[Topic]*Watch)}
}

// Add subscribes to a topic.
func (f *Feed) Add(topic Topic) {
	if f.watches[topic] == nil {
		f.watches[topic] = &Watch{signal: f.signal, topics: []Topic{topic}, watches: &f.store.watches}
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

// Take returns the current state, and the topics that may have fired.
func (f *Feed) Take() (*Snapshot, []Topic) {
	f.store.writing.Lock()
	defer f.store.writing.Unlock()
	var fired []Topic
	for topic := range f.watches {
		fired = append(fired, topic)
	}
	return f.store.Snapshot(), fired
}
