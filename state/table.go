package state

import (
	"iter"

	"github.com/hashicorp/go-memdb"
)

func (t table[Row]) get(tx *memdb.Txn, k key) *Row { return t.first(tx, byID, k) }

func (t table[Row]) first(tx *memdb.Txn, index string, k key) *Row {
	found, err := tx.First(string(t), index, k)
	mustMatchSchema(err)
	row, _ := found.(*Row)
	return row
}

// firstWith returns the first row whose key begins with prefix.
func (t table[Row]) firstWith(tx *memdb.Txn, index string, prefix key) *Row {
	return firstOf(t.scan(tx, index, prefix))
}

// scan yields the rows whose key begins with prefix. It sees the table as it is
// when the loop starts, so the loop's body may write.
func (t table[Row]) scan(tx *memdb.Txn, index string, prefix key) iter.Seq[*Row] {
	return t.iterate(tx.Get, index, prefix)
}

func (t table[Row]) all(tx *memdb.Txn) iter.Seq[*Row] { return t.scan(tx, byID, nil) }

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

func (t table[Row]) put(tx *memdb.Txn, row *Row) { mustMatchSchema(tx.Insert(string(t), row)) }

func (t table[Row]) drop(tx *memdb.Txn, row *Row) { mustMatchSchema(tx.Delete(string(t), row)) }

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
