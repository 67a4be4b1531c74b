package compact

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// A record starts with a varint, which has its length above two bits for its kind.
type recordKind uint64

const (
	rowRecord recordKind = iota
	itemRecord
	shapeRecord
	recordKindBits = 2
)

// maxExpansion is how many bytes of an item, with its own references written out, one byte of a
// reference may stand for. A reference to more is padded with zeros. Without that, a file could
// name one large value in many short rows, and checking them would cost the square of its size.
const maxExpansion = 256

// maxFields is what a mask of set fields has room for.
const maxFields = 64

type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindStruct
	// kindOwned is a pointer in the row itself. What it points to is part of that row alone.
	kindOwned
	// The rest are stored as items.
	kindString
	kindSecret
	kindPointer
	kindList
	kindMap
)

// plan is what reflection says about a type, looked up once for a stream. It also holds an
// encoder's or a decoder's memory of that type's values, of type M.
type plan[M any] struct {
	kind      kind
	typ       reflect.Type
	fields    []field[M]
	key, elem *plan[M]
	memory    M
}

type field[M any] struct {
	name  string
	index int
	// omitEmpty makes an empty list or map count as unset.
	omitEmpty bool
	plan      *plan[M]
}

// planRow plans a struct whose pointers aren't shared with other rows.
func planRow[M any](row reflect.Type) (*plan[M], error) {
	root, err := planner[M]{}.plan(row)
	if err != nil {
		return nil, err
	}
	for i, f := range root.fields {
		if f.plan.kind == kindPointer && f.plan.elem.kind == kindStruct {
			root.fields[i].plan = &plan[M]{kind: kindOwned, typ: f.plan.typ, elem: f.plan.elem}
		}
	}
	return root, nil
}

// planner has nil for a type that it is still planning.
type planner[M any] map[reflect.Type]*plan[M]

func (known planner[M]) plan(t reflect.Type) (p *plan[M], err error) {
	if p, begun := known[t]; p != nil {
		return p, nil
	} else if begun {
		// Nothing else limits how deep a stream can nest its values.
		return nil, fmt.Errorf("the type %s contains itself", t)
	}
	known[t], p = nil, &plan[M]{typ: t}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[structs.Secret]():
		p.kind = kindSecret
	case t.Kind() == reflect.Bool:
		p.kind = kindBool
	case zero.CanInt():
		p.kind = kindInt
	case zero.CanUint():
		p.kind = kindUint
	case t.Kind() == reflect.String:
		p.kind = kindString
	case t.Kind() == reflect.Struct:
		p.kind = kindStruct
		p.fields, err = known.fields(t)
	case t.Kind() == reflect.Pointer:
		p.kind = kindPointer
		p.elem, err = known.plan(t.Elem())
	case t.Kind() == reflect.Slice:
		p.kind = kindList
		p.elem, err = known.plan(t.Elem())
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		p.kind = kindMap
		if p.key, err = known.plan(t.Key()); err == nil {
			p.elem, err = known.plan(t.Elem())
		}
	default:
		err = fmt.Errorf("the type %s can't be stored", t)
	}
	known[t] = p
	return p, err
}

// fields returns a struct's fields by name, so that their order in the code means nothing.
func (known planner[M]) fields(t reflect.Type) ([]field[M], error) {
	if t.NumField() > maxFields {
		return nil, fmt.Errorf("the type %s has more than %d fields", t, maxFields)
	}
	fields := make([]field[M], t.NumField())
	for i := range fields {
		f := t.Field(i)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" || !f.IsExported() {
			return nil, fmt.Errorf("the field %s.%s must be exported, and have a name in a json tag", t, f.Name)
		}
		p, err := known.plan(f.Type)
		if err != nil {
			return nil, err
		}
		fields[i] = field[M]{name, i, strings.Contains(options, "omitempty"), p}
	}
	slices.SortFunc(fields, func(a, b field[M]) int { return strings.Compare(a.name, b.name) })
	return fields, nil
}
