package wire

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/volclaim/volclaim/structs"
)

// plan is what reflection says about a type, looked up once.
//
// Every server decodes every entry, and go-msgpack looks a type up again for each value. So the plain
// data that commands and rows are made of is written and read by plans. The library stays the
// definition of the format: it takes all other types, and all data that a plan wouldn't have written.
type plan struct {
	kind kind
	typ  reflect.Type
	// fields are sorted by name.
	fields    []field
	key, elem *plan
}

type field struct {
	name      string
	index     int
	omitEmpty bool
	plan      *plan
}

type kind uint8

const (
	// kindOther is left to the library.
	kindOther kind = iota
	kindBool
	kindInt
	kindUint
	kindString
	kindSecret
	kindStruct
	kindPointer
	kindList
	kindMap
)

// maxFields is what a fieldSet has room for.
const maxFields = 64

// plans holds a *plan for each reflect.Type.
var plans sync.Map

func planOf(t reflect.Type) *plan {
	p, known := plans.Load(t)
	if !known {
		p, _ = plans.LoadOrStore(t, planner{}.plan(t))
	}
	return p.(*plan)
}

// planner holds the types that are being planned. One that contains itself is left to the library there.
type planner map[reflect.Type]bool

func (within planner) plan(t reflect.Type) *plan {
	p := &plan{typ: t}
	if within[t] {
		return p
	}
	within[t] = true
	defer delete(within, t)
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[structs.Secret]():
		p.kind = kindSecret
	case hasOwnEncoding(t):
	case t.Kind() == reflect.Bool:
		p.kind = kindBool
	case zero.CanInt():
		p.kind = kindInt
	case zero.CanUint():
		p.kind = kindUint
	case t.Kind() == reflect.String:
		p.kind = kindString
	case t.Kind() == reflect.Struct:
		if fields, ok := within.fields(t); ok {
			p.kind, p.fields = kindStruct, fields
		}
	case t.Kind() == reflect.Pointer:
		p.kind, p.elem = kindPointer, within.plan(t.Elem())
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		p.kind, p.elem = kindList, within.plan(t.Elem())
	case t.Kind() == reflect.Map:
		if p.key = within.plan(t.Key()); p.key.kind == kindString {
			p.kind, p.elem = kindMap, within.plan(t.Elem())
		}
	}
	return p
}

type zeroer interface{ IsZero() bool }

// hasOwnEncoding reports whether the library may call a type's methods to encode it.
func hasOwnEncoding(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case encoding.BinaryMarshaler, encoding.TextMarshaler, codec.Selfer, codec.MissingFielder, zeroer:
		return true
	}
	return false
}

func (within planner) fields(t reflect.Type) (fields []field, ok bool) {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous {
			return nil, false
		} else if !f.IsExported() || f.Tag.Get("json") == "-" {
			continue
		}
		fields = append(fields, field{cmp.Or(name, f.Name), f.Index[0], slices.Contains(strings.Split(options, ","), "omitempty"), within.plan(f.Type)})
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return fields, len(fields) <= maxFields
}
