package syntax

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// evaluator evaluates the HCL expressions of one file, each only when a reader asks
// for its value. A real job is full of expressions that only Nomad can evaluate,
// such as file(…) in a task, and those must not make the job unreadable.
type evaluator struct {
	file *File
	// isJob says that strings are templates and dynamic blocks are expanded,
	// whatever the file's language. [Value.DeclareVariables] sets it.
	isJob bool
	// vars holds the values of --var.
	vars map[string]string
	// symbols holds the variables and locals, as var.x and local.y.
	symbols   map[string]*symbol
	functions map[string]function.Function
	budget    int
	// depth counts the variables and locals that are being evaluated.
	depth int
}

// evalProblem is a failed evaluation.
type evalProblem struct {
	line int
	text string
	// quotesSource says that text holds a word from the expression, so it must
	// not be shown for a secret.
	quotesSource bool
}

// diagnostics carries the problem through the library, which drops it if it
// arose in a branch that wasn't taken.
func (p *evalProblem) diagnostics() hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Evaluation failed", Extra: p}}
}

// resolve returns n, or its result if it is an expression or a template.
func (e *evaluator) resolve(n *node, scope *hcl.EvalContext) (*node, *evalProblem) {
	if e.expressionOf(n) == nil {
		return n, nil
	}
	value, problem := e.value(n, scope)
	if problem != nil {
		return nil, problem
	}
	return nodeOf(value, n.line), nil
}

// expressionOf returns nil for a node that stands for itself. A string of HCL 1
// or JSON is a template only if it could name something that we know.
func (e *evaluator) expressionOf(n *node) *expression {
	if n.expression == nil && n.kind == kindString && !n.evaluated && e.isJob && strings.Contains(n.text, "${") {
		n.evaluated = true
		n.expression = parseString(n.text, n.line, hclsyntax.LexTemplate, hclsyntax.ParseTemplate)
	}
	return n.expression
}

// parseExpression returns nil if text isn't an expression within the limits.
func parseExpression(text string, line int) *expression {
	return parseString(text, line, hclsyntax.LexExpression, hclsyntax.ParseExpression)
}

// parseString parses text that came out of a string on the given line. The
// text's own lines aren't the file's, so they count from far below any real one,
// and errors name the greater of the two.
func parseString(text string, line int, lex lexer, parse func([]byte, string, hcl.Pos) (hclsyntax.Expression, hcl.Diagnostics)) *expression {
	source := []byte(text)
	if checkHCL2(source, lex).problem != nil {
		return nil
	}
	parsed, diagnostics := parse(source, "", hcl.Pos{Line: math.MinInt32, Column: 1})
	if diagnostics.HasErrors() {
		return nil
	}
	return &expression{syntax: parsed, source: source, line: line}
}

// value evaluates n and all that it holds.
func (e *evaluator) value(n *node, scope *hcl.EvalContext) (cty.Value, *evalProblem) {
	if !e.charge(1) {
		return cty.NilVal, &evalProblem{line: n.line, text: overBudget}
	}
	if x := e.expressionOf(n); x != nil {
		return e.evaluate(x, n.line, scope)
	}
	switch n.kind {
	case kindString:
		return cty.StringVal(n.text), nil
	case kindBool:
		return cty.BoolVal(strings.EqualFold(n.text, "true")), nil
	case kindNumber:
		if len(n.text) <= maxNumberBytes && !hugeExponent.MatchString(n.text) {
			if number, err := cty.ParseNumberVal(n.text); err == nil {
				return number, nil
			}
		}
		return cty.StringVal(n.text), nil
	case kindList, kindMap:
		return e.collection(n, scope)
	}
	return cty.NullVal(cty.DynamicPseudoType), nil
}

func (e *evaluator) collection(n *node, scope *hcl.EvalContext) (cty.Value, *evalProblem) {
	var items []cty.Value
	entries := map[string]cty.Value{}
	for _, f := range n.fields {
		value, problem := e.value(f.value, scope)
		if problem != nil {
			return cty.NilVal, problem
		}
		items, entries[f.key] = append(items, value), value
	}
	if n.kind == kindList {
		return cty.TupleVal(items), nil
	}
	return cty.ObjectVal(entries), nil
}

func (e *evaluator) evaluate(x *expression, line int, scope *hcl.EvalContext) (cty.Value, *evalProblem) {
	if template, ok := x.syntax.(*hclsyntax.TemplateExpr); ok && x.budgeted == nil && template.IsStringLiteral() && scope == nil {
		// A plain string is as large as the file that holds it, so it is free.
		e.budget++
		value, _ := template.Value(nil)
		return value, nil
	}
	if x.budgeted == nil {
		x.budgeted = e.addBudget(x)
	}
	if e.functions == nil {
		e.functions = e.newFunctions()
	}
	context := scope.NewChild()
	context.Functions = e.functions
	value, diagnostics := x.budgeted.Value(context)
	switch {
	case e.budget < 0:
		return cty.NilVal, &evalProblem{line: line, text: overBudget}
	case diagnostics.HasErrors():
		return cty.NilVal, describeEvaluation(diagnostics[0], line)
	case !value.IsWhollyKnown():
		return cty.NilVal, &evalProblem{line: line, text: "its value is not known"}
	}
	return value, nil
}

// describeEvaluation uses the summary, since the detail may quote a value.
func describeEvaluation(d *hcl.Diagnostic, line int) *evalProblem {
	if problem, ok := d.Extra.(*evalProblem); ok {
		return problem
	}
	problem := &evalProblem{line: max(line, diagnosticLine(d)), text: strings.ToLower(d.Summary)}
	if unknown, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallUnknownDiagExtra](d); ok {
		problem.text, problem.quotesSource = fmt.Sprintf("the function %s is not available here", Quote(unknown.CalledFunctionName())), true
	} else if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok {
		problem.text += " (" + call.CalledFunctionName() + ")"
	}
	return problem
}

// nodeOf turns the result of an expression back into a tree, all on the expression's line.
func nodeOf(value cty.Value, line int) *node {
	n := &node{line: line, evaluated: true}
	switch t := value.Type(); {
	case value.IsNull():
	case t == cty.String:
		n.kind, n.text = kindString, value.AsString()
	case t == cty.Number:
		n.kind, n.text = kindNumber, value.AsBigFloat().Text('f', -1)
	case t == cty.Bool:
		n.kind, n.text = kindBool, strconv.FormatBool(value.True())
	case t.IsMapType() || t.IsObjectType():
		n.kind = kindMap
		for key, entry := range value.Elements() {
			n.fields = append(n.fields, field{key: key.AsString(), line: line, value: nodeOf(entry, line)})
		}
	default:
		n.kind = kindList
		for _, item := range value.Elements() {
			n.add(nodeOf(item, line))
		}
	}
	return n
}
