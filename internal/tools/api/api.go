// Package api lists what a Go package exports, one feature a line, so that a
// test can compare a build with what earlier releases promised.
package api

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// Features returns a sorted line for each thing in pkg that a program can rely on.
// A compatible change only adds lines.
func Features(pkg *types.Package) []string {
	l := lister{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			l.object(object)
		}
	}
	slices.Sort(l.lines)
	return l.lines
}

type lister struct {
	pkg   *types.Package
	lines []string
}

// add leaves out what takes a private.Access, since no host can call it.
func (l *lister) add(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !strings.Contains(line, "(private.Access") {
		l.lines = append(l.lines, l.pkg.Name()+": "+line)
	}
}

func (l *lister) object(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", o.Name(), l.spell(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", o.Name(), l.spell(o.Type()))
	case *types.Func:
		l.add("func %s%s", o.Name(), l.signature(o.Signature()))
	case *types.TypeName:
		l.namedType(o)
	}
}

func (l *lister) namedType(t *types.TypeName) {
	name := t.Name()
	switch u := t.Type().Underlying().(type) {
	case *types.Interface:
		// All methods share a line, since one more breaks every implementation.
		var methods []string
		for m := range u.Methods() {
			if m.Exported() {
				methods = append(methods, m.Name()+l.signature(m.Signature()))
			}
		}
		l.add("type %s interface { %s }", name, strings.Join(methods, "; "))
		return
	case *types.Struct:
		l.add("type %s struct", name)
		// A field that can't be compared, even an unexported one, breaks each use of == and as a map's key.
		if types.Comparable(u) && slices.ContainsFunc(slices.Collect(u.Fields()), (*types.Var).Exported) {
			l.add("comparable %s", name)
		}
		for i := range u.NumFields() {
			if f := u.Field(i); f.Exported() {
				l.add("field %s.%s %s", name, f.Name(), strings.TrimSpace(l.spell(f.Type())+" "+u.Tag(i)))
			}
		}
	default:
		l.add("type %s %s", name, l.spell(u))
	}
	onValue := types.NewMethodSet(t.Type())
	for selection := range types.NewMethodSet(types.NewPointer(t.Type())).Methods() {
		m, receiver := selection.Obj().(*types.Func), name
		if onValue.Lookup(m.Pkg(), m.Name()) == nil {
			receiver = "*" + name
		}
		if m.Exported() {
			l.add("method (%s) %s%s", receiver, m.Name(), l.signature(m.Signature()))
		}
	}
}

// signature leaves out the names of parameters, which may change.
func (l *lister) signature(s *types.Signature) string {
	list := func(tuple *types.Tuple) (spelled []string) {
		for v := range tuple.Variables() {
			spelled = append(spelled, l.spell(v.Type()))
		}
		return spelled
	}
	params, results := list(s.Params()), strings.Join(list(s.Results()), ", ")
	if s.Variadic() {
		params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
	}
	if s.Results().Len() > 1 {
		results = "(" + results + ")"
	}
	return strings.TrimSpace("(" + strings.Join(params, ", ") + ") " + results)
}

func (l *lister) spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		return "func" + l.signature(s)
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == l.pkg {
			return ""
		}
		return p.Name()
	})
}
