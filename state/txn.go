package state

import (
	"crypto/sha256"
	"fmt"

	"github.com/volclaim/volclaim/structs"
)

// txn applies one entry to a private copy of a snapshot. To fail, it is dropped,
// so a command may write before it has finished checking.
type txn struct {
	*Snapshot
	entry Entry

	newEvents []structs.Event
	topics    []Topic
	// thinned lists the owners that lost a claim, and may have none left.
	thinned []structs.OwnerID
}

func (s *Snapshot) begin(entry Entry) *txn {
	next := *s
	next.edition++
	// A memdb snapshot can be written, and tracks no watches while it is.
	next.db = s.db.Snapshot()
	next.tx = next.db.Txn(true)
	return &txn{Snapshot: &next, entry: entry}
}

func (t *txn) commit() {
	t.tx.Commit()
	t.tx = t.db.Txn(false)
}

// run returns the committed transaction of an entry.
func (s *Snapshot) run(entry Entry) (*txn, error) {
	if err := entry.Validate(); err != nil {
		return nil, err
	}
	t := s.begin(entry)
	if err := t.apply(entry.Command); err != nil {
		return nil, err
	}
	t.endEmptyAllocations()
	t.commit()
	return t, nil
}

func (t *txn) nextGeneration() structs.Generation {
	t.header.Generation++
	return t.header.Generation
}

// createName makes an idempotency key. The proposer's random request ID sets it
// apart from those of other clusters, and the generation from all in this one.
func (t *txn) createName(prefix string, generation structs.Generation) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d", t.entry.ID, generation))
	return fmt.Sprintf("%s-%x", prefix, sum[:16])
}

func (t *txn) emit(event structs.Event) {
	event.Index, event.Time = t.entry.Index, t.entry.Time
	t.newEvents = append(t.newEvents, event)
}

// failed returns the failure to store. Only a step's first failure and its last
// are events, so that retries can't flush the stream.
func (t *txn) failed(previous *structs.Failure, failure structs.Failure, about structs.Event) *structs.Failure {
	stored := failure.Printable()
	if previous == nil || stored.Final && !previous.Final {
		about.Kind, about.Detail = structs.EventFailed, stored.Error()
		t.emit(about)
	}
	return stored
}

func (t *txn) wake(topics ...Topic) { t.topics = append(t.topics, topics...) }
