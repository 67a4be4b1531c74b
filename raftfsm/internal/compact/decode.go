package compact

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// Decoder reads the stream of one [Encoder].
type Decoder[Row any] struct {
	decoder
	root *decodePlan
}

// NewDecoder fails if Row holds a type that the format lacks.
func NewDecoder[Row any]() (*Decoder[Row], error) {
	root, err := planRow[decoded](reflect.TypeFor[Row]())
	// Number 0 is the empty item, and the shape without fields.
	return &Decoder[Row]{decoder{items: []string{""}, shapes: []string{""}}, root}, err
}

// Cut reads records up to that of a row, fills a zero row from it, and returns what follows.
// All that the row's fields point to is its own, but anything deeper may be shared with
// other rows. After an error, a [wire.ErrDamaged] or a [wire.ErrUnknownFormat], the decoder is of no use.
func (d *Decoder[Row]) Cut(records []byte, row *Row) (rest []byte, err error) {
	for d.rest = records; d.err == nil; {
		head := d.number()
		content := d.take(head >> recordKindBits)
		switch kind := recordKind(head & (1<<recordKindBits - 1)); kind {
		case itemRecord:
			d.items = append(d.items, string(content))
		case shapeRecord:
			d.shapes = append(d.shapes, string(content))
		case rowRecord:
			rest, d.rest = d.rest, content
			d.structure(d.root, reflect.ValueOf(row).Elem())
			d.requireEnd()
			return rest, d.err
		default:
			d.fail(wire.ErrUnknownFormat, "a record is of kind %d", kind)
		}
	}
	return nil, d.err
}

// decoder keeps its first error, and from then on reads only zeros.
type decoder struct {
	// rest is what is left of the row or item that is being read.
	rest []byte
	// hidden counts the bytes that all references so far stand for.
	hidden        uint64
	items, shapes []string
	err           error
}

type decodePlan = plan[decoded]

// decoded has the shapes and items that were used for a type, by number.
type decoded struct {
	shapes     map[uint64][]field[decoded]
	lastShape  uint64
	lastFields []field[decoded]

	values map[uint64]sharedValue
}

type sharedValue struct {
	value reflect.Value
	// expanded is the item's length with its references written out.
	expanded uint64
}

func (d *decoder) fail(kind error, format string, args ...any) {
	if d.rest = nil; d.err == nil {
		d.err = fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
	}
}

func (d *decoder) number() uint64 {
	n, width := binary.Uvarint(d.rest)
	if width <= 0 {
		d.fail(wire.ErrDamaged, "a number is cut off or too long")
		return 0
	}
	d.rest = d.rest[width:]
	return n
}

// length returns n if as many bytes are left.
func (d *decoder) length(n uint64) int {
	if n > uint64(len(d.rest)) {
		d.fail(wire.ErrDamaged, "a length reaches past the end of its record or frame")
		return 0
	}
	return int(n)
}

func (d *decoder) take(bytes uint64) (taken []byte) {
	n := d.length(bytes)
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken
}

func (d *decoder) requireEnd() {
	if len(d.rest) > 0 {
		d.fail(wire.ErrDamaged, "%d bytes follow a value", len(d.rest))
	}
}

// defined reads the number of an item or a shape.
func (d *decoder) defined(table []string) uint64 {
	n := d.number()
	if n >= uint64(len(table)) {
		d.fail(wire.ErrDamaged, "a reference comes before what it refers to")
		return 0
	}
	return n
}

// value fills v, which is zero.
func (d *decoder) value(p *decodePlan, v reflect.Value) {
	fits := true
	switch p.kind {
	case kindBool:
		n := d.number()
		fits = n <= 1
		v.SetBool(n == 1)
	case kindInt:
		n := d.number()
		signed := int64(n>>1) ^ -int64(n&1) // As binary.Varint.
		fits = !v.OverflowInt(signed)
		v.SetInt(signed)
	case kindUint:
		n := d.number()
		fits = !v.OverflowUint(n)
		v.SetUint(n)
	case kindStruct:
		d.structure(p, v)
	case kindOwned:
		v.Set(reflect.New(p.elem.typ))
		d.structure(p.elem, v.Elem())
	case kindString:
		v.SetString(d.text())
	case kindSecret:
		v.Set(reflect.ValueOf(structs.NewSecret(d.text())))
	default:
		if item := d.defined(d.items); item != 0 {
			shared := d.composite(p, item)
			d.skipPadding(shared.expanded)
			v.Set(shared.value)
		}
	}
	if !fits {
		d.fail(wire.ErrUnknownFormat, "a number is too large for the type %s", p.typ)
	}
}

func (d *decoder) text() string {
	text := d.items[d.defined(d.items)]
	d.skipPadding(uint64(len(text)))
	return text
}

func (d *decoder) skipPadding(expanded uint64) {
	d.hidden += expanded
	for _, b := range d.take(expanded / maxExpansion) {
		if b != 0 {
			d.fail(wire.ErrDamaged, "a reference to %d bytes lacks its padding", expanded)
			return
		}
	}
}

func (d *decoder) structure(p *decodePlan, v reflect.Value) {
	m := &p.memory
	if shape := d.defined(d.shapes); shape != m.lastShape {
		fields, known := m.shapes[shape]
		if !known && shape != 0 {
			if m.shapes == nil {
				m.shapes = map[uint64][]field[decoded]{}
			}
			fields = d.fieldsNamed(p, d.shapes[shape])
			m.shapes[shape] = fields
		}
		m.lastShape, m.lastFields = shape, fields
	}
	for i := range m.lastFields {
		f := &m.lastFields[i]
		d.value(f.plan, v.Field(f.index))
	}
}

// fieldsNamed takes names only in order, so that none comes twice.
func (d *decoder) fieldsNamed(p *decodePlan, names string) (fields []field[decoded]) {
	rest := p.fields
	for name := range strings.SplitSeq(names, ",") {
		for len(rest) > 0 && rest[0].name != name {
			rest = rest[1:]
		}
		if len(rest) == 0 {
			d.fail(wire.ErrUnknownFormat, "this release has no field %.64q in %s", name, p.typ)
			return nil
		}
		fields, rest = append(fields, rest[0]), rest[1:]
	}
	return fields
}

// composite returns an item as a pointer, list or map.
func (d *decoder) composite(p *decodePlan, item uint64) sharedValue {
	m := &p.memory
	shared, known := m.values[item]
	if known {
		return shared
	}
	rest, hidden := d.rest, d.hidden
	d.rest = []byte(d.items[item])
	shared.value = d.content(p)
	d.requireEnd()
	if d.err != nil {
		return shared
	}
	shared.expanded = uint64(len(d.items[item])) + d.hidden - hidden
	d.rest, d.hidden = rest, hidden
	if m.values == nil {
		m.values = map[uint64]sharedValue{}
	}
	m.values[item] = shared
	return shared
}

func (d *decoder) content(p *decodePlan) reflect.Value {
	if p.kind == kindPointer {
		v := reflect.New(p.elem.typ)
		d.value(p.elem, v.Elem())
		return v
	}
	n := d.length(d.number()) // Each value takes at least a byte.
	if p.kind == kindList {
		// With no spare capacity, to append to a shared list copies it.
		v := reflect.MakeSlice(p.typ, n, n)
		for i := 0; i < n && d.err == nil; i++ {
			d.value(p.elem, v.Index(i))
		}
		return v
	}
	v, key, value := reflect.MakeMapWithSize(p.typ, n), reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for i := 0; i < n && d.err == nil; i++ {
		value.SetZero()
		d.value(p.key, key)
		d.value(p.elem, value)
		if v.SetMapIndex(key, value); v.Len() <= i {
			d.fail(wire.ErrDamaged, "a map has a key twice")
		}
	}
	return v
}
