package spec

import (
	"cmp"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

type operator string

const (
	operatorIn           operator = "In"
	operatorNotIn        operator = "NotIn"
	operatorExists       operator = "Exists"
	operatorDoesNotExist operator = "DoesNotExist"
)

// requirement is a rule on one label.
type requirement struct {
	key      string
	operator operator
	values   []string
}

func readRequirement(v syntax.Value, more ...operator) requirement {
	v.Check(syntax.Keys{Read: "key operator values"})
	operators := append([]operator{operatorIn, operatorNotIn, operatorExists, operatorDoesNotExist}, more...)
	r := requirement{v.Get("key").Text(), cmp.Or(syntax.Word(v.Get("operator"), operators...), operatorIn), v.Get("values").Texts()}
	if r.key == "" || r.operator == operatorIn && len(r.values) == 0 {
		v.Failf("the rule needs a key and values")
	}
	return r
}

// selector picks the objects whose labels satisfy all its rules.
type selector []requirement

func readSelector(v syntax.Value) selector {
	v.Check(syntax.Keys{Read: "matchLabels matchExpressions"})
	var s selector
	labels := v.StringMap("matchLabels")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		s = append(s, requirement{key, operatorIn, []string{labels[key]}})
	}
	for _, expression := range v.Get("matchExpressions").Items() {
		s = append(s, readRequirement(expression))
	}
	return s
}

func (s selector) matches(labels map[string]string) bool {
	for _, r := range s {
		value, found := labels[r.key]
		if r.operator == operatorIn || r.operator == operatorNotIn {
			found = found && slices.Contains(r.values, value)
		}
		if found != (r.operator == operatorIn || r.operator == operatorExists) {
			return false
		}
	}
	return true
}

// cost is the most comparisons that one match takes.
func (s selector) cost() int {
	n := 1
	for _, r := range s {
		n += 1 + len(r.values)
	}
	return n
}
