package syntax

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// parseHCL tries both versions. Where both would do, they differ in what a
// string's ${ and %{ mean, so it prefers the one that Nomad uses for such a
// file: HCL 2 for a job, and HCL 1 for a volume.
func parseHCL(text []byte) ([]*node, *Problem) {
	text = trimLineEnds(text)
	root, problem1 := parseHCL1(text)
	if root == nil || slices.ContainsFunc(root.fields, isJobKey) {
		check := checkHCL2(text, hclsyntax.LexConfig)
		var root2 *node
		problem2 := check.problem
		if problem2 == nil {
			root2, problem2 = parseHCL2(text)
		}
		switch root = cmp.Or(root2, root); {
		case check.fatal:
			return nil, problem2
		case root != nil:
		case check.template > 0:
			return nil, unrenderedTemplate(check.template)
		case problem1.Line > problem2.Line && check.problem == nil:
			// The parser that got further is likely the one that the file was written for.
			return nil, problemf(problem1.Line, "%s (read as HCL 2, it fails on line %d)", problem1.Text, problem2.Line)
		default:
			return nil, problem2
		}
	}
	if len(root.fields) == 0 {
		return nil, nil
	}
	root.line = root.fields[0].line
	return []*node{root}, nil
}

func isJobKey(f field) bool {
	return f.key == "job" || f.key == "variable" || f.key == "variables" || f.key == "locals"
}

// trimLineEnds drops trailing blanks, which HCL refuses after a heredoc's markers.
func trimLineEnds(text []byte) []byte {
	if !bytes.Contains(text, []byte("<<")) {
		return text
	}
	trimmed := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		trimmed = append(append(trimmed, bytes.TrimRight(line, " \t\n")...), '\n')
	}
	return trimmed
}

func parseHCL2(text []byte) (*node, *Problem) {
	file, diagnostics := hclsyntax.ParseConfig(text, "", hcl.InitialPos)
	if diagnostics.HasErrors() {
		first := slices.MinFunc(diagnostics, func(a, b *hcl.Diagnostic) int {
			return cmp.Compare(diagnosticLine(a), diagnosticLine(b))
		})
		return nil, &Problem{diagnosticLine(first), "invalid HCL: " + describeHCL2(first, text)}
	}
	return convertBody(file.Body.(*hclsyntax.Body), text), nil
}

func diagnosticLine(d *hcl.Diagnostic) int {
	if d.Subject == nil {
		return 1
	}
	return d.Subject.Start.Line
}

// describeHCL2 uses the summary, since the detail may quote the source.
func describeHCL2(d *hcl.Diagnostic, text []byte) string {
	switch {
	case strings.HasPrefix(d.Detail, "Single quotes"), strings.Contains(d.Detail, "urly quotes"):
		return "a string needs straight double quotes"
	case d.Summary == "Attribute redefined" && d.Subject != nil:
		return Quote(string(d.Subject.SliceBytes(text))) + " is given twice"
	case d.Summary == "Invalid multi-line string":
		return "a string is not closed"
	}
	return strings.ToLower(d.Summary)
}

func convertBody(body *hclsyntax.Body, text []byte) *node {
	n := &node{kind: kindMap, line: body.SrcRange.Start.Line}
	for name, attribute := range body.Attributes {
		n.fields = append(n.fields, field{key: name, line: attribute.NameRange.Start.Line, value: convertExpression(attribute.Expr, text)})
	}
	for _, block := range body.Blocks {
		n.fields = append(n.fields, blockField(block.Type, block.Labels, block.TypeRange.Start.Line, convertBody(block.Body, text)))
	}
	slices.SortStableFunc(n.fields, func(a, b field) int { return cmp.Compare(a.line, b.line) })
	return n
}

// convertExpression opens up lists and maps that are written out, so that their
// entries keep their lines and are evaluated one by one.
func convertExpression(e hclsyntax.Expression, text []byte) *node {
	n := &node{line: e.Range().Start.Line}
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		if source := e.Range().SliceBytes(text); len(source) > 0 && isDigit(source[0]) {
			n.kind, n.text = kindNumber, string(source)
			return n
		}
	case *hclsyntax.TupleConsExpr:
		n.kind = kindList
		for _, item := range e.Exprs {
			n.add(convertExpression(item, text))
		}
		return n
	case *hclsyntax.ObjectConsExpr:
		if !slices.ContainsFunc(e.Items, func(item hclsyntax.ObjectConsItem) bool { return literalKey(item) == "" }) {
			n.kind = kindMap
			for _, item := range e.Items {
				n.fields = append(n.fields, field{key: literalKey(item), line: item.KeyExpr.Range().Start.Line, value: convertExpression(item.ValueExpr, text)})
			}
			return n
		}
	}
	n.kind, n.expression = kindExpression, &expression{syntax: e, source: text}
	return n
}

// literalKey returns "" for a key that has to be evaluated.
func literalKey(item hclsyntax.ObjectConsItem) string {
	key, ok := item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr)
	if !ok || key.ForceNonLiteral {
		return ""
	}
	if template, ok := key.Wrapped.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		value, _ := template.Value(nil)
		return value.AsString()
	}
	return hcl.ExprAsKeyword(key.Wrapped)
}

func parseHCL1(text []byte) (*node, *Problem) {
	if problem := checkHCL1(text); problem != nil {
		return nil, problem
	}
	file, err := parser.Parse(text)
	if err != nil {
		line := lineAt(text, len(text))
		if at, ok := errors.AsType[*parser.PosError](err); ok {
			line = min(line, at.Pos.Line)
		}
		return nil, malformedHCL1(line)
	}
	var c hcl1Converter
	root := c.convert(file.Node)
	if c.problem != nil {
		return nil, c.problem
	}
	return root, nil
}

func malformedHCL1(line int) *Problem {
	return &Problem{line, `invalid HCL: expected key = value or a block; check the quotes, commas and brackets`}
}

// checkHCL1 holds the limits on HCL 1's own tokens. It also finds the faults
// that its parser passes over, dropping a value in silence.
func checkHCL1(text []byte) *Problem {
	var problem *Problem
	s := scanner.New(text)
	s.Error = func(at token.Pos, _ string) { problem = cmp.Or(problem, malformedHCL1(max(at.Line, 1))) }
	var last token.Token
	for depth, tokens := 0, 0; problem == nil; tokens++ {
		t := s.Scan()
		switch t.Type {
		case token.LBRACE, token.LBRACK:
			depth++
		case token.RBRACE, token.RBRACK:
			depth = max(depth-1, 0)
		}
		switch {
		case depth > maxDepth:
			return tooDeep(t.Pos.Line)
		case tokens > maxTokens:
			return tooManyTokens(t.Pos.Line)
		case last.Type == token.ASSIGN && (t.Type == token.EOF || t.Type == token.RBRACE):
			return &Problem{last.Pos.Line, "invalid HCL: a value is missing after ="}
		case t.Type == token.EOF:
			return problem
		case t.Type != token.COMMENT:
			last = t
		}
	}
	return problem
}

// hcl1Converter turns HCL 1's syntax tree into nodes, and keeps the first problem.
type hcl1Converter struct{ problem *Problem }

func (c *hcl1Converter) convert(from ast.Node) *node {
	n := &node{kind: kindMap}
	switch from := from.(type) {
	case *ast.ObjectList:
		for _, item := range from.Items {
			n.fields = append(n.fields, c.item(item))
		}
	case *ast.ObjectType:
		n = c.convert(from.List)
		n.line = from.Lbrace.Line
	case *ast.ListType:
		n.kind, n.line = kindList, from.Lbrack.Line
		for _, item := range from.List {
			n.add(c.convert(item))
		}
	case *ast.LiteralType:
		n.kind, n.line, n.text = kindString, from.Token.Pos.Line, c.text(from.Token)
		switch from.Token.Type {
		case token.NUMBER, token.FLOAT:
			n.kind = kindNumber
		case token.BOOL:
			n.kind = kindBool
		}
	}
	return n
}

func (c *hcl1Converter) item(item *ast.ObjectItem) field {
	if len(item.Keys) == 0 || item.Val == nil {
		c.problem = cmp.Or(c.problem, malformedHCL1(max(item.Assign.Line, 1)))
		return field{value: &node{}}
	}
	line := item.Keys[0].Token.Pos.Line
	if len(item.Keys) > maxDepth {
		c.problem = cmp.Or(c.problem, tooDeep(line))
	}
	var keys []string
	for _, key := range item.Keys {
		keys = append(keys, c.text(key.Token))
	}
	f := blockField(keys[0], keys[1:], line, c.convert(item.Val))
	// HCL 1 lets a block be written with =, and repeated all the same.
	f.block = f.value.kind == kindMap
	return f
}

func (c *hcl1Converter) text(t token.Token) string {
	switch t.Type {
	case token.HEREDOC:
		text, _ := t.Value().(string)
		return text
	case token.STRING:
		text, err := hclstrconv.Unquote(t.Text)
		if err != nil {
			c.problem = cmp.Or(c.problem, malformedHCL1(t.Pos.Line))
		}
		return text
	}
	return t.Text
}
