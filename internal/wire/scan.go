package wire

import (
	"errors"
	"fmt"
)

const maxDepth = 32

var errShort = errors.New("a length reaches past the end of the data")

// scan checks that data is exactly one msgpack value, since the decoder would
// allocate for whatever length the data claims. It returns how many array
// elements are maps, arrays or nil, each of which may become a whole struct.
func scan(data []byte) (records int, err error) {
	s, err := measure(data)
	return s.records, err
}

// measure is like scan, and returns all that it has counted.
func measure(data []byte) (scanner, error) {
	s := scanner{rest: data}
	err := s.value(0)
	if err == nil && len(s.rest) > 0 {
		err = fmt.Errorf("%d bytes follow the value", len(s.rest))
	}
	return s, err
}

type scanner struct {
	rest []byte
	// longest is the most records in one array.
	values, records, longest int
}

type family uint8

const (
	familyScalar family = iota
	familyArray
	familyMap
)

// formatOf describes the value that starts with b. Its length, in bytes for a
// scalar and else in elements, is either fixed or in the next width bytes.
func formatOf(b byte) (f family, fixed uint64, width int, ok bool) {
	switch {
	case b <= 0x7f || b >= 0xe0 || b == 0xc0 || b == 0xc2 || b == 0xc3: // small integer, nil, bool
		return familyScalar, 0, 0, true
	case b <= 0x8f:
		return familyMap, uint64(b & 0x0f), 0, true
	case b <= 0x9f:
		return familyArray, uint64(b & 0x0f), 0, true
	case b <= 0xbf: // short string
		return familyScalar, uint64(b & 0x1f), 0, true
	case b >= 0xc4 && b <= 0xc6: // bytes
		return familyScalar, 0, 1 << (b - 0xc4), true
	case b == 0xc7: // extension, which a time.Time is
		return familyScalar, 1, 1, true
	case b >= 0xca && b <= 0xd3: // float, unsigned, signed
		return familyScalar, 1 << (b & 3), 0, true
	case b >= 0xd4 && b <= 0xd8: // fixed extension
		return familyScalar, 1 + 1<<(b-0xd4), 0, true
	case b >= 0xd9 && b <= 0xdb: // string
		return familyScalar, 0, 1 << (b - 0xd9), true
	case b == 0xdc || b == 0xdd:
		return familyArray, 0, 2 << (b - 0xdc), true
	case b == 0xde || b == 0xdf:
		return familyMap, 0, 2 << (b - 0xde), true
	}
	return 0, 0, 0, false
}

func (s *scanner) value(depth int) error {
	if len(s.rest) == 0 {
		return errShort
	}
	f, fixed, width, ok := formatOf(s.rest[0])
	switch {
	case !ok:
		return fmt.Errorf("no value starts with byte %#x", s.rest[0])
	case depth > maxDepth:
		return fmt.Errorf("values are nested more than %d deep", maxDepth)
	case len(s.rest) <= width:
		return errShort
	}
	var length uint64
	for _, b := range s.rest[1 : 1+width] {
		length = length<<8 | uint64(b)
	}
	length, s.rest = length+fixed, s.rest[1+width:]
	if f == familyMap {
		length *= 2
	}
	if length > uint64(len(s.rest)) {
		return errShort
	}
	if s.values++; f == familyScalar {
		s.rest = s.rest[length:]
		return nil
	}
	records := 0
	for i := range length {
		switch {
		case len(s.rest) == 0 || !startsRecord(s.rest[0]):
		case f == familyArray:
			records++
		case i%2 == 0:
			records += 2 // No key is a record, but the decoder takes a map as a list of its keys and values.
		}
		if err := s.value(depth + 1); err != nil {
			return err
		}
	}
	s.records, s.longest = s.records+records, max(s.longest, records)
	return nil
}

// startsRecord counts arrays too, since the decoder fills a struct from one.
func startsRecord(b byte) bool {
	f, _, _, _ := formatOf(b)
	return f != familyScalar || b == 0xc0
}
