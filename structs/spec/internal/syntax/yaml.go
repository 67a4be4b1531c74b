package syntax

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxAliased bounds the values that the aliases of a file stand for.
const maxAliased = 1_000_000

// parseYAML looks for a template or for tabs only after the text has failed to
// parse, so neither can change how valid YAML is read.
func parseYAML(text []byte) ([]*node, *Problem) {
	if problem := checkYAMLSize(text); problem != nil {
		return nil, problem
	}
	roots, problem := decodeYAML(text)
	if problem == nil {
		return roots, nil
	}
	if line := templateLine(text); line > 0 {
		return nil, unrenderedTemplate(line)
	}
	return decodeTabbedYAML(text, problem)
}

// checkYAMLSize bounds the memory of the library, which builds a whole document
// before it returns. It counts the marks that can start a value. It can't tell
// those in strings from the others, so it errs on the high side.
func checkYAMLSize(text []byte) *Problem {
	tokens, total := 0, 0
	for number, line := range numberedLines(text) {
		if bytes.HasPrefix(line, []byte("--- ")) || string(line) == "---\n" {
			tokens = 0
			total++
		}
		body := bytes.TrimLeft(line, " \t")
		// With a quote or a Unicode line break, what looks like a comment may hold values.
		if len(body) > 0 && body[0] == '#' && !bytes.ContainsAny(body, "\"'\u0085\u2028\u2029") {
			continue
		}
		brackets := 0
		for i, c := range body {
			if c == ',' || c == ':' || c == '[' || c == '{' || c == '?' || c == '-' && i+1 < len(body) && !isWordByte(body[i+1]) && body[i+1] != '-' {
				tokens, total = tokens+1, total+1
			}
			switch c {
			case '[', '{':
				brackets++
			case ']', '}':
				brackets--
			}
			if tokens > maxTokens || total > maxStreamTokens {
				if brackets > maxDepth {
					return tooDeep(number)
				}
				return tooManyTokens(number)
			}
		}
	}
	return nil
}

// decodeYAML relies on the library's scanner, which stops at 10,000 levels, to
// keep its parser within the stack.
func decodeYAML(text []byte) ([]*node, *Problem) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	c := yamlConverter{anchors: map[*yaml.Node]sizedNode{}}
	var roots []*node
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, describeYAML(err, text)
		}
		for _, content := range doc.Content {
			root := c.convert(content, 1)
			if c.problem != nil {
				return nil, c.problem
			}
			if root.node.kind != kindNull {
				roots = append(roots, root.node)
			}
		}
	}
}

// sizedNode is a node with the size and height that it has once its aliases
// are expanded. They never are: an alias shares its anchor's node.
type sizedNode struct {
	node         *node
	size, height int
}

// yamlConverter turns the library's nodes into ours. It resolves aliases and merge
// keys itself, since the library does so only while decoding into Go values, which
// have no line numbers.
type yamlConverter struct {
	anchors map[*yaml.Node]sizedNode
	aliased int
	problem *Problem
}

func (c *yamlConverter) fail(p *Problem) sizedNode {
	c.problem = cmp.Or(c.problem, p)
	return sizedNode{node: &node{}}
}

func (c *yamlConverter) convert(y *yaml.Node, depth int) sizedNode {
	out := sizedNode{node: &node{line: y.Line}, size: 1}
	switch {
	case c.problem != nil:
		return out
	case y.Kind == yaml.AliasNode:
		return c.alias(y, depth)
	case isYAMLTemplate(y):
		return c.fail(unrenderedTemplate(y.Line))
	case y.Kind == yaml.ScalarNode:
		convertScalar(y, out.node)
		out.size += len(y.Value) / 64
	case depth > maxDepth:
		return c.fail(tooDeep(y.Line))
	default:
		c.collection(y, &out, depth)
	}
	if y.Anchor != "" {
		c.anchors[y] = out
	}
	return out
}

func (c *yamlConverter) alias(y *yaml.Node, depth int) sizedNode {
	target, done := c.anchors[y.Alias]
	c.aliased += target.size
	switch {
	case !done:
		return c.fail(&Problem{y.Line, "an alias refers to a value that holds it"})
	case c.aliased > maxAliased:
		return c.fail(problemf(y.Line, "the aliases expand to more than the limit of %d values", maxAliased))
	case depth+target.height-1 > maxDepth:
		return c.fail(tooDeep(y.Line))
	}
	return target
}

func convertScalar(y *yaml.Node, n *node) {
	n.text, n.plain = y.Value, y.Style == 0
	switch y.ShortTag() {
	case "!!null":
		n.text = ""
	case "!!bool":
		n.kind = kindBool
	case "!!int", "!!float":
		n.kind = kindNumber
	default:
		n.kind = kindString
	}
}

func (c *yamlConverter) collection(y *yaml.Node, out *sizedNode, depth int) {
	out.height = 1
	child := func(y *yaml.Node) *node {
		got := c.convert(y, depth+1)
		out.size, out.height = out.size+got.size, max(out.height, got.height+1)
		return got.node
	}
	n := out.node
	if y.Kind == yaml.SequenceNode {
		n.kind, n.fields = kindList, make([]field, 0, len(y.Content))
		for _, item := range y.Content {
			n.add(child(item))
		}
		return
	}
	n.kind, n.fields = kindMap, make([]field, 0, len(y.Content)/2)
	var merged []field
	for i := 0; i+1 < len(y.Content); i += 2 {
		key := y.Content[i]
		f := field{key: child(key).text, line: key.Line, value: child(y.Content[i+1])}
		switch {
		case key.ShortTag() != "!!merge":
			n.fields = append(n.fields, f)
		case f.value.kind == kindList:
			merged = append(merged, f.value.fields...)
		default:
			merged = append(merged, f)
		}
	}
	c.merge(n, merged)
}

// merge adds the entries of the sources under the keys that n lacks. An earlier
// source wins over a later one.
func (c *yamlConverter) merge(n *node, sources []field) {
	if len(sources) == 0 {
		return
	}
	has := make(map[string]bool, len(n.fields))
	for _, f := range n.fields {
		has[f.key] = true
	}
	for _, source := range sources {
		if source.value.kind != kindMap {
			c.fail(&Problem{source.line, "the merge key << needs a map or a list of maps"})
			return
		}
		for _, f := range source.value.fields {
			if !has[f.key] {
				has[f.key] = true
				n.fields = append(n.fields, f)
			}
		}
	}
}

// isYAMLTemplate finds the template actions that happen to be valid YAML.
func isYAMLTemplate(y *yaml.Node) bool {
	if y.Kind == yaml.ScalarNode {
		return y.Style == 0 && strings.Contains(y.Value, "{{") && helmAction.MatchString(y.Value)
	}
	if y.Style&yaml.FlowStyle == 0 || len(y.Content) == 0 || y.Content[0].Kind != y.Kind {
		return false
	}
	inner := y.Content[0].Content
	return y.Kind == yaml.MappingNode || len(y.Content) == 1 && len(inner) == 1 && inner[0].Style == 0 &&
		(strings.HasPrefix(inner[0].Value, ".") || strings.HasPrefix(inner[0].Value, "var "))
}
