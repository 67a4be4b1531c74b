package state

import (
	"errors"
	"iter"

	"github.com/hashicorp/go-memdb"

	"github.com/volclaim/volclaim/structs"
)

// unsaved holds a transaction's writes to allocations and attachments. memdb forgets
// which radix nodes a transaction owns whenever the table is read, and copies
// them again, so writes are far cheaper in one run than mixed with reads.
type unsaved struct {
	allocationRows buffer[structs.OwnerID, allocationRow]
	attachments    buffer[structs.AttachmentKey, structs.Attachment]
}

// buffer holds the last write to each of some rows of one table.
type buffer[K comparable, Row any] map[K]write[Row]

type write[Row any] struct {
	row     *Row
	dropped bool
}

func (w write[Row]) current() *Row {
	if w.dropped {
		return nil
	}
	return w.row
}

// A longer run would touch more radix nodes than memdb keeps track of.
const maxUnsaved = 1024

func (b *buffer[K, Row]) add(tx *memdb.Txn, t table[Row], k K, w write[Row]) {
	if *b == nil {
		*b = make(buffer[K, Row])
	}
	if (*b)[k] = w; len(*b) >= maxUnsaved {
		b.save(tx, t)
	}
}

// save moves the writes into the table. Their order leaves no trace there.
func (b buffer[K, Row]) save(tx *memdb.Txn, t table[Row]) {
	if len(b) == 0 {
		return
	}
	for _, w := range b {
		if !w.dropped {
			t.put(tx, w.row)
		} else if err := tx.Delete(string(t), w.row); !errors.Is(err, memdb.ErrNotFound) {
			// A row that was added and dropped again never reached the table.
			mustMatchSchema(err)
		}
	}
	clear(b)
}

// scan is like the table's, and sees the writes up to this call.
func (b buffer[K, Row]) scan(tx *memdb.Txn, t table[Row], prefix key) iter.Seq[*Row] {
	b.save(tx, t)
	return t.scan(tx, byID, prefix)
}
