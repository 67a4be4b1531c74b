package boltcheck

import (
	"bytes"
	"slices"
)

const (
	// A branch's element is the key's offset (4 bytes) and length (4), and a page (8).
	// A leaf's is flags (4), the key's offset (4) and length (4), and the value's length (4).
	elementBytes = 16
	bucketFlag   = 0x01
	// A bucket's value is its root page (8 bytes) and a sequence (8). A small bucket
	// has no root page, and its one leaf follows inline.
	bucketBytes = 16
)

type element struct {
	key, value []byte
	flags      uint32
	child      pageID
}

// elements returns those of a branch or a leaf, and where their data ends. bbolt packs
// keys and values right behind the elements, so each count, offset and length must
// agree with the next. That is what shows a key that would otherwise just vanish.
func (p page) elements() (elements []element, end uint64, ok bool) {
	end = headerBytes + p.count()*elementBytes
	if p.kind() != branchPage && p.kind() != leafPage || end > uint64(len(p)) {
		return nil, 0, false
	}
	if p.count() == 0 {
		return nil, end, p.kind() == leafPage && !slices.ContainsFunc(p[end:], func(b byte) bool { return b != 0 })
	}
	elements = make([]element, p.count())
	for i := range elements {
		e, at := &elements[i], headerBytes+uint64(i)*elementBytes
		word := func(n uint64) uint64 { return uint64(native.Uint32(p[at+4*n:])) }
		var offset, keyBytes, valueBytes uint64
		if p.kind() == branchPage {
			offset, keyBytes, e.child = word(0), word(1), pageID(native.Uint64(p[at+8:]))
		} else {
			e.flags, offset, keyBytes, valueBytes = uint32(word(0)), word(1), word(2), word(3)
		}
		if at+offset != end || keyBytes == 0 || end+keyBytes+valueBytes > uint64(len(p)) {
			return nil, 0, false
		}
		e.key, e.value = p[end:end+keyBytes], p[end+keyBytes:end+keyBytes+valueBytes]
		end += keyBytes + valueBytes
	}
	return elements, end, true
}

// tree is a walk through one bucket, or without a name through the list of buckets.
type tree struct {
	*checker
	bucket  string
	lastKey []byte
}

// walk checks a page and all below it. The page must start with its parent's key for
// it, since a write finds the parent's element by that key.
func (t *tree) walk(id pageID, parentKey []byte) error {
	p, err := t.read(id)
	if err != nil {
		return err
	}
	elements, _, ok := p.elements()
	switch {
	case !ok:
		return Damagef("the keys of page %d don't fit its header", id)
	case parentKey != nil && (len(elements) == 0 || !bytes.Equal(elements[0].key, parentKey)):
		return Damagef("page %d doesn't start with the key that its parent gives", id)
	case p.kind() == leafPage:
		return t.leaf(id, elements)
	}
	for _, e := range elements {
		if err := t.walk(e.child, e.key); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) leaf(id pageID, elements []element) (err error) {
	for _, e := range elements {
		switch {
		case bytes.Compare(e.key, t.lastKey) <= 0:
			err = Damagef("the keys of page %d are out of order", id)
		case t.bucket == "" && e.flags == bucketFlag && len(e.value) >= bucketBytes:
			err = (&tree{checker: t.checker, bucket: string(e.key)}).enter(id, e.value)
		case t.bucket != "" && e.flags == 0:
			err = t.visit(t.bucket, e.key, e.value)
		default:
			err = Damagef("page %d has a key of the wrong kind", id)
		}
		if err != nil {
			return err
		}
		t.lastKey = e.key
	}
	return nil
}

// enter checks the bucket that has this value in the page id.
func (t *tree) enter(id pageID, value []byte) error {
	if err := t.visit(t.bucket, nil, nil); err != nil {
		return err
	}
	root, inline := pageID(native.Uint64(value)), page(value[bucketBytes:])
	if root != 0 && len(inline) == 0 {
		return t.walk(root, nil)
	}
	if root == 0 && len(inline) >= headerBytes && inline.id() == 0 && inline.kind() == leafPage && inline.overflow() == 0 {
		if elements, end, ok := inline.elements(); ok && end == uint64(len(inline)) {
			return t.leaf(id, elements)
		}
	}
	return Damagef("the keys of a bucket in page %d don't fit its header", id)
}
