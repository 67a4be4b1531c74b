package state

import (
	"iter"
	"slices"
)

// window is the latest part of a list that only grows. Items have their positions in the whole list.
// It is kept in chunks, so that moving on copies nothing and leaves no spare room. Only a Store adds to
// it, so snapshots share the chunks: each sees no further than its own end.
type window[T any] struct {
	chunks     []*[chunkSize]T
	first, end int
}

const chunkSize = 128

func (w *window[T]) at(position int) *T {
	return &w.chunks[position/chunkSize-w.first/chunkSize][position%chunkSize]
}

func (w *window[T]) add(item T) {
	if w.end%chunkSize == 0 {
		w.chunks = append(w.chunks, new([chunkSize]T))
	}
	*w.at(w.end) = item
	w.end++
}

// shortenTo drops the oldest items beyond a length, and returns the last of those, or nil.
func (w *window[T]) shortenTo(length int) *T {
	first := w.end - length
	if first <= w.first {
		return nil
	}
	last, passed := w.at(first-1), first/chunkSize-w.first/chunkSize
	if w.first = first; passed > 0 {
		// Unless the list is copied, it keeps the passed chunks alive.
		w.chunks = append(make([]*[chunkSize]T, 0, len(w.chunks)+1), w.chunks[passed:]...)
	}
	return last
}

// detached returns a copy that can grow while another store adds to w.
func (w *window[T]) detached() window[T] {
	next := window[T]{slices.Clone(w.chunks), w.first, w.end}
	if used := w.end % chunkSize; used > 0 {
		last := new([chunkSize]T)
		copy(last[:], w.chunks[len(w.chunks)-1][:used])
		next.chunks[len(w.chunks)-1] = last
	}
	return next
}

func (w *window[T]) from(position int) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := max(position, w.first); i < w.end && yield(w.at(i)); {
			i++
		}
	}
}
