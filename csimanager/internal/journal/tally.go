package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"go.etcd.io/bbolt"
)

const tallyKey = "tally"

// tally sums up all records. Their own checksums can't show that one is gone, or is an
// earlier version of itself, as it is after a disk has dropped the write of a page.
//
// It is stored with the ID of the transaction that it describes. A release that knows no
// tally commits without changing it, so one of an earlier transaction is void, not wrong.
type tally struct {
	// count and checksums wrap around, so that a record can be taken out again.
	count, checksums uint32
}

const tallyBytes = 16

// add counts a stored value, and nothing for nil.
func (t *tally) add(value []byte) {
	if len(value) >= crc32.Size {
		t.count++
		t.checksums += binary.BigEndian.Uint32(value)
	}
}

func (t *tally) remove(value []byte) {
	var one tally
	one.add(value)
	t.count, t.checksums = t.count-one.count, t.checksums-one.checksums
}

func countRecords(tx *bbolt.Tx) (t tally) {
	cursor := tx.Bucket([]byte(recordsBucket)).Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		t.add(value)
	}
	return t
}

// tallyAfter returns what the records were after a transaction: the stored tally if it
// is that transaction's, and otherwise what they are now.
func tallyAfter(tx *bbolt.Tx, transaction int) tally {
	stored := tx.Bucket([]byte(metaBucket)).Get([]byte(tallyKey))
	if len(stored) != tallyBytes || !bytes.HasPrefix(stored, binary.BigEndian.AppendUint64(nil, uint64(transaction))) {
		return countRecords(tx)
	}
	return tally{binary.BigEndian.Uint32(stored[8:]), binary.BigEndian.Uint32(stored[12:])}
}

func (t *tally) store(tx *bbolt.Tx) error {
	value := binary.BigEndian.AppendUint64(nil, uint64(tx.ID()))
	value = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(value, t.count), t.checksums)
	return tx.Bucket([]byte(metaBucket)).Put([]byte(tallyKey), value)
}
