package boltcheck

import (
	"encoding/binary"
	"hash/fnv"
	"io"
)

// The layout of version 2 of bbolt's format, whose integers are in the machine's order.
const (
	// A page starts with its ID (8 bytes), kind (2), count of elements (2), and the
	// number of further pages that it runs on into (4).
	headerBytes = 16
	// A meta page then has these, at these offsets, and a checksum of them.
	metaRoot, metaFreelist, metaPages, metaTransaction, metaBytes = 16, 32, 40, 48, 56

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10

	noFreelist = 1<<64 - 1
	// longFreelist in the place of the count means that the first element holds it.
	longFreelist = 0xffff
)

var native = binary.NativeEndian

type pageID uint64

// page is at least a header long.
type page []byte

func (p page) id() pageID       { return pageID(native.Uint64(p)) }
func (p page) kind() uint16     { return native.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }

type checker struct {
	file     io.ReaderAt
	pageSize uint64
	visit    Visitor
	// claimed has a place for each page. A page is in one tree once, or else free, so
	// a pointer that has changed meets a second claim. That also bounds the work.
	claimed []bool
}

func (c *checker) check(fileSize uint64) error {
	meta, sound, err := c.newestMeta()
	if err != nil {
		return err
	}
	pages := native.Uint64(meta[metaPages:])
	if pages > fileSize/c.pageSize {
		return Damagef("it is cut off at %d of %d bytes", fileSize, pages*c.pageSize)
	}
	c.claimed = make([]bool, pages)
	if id := pageID(native.Uint64(meta[metaFreelist:])); id != noFreelist {
		if err := c.freelist(id); err != nil {
			return err
		}
	}
	if err := (&tree{checker: c}).walk(pageID(native.Uint64(meta[metaRoot:])), nil); err != nil {
		return err
	}
	// A crash can't tear a meta page, since what counts of it lies within a sector.
	if sound < 2 {
		return &Damage{cause: "a meta page has a wrong checksum", OneMetaPage: true}
	}
	return nil
}

// newestMeta returns the meta page that bbolt would use, and how many are sound.
func (c *checker) newestMeta() (newest []byte, sound int, err error) {
	for id := range uint64(2) {
		meta := make([]byte, metaBytes+8)
		if _, err := c.file.ReadAt(meta, int64(id*c.pageSize+headerBytes)); err == io.EOF {
			return nil, 0, Damagef("it is cut off in its meta pages")
		} else if err != nil {
			return nil, 0, err
		}
		sum := fnv.New64a()
		if sum.Write(meta[:metaBytes]); sum.Sum64() != native.Uint64(meta[metaBytes:]) {
			continue
		}
		if sound++; newest == nil || native.Uint64(meta[metaTransaction:]) > native.Uint64(newest[metaTransaction:]) {
			newest = meta
		}
	}
	if newest == nil {
		return nil, 0, Damagef("both meta pages have a wrong checksum")
	}
	return newest, sound, nil
}

func (c *checker) claim(id pageID) error {
	switch {
	case id < 2 || id >= pageID(len(c.claimed)):
		return Damagef("it refers to page %d, which is not one of its data pages", id)
	case c.claimed[id]:
		return Damagef("page %d has two uses", id)
	}
	c.claimed[id] = true
	return nil
}

// read claims and returns a page, with those that it runs on into.
func (c *checker) read(id pageID) (page, error) {
	if err := c.claim(id); err != nil {
		return nil, err
	}
	p, offset := make(page, c.pageSize), int64(uint64(id)*c.pageSize)
	if _, err := c.file.ReadAt(p, offset); err != nil {
		return nil, err
	}
	if p.id() != id {
		return nil, Damagef("page %d calls itself page %d", id, p.id())
	}
	for i := range pageID(p.overflow()) {
		if err := c.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	p = append(p, make(page, p.overflow()*c.pageSize)...)
	_, err := c.file.ReadAt(p[c.pageSize:], offset+int64(c.pageSize))
	return p, err
}

// freelist claims the free pages. One that is neither free nor used does no harm.
func (c *checker) freelist(id pageID) error {
	p, err := c.read(id)
	if err != nil {
		return err
	}
	count, ids := p.count(), p[headerBytes:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if p.kind() != freelistPage || count > uint64(len(ids))/8 {
		return Damagef("page %d is not a list of free pages", id)
	}
	for i := range count {
		if err := c.claim(pageID(native.Uint64(ids[8*i:]))); err != nil {
			return err
		}
	}
	return nil
}
