package compact

import (
	"reflect"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// flattener is the encoder's first pass. It turns rows into tokens, and reads no byte of a string
// but to sort a map.
type flattener struct {
	tokens []token
	// texts has the string of each textToken, in order. textBytes counts those of all so far.
	texts     []string
	textBytes int
	// transient says that rows share no memory, so that to remember an address would only keep it alive.
	transient bool
}

type token struct {
	kind tokenKind
	// number is a numberToken's value, or the mask of the set fields for a structToken.
	number uint64
	plan   *encodePlan
	large  *largeValue
}

type tokenKind uint8

const (
	numberToken tokenKind = iota
	textToken
	// structToken comes before the fields that are set.
	structToken
	// beginToken and endToken enclose the content of a pointer, list or map.
	beginToken
	endToken
	// repeatToken stands for a large value that was met before.
	repeatToken
	endOfRowToken
)

type encodePlan = plan[encoded]

// encoded is what an encoder remembers of a type.
type encoded struct {
	// shapes are by the mask of set fields.
	shapes              map[uint64]uint64
	lastMask, lastShape uint64
	// lastContent is the last item. Most values are like the one before, and then need no lookup.
	lastContent string
	lastItem    uint64

	// large is by address, so that a value which many rows share is walked once.
	large map[address]*largeValue

	// keys, values and order are room for sorting a map, and scratch for a copy of a row.
	keys, values, scratch reflect.Value
	order                 []int
}

// largeBytes is about the size from which to walk a value again costs more than to remember it.
const largeBytes = 256

type address struct {
	start  uintptr
	length int
}

type largeValue struct {
	// reference is set by the second pass.
	reference
	// value keeps the address from being used again.
	value any
}

func (f *flattener) add(kind tokenKind, number uint64) {
	f.tokens = append(f.tokens, token{kind: kind, number: number})
}

func (f *flattener) addText(text string) {
	f.add(textToken, 0)
	f.texts, f.textBytes = append(f.texts, text), f.textBytes+len(text)
}

func (f *flattener) value(p *encodePlan, v reflect.Value) {
	switch p.kind {
	case kindBool:
		if f.add(numberToken, 0); v.Bool() {
			f.tokens[len(f.tokens)-1].number = 1
		}
	case kindInt:
		f.add(numberToken, uint64(v.Int()<<1^v.Int()>>63)) // As binary.AppendVarint.
	case kindUint:
		f.add(numberToken, v.Uint())
	case kindStruct:
		f.structure(p, v)
	case kindOwned:
		// To copy the struct fetches it from memory at once, where its walk would wait for each cache line.
		if !p.memory.scratch.IsValid() {
			p.memory.scratch = reflect.New(p.elem.typ).Elem()
		}
		p.memory.scratch.Set(v.Elem())
		f.structure(p.elem, p.memory.scratch)
	case kindString:
		f.addText(v.String())
	case kindSecret:
		secret, _ := reflect.TypeAssert[structs.Secret](v)
		f.addText(secret.Reveal())
	default:
		f.composite(p, v)
	}
}

// structure reports whether any field is set.
func (f *flattener) structure(p *encodePlan, v reflect.Value) bool {
	start := len(f.tokens)
	f.tokens = append(f.tokens, token{kind: structToken, plan: p})
	var mask uint64
	for i := range p.fields {
		field := &p.fields[i]
		var set bool
		switch v := v.Field(field.index); field.plan.kind {
		case kindStruct:
			if f.structure(field.plan, v) {
				mask |= 1 << i
			} else {
				f.tokens = f.tokens[:len(f.tokens)-1]
			}
			continue
		case kindString:
			set = v.String() != ""
		case kindBool:
			set = v.Bool()
		case kindInt:
			set = v.Int() != 0
		case kindUint:
			set = v.Uint() != 0
		case kindList, kindMap:
			set = !v.IsNil() && (!field.omitEmpty || v.Len() > 0)
		case kindOwned, kindPointer:
			set = !v.IsNil()
		default:
			set = !v.IsZero()
		}
		if set {
			f.value(field.plan, v.Field(field.index))
			mask |= 1 << i
		}
	}
	f.tokens[start].number = mask
	return mask != 0
}

func (f *flattener) composite(p *encodePlan, v reflect.Value) {
	if v.IsNil() {
		f.add(numberToken, 0)
		return
	}
	m, at := &p.memory, address{start: v.Pointer()}
	if p.kind == kindList {
		at.length = v.Len()
	}
	if large := m.large[at]; large != nil {
		f.tokens = append(f.tokens, token{kind: repeatToken, large: large})
		return
	}
	before := f.size()
	f.add(beginToken, 0)
	f.content(p, v)
	end := token{kind: endToken, plan: p}
	if f.size()-before >= largeBytes && !f.transient {
		if m.large == nil {
			m.large = map[address]*largeValue{}
		}
		end.large = &largeValue{value: v.Interface()}
		m.large[at] = end.large
	}
	f.tokens = append(f.tokens, end)
}

func (f *flattener) size() int { return len(f.tokens) + f.textBytes }

func (f *flattener) content(p *encodePlan, v reflect.Value) {
	if p.kind == kindPointer {
		f.value(p.elem, v.Elem())
		return
	}
	f.add(numberToken, uint64(v.Len()))
	if p.kind == kindList {
		for i := range v.Len() {
			f.value(p.elem, v.Index(i))
		}
		return
	}
	m := &p.memory
	m.sortEntries(p, v)
	for _, i := range m.order {
		f.value(p.key, m.keys.Index(i))
		f.value(p.elem, m.values.Index(i))
	}
}

// sortEntries copies a map to keys and values, and lists their positions in order.
func (m *encoded) sortEntries(p *encodePlan, v reflect.Value) {
	if n := v.Len(); !m.keys.IsValid() || m.keys.Len() < n {
		m.keys, m.values = reflect.MakeSlice(reflect.SliceOf(p.key.typ), 2*n, 2*n), reflect.MakeSlice(reflect.SliceOf(p.elem.typ), 2*n, 2*n)
	}
	m.order = m.order[:0]
	for entry, i := v.MapRange(), 0; entry.Next(); i++ {
		m.keys.Index(i).SetIterKey(entry)
		m.values.Index(i).SetIterValue(entry)
		m.order = append(m.order, i)
	}
	slices.SortFunc(m.order, func(a, b int) int { return strings.Compare(m.keys.Index(a).String(), m.keys.Index(b).String()) })
}
