package state

import (
	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// watchWork watches [WorkTopic], and keeps the names of what has changed until take hands
// them over. A snapshot that is read after take has all of those changes.
func (s *Store) watchWork() (w *Watch, take func() []change.Key) {
	signal := make(chan struct{}, 1)
	w = &Watch{C: signal, signal: signal, topics: []Topic{WorkTopic()}, watches: &s.watches, keepsChanges: true}
	s.watches.add(w)
	return w, func() (changes []change.Key) {
		s.watches.mu.Lock()
		defer s.watches.mu.Unlock()
		changes, w.changes = w.changes, nil
		return changes
	}
}

// sweepAt returns one of [Snapshot.Sweeps].
func (s *Snapshot) sweepAt(g structs.Generation) *structs.Attachment {
	return repeatDetaches.get(s.tx, generationKey(g))
}

// wakeWork wakes the controller, and tells it what to look at. Without that it would
// overlook the change.
func (t *txn) wakeWork(keys ...change.Key) {
	t.wake(WorkTopic())
	t.noteWork(keys...)
}

// noteWork tells the controller what to look at when it next wakes.
func (t *txn) noteWork(keys ...change.Key) {
	if !t.dryRun {
		t.changes = append(t.changes, keys...)
	}
}

func (t *txn) wakeWorkOnAttachment(a *structs.Attachment) {
	t.wakeWork(change.OfAttachment(a.Key()), change.OfUse(a.ExternalID))
}

func (t *txn) putSweep(a *structs.Attachment) {
	repeatDetaches.put(t.tx, a)
	t.wakeWork(change.OfSweep(a.Generation))
}

func (t *txn) dropSweep(a *structs.Attachment) {
	repeatDetaches.drop(t.tx, a)
	t.wakeWork(change.OfSweep(a.Generation))
}

// keepChanges comes after the snapshot that has the changes is stored, and before the wake-up.
func (ws *watches) keepChanges(keys ...change.Key) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.byTopic[WorkTopic()] {
		if w.keepsChanges {
			w.changes = append(w.changes, keys...)
		}
	}
}
