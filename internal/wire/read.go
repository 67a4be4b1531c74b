package wire

import (
	"math"
	"reflect"

	"github.com/volclaim/volclaim/structs"
)

// decodeByPlan fills the zero value that target points to, if data is as a [writer] would have it.
// Otherwise it changes nothing, and the library decides what the data means, or what is wrong with it.
// The data must have passed [scan].
func decodeByPlan(data []byte, target any) bool {
	v := reflect.ValueOf(target)
	if v.Kind() != reflect.Pointer || v.IsNil() || !v.Elem().IsZero() {
		return false
	}
	r := reader{data}
	if r.value(planOf(v.Type().Elem()), v.Elem()) {
		return true
	}
	v.Elem().SetZero()
	return false
}

// reader's methods report whether they could read a value. Since the data was scanned, no length reaches past its end.
type reader struct{ rest []byte }

// firstItems limits what is allocated for a list or map before its items have proved to be of the right type.
const firstItems = 256

func (r *reader) take(n int) (taken []byte) {
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

func (r *reader) bigEndian(bytes int) (n uint64) {
	for _, b := range r.take(bytes) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *reader) length(forms *lengthForms) (int, bool) {
	first := r.take(1)[0]
	if first-forms.short < forms.shortLimit {
		return int(first - forms.short), true
	}
	for i, form := range forms.wide {
		if first == form && form != 0 {
			return int(r.bigEndian(1 << i)), true
		}
	}
	return 0, false
}

func (r *reader) text(forms *lengthForms) ([]byte, bool) {
	n, ok := r.length(forms)
	return r.take(n), ok
}

func (r *reader) unsigned() (uint64, bool) {
	switch first := r.take(1)[0]; {
	case first <= math.MaxInt8:
		return uint64(first), true
	case first-uint8Byte < 4:
		return r.bigEndian(1 << (first - uint8Byte)), true
	}
	return 0, false
}

func (r *reader) signed() (int64, bool) {
	switch first := r.rest[0]; {
	case int8(first) >= -32:
		return int64(int8(r.take(1)[0])), true
	case first-int8Byte < 4:
		bytes := 1 << (r.take(1)[0] - int8Byte)
		unused := 64 - 8*bytes
		return int64(r.bigEndian(bytes)<<unused) >> unused, true
	}
	n, ok := r.unsigned()
	return int64(n), ok && n <= math.MaxInt64
}

// value fills v, which is zero.
func (r *reader) value(p *plan, v reflect.Value) bool {
	if r.rest[0] == nilByte && p.kind != kindOther {
		r.take(1)
		return true
	}
	switch p.kind {
	case kindBool:
		first := r.take(1)[0]
		v.SetBool(first == trueByte)
		return first == trueByte || first == falseByte
	case kindInt:
		n, ok := r.signed()
		v.SetInt(n)
		return ok && !v.OverflowInt(n)
	case kindUint:
		n, ok := r.unsigned()
		v.SetUint(n)
		return ok && !v.OverflowUint(n)
	case kindString:
		text, ok := r.text(stringForms)
		v.SetString(string(text))
		return ok
	case kindSecret:
		text, ok := r.text(bytesForms)
		v.Set(reflect.ValueOf(structs.NewSecret(string(text))))
		return ok
	case kindStruct:
		return r.structure(p, v)
	case kindPointer:
		v.Set(reflect.New(p.elem.typ))
		return r.value(p.elem, v.Elem())
	case kindList:
		return r.list(p, v)
	case kindMap:
		return r.entries(p, v)
	}
	return false
}

// structure takes fields only in order, so that none comes twice.
func (r *reader) structure(p *plan, v reflect.Value) bool {
	n, ok := r.length(mapForms)
	for fields := p.fields; n > 0 && ok; n-- {
		name, isText := r.text(stringForms)
		for len(fields) > 0 && fields[0].name != string(name) {
			fields = fields[1:]
		}
		if !isText || len(fields) == 0 {
			return false
		}
		ok, fields = r.value(fields[0].plan, v.Field(fields[0].index)), fields[1:]
	}
	return ok
}

func (r *reader) list(p *plan, v reflect.Value) bool {
	n, ok := r.length(arrayForms)
	v.Set(reflect.MakeSlice(p.typ, min(n, firstItems), min(n, firstItems)))
	for i := 0; i < n && ok; i++ {
		if i == v.Len() {
			longer := reflect.MakeSlice(p.typ, min(n, 4*i), min(n, 4*i))
			reflect.Copy(longer, v)
			v.Set(longer)
		}
		ok = r.value(p.elem, v.Index(i))
	}
	return ok
}

func (r *reader) entries(p *plan, v reflect.Value) bool {
	n, ok := r.length(mapForms)
	if n > 1 && p.elem.kind == kindStruct {
		return false // One struct may take fields from another; see [writer.entries].
	}
	v.Set(reflect.MakeMapWithSize(p.typ, min(n, firstItems)))
	key, value := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for i := 0; i < n && ok; i++ {
		name, isText := r.text(stringForms)
		key.SetString(string(name))
		value.SetZero()
		ok = isText && r.value(p.elem, value)
		v.SetMapIndex(key, value)
	}
	return ok && v.Len() == n
}
