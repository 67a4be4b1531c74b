package compact

import (
	"encoding/binary"
	"reflect"
	"strings"
)

// Encoder turns rows, which are structs, into one stream of records.
//
// A large state's rows and strings are all over the memory, and to wait for each in turn would
// take most of the time. Go has no prefetch, but the processor overlaps the loads of a short loop
// if none depends on another. So the encoder takes a batch of rows, and loads the start of each. A
// first pass then lists their strings, which are loaded likewise, and a second writes the records.
type Encoder[Row any] struct {
	encoder
	root  *encodePlan
	batch []Row
	owned []reflect.Value
}

// batchRows is small enough for all that a batch touches to stay in the processor's cache.
const batchRows = 32

// NewEncoder fails if Row holds a type that the format lacks.
func NewEncoder[Row any]() (*Encoder[Row], error) {
	root, err := planRow[encoded](reflect.TypeFor[Row]())
	return &Encoder[Row]{encoder: encoder{items: newItemTable(), shapes: map[string]uint64{}}, root: root}, err
}

// Append takes a row, and appends the records of a batch to out once that is full. Nothing
// that the row points to may change while the encoder is in use.
func (e *Encoder[Row]) Append(out []byte, row *Row) []byte {
	if e.batch = append(e.batch, *row); len(e.batch) < batchRows {
		return out
	}
	return e.Flush(out)
}

// Flush appends the records of the rows that are left. Each comes after those that define what is
// new in it, so the bytes don't show where a batch has ended.
func (e *Encoder[Row]) Flush(out []byte) []byte {
	e.loadBatch()
	for i := range e.batch {
		e.structure(e.root, reflect.ValueOf(&e.batch[i]).Elem())
		e.add(endOfRowToken, 0)
	}
	e.out = out
	e.writeTokens()
	e.batch, e.tokens, e.texts = e.batch[:0], e.tokens[:0], e.texts[:0]
	return e.out
}

// loadBatch changes nothing but the processor's cache.
func (e *Encoder[Row]) loadBatch() {
	e.owned = e.owned[:0]
	// Rows come table by table, so the last row's pointers are nearly always those of the others.
	for i := 0; i < len(e.root.fields) && len(e.batch) > 1; i++ {
		f := &e.root.fields[i]
		if f.plan.kind != kindOwned || reflect.ValueOf(&e.batch[len(e.batch)-1]).Elem().Field(f.index).IsNil() {
			continue
		}
		for i := range e.batch {
			if v := reflect.ValueOf(&e.batch[i]).Elem().Field(f.index).Elem(); v.IsValid() {
				e.owned = append(e.owned, firstLeaf(v))
			}
		}
	}
	for _, v := range e.owned {
		_ = v.IsZero()
	}
}

// firstLeaf returns the first field in v that isn't a struct with fields.
func firstLeaf(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Struct && v.NumField() > 0 {
		v = v.Field(0)
	}
	return v
}

type encoder struct {
	flattener
	items  *itemTable
	shapes map[string]uint64

	// out has whole records. open has the row so far, followed by each item that is begun in it.
	out, open []byte
	begun     []begunItem
	// hidden counts the bytes that all references so far stand for.
	hidden uint64
}

// begunItem has the length of open, and hidden, as they were when an item began.
type begunItem struct {
	start  int
	hidden uint64
}

// reference is an item's number, and its length with its own references written out.
type reference struct{ item, expanded uint64 }

func appendRecord[T string | []byte](out []byte, kind recordKind, content T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(content))<<recordKindBits|uint64(kind)), content...)
}

func (e *encoder) writeTokens() {
	hashes, next := e.items.prepare(e.texts), 0
	for i := range e.tokens {
		switch t := &e.tokens[i]; t.kind {
		case numberToken:
			e.open = binary.AppendUvarint(e.open, t.number)
		case textToken:
			e.refer(reference{e.define(e.texts[next], hashes[next]), uint64(len(e.texts[next]))})
			next++
		case structToken:
			e.open = binary.AppendUvarint(e.open, e.shape(t.plan, t.number))
		case beginToken:
			e.begun = append(e.begun, begunItem{len(e.open), e.hidden})
		case endToken:
			r := e.endItem(&t.plan.memory)
			if e.refer(r); t.large != nil {
				t.large.reference = r
			}
		case repeatToken:
			e.refer(t.large.reference)
		case endOfRowToken:
			e.out, e.open = appendRecord(e.out, rowRecord, e.open), e.open[:0]
		}
	}
}

func (e *encoder) endItem(m *encoded) reference {
	begun := e.begun[len(e.begun)-1]
	content := e.open[begun.start:]
	if string(content) != m.lastContent {
		m.lastContent = string(content)
		m.lastItem = e.define(m.lastContent, e.items.hash(m.lastContent))
	}
	r := reference{m.lastItem, uint64(len(content)) + e.hidden - begun.hidden}
	e.open, e.hidden, e.begun = e.open[:begun.start], begun.hidden, e.begun[:len(e.begun)-1]
	return r
}

func (e *encoder) define(content string, hash uint32) uint64 {
	if content == "" {
		return 0
	}
	item, added := e.items.add(content, hash)
	if added {
		e.out = appendRecord(e.out, itemRecord, content)
	}
	return item
}

func (e *encoder) refer(r reference) {
	e.hidden += r.expanded
	e.open = binary.AppendUvarint(e.open, r.item)
	if r.expanded >= maxExpansion {
		e.open = append(e.open, make([]byte, r.expanded/maxExpansion)...)
	}
}

func (e *encoder) shape(p *encodePlan, mask uint64) uint64 {
	if mask == 0 {
		return 0
	}
	m := &p.memory
	if mask != m.lastMask {
		if m.shapes[mask] == 0 {
			if m.shapes == nil {
				m.shapes = map[uint64]uint64{}
			}
			m.shapes[mask] = e.defineShape(p, mask)
		}
		m.lastMask, m.lastShape = mask, m.shapes[mask]
	}
	return m.lastShape
}

// defineShape goes by names, so that the bytes don't show which structs have the same Go type.
func (e *encoder) defineShape(p *encodePlan, mask uint64) uint64 {
	var names []string
	for i, f := range p.fields {
		if mask&(1<<i) != 0 {
			names = append(names, f.name)
		}
	}
	shape := strings.Join(names, ",")
	if e.shapes[shape] == 0 {
		e.shapes[shape] = uint64(len(e.shapes) + 1)
		e.out = appendRecord(e.out, shapeRecord, shape)
	}
	return e.shapes[shape]
}
