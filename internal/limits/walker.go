package limits

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/volclaim/volclaim/structs"
)

// walker visits every exported field of a value. It goes by reflection so that no
// field can be overlooked, and stops at the first excess, so that its own work is
// bounded too. It looks a field's name up only for a map or an excess.
type walker struct {
	size int
	// onlyTotal waives every limit but CommandBytes.
	onlyTotal bool
}

// excess is a broken limit. Its subject and path are filled in on the way out.
type excess struct{ subject, path, problem string }

func exceeds(count int, unit string, limit int) *excess {
	return &excess{problem: fmt.Sprintf("has %d %s, and the limit is %d", count, unit, limit)}
}

func (w *walker) check(part any) error {
	e := w.value(reflect.ValueOf(part))
	if e == nil {
		return nil
	}
	field := "it"
	if e.path != "" {
		field = "the field " + strings.TrimPrefix(e.path, ".")
	}
	return structs.Errorf(structs.ErrInvalid, "%s%s %s", e.subject, field, e.problem)
}

func (w *walker) value(v reflect.Value) *excess {
	switch v.Kind() {
	case reflect.String:
		return w.text(v.Len(), nameBytes)
	case reflect.Pointer:
		return w.value(v.Elem())
	case reflect.Struct:
		return w.fields(v)
	case reflect.Slice, reflect.Map:
		if v.Len() > 0 {
			return w.collection(v, boundOf(v))
		}
	}
	return nil
}

func (w *walker) text(bytes, limit int) *excess {
	if bytes > limit && !w.onlyTotal {
		return exceeds(bytes, "bytes", limit)
	}
	return w.add(bytes)
}

func (w *walker) add(bytes int) *excess {
	if w.size += bytes; w.size > CommandBytes {
		return &excess{problem: fmt.Sprintf("takes the command past the limit of %d bytes; split it", CommandBytes)}
	}
	return nil
}

func (w *walker) fields(v reflect.Value) *excess {
	for i := range v.NumField() {
		var e *excess
		switch f := v.Field(i); {
		case !f.CanInterface():
		case f.Kind() == reflect.String && f.Len() > nameBytes && v.Type().Field(i).Name == "Message":
			e = w.text(f.Len(), messageBytes)
		case f.Kind() == reflect.Map && f.Len() > 0 && isNeverNeeded(v, i):
			e = w.collection(f, bound{anyMap.items, CommandBytes})
		default:
			e = w.value(f)
		}
		if e != nil {
			return e.within(v, i)
		}
	}
	return nil
}

// isNeverNeeded reports whether a field holds the parameters of a volume that exists.
// Only its validation takes them, and does without them if they are too large.
func isNeverNeeded(v reflect.Value, field int) bool {
	return v.Type() == reflect.TypeFor[structs.VolumeSpec]() && v.Type().Field(field).Name == "Parameters" &&
		v.FieldByName("ExternalID").Len() > 0
}

// within adds a field to the path, up to the outermost value that has a name.
func (e *excess) within(v reflect.Value, field int) *excess {
	if e.subject != "" && v.Type() != reflect.TypeFor[structs.Request]() && v.Type() != reflect.TypeFor[structs.NodeReport]() {
		return e
	}
	if e.subject == "" {
		name, _, _ := strings.Cut(v.Type().Field(field).Tag.Get("json"), ",")
		e.path = "." + cmp.Or(name, v.Type().Field(field).Name) + e.path
	}
	noun, id := "", ""
	switch named := v.Interface().(type) {
	case structs.VolumeSpec:
		noun, id = "volume", string(named.ID)
	case structs.Class:
		noun, id = "class", string(named.ID)
	case structs.Request:
		noun, id = "allocation", string(named.Owner.ID)
	case structs.NodeReport:
		noun, id = "node", string(named.ID)
	case structs.PluginReport:
		noun, id = "plugin", string(named.ID)
	}
	if id != "" {
		e.subject = fmt.Sprintf("%s %.128q: %s", noun, id, e.subject)
	}
	return e
}

func boundOf(v reflect.Value) bound {
	if b, listed := bounds[v.Type()]; listed {
		return b
	} else if v.Kind() == reflect.Map {
		return anyMap
	}
	return anyList
}

func (w *walker) collection(v reflect.Value, b bound) *excess {
	if v.Len() > b.items && !w.onlyTotal {
		return exceeds(v.Len(), "items", b.items)
	}
	before := w.size
	e := w.add(v.Len())
	if e == nil && v.Kind() == reflect.Map {
		e = w.entries(v)
	} else if e == nil {
		e = w.elements(v)
	}
	if e == nil && w.size-before > b.bytes && !w.onlyTotal {
		return exceeds(w.size-before, "bytes", b.bytes)
	}
	return e
}

func (w *walker) elements(v reflect.Value) *excess {
	for i := range v.Len() {
		var e *excess
		if element := v.Index(i); element.Type() == reflect.TypeFor[structs.Secret]() {
			e = w.sent(element.Addr().Interface().(*structs.Secret).Reveal())
		} else {
			e = w.value(element)
		}
		if e != nil && e.subject == "" {
			e.path = fmt.Sprintf("[%d]%s", i, e.path)
		}
		if e != nil {
			return e
		}
	}
	return nil
}

func (w *walker) entries(v reflect.Value) *excess {
	plain := func(text string) string { return text }
	switch m := v.Interface().(type) {
	case map[string]string:
		return sentEntries(w, m, plain)
	case structs.Topology:
		return sentEntries(w, m, plain)
	case map[string]structs.Secret:
		return sentEntries(w, m, structs.Secret.Reveal)
	}
	for key, value := range v.Seq2() {
		if e := cmp.Or(w.value(key), w.value(value)); e != nil {
			return e
		}
	}
	return nil
}

func sentEntries[V any](w *walker, m map[string]V, textOf func(V) string) *excess {
	for key, value := range m {
		if e := cmp.Or(w.sent(key), w.sent(textOf(value))); e != nil {
			e.path = fmt.Sprintf("[%.64q]", key)
			return e
		}
	}
	return nil
}

// sent counts text that goes to a plugin. Protobuf carries no other than UTF-8.
func (w *walker) sent(text string) *excess {
	if e := w.add(len(text)); e != nil || w.onlyTotal || utf8.ValidString(text) {
		return e
	}
	return &excess{problem: "is not UTF-8 text, so no plugin can be sent it; encode binary data, for instance in base64"}
}
