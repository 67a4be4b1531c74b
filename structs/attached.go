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

// attachedSet is an immutable list sorted by volume. It is cut into runs, none
// of them empty, so that a change copies little even on a node with thousands.
type attachedSet [][]attached

const maxRun = 128

// locate returns the run and the position where the volume is, or belongs.
func (s attachedSet) locate(volume Generation) (run, at int) {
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

func (s attachedSet) find(volume Generation) *attached {
	if len(s) == 0 {
		return nil
	}
	if run, at := s.locate(volume); at < len(s[run]) && s[run][at].volume == volume {
		return &s[run][at]
	}
	return nil
}

func (s attachedSet) with(a attached) attachedSet {
	if len(s) == 0 {
		return attachedSet{{a}}
	}
	run, at := s.locate(a.volume)
	items := slices.Concat(s[run][:at], []attached{a}, s[run][at:])
	if len(items) > maxRun {
		return s.replace(run, items[:maxRun/2], items[maxRun/2:])
	}
	return s.replace(run, items)
}

func (s attachedSet) without(volume Generation) attachedSet {
	if s.find(volume) == nil {
		return s
	}
	run, at := s.locate(volume)
	if len(s[run]) == 1 {
		return s.replace(run)
	}
	return s.replace(run, slices.Concat(s[run][:at], s[run][at+1:]))
}

func (s attachedSet) replace(run int, runs ...[]attached) attachedSet {
	return slices.Concat(s[:run], runs, s[run+1:])
}
