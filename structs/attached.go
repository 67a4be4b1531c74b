package structs

import (
	"slices"
	"sort"
	"unique"
)

// attachmentFacts is a node's attachment as admission sees it.
type attachmentFacts struct {
	volume                                        Generation
	settings                                      unique.Handle[attachSettings]
	readOnly, countsAsWritable, multiNode, inline bool
}

// attachedSet is an immutable set of a node's attachments. A check asks thousands of nodes
// whether they have a volume, and would spend its time waiting for their lists to load
// from memory. So the set carries a summary that answers most such questions.
type attachedSet struct {
	list attachedList
	// present is a Bloom filter of the list's volumes, which proves most others absent.
	present [2]uint64
	// shared is a copy of one multi-node attachment. Only such a volume is found on many
	// nodes, and this copy usually finds it without a look at the list.
	shared attachmentFacts
}

// bitsOf returns a volume's two bits in the Bloom filter, and the word that they are in.
func bitsOf(volume Generation) (word int, bits uint64) {
	// Generations rise in regular steps, which Fibonacci hashing spreads well.
	hash := uint64(volume) * 0x9e3779b97f4a7c15
	return int(hash >> 63), 1<<(hash>>57&63) | 1<<(hash>>51&63)
}

func (s *attachedSet) find(volume Generation) *attachmentFacts {
	if s.shared.volume == volume && s.shared.multiNode {
		return &s.shared
	}
	if word, bits := bitsOf(volume); s.present[word]&bits != bits {
		return nil
	}
	return s.list.find(volume)
}

func (s attachedSet) with(a attachmentFacts) attachedSet {
	s.list = s.list.with(a)
	s.summarise(a)
	return s
}

// without summarises a short list anew. To do that for a long one would make the release of all
// its volumes quadratic, and its filter is nearly full anyway. A stale bit only costs a search.
func (s attachedSet) without(volume Generation) attachedSet {
	if s.list = s.list.without(volume); s.list.parts != nil {
		if s.shared.volume == volume {
			s.shared = attachmentFacts{}
		}
		return s
	}
	next := attachedSet{list: s.list}
	for _, a := range s.list.items {
		next.summarise(a)
	}
	return next
}

func (s *attachedSet) summarise(a attachmentFacts) {
	word, bits := bitsOf(a.volume)
	if s.present[word] |= bits; a.multiNode {
		s.shared = a
	}
}

func (s *attachedSet) all(yield func(attachmentFacts) bool) { s.list.each(yield) }

// attachedList is an immutable B-tree, sorted by volume, so that a change copies little even on a
// node with thousands of attachments. A usual node's is one slice. A part that shrinks isn't merged
// with its neighbour, and goes when it is empty.
type attachedList struct {
	items []attachmentFacts
	// parts is set instead of items in a long list. It has two or more, and none is empty.
	parts *[]attachedList
}

// maxChunk bounds the items or parts of one list.
const maxChunk = 32

func (s attachedList) each(yield func(attachmentFacts) bool) bool {
	if s.parts != nil {
		return !slices.ContainsFunc(*s.parts, func(part attachedList) bool { return !part.each(yield) })
	}
	return !slices.ContainsFunc(s.items, func(a attachmentFacts) bool { return !yield(a) })
}

func (s attachedList) lowest() Generation {
	for s.parts != nil {
		s = (*s.parts)[0]
	}
	return s.items[0].volume
}

// partFor returns the position of the part in which the volume is, or belongs.
func (s attachedList) partFor(volume Generation) int {
	parts := *s.parts
	return sort.Search(len(parts)-1, func(i int) bool { return parts[i+1].lowest() > volume })
}

// locate is partFor for a list of items.
func (s attachedList) locate(volume Generation) (at int, found bool) {
	at = sort.Search(len(s.items), func(i int) bool { return s.items[i].volume >= volume })
	return at, at < len(s.items) && s.items[at].volume == volume
}

func (s attachedList) find(volume Generation) *attachmentFacts {
	for s.parts != nil {
		s = (*s.parts)[s.partFor(volume)]
	}
	if at, found := s.locate(volume); found {
		return &s.items[at]
	}
	return nil
}

func (s attachedList) with(a attachmentFacts) attachedList {
	left, right, split := s.insert(a)
	if split {
		return attachedList{parts: &[]attachedList{left, right}}
	}
	return left
}

// insert returns the list with a in it, as two halves if it has become too long.
func (s attachedList) insert(a attachmentFacts) (left, right attachedList, split bool) {
	if s.parts == nil {
		at, _ := s.locate(a.volume)
		items := slices.Concat(s.items[:at], []attachmentFacts{a}, s.items[at:])
		if len(items) > maxChunk {
			return attachedList{items: items[:maxChunk/2]}, attachedList{items: items[maxChunk/2:]}, true
		}
		return attachedList{items: items}, attachedList{}, false
	}
	at, parts := s.partFor(a.volume), slices.Clone(*s.parts)
	if parts[at], right, split = parts[at].insert(a); split {
		parts = slices.Insert(parts, at+1, right)
	}
	if len(parts) > maxChunk {
		return attachedList{parts: new(parts[:maxChunk/2])}, attachedList{parts: new(parts[maxChunk/2:])}, true
	}
	return attachedList{parts: &parts}, attachedList{}, false
}

func (s attachedList) without(volume Generation) attachedList {
	if s.parts == nil {
		if at, found := s.locate(volume); found {
			s.items = slices.Concat(s.items[:at], s.items[at+1:])
		}
		return s
	}
	at, parts := s.partFor(volume), slices.Clone(*s.parts)
	if parts[at] = parts[at].without(volume); parts[at].parts == nil && len(parts[at].items) == 0 {
		parts = slices.Delete(parts, at, at+1)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return attachedList{parts: &parts}
}
