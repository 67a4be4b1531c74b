package wire

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// The first bytes of msgpack's values. The last two are each followed by those of three wider forms.
const (
	nilByte   = 0xc0
	falseByte = 0xc2
	trueByte  = 0xc3
	uint8Byte = 0xcc
	int8Byte  = 0xd0
)

// lengthForms are the first bytes of a value whose length is in that byte, or in the next 1, 2 or 4.
// A form that msgpack lacks is 0.
type lengthForms struct {
	short, shortLimit byte
	wide              [3]byte
}

var (
	stringForms = &lengthForms{0xa0, 32, [3]byte{0xd9, 0xda, 0xdb}}
	bytesForms  = &lengthForms{0, 0, [3]byte{0xc4, 0xc5, 0xc6}}
	arrayForms  = &lengthForms{0x90, 16, [3]byte{0, 0xdc, 0xdd}}
	mapForms    = &lengthForms{0x80, 16, [3]byte{0, 0xde, 0xdf}}
)

// writer encodes by plans, to the same bytes as the library but for what [writer.entries] says.
type writer struct {
	out []byte
	err error
}

// fieldSet has a bit for each field of a plan.
type fieldSet uint64

func (w *writer) value(p *plan, v reflect.Value) {
	switch p.kind {
	case kindBool:
		if w.out = append(w.out, falseByte); v.Bool() {
			w.out[len(w.out)-1] = trueByte
		}
	case kindInt:
		w.signed(v.Int())
	case kindUint:
		w.unsigned(v.Uint())
	case kindString:
		w.text(stringForms, v.String())
	case kindSecret:
		secret, _ := reflect.TypeAssert[structs.Secret](v)
		w.text(bytesForms, secret.Reveal())
	case kindStruct:
		w.structure(p, v, 0)
	case kindOther:
		if v.CanAddr() {
			v = v.Addr()
		}
		out, err := strict.appendByLibrary(w.out, v.Interface())
		w.out, w.err = out, cmp.Or(w.err, err)
	default:
		w.nilable(p, v)
	}
}

func (w *writer) nilable(p *plan, v reflect.Value) {
	switch {
	case v.IsNil():
		w.out = append(w.out, nilByte)
	case p.kind == kindPointer:
		w.value(p.elem, v.Elem())
	case p.kind == kindList:
		w.length(arrayForms, v.Len())
		for i := range v.Len() {
			w.value(p.elem, v.Index(i))
		}
	default:
		w.entries(p, v)
	}
}

// structure writes the fields of always even if they are empty, and returns those that it has written.
func (w *writer) structure(p *plan, v reflect.Value, always fieldSet) fieldSet {
	written := always
	for i := range p.fields {
		if f := &p.fields[i]; !f.omitEmpty || !isEmpty(f.plan, v.Field(f.index)) {
			written |= 1 << i
		}
	}
	w.length(mapForms, bits.OnesCount64(uint64(written)))
	for rest := uint64(written); rest != 0; rest &= rest - 1 {
		f := &p.fields[bits.TrailingZeros64(rest)]
		w.text(stringForms, f.name)
		w.value(f.plan, v.Field(f.index))
	}
	return written
}

// isEmpty is the library's rule for omitempty.
func isEmpty(p *plan, v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String, reflect.Slice, reflect.Map, reflect.Array:
		return v.Len() == 0
	case reflect.Struct:
		if p.kind == kindOther {
			if z, ok := reflect.TypeAssert[zeroer](v); ok {
				return z.IsZero()
			}
		}
		return p.typ.Comparable() && v.IsZero()
	}
	return v.IsZero()
}

// entries writes a map, sorted by key.
//
// The library decodes all structs of a map into one variable, which it doesn't clear. So a secret
// reference without a namespace would get that of the one before it. Old logs must replay as they
// did, and old builds read new entries, so the cure is here: once a struct has had a field, all that
// follow have it, even if it is empty.
func (w *writer) entries(p *plan, v reflect.Value) {
	type entry struct {
		key   string
		value reflect.Value
	}
	entries, key := make([]entry, 0, v.Len()), reflect.New(p.key.typ).Elem()
	for next := v.MapRange(); next.Next(); {
		key.SetIterKey(next)
		entries = append(entries, entry{key.String(), next.Value()})
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	w.length(mapForms, len(entries))
	var seen fieldSet
	for _, e := range entries {
		if w.text(stringForms, e.key); p.elem.kind == kindStruct {
			seen = w.structure(p.elem, e.value, seen)
		} else {
			w.value(p.elem, e.value)
		}
	}
}

func (w *writer) text(forms *lengthForms, text string) {
	w.length(forms, len(text))
	w.out = append(w.out, text...)
}

func (w *writer) length(forms *lengthForms, n int) {
	switch {
	case n < int(forms.shortLimit):
		w.out = append(w.out, forms.short|byte(n))
	case n <= math.MaxUint8 && forms.wide[0] != 0:
		w.out = append(w.out, forms.wide[0], byte(n))
	case n <= math.MaxUint16:
		w.out = binary.BigEndian.AppendUint16(append(w.out, forms.wide[1]), uint16(n))
	default:
		w.out = binary.BigEndian.AppendUint32(append(w.out, forms.wide[2]), uint32(n))
	}
}

func (w *writer) unsigned(n uint64) {
	if n <= math.MaxInt8 {
		w.out = append(w.out, byte(n))
		return
	}
	w.wide(uint8Byte, n, bits.Len64(n))
}

func (w *writer) signed(n int64) {
	switch {
	case n >= 0:
		w.unsigned(uint64(n))
	case n >= -32:
		w.out = append(w.out, byte(n))
	default:
		w.wide(int8Byte, uint64(n), bits.Len64(uint64(^n))+1)
	}
}

// wide writes n in the narrowest of the four forms from first on that has so many bits.
func (w *writer) wide(first byte, n uint64, width int) {
	switch {
	case width <= 8:
		w.out = append(w.out, first, byte(n))
	case width <= 16:
		w.out = binary.BigEndian.AppendUint16(append(w.out, first+1), uint16(n))
	case width <= 32:
		w.out = binary.BigEndian.AppendUint32(append(w.out, first+2), uint32(n))
	default:
		w.out = binary.BigEndian.AppendUint64(append(w.out, first+3), n)
	}
}
