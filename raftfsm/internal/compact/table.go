package compact

import "hash/maphash"

// itemTable numbers strings from 1, in the order in which they are first added.
//
// It has several entries for each claim, so nearly every access misses the processor's caches. A
// Go map can't be loaded ahead of a lookup, and reads each key again when it grows. Here a slot
// keeps half of the hash, which is all that growing needs, and tells most strings apart unread.
type itemTable struct {
	seed maphash.Seed
	// slots is at most half full, and probed linearly. Its length is a power of two.
	slots []slot
	// pages hold the strings in order, and are never copied.
	pages []*[pageItems]string
	count uint32

	// hashes and found are room for prepare.
	hashes []uint32
	found  []string
	// loaded keeps the compiler from dropping the loads of prepare.
	loaded uint32
}

type slot struct{ hash, item uint32 }

const pageItems = 256

func newItemTable() *itemTable {
	return &itemTable{seed: maphash.MakeSeed(), slots: make([]slot, pageItems)}
}

func (t *itemTable) hash(content string) uint32 { return uint32(maphash.String(t.seed, content)) }

// prepare returns the hashes of texts, which last until the next call, and brings what add will
// read into the cache. Each loop loads one link of the chain, as [Encoder] explains.
func (t *itemTable) prepare(texts []string) []uint32 {
	t.load(texts)
	t.hashes, t.found = t.hashes[:0], t.found[:0]
	for _, text := range texts {
		t.hashes = append(t.hashes, t.hash(text))
	}
	last := uint32(len(t.slots) - 1)
	var sum uint32
	for _, hash := range t.hashes {
		sum += t.slots[hash&last].item
	}
	for _, hash := range t.hashes {
		if s := t.slots[hash&last]; s.hash == hash && s.item != 0 {
			t.found = append(t.found, *t.content(s.item))
		}
	}
	t.loaded += sum
	t.load(t.found)
	return t.hashes
}

func (t *itemTable) load(texts []string) {
	var sum byte
	for _, text := range texts {
		if text != "" {
			sum += text[0] + text[len(text)-1]
		}
	}
	t.loaded += uint32(sum)
}

func (t *itemTable) add(content string, hash uint32) (item uint64, added bool) {
	last := uint32(len(t.slots) - 1)
	at := hash & last
	for ; t.slots[at].item != 0; at = (at + 1) & last {
		if s := t.slots[at]; s.hash == hash && *t.content(s.item) == content {
			return uint64(s.item), false
		}
	}
	if t.count%pageItems == 0 {
		t.pages = append(t.pages, new([pageItems]string))
	}
	t.count++
	t.slots[at], *t.content(t.count) = slot{hash, t.count}, content
	if t.count > last/2 {
		t.grow()
	}
	return uint64(t.count), true
}

func (t *itemTable) content(item uint32) *string {
	return &t.pages[(item-1)/pageItems][(item-1)%pageItems]
}

func (t *itemTable) grow() {
	slots := make([]slot, 2*len(t.slots))
	last := uint32(len(slots) - 1)
	for _, s := range t.slots {
		if s.item == 0 {
			continue
		}
		at := s.hash & last
		for slots[at].item != 0 {
			at = (at + 1) & last
		}
		slots[at] = s
	}
	t.slots = slots
}
