package syntax

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	// evalBudget is the work that one file's expressions may take. A unit is
	// one value that a step gives, or bytesPerUnit of its text.
	evalBudget   = 500_000
	bytesPerUnit = 16

	overBudget = "its evaluation passes the limit on steps and size"
)

func (e *evaluator) spend(units int) bool {
	if e.budget >= 0 {
		e.budget -= units
	}
	return e.budget >= 0
}

// afford charges for a value by its size with all sharing expanded. With pairs
// it adds the cost of comparing the elements, as a conversion of types does.
func (e *evaluator) afford(value cty.Value, pairs bool) bool {
	return e.charge(value, pairs, 0)
}

func (e *evaluator) charge(value cty.Value, pairs bool, depth int) bool {
	switch {
	case depth > maxDepth:
		return e.spend(evalBudget + 1)
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		e.spend(len(value.AsString()) / bytesPerUnit)
	case value.Type() == cty.Number:
		// Printing a number takes time in the square of its exponent.
		words := value.AsBigFloat().MantExp(nil) / 64
		words = min(max(words, -words), evalBudget/100)
		e.spend(words * words)
	case value.CanIterateElements():
		if n := min(value.LengthInt(), 30_000); pairs {
			e.spend(n * n / 128)
		}
		for key, element := range value.Elements() {
			if key.Type() == cty.String && key.IsKnown() && !key.IsNull() {
				e.spend(len(key.AsString()) / bytesPerUnit)
			}
			if !e.charge(element, pairs, depth+1) {
				return false
			}
		}
	}
	return e.spend(1)
}

// isHugeNumeral reports whether a string would be costly as a number.
func isHugeNumeral(value cty.Value) bool {
	if value.Type() != cty.String || !value.IsKnown() || value.IsNull() {
		return false
	}
	text := value.AsString()
	return hugeExponent.MatchString(text) || len(text) > maxNumberBytes && strings.Trim(text[:maxNumberBytes], "+-._0123456789") == ""
}

// role is what the expression around a step does with its result.
type role int

const (
	roleValue role = iota
	// roleConverted is an argument or a branch, whose elements' types are unified.
	roleConverted
	// roleOperand may be converted to a number.
	roleOperand
	// roleInterpolated stands in a string, where a name that we don't know stays text.
	roleInterpolated
)

// step is an expression that pays for its result, and that finds variables and
// locals only when it needs them. HCL has no limit or hook of its own for either.
type step struct {
	hclsyntax.Expression
	evaluator *evaluator
	whole     *expression
	role      role
}

// meter makes a step of every part of x.
func (e *evaluator) meter(x *expression) hclsyntax.Expression {
	wrap := func(r role, parts ...*hclsyntax.Expression) {
		for _, part := range parts {
			if *part != nil {
				*part = &step{*part, e, x, r}
			}
		}
	}
	wrapAll := func(r role, parts []hclsyntax.Expression) {
		for i := range parts {
			wrap(r, &parts[i])
		}
	}
	for _, n := range syntaxNodes(x.syntax) {
		switch n := n.(type) {
		case *hclsyntax.TemplateExpr:
			wrapAll(roleInterpolated, n.Parts)
		case *hclsyntax.TemplateWrapExpr:
			wrap(roleInterpolated, &n.Wrapped)
		case *hclsyntax.TemplateJoinExpr:
			wrap(roleValue, &n.Tuple)
		case *hclsyntax.FunctionCallExpr:
			wrapAll(roleConverted, n.Args)
		case *hclsyntax.ConditionalExpr:
			wrap(roleConverted, &n.Condition, &n.TrueResult, &n.FalseResult)
		case *hclsyntax.BinaryOpExpr:
			if n.Op == hclsyntax.OpEqual || n.Op == hclsyntax.OpNotEqual {
				wrap(roleValue, &n.LHS, &n.RHS)
			} else {
				wrap(roleOperand, &n.LHS, &n.RHS)
			}
		case *hclsyntax.UnaryOpExpr:
			wrap(roleOperand, &n.Val)
		case *hclsyntax.ForExpr:
			wrap(roleValue, &n.CollExpr, &n.KeyExpr, &n.ValExpr, &n.CondExpr)
		case *hclsyntax.TupleConsExpr:
			wrapAll(roleValue, n.Exprs)
		case *hclsyntax.ObjectConsExpr:
			for i := range n.Items {
				wrap(roleValue, &n.Items[i].KeyExpr, &n.Items[i].ValueExpr)
			}
		case *hclsyntax.IndexExpr:
			wrap(roleValue, &n.Collection, &n.Key)
		case *hclsyntax.RelativeTraversalExpr:
			wrap(roleValue, &n.Source)
		case *hclsyntax.SplatExpr:
			wrap(roleValue, &n.Source, &n.Each)
		case *hclsyntax.ParenthesesExpr:
			wrap(roleValue, &n.Expression)
		}
	}
	return &step{x.syntax, e, x, roleValue}
}

// Value implements [hcl.Expression].
func (s *step) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	e := s.evaluator
	if e.budget >= 0 {
		value, diagnostics := s.unmetered(context)
		if s.role == roleOperand && isHugeNumeral(value) {
			e.spend(evalBudget + 1)
		}
		if e.afford(value, s.role == roleConverted) {
			// A loop would otherwise gather a diagnostic from each turn.
			return value, diagnostics[:min(len(diagnostics), 1)]
		}
	}
	return cty.DynamicVal, (&evalProblem{text: overBudget}).diagnostics()
}

func (s *step) unmetered(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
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
	if s.role != roleInterpolated {
		text := fmt.Sprintf("%s is not declared; a string needs double quotes", Quote(written))
		return cty.DynamicVal, (&evalProblem{line: line, text: text, quotes: true}).diagnostics()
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
