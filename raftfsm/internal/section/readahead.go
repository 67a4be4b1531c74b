package section

import (
	"iter"
	"sync"

	"github.com/volclaim/volclaim/state"
)

// A batch is large enough that to hand it over costs little beside its rows.
const (
	aheadRows    = 256
	aheadBatches = 4
)

// readAhead yields rows that a goroutine of its own has walked. To walk a large state takes about
// half as long as to encode it, most of it in waiting for memory, so the two overlap well.
// A row lasts until the next is asked for, and the goroutine has ended when the loop has.
func readAhead(rows iter.Seq[state.Row]) iter.Seq[*state.Row] {
	return func(yield func(*state.Row) bool) {
		// Each channel has room for all batches, so only a receive can block.
		empty, full := make(chan []state.Row, aheadBatches), make(chan []state.Row, aheadBatches)
		for range aheadBatches {
			empty <- nil
		}
		var walker sync.WaitGroup
		defer walker.Wait()
		defer close(empty)
		walker.Go(func() { fillBatches(rows, empty, full) })
		for batch := range full {
			for i := range batch {
				if !yield(&batch[i]) {
					return
				}
			}
			empty <- batch[:0]
		}
	}
}

// fillBatches ends with the rows, or once empty is closed and drained.
func fillBatches(rows iter.Seq[state.Row], empty <-chan []state.Row, full chan<- []state.Row) {
	defer close(full)
	batch := <-empty
	for row := range rows {
		if batch = append(batch, row); len(batch) == aheadRows {
			full <- batch
			var open bool
			if batch, open = <-empty; !open {
				return
			}
		}
	}
	full <- batch
}
