package syntax

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	// evalBudget is the work that one file's expressions may take. A few lines of
	// HCL can double a string sixty times, so the size of the file is no bound.
	// A unit is one value that an expression gives, or bytesPerUnit of its text.
	evalBudget   = 500_000
	bytesPerUnit = 16

	overBudget = "its evaluation passes the limit on steps and size"
)

// charge reports whether the budget still holds. Once spent, it stays spent.
func (e *evaluator) charge(units int) bool {
	if e.budget >= 0 {
		e.budget -= units
	}
	return e.budget >= 0
}

// chargeValue charges for a value by its size with all sharing expanded. A value
// that will be converted to another type also pays for each pair of its elements,
// since cty compares them all to find their common type.
func (e *evaluator) chargeValue(value cty.Value, converted bool) bool {
	return e.chargeAtDepth(value, converted, 0)
}

func (e *evaluator) chargeAtDepth(value cty.Value, converted bool, depth int) bool {
	switch {
	case depth > maxDepth:
		return e.charge(evalBudget + 1)
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		e.charge(len(value.AsString()) / bytesPerUnit)
	case value.Type() == cty.Number:
		// Printing a number takes time in the square of its exponent.
		words := value.AsBigFloat().MantExp(nil) / 64
		words = min(max(words, -words), evalBudget/100)
		e.charge(words * words)
	case value.CanIterateElements():
		if n := min(value.LengthInt(), 30_000); converted {
			e.charge(n * n / 128)
		}
		for key, element := range value.Elements() {
			if key.Type() == cty.String && key.IsKnown() && !key.IsNull() {
				e.charge(len(key.AsString()) / bytesPerUnit)
			}
			if !e.chargeAtDepth(element, converted, depth+1) {
				return false
			}
		}
	}
	return e.charge(1)
}

// isHugeNumeral reports whether a string would be costly as a number.
func isHugeNumeral(value cty.Value) bool {
	if value.Type() != cty.String || !value.IsKnown() || value.IsNull() {
		return false
	}
	text := value.AsString()
	return hugeExponent.MatchString(text) || len(text) > maxNumberBytes && strings.Trim(text[:maxNumberBytes], "+-._0123456789") == ""
}

// resultUse is what the enclosing expression does with a result, which decides its cost.
type resultUse int

const (
	useValue resultUse = iota
	// useConverted is an argument or a branch, whose elements' types are unified.
	useConverted
	// useOperand may be converted to a number.
	useOperand
	// useInterpolated stands in a string, where a name that we don't know stays text.
	useInterpolated
)

// budgetedExpr wraps an expression so that it pays for its result, and looks up
// variables and locals only when it needs them. HCL has no limit or hook for either.
type budgetedExpr struct {
	hclsyntax.Expression
	evaluator *evaluator
	whole     *expression
	use       resultUse
}

// addBudget wraps every part of x in a budgetedExpr, in place. Each intermediate
// result is then paid for before anything larger is built from it.
func (e *evaluator) addBudget(x *expression) hclsyntax.Expression {
	wrap := func(r resultUse, parts ...*hclsyntax.Expression) {
		for _, part := range parts {
			if *part != nil {
				*part = &budgetedExpr{*part, e, x, r}
			}
		}
	}
	wrapAll := func(r resultUse, parts []hclsyntax.Expression) {
		for i := range parts {
			wrap(r, &parts[i])
		}
	}
	for _, n := range syntaxNodes(x.syntax) {
		switch n := n.(type) {
		case *hclsyntax.TemplateExpr:
			wrapAll(useInterpolated, n.Parts)
		case *hclsyntax.TemplateWrapExpr:
			wrap(useInterpolated, &n.Wrapped)
		case *hclsyntax.TemplateJoinExpr:
			wrap(useValue, &n.Tuple)
		case *hclsyntax.FunctionCallExpr:
			wrapAll(useConverted, n.Args)
		case *hclsyntax.ConditionalExpr:
			wrap(useConverted, &n.Condition, &n.TrueResult, &n.FalseResult)
		case *hclsyntax.BinaryOpExpr:
			if n.Op == hclsyntax.OpEqual || n.Op == hclsyntax.OpNotEqual {
				wrap(useValue, &n.LHS, &n.RHS)
			} else {
				wrap(useOperand, &n.LHS, &n.RHS)
			}
		case *hclsyntax.UnaryOpExpr:
			wrap(useOperand, &n.Val)
		case *hclsyntax.ForExpr:
			wrap(useValue, &n.CollExpr, &n.KeyExpr, &n.ValExpr, &n.CondExpr)
		case *hclsyntax.TupleConsExpr:
			wrapAll(useValue, n.Exprs)
		case *hclsyntax.ObjectConsExpr:
			for i := range n.Items {
				wrap(useValue, &n.Items[i].KeyExpr, &n.Items[i].ValueExpr)
			}
		case *hclsyntax.IndexExpr:
			wrap(useValue, &n.Collection, &n.Key)
		case *hclsyntax.RelativeTraversalExpr:
			wrap(useValue, &n.Source)
		case *hclsyntax.SplatExpr:
			wrap(useValue, &n.Source, &n.Each)
		case *hclsyntax.ParenthesesExpr:
			wrap(useValue, &n.Expression)
		}
	}
	return &budgetedExpr{x.syntax, e, x, useValue}
}

// Value implements [hcl.Expression].
func (s *budgetedExpr) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	e := s.evaluator
	if e.budget >= 0 {
		value, diagnostics := s.evaluate(context)
		if s.use == useOperand && isHugeNumeral(value) {
			e.charge(evalBudget + 1)
		}
		if e.chargeValue(value, s.use == useConverted) {
			// A loop would otherwise gather a diagnostic from each turn.
			return value, diagnostics[:min(len(diagnostics), 1)]
		}
	}
	return cty.DynamicVal, (&evalProblem{text: overBudget}).diagnostics()
}

// evaluate resolves var.x and local.x itself, and leaves the rest to HCL. Any other
// name in a string, such as ${NOMAD_ALLOC_ID}, is filled in at run time and stays text.
func (s *budgetedExpr) evaluate(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	reference, ok := s.Expression.(*hclsyntax.ScopeTraversalExpr)
	if !ok || inScope(reference.Traversal.RootName(), context) {
		return s.Expression.Value(context)
	}
	path, line := reference.Traversal, max(s.Range().Start.Line, s.whole.line)
	root := path.RootName()
	if name, ok := secondName(path); ok {
		value, known, problem := s.evaluator.lookUp(root, name, line)
		if problem != nil {
			return cty.DynamicVal, problem.diagnostics()
		}
		if known {
			return path[2:].TraverseRel(value)
		}
	}
	written := string(s.Range().SliceBytes(s.whole.source))
	if s.use != useInterpolated {
		text := fmt.Sprintf("%s is not declared; a string needs double quotes", Quote(written))
		return cty.DynamicVal, (&evalProblem{line: line, text: text, quotesSource: true}).diagnostics()
	}
	return cty.StringVal("${" + written + "}"), nil
}

// secondName returns x of var.x or var["x"].
func secondName(path hcl.Traversal) (string, bool) {
	if len(path) > 1 {
		switch second := path[1].(type) {
		case hcl.TraverseAttr:
			return second.Name, true
		case hcl.TraverseIndex:
			if second.Key.Type() == cty.String && !second.Key.IsNull() {
				return second.Key.AsString(), true
			}
		}
	}
	return "", false
}

// syntaxNodes lists an expression and all its parts.
func syntaxNodes(x hclsyntax.Expression) (nodes []hclsyntax.Node) {
	_ = hclsyntax.VisitAll(x, func(n hclsyntax.Node) hcl.Diagnostics {
		nodes = append(nodes, n)
		return nil
	})
	return nodes
}
