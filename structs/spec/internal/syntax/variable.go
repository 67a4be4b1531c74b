package syntax

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// binding is a variable or a local. It is evaluated when it is first needed.
type binding struct {
	line     int
	variable bool
	// definition is a local's value or a variable's default, and nil if there is none.
	definition, constraint *node

	busy, done bool
	value      cty.Value
	problem    *evalProblem
}

// Declare makes the variables and locals of a job file known to its
// expressions, and turns its dynamic blocks on. It returns the variables' names.
func (v Value) Declare() (variables []string) {
	e := v.file.eval
	e.declared, e.names = true, map[string]*binding{}
	seen := Names{}
	bind := func(at Value, b *binding) {
		name := "local." + at.name
		if b.variable {
			name, variables = "var."+at.name, append(variables, at.name)
		}
		seen.Add(at, "", name)
		b.line, e.names[name] = at.line, b
	}
	for _, body := range v.Labelled("variable") {
		bind(body, &binding{variable: true, definition: body.Get("default").node, constraint: body.Get("type").node})
	}
	for _, kind := range []string{"variables", "locals"} {
		for _, block := range v.Blocks(kind) {
			for _, entry := range block.Entries() {
				bind(entry, &binding{variable: kind == "variables", definition: entry.node})
			}
		}
	}
	return variables
}

// lookUp returns the value of root.name, and whether there is such a name.
func (e *evaluator) lookUp(root, name string, line int) (cty.Value, bool, *evalProblem) {
	b := e.names[root+"."+name]
	switch {
	case b == nil:
		return cty.NilVal, false, nil
	case b.busy:
		return cty.NilVal, true, &evalProblem{line: line, text: fmt.Sprintf("%s.%s depends on itself", root, Clip(name))}
	case e.depth >= maxDepth:
		return cty.NilVal, true, &evalProblem{line: line, text: tooDeep(line).Text}
	case !b.done:
		b.busy = true
		e.depth++
		if b.variable {
			b.value, b.problem = e.variable(name, b, line)
		} else {
			b.value, b.problem = e.value(b.definition, nil)
		}
		e.depth--
		b.busy, b.done = false, true
	}
	return b.value, true, b.problem
}

func (e *evaluator) variable(name string, b *binding, usedAt int) (cty.Value, *evalProblem) {
	want, defaults := b.declaredType()
	text, given := e.given[name]
	var value cty.Value
	var problem *evalProblem
	switch {
	case given:
		value, want = e.givenValue(text, want, b)
	case b.definition == nil:
		return cty.NilVal, &evalProblem{line: usedAt,
			text: fmt.Sprintf("the variable %s has no default; give it a value with --var %s=VALUE", Quote(name), Clip(name))}
	default:
		if value, problem = e.value(b.definition, nil); problem != nil {
			return cty.NilVal, problem
		}
	}
	if !e.afford(value, want != cty.DynamicPseudoType) || isHugeNumeral(value) && want == cty.Number {
		return cty.NilVal, &evalProblem{line: b.line, text: overBudget}
	}
	if defaults != nil {
		value = defaults.Apply(value)
	}
	value, err := convert.Convert(value, want)
	if err != nil {
		return cty.NilVal, &evalProblem{line: b.line,
			text: fmt.Sprintf("the value of the variable %s is not a %s", Quote(name), want.FriendlyName())}
	}
	return value, nil
}

func (b *binding) declaredType() (cty.Type, *typeexpr.Defaults) {
	if b.constraint == nil {
		return cty.DynamicPseudoType, nil
	}
	x := b.constraint.expression
	if b.constraint.kind == kindString {
		x = parseExpression(b.constraint.text, b.line)
	}
	// The library evaluates the defaults inside a type with no budget, so they may hold no loop or arithmetic.
	if x == nil || slices.ContainsFunc(syntaxNodes(x.syntax), isLoopOrArithmetic) {
		return cty.DynamicPseudoType, nil
	}
	t, defaults, diagnostics := typeexpr.TypeConstraintWithDefaults(x.syntax)
	if diagnostics.HasErrors() {
		return cty.DynamicPseudoType, nil
	}
	return t, defaults
}

func isLoopOrArithmetic(n hclsyntax.Node) bool {
	_, loop := n.(*hclsyntax.ForExpr)
	_, arithmetic := n.(*hclsyntax.BinaryOpExpr)
	return loop || arithmetic
}

// givenValue reads the text of --var as the variable's type, which is that of
// its default if it declares none.
func (e *evaluator) givenValue(text string, want cty.Type, b *binding) (cty.Value, cty.Type) {
	structured := want != cty.DynamicPseudoType && !want.IsPrimitiveType()
	if want == cty.DynamicPseudoType && b.definition != nil {
		if fallback, problem := e.value(b.definition, nil); problem == nil && !fallback.IsNull() {
			if structured = !fallback.Type().IsPrimitiveType(); !structured {
				want = fallback.Type()
			}
		}
	}
	if structured {
		if x := parseExpression(text, b.line); x != nil {
			if value, problem := e.evaluate(x, b.line, nil); problem == nil {
				return value, want
			}
		}
	}
	return cty.StringVal(text), want
}

// inScope reports whether a for expression or a dynamic block defines the name.
func inScope(name string, context *hcl.EvalContext) bool {
	for ; context != nil; context = context.Parent() {
		if _, ok := context.Variables[name]; ok {
			return true
		}
	}
	return false
}
