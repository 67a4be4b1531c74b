package state

import (
	"crypto/sha256"
	"fmt"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/structs"
)

// txn applies entries to a private copy of a snapshot. To fail, it is dropped,
// so a command may write before it has finished checking.
type txn struct {
	*Snapshot
	// ownTables is the Snapshot's until the commit. Unless it was written, baseTables is again then.
	baseTables *tables
	ownTables  tables
	effects
	// dryRun means that nobody will hear of the effects.
	dryRun bool
	entry  Entry
	// ownersLosingClaims lists the owners that the entry took a claim from, and may have none left.
	ownersLosingClaims []structs.OwnerID
	// droppedClaims lists the claims that the entry has ended, of owners that go on without them.
	droppedClaims []*structs.Claim
	// freedDisks lists the disks whose volumes the entry has ended.
	freedDisks []structs.DiskID
	// changedNames lists the names of shares that the entry has changed.
	changedNames []nameChange
	// easedQuotas lists the namespaces whose quota may allow more after the entry.
	easedQuotas []structs.Namespace
}

// effects are what a store announces once it has committed.
type effects struct {
	newEvents []structs.Event
	topics    []Topic
	changes   []change.Key
}

func (s *Snapshot) begin() *txn { return s.beginIn(new(txn)) }

// beginIn reuses the memory of a transaction that has ended.
func (s *Snapshot) beginIn(t *txn) *txn {
	*t = txn{Snapshot: new(*s), baseTables: s.tx, ownTables: tables{db: s.tx.db, txn: s.tx.txn}}
	t.txnID, t.tx = s.txnID+1, &t.ownTables
	return t
}

// run applies a valid entry.
func (t *txn) run(entry Entry) error {
	t.entry = entry
	if err := level.Require(entry.Command, t.Level()); err != nil {
		return err
	}
	return t.step(entry.Command)
}

// step applies a command, or a part of one, and then all that follows from it.
func (t *txn) step(command structs.Command) error {
	err := t.apply(command)
	if err == nil {
		t.endEmptyAllocations()
		t.followUpdates(command)
		err = t.settleNames()
		// A volume that can't have its own disk goes on waiting. That must not fail a release.
		_ = t.offerDisks(t.freedDisks...)
		t.followEasedQuotas()
	}
	t.ownersLosingClaims, t.droppedClaims, t.freedDisks, t.changedNames = t.ownersLosingClaims[:0], nil, nil, nil
	t.easedQuotas = nil
	return err
}

func (t *txn) commit() *Snapshot {
	if t.tx = t.baseTables; t.ownTables.writing {
		t.ownTables.txn.Commit()
		t.tx = &tables{db: t.ownTables.db, txn: t.ownTables.db.Txn(false)}
	}
	return t.Snapshot
}

func (t *txn) nextGeneration() structs.Generation {
	t.generation++
	return t.generation
}

// createName makes an idempotency key. The proposer's random request ID sets it
// apart from those of other clusters, and the generation from all in this one.
func (t *txn) createName(prefix string, generation structs.Generation) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d", t.entry.ID, generation))
	return fmt.Sprintf("%s-%x", prefix, sum[:16])
}

func (t *txn) emit(event structs.Event) {
	event.Index, event.Time = t.entry.Index, t.entry.Time
	if !t.dryRun {
		t.newEvents = append(t.newEvents, event)
	}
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

func (t *txn) wake(topics ...Topic) {
	if !t.dryRun {
		t.topics = append(t.topics, topics...)
	}
}
