package section

import (
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestReadAheadKeepsTheOrderAndStopsItsWalk(t *testing.T) {
	const all = 3 * aheadBatches * aheadRows
	for _, c := range []struct{ rows, wanted int }{{0, 0}, {1, 1}, {aheadRows, aheadRows}, {all, all}, {all + 1, all + 1}, {all, 1}, {all, aheadRows + 1}} {
		walked, got, ended := 0, 0, false
		for row := range readAhead(func(yield func(state.Row) bool) {
			for walked < c.rows && yield(state.Row{Header: &state.Header{Index: structs.Index(walked)}}) {
				walked++
			}
			ended = true
		}) {
			if int(row.Header.Index) != got {
				t.Fatalf("row %d comes in place %d", row.Header.Index, got)
			}
			if got++; got == c.wanted && c.wanted < c.rows {
				break
			}
		}
		if got != c.wanted || !ended || walked > got+aheadBatches*aheadRows {
			t.Errorf("%+v: got %d rows of %d that were walked; the walk has ended: %t", c, got, walked, ended)
		}
	}
}
