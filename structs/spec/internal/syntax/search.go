package syntax

import "slices"

// Try calls read, and forgets an error that it meets. It is for what only decides about
// a warning, which must not make a file unreadable. After an error, values read as null.
func (v Value) Try(read func()) {
	before := v.file.Err
	read()
	v.file.Err = before
}

// Find returns the first value at any depth that is under one of the keys, and is
// neither empty nor false. It evaluates nothing.
func (v Value) Find(keys ...string) (Value, bool) {
	if v.node == nil {
		return Value{}, false
	}
	for _, f := range v.node.fields {
		if n := f.value; slices.Contains(keys, f.key) && (len(n.fields) > 0 || n.kind != kindNull && n.text != "" && n.text != "false") {
			return v.child(f), true
		}
		if found, ok := v.child(f).Find(keys...); ok {
			return found, true
		}
	}
	return Value{}, false
}

// MostlyHas reports whether more than half of a map's keys are among the names.
func (v Value) MostlyHas(names ...string) bool {
	fields, known := v.fields(), 0
	for _, f := range fields {
		if v.matches(f.key, names) {
			known++
		}
	}
	return 2*known > len(fields)
}
