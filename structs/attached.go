package structs

import (
	"slices"
	"unique"
)

// attached is a node's attachment as admission sees it.
type attached struct {
	volume                         Generation
	terms                          unique.Handle[terms]
	readOnly, exclusive, multiNode bool
}

// attachedSet is an immutable set of a node's attachments. Its summary answers most
// searches, which then don't wait for the list to load from memory.
type attachedSet struct {
	list attachedList
	// present has the two bits of each volume in the list.
	present [2]uint64
	// shared repeats a multi-node attachment: only those are found on many nodes.
	shared attached
}

func bitsOf(volume Generation) (word int, bits uint64) {
	// Generations rise in regular steps, which Fibonacci hashing spreads well.
	hash := uint64(volume) * 0x9e3779b97f4a7c15
	return int(hash >> 63), 1<<(hash>>57&63) | 1<<(hash>>51&63)
}

func (s *attachedSet) find(volume Generation) *attached {
	if s.shared.volume == volume && s.shared.multiNode {
		return &s.shared
	}
	if word, bits := bitsOf(volume); s.present[word]&bits != bits {
		return nil
	}
	return s.list.find(volume)
}

func (s attachedSet) with(a attached) attachedSet {
	s.list = s.list.with(a)
	s.summarise(a)
	return s
}

func (s attachedSet) without(volume Generation) attachedSet {
	next := attachedSet{list: s.list.without(volume)}
	for a := range next.all {
		next.summarise(a)
	}
	return next
}

func (s *attachedSet) summarise(a attached) {
	word, bits := bitsOf(a.volume)
	if s.present[word] |= bits; a.multiNode {
		s.shared = a
	}
}

func (s *attachedSet) all(yield func(attached) bool) {
	for _, run := range s.list {
		for _, a := range run {
			if !yield(a) {
				return
			}
		}
	}
}

// attachedList is immutable, and sorted by volume. It is cut into runs, none of
// them empty, so that a change copies little even on a node with thousands.
type attachedList [][]attached

const maxRun = 32

// locate returns the run and the position where the volume is, or belongs.
func (s attachedList) locate(volume Generation) (run, at int) {
	for high := len(s) - 1; run < high; {
		if mid := (run + high + 1) / 2; s[mid][0].volume <= volume {
			run = mid
		} else {
			high = mid - 1
		}
	}
	items := s[run]
	for high := len(items); at < high; {
		if mid := (at + high) / 2; items[mid].volume < volume {
			at = mid + 1
		} else {
			high = mid
		}
	}
	return run, at
}

func (s attachedList) find(volume Generation) *attached {
	if len(s) == 0 {
		return nil
	}
	if run, at := s.locate(volume); at < len(s[run]) && s[run][at].volume == volume {
		return &s[run][at]
	}
	return nil
}

func (s attachedList) with(a attached) attachedList {
	if len(s) == 0 {
		return attachedList{{a}}
	}
	run, at := s.locate(a.volume)
	items := slices.Concat(s[run][:at], []attached{a}, s[run][at:])
	if len(items) > maxRun {
		return s.replace(run, items[:maxRun/2], items[maxRun/2:])
	}
	return s.replace(run, items)
}

func (s attachedList) without(volume Generation) attachedList {
	if s.find(volume) == nil {
		return s
	}
	run, at := s.locate(volume)
	if len(s[run]) == 1 {
		return s.replace(run)
	}
	return s.replace(run, slices.Concat(s[run][:at], s[run][at+1:]))
}

func (s attachedList) replace(run int, runs ...[]attached) attachedList {
	return slices.Concat(s[:run], runs, s[run+1:])
}
