package state

import (
	"iter"
	"slices"
)

// sorted is an immutable sorted set, for the many small sets that belong to one node or volume. It is
// a plain slice while it is short, where a [tree] would cost 150 bytes before its first item. Then
// it grows into a B+ tree, so that a change costs O(log n) on a node with thousands of volumes too.
// Parts that empty are dropped, but never merged. The zero value is empty.
type sorted[T any] struct {
	// items has the first item of each part, if there are parts.
	items []T
	parts *[]*sorted[T]
}

// place stands for a place in a sorted set. It compares an item with that place, as cmp.Compare does.
type place[T any] func(T) int

const maxSortedItems = 16

// sortedOf takes over items that are in order.
func sortedOf[T any](items []T) sorted[T] {
	if len(items) <= maxSortedItems {
		return sorted[T]{items: items}
	}
	var level []*sorted[T]
	for chunk := range slices.Chunk(items, maxSortedItems) {
		// A part of its own doesn't keep the others' old items alive.
		level = append(level, &sorted[T]{items: slices.Clone(chunk)})
	}
	for len(level) > 1 {
		var above []*sorted[T]
		for chunk := range slices.Chunk(level, maxSortedItems) {
			above = append(above, new(joinParts(slices.Clone(chunk))))
		}
		level = above
	}
	return *level[0]
}

func joinParts[T any](parts []*sorted[T]) sorted[T] {
	s := sorted[T]{make([]T, len(parts)), &parts}
	for i, part := range parts {
		s.items[i] = part.items[0]
	}
	return s
}

func (s *sorted[T]) empty() bool { return len(s.items) == 0 }

// search returns the position of the item at a place or after it, or else of the part that it is in.
func (s *sorted[T]) search(at place[T]) (i int, found bool) {
	for end := len(s.items); i < end; {
		switch middle := (i + end) / 2; max(-1, min(at(s.items[middle]), 1)) {
		case 0:
			return middle, true
		case -1:
			i = middle + 1
		default:
			end = middle
		}
	}
	if s.parts != nil {
		i = max(i-1, 0)
	}
	return i, false
}

func (s *sorted[T]) find(at place[T]) (item T, found bool) {
	for {
		i, found := s.search(at)
		if found {
			return s.items[i], true
		} else if s.parts == nil {
			return item, false
		}
		s = (*s.parts)[i]
	}
}

// with returns the set in which item is at its place.
func (s *sorted[T]) with(at place[T], item T) sorted[T] { return s.change(at, []T{item}) }

func (s *sorted[T]) without(at place[T]) sorted[T] { return s.change(at, nil) }

// keepIf is with, or else without.
func (s *sorted[T]) keepIf(keep bool, at place[T], item T) sorted[T] {
	if keep {
		return s.with(at, item)
	}
	return s.without(at)
}

func (s *sorted[T]) change(at place[T], replacement []T) sorted[T] {
	next := s.replace(at, replacement)
	if len(next.items) > maxSortedItems {
		return joinParts(next.halves())
	}
	for next.parts != nil && len(next.items) == 1 {
		next = *(*next.parts)[0]
	}
	return next
}

// replace may return one item too many.
func (s *sorted[T]) replace(at place[T], replacement []T) sorted[T] {
	i, found := s.search(at)
	if s.parts == nil {
		after := s.items[i:]
		if found {
			after = after[1:]
		}
		return sorted[T]{items: slices.Concat(s.items[:i], replacement, after)}
	}
	parts := *s.parts
	switch part := parts[i].replace(at, replacement); {
	case part.empty() && len(parts) == 1:
		return sorted[T]{}
	case part.empty():
		return joinParts(slices.Concat(parts[:i], parts[i+1:]))
	case len(part.items) > maxSortedItems:
		return joinParts(slices.Concat(parts[:i], part.halves(), parts[i+1:]))
	default:
		parts = slices.Clone(parts)
		if parts[i] = new(part); found || i == 0 && at(s.items[0]) > 0 {
			return joinParts(parts)
		}
		// The part begins as it did, so the list of first items is shared.
		return sorted[T]{s.items, new(parts)}
	}
}

func (s *sorted[T]) halves() []*sorted[T] {
	half := len(s.items) / 2
	if s.parts == nil {
		return []*sorted[T]{{items: slices.Clone(s.items[:half])}, {items: slices.Clone(s.items[half:])}}
	}
	return []*sorted[T]{new(joinParts(slices.Clone((*s.parts)[:half]))), new(joinParts(slices.Clone((*s.parts)[half:])))}
}

// from yields the items that aren't before a place, or with a nil place all.
func (s sorted[T]) from(at place[T]) iter.Seq[T] {
	return func(yield func(T) bool) { s.walk(at, yield) }
}

func (s sorted[T]) all() iter.Seq[T] { return s.from(nil) }

func (s *sorted[T]) walk(at place[T], yield func(T) bool) bool {
	i := 0
	if at != nil {
		i, _ = s.search(at)
	}
	if s.parts == nil {
		for _, item := range s.items[i:] {
			if !yield(item) {
				return false
			}
		}
		return true
	}
	for _, part := range (*s.parts)[i:] {
		if !part.walk(at, yield) {
			return false
		}
		at = nil
	}
	return true
}

// leaves yields all items, a few at a time, which spares a long scan a call for each.
func (s *sorted[T]) leaves(yield func([]T) bool) bool {
	if s.parts == nil {
		return yield(s.items)
	}
	for _, part := range *s.parts {
		if !part.leaves(yield) {
			return false
		}
	}
	return true
}

// leafFrom returns the item at a place or after it, and those that follow it in the same leaf.
func (s *sorted[T]) leafFrom(at place[T]) []T {
	for {
		i, _ := s.search(at)
		if s.parts == nil {
			return s.items[i:]
		}
		s = (*s.parts)[i]
	}
}

func equalSorted[T any](a, b sorted[T], same func(a, b T) bool) bool {
	if a.parts == nil && b.parts == nil {
		return slices.EqualFunc(a.items, b.items, same)
	}
	return slices.EqualFunc(slices.Collect(a.all()), slices.Collect(b.all()), same)
}
