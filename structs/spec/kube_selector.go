package spec

import (
	"cmp"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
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

// readSelector returns the rules that a PersistentVolume's labels must all keep.
func readSelector(v syntax.Value) []structs.LabelRule {
	v.Check(syntax.Keys{Read: "matchLabels matchExpressions"})
	var rules []structs.LabelRule
	labels := v.StringMap("matchLabels")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		rules = append(rules, structs.LabelRule{Key: key, Values: []string{labels[key]}})
	}
	for _, expression := range v.Get("matchExpressions").Items() {
		switch r := readRequirement(expression); {
		case r.operator == operatorExists || r.operator == operatorDoesNotExist:
			rules = append(rules, structs.LabelRule{Key: r.key, Not: r.operator == operatorDoesNotExist})
		case len(r.values) > 0: // NotIn rules nothing out without values.
			rules = append(rules, structs.LabelRule{Key: r.key, Values: r.values, Not: r.operator == operatorNotIn})
		}
	}
	return rules
}
