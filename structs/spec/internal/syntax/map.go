package syntax

import (
	"slices"
	"strings"
)

func (v Value) fields() []field {
	n := v.resolved()
	switch {
	case n.kind == kindMap:
		v.charge(len(n.fields))
		return n.fields
	case n.kind != kindNull:
		v.wrongType(n, "a map or block")
	}
	return nil
}

func (v Value) matches(key string, names []string) bool {
	if !v.anyCase {
		return slices.Contains(names, key)
	}
	camel := v.file.Language != HCL && key != "" && 'A' <= key[0] && key[0] <= 'Z'
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.EqualFold(key, name) || camel && strings.EqualFold(key, strings.ReplaceAll(name, "_", ""))
	})
}

// Names refuses a name that is given twice. It holds the line of each.
type Names map[string]int

// Add records the name of the value at. In a message, prefix stands before the name.
func (n Names) Add(at Value, prefix, name string) {
	if first, twice := n[name]; twice {
		at.givenTwice(prefix, name, first)
	}
	n[name] = at.line
}

func (v Value) givenTwice(prefix, name string, first int) {
	v.Failf("%s%s is given twice; the first is on line %d", prefix, Quote(name), first)
}

// Has reports whether the value is a map with any of the keys, or with a
// dynamic block for one. It evaluates nothing inside the map.
func (v Value) Has(names ...string) bool {
	return v.IsMap() && slices.ContainsFunc(v.fields(), func(f field) bool {
		return v.matches(f.key, names) || v.isDynamic(f, names)
	})
}

// First returns the first of the keys that is given, without evaluating it.
func (v Value) First(names ...string) (Value, bool) {
	for _, f := range v.fields() {
		found := v.child(f)
		if v.matches(f.key, names) && found.Given() || v.isDynamic(f, names) {
			return found, true
		}
	}
	return Value{}, false
}

func (v Value) isDynamic(f field, names []string) bool {
	return f.key == "dynamic" && len(f.value.fields) > 0 && v.matches(f.value.fields[0].key, names)
}

// Get returns the value of a key, which may have several names.
func (v Value) Get(names ...string) Value {
	found := v.child(field{key: names[0], line: v.line})
	for _, f := range v.fields() {
		if !v.matches(f.key, names) {
			continue
		}
		if found.node != nil {
			v.child(f).givenTwice("", f.key, found.line)
			break
		}
		found = v.child(f)
	}
	return found
}

// Entries returns the values of a map under their keys, which must differ.
func (v Value) Entries() []Value {
	fields := v.fields()
	entries, seen := make([]Value, len(fields)), make(Names, len(fields))
	for i, f := range fields {
		entries[i] = v.child(f)
		seen.Add(entries[i], "", f.key)
	}
	return entries
}

// occurrences returns each value of a key that may be repeated as an HCL block,
// written as a list, or made by a dynamic block.
func (v Value) occurrences(names []string) []Value {
	var found []Value
	var first *field
	for _, f := range v.fields() {
		switch {
		case f.key == "dynamic" && v.file.eval.isJob:
			for _, dynamic := range v.child(f).labels() {
				if v.matches(dynamic.name, names) {
					found = append(found, dynamic.expand()...)
				}
			}
		case !v.matches(f.key, names):
		case first != nil && (!first.block || !f.block):
			v.child(f).givenTwice("", f.key, first.line)
		default:
			first = &f
			found = append(found, v.child(f).OneOrMany()...)
		}
	}
	return found
}

// Blocks returns the bodies of the blocks of one type, in any of the ways in
// which HCL and JSON write them.
func (v Value) Blocks(names ...string) []Value {
	blocks := v.occurrences(names)
	for _, block := range blocks {
		if n := block.resolved(); n.label {
			block.Failf("a %s block takes no label", block.displayName())
		} else if n.kind != kindMap && n.kind != kindNull {
			block.wrongType(n, "a map or block")
		}
	}
	return blocks
}

// Block is like Blocks for a block that may be given once.
func (v Value) Block(names ...string) Value {
	blocks := v.Blocks(names...)
	if len(blocks) == 0 {
		return v.child(field{key: names[0], line: v.line})
	}
	if len(blocks) > 1 {
		blocks[1].givenTwice("", blocks[1].name, blocks[0].line)
	}
	return blocks[0]
}

// Labelled returns the bodies of blocks that have one label, named by that label.
func (v Value) Labelled(names ...string) []Value {
	var bodies []Value
	for _, block := range v.occurrences(names) {
		n := block.resolved()
		// HCL 1 may write the label as a block of its own, but then holds nothing else.
		nested := len(n.fields) > 0 && !slices.ContainsFunc(n.fields, func(f field) bool { return f.value.kind != kindMap || f.value.label })
		if v.file.Language == HCL && !n.label && !nested && !n.evaluated {
			block.Failf(`a %s block needs one label, as in %[1]s "name" { … }`, block.displayName())
		}
		for _, body := range block.labels() {
			if body.resolved().label {
				block.Failf("a %s block takes only one label", block.displayName())
			}
			bodies = append(bodies, body)
		}
	}
	return bodies
}

// labels returns the bodies under one level of labels, each named by its label.
func (v Value) labels() []Value {
	var bodies []Value
	for _, block := range v.OneOrMany() {
		for _, entry := range block.Entries() {
			bodies = append(bodies, entry.OneOrMany()...)
		}
	}
	return bodies
}

// StringMap joins the entries of the blocks or maps under a key. It leaves out
// those that are null, and returns nil if none is left.
func (v Value) StringMap(names ...string) map[string]string {
	var entries map[string]string
	seen := Names{}
	for _, block := range v.Blocks(names...) {
		for _, entry := range block.Entries() {
			seen.Add(entry, "", entry.name)
			if entry.node = entry.resolved(); entry.node.kind == kindNull {
				continue
			}
			if entries == nil {
				entries = map[string]string{}
			}
			entries[entry.name] = entry.Literal()
		}
	}
	return entries
}
