package syntax

import "github.com/hashicorp/hcl/v2/hclsyntax"

type kind uint8

const (
	kindNull kind = iota
	kindString
	kindNumber
	kindBool
	kindList
	kindMap
	// kindExpression becomes one of the others when it is evaluated.
	kindExpression
)

func (k kind) String() string {
	return [...]string{"null", "a string", "a number", "a boolean", "a list", "a map or block", "an expression"}[k]
}

// node is a value in any of the languages. As in HCL's own JSON form, the block
// `a "b" { … }` is the map {a: {b: {…}}}.
type node struct {
	kind kind
	// label marks the map that stands for a block's label.
	label bool
	// evaluated marks a result of evaluation, whose text is never evaluated again.
	evaluated bool
	// plain marks a YAML scalar without quotes.
	plain bool
	line  int
	// text is a scalar as it was written, so that 1.10 and 0770 stay as they are.
	text string
	// fields holds a map's entries, repeated keys included, or a list's items.
	fields     []field
	expression *expression
}

// field is an entry of a map, or with no key, an item of a list.
type field struct {
	key  string
	line int
	// block marks an HCL block, which unlike any other key may be repeated.
	block bool
	value *node
}

// expression is HCL 2 that has been parsed and is evaluated on demand.
type expression struct {
	syntax hclsyntax.Expression
	source []byte
	// line is set if source is the text of a string, and not the file.
	line int
	// budgeted is syntax after [evaluator.addBudget], which runs at the first evaluation.
	budgeted hclsyntax.Expression
}

func (n *node) add(item *node) { n.fields = append(n.fields, field{line: item.line, value: item}) }

// blockField nests body in one map for each label.
func blockField(name string, labels []string, line int, body *node) field {
	for i := len(labels) - 1; i >= 0; i-- {
		body = &node{kind: kindMap, label: true, line: line, fields: []field{{key: labels[i], line: line, value: body}}}
	}
	return field{key: name, line: line, block: true, value: body}
}
