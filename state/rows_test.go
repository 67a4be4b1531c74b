package state_test

import (
	"iter"

	"github.com/volclaim/volclaim/state"
)

// rowsOf turns rows into what Build reads.
func rowsOf(rows iter.Seq[state.Row]) iter.Seq2[state.Row, error] {
	return func(yield func(state.Row, error) bool) {
		rows(func(row state.Row) bool { return yield(row, nil) })
	}
}
