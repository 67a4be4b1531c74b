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

// symbol is a variable or a local. It is evaluated when it is first needed.
type symbol struct {
	line     int
	variable bool
	// definition is a local's value or a variable's default, and nil if there is none.
	definition, constraint *node

	// evaluating detects a cycle, and done says that value and problem are cached.
	evaluating, done bool
	value            cty.Value
	problem          *evalProblem
}

// DeclareVariables makes the variables and locals of a job file known to its
// expressions, and turns its dynamic blocks on. It returns the variables' names.
func (v Value) DeclareVariables() (variables []string) {
	e := v.file.eval
	e.isJob, e.symbols = true, map[string]*symbol{}
	seen := Names{}
	bind := func(at Value, s *symbol) {
		name := "local." + at.name
		if s.variable {
			name, variables = "var."+at.name, append(variables, at.name)
		}
		seen.Add(at, "", name)
		s.line, e.symbols[name] = at.line, s
	}
	for _, body := range v.Labelled("variable") {
		bind(body, &symbol{variable: true, definition: body.Get("default").node, constraint: body.Get("type").node})
	}
	for _, kind := range []string{"variables", "locals"} {
		for _, block := range v.Blocks(kind) {
			for _, entry := range block.Entries() {
				bind(entry, &symbol{variable: kind == "variables", definition: entry.node})
			}
		}
	}
	return variables
}

// lookUp returns the value of root.name, and whether there is such a name.
func (e *evaluator) lookUp(root, name string, line int) (cty.Value, bool, *evalProblem) {
	s := e.symbols[root+"."+name]
	switch {
	case s == nil:
		return cty.NilVal, false, nil
	case s.evaluating:
		return cty.NilVal, true, &evalProblem{line: line, text: fmt.Sprintf("%s.%s depends on itself", root, Clip(name))}
	case e.depth >= maxDepth:
		return cty.NilVal, true, &evalProblem{line: line, text: tooDeep(line).Text}
	case !s.done:
		s.evaluating = true
		e.depth++
		if s.variable {
			s.value, s.problem = e.variable(name, s, line)
		} else {
			s.value, s.problem = e.value(s.definition, nil)
		}
		e.depth--
		s.evaluating, s.done = false, true
	}
	return s.value, true, s.problem
}

func (e *evaluator) variable(name string, s *symbol, usedAt int) (cty.Value, *evalProblem) {
	want, defaults := s.declaredType()
	text, given := e.vars[name]
	var value cty.Value
	var problem *evalProblem
	switch {
	case given:
		value, want = e.givenValue(text, want, s)
	case s.definition == nil:
		return cty.NilVal, &evalProblem{line: usedAt,
			text: fmt.Sprintf("the variable %s has no default; give it a value with --var %s=VALUE", Quote(name), Clip(name))}
	default:
		if value, problem = e.value(s.definition, nil); problem != nil {
			return cty.NilVal, problem
		}
	}
	if !e.chargeValue(value, want != cty.DynamicPseudoType) || isHugeNumeral(value) && want == cty.Number {
		return cty.NilVal, &evalProblem{line: s.line, text: overBudget}
	}
	if defaults != nil {
		value = defaults.Apply(value)
	}
	value, err := convert.Convert(value, want)
	if err != nil {
		return cty.NilVal, &evalProblem{line: s.line,
			text: fmt.Sprintf("the value of the variable %s is not a %s", Quote(name), want.FriendlyName())}
	}
	return value, nil
}

// declaredType returns the type that a variable states, or any type if that can't be read.
func (s *symbol) declaredType() (cty.Type, *typeexpr.Defaults) {
	if s.constraint == nil {
		return cty.DynamicPseudoType, nil
	}
	x := s.constraint.expression
	if s.constraint.kind == kindString {
		x = parseExpression(s.constraint.text, s.line)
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
func (e *evaluator) givenValue(text string, want cty.Type, s *symbol) (cty.Value, cty.Type) {
	structured := want != cty.DynamicPseudoType && !want.IsPrimitiveType()
	if want == cty.DynamicPseudoType && s.definition != nil {
		if fallback, problem := e.value(s.definition, nil); problem == nil && !fallback.IsNull() {
			if structured = !fallback.Type().IsPrimitiveType(); !structured {
				want = fallback.Type()
			}
		}
	}
	if structured {
		if x := parseExpression(text, s.line); x != nil {
			if value, problem := e.evaluate(x, s.line, nil); problem == nil {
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
