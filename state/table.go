package state

import (
	"iter"

	"github.com/hashicorp/go-memdb"
)

// tables is the memdb of one snapshot. Most commits write no table, so a transaction reads its
// snapshot's until the first write.
type tables struct {
	db      *memdb.MemDB
	txn     *memdb.Txn
	writing bool
}

func (d *tables) writer() *memdb.Txn {
	if !d.writing {
		// A memdb snapshot can be written, and tracks no watches while it is.
		d.db = d.db.Snapshot()
		d.txn, d.writing = d.db.Txn(true), true
	}
	return d.txn
}

// Get, LowerBound and ReverseLowerBound are memdb's, and see the writes up to their call.

func (d *tables) Get(table, index string, args ...any) (memdb.ResultIterator, error) {
	return d.txn.Get(table, index, args...)
}

func (d *tables) LowerBound(table, index string, args ...any) (memdb.ResultIterator, error) {
	return d.txn.LowerBound(table, index, args...)
}

func (d *tables) ReverseLowerBound(table, index string, args ...any) (memdb.ResultIterator, error) {
	return d.txn.ReverseLowerBound(table, index, args...)
}

func (t table[Row]) get(tx *tables, k key) *Row { return t.first(tx, byID, k) }

func (t table[Row]) first(tx *tables, index string, k key) *Row {
	found, err := tx.txn.First(string(t), index, k)
	mustMatchSchema(err)
	row, _ := found.(*Row)
	return row
}

// firstWith returns the first row whose key begins with prefix.
func (t table[Row]) firstWith(tx *tables, index string, prefix key) *Row {
	return firstOf(t.scan(tx, index, prefix))
}

// scan yields the rows whose key begins with prefix. It sees the table as it is
// when the loop starts, so the loop's body may write.
func (t table[Row]) scan(tx *tables, index string, prefix key) iter.Seq[*Row] {
	return t.iterate(tx.Get, index, prefix)
}

func (t table[Row]) all(tx *tables) iter.Seq[*Row] { return t.scan(tx, byID, nil) }

type query func(table, index string, args ...any) (memdb.ResultIterator, error)

func (t table[Row]) iterate(run query, index string, k key) iter.Seq[*Row] {
	return func(yield func(*Row) bool) {
		rows, err := run(string(t), index, k)
		mustMatchSchema(err)
		for row := rows.Next(); row != nil && yield(row.(*Row)); {
			row = rows.Next()
		}
	}
}

func (t table[Row]) put(tx *tables, row *Row) { mustMatchSchema(tx.writer().Insert(string(t), row)) }

func (t table[Row]) drop(tx *tables, row *Row) { mustMatchSchema(tx.writer().Delete(string(t), row)) }

func firstOf[T any](rows iter.Seq[*T]) *T {
	for row := range rows {
		return row
	}
	return nil
}

// changed returns a copy of row that change has been applied to.
func changed[Row any](row *Row, change func(*Row)) *Row {
	next := *row
	change(&next)
	return &next
}
