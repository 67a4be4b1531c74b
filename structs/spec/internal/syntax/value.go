package syntax

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Value is a place in a file's tree. A key that is absent gives a Value too,
// which reads as null and stands at the line of its map.
type Value struct {
	file *File
	node *node
	name string
	line int
	// scope holds the iterators of the dynamic blocks around the value.
	scope *hcl.EvalContext
	// anyCase and secret are handed down to everything inside the value.
	anyCase, secret bool
}

// Name returns the value's key or label.
func (v Value) Name() string { return v.name }

// Line returns the line of the value's key.
func (v Value) Line() int { return v.line }

// AnyCase makes keys match without regard to case, and in JSON makes PluginID
// match plugin_id.
func (v Value) AnyCase() Value {
	v.anyCase = true
	return v
}

// Secret keeps all that the value holds out of messages.
func (v Value) Secret() Value {
	v.secret = true
	return v
}

// Failf records an error at the value, unless the file has one already.
func (v Value) Failf(format string, args ...any) { v.file.fail(problemf(v.line, format, args...)) }

// Warnf records a warning at the value.
func (v Value) Warnf(format string, args ...any) {
	v.file.Warnings = append(v.file.Warnings, Problem{v.line, fmt.Sprintf(format, args...)})
}

func (v Value) child(f field) Value {
	v.name, v.line, v.node = f.key, f.line, f.value
	return v
}

// resolved evaluates the value if it needs that. It never returns nil.
func (v Value) resolved() *node {
	if v.node == nil || v.file.Err != nil {
		return &node{}
	}
	n, problem := v.file.eval.resolve(v.node, v.scope)
	if problem != nil {
		text := problem.text
		if v.secret && problem.quotesSource {
			text = "its expression can't be evaluated; a string needs double quotes"
		}
		v.file.fail(problemf(max(problem.line, 1), "%s: %s", v.displayName(), text))
		return &node{}
	}
	return n
}

func (v Value) displayName() string { return Clip(v.name) }

func (v Value) wrongType(n *node, want string) {
	v.Failf("%s is %s, but must be %s", v.displayName(), n.kind, want)
}

// Given reports whether the file has the value, without evaluating it. Null and
// an empty list count as absent.
func (v Value) Given() bool {
	return v.node != nil && v.node.kind != kindNull && (v.node.kind != kindList || len(v.node.fields) > 0)
}

// Present reports whether the value is other than null.
func (v Value) Present() bool { return v.resolved().kind != kindNull }

// IsMap reports whether the value is a map or a block.
func (v Value) IsMap() bool { return v.resolved().kind == kindMap }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return v.resolved().kind == kindList }

// Text returns a string, or a number or boolean as it was written.
func (v Value) Text() string {
	n := v.resolved()
	if n.plain && strings.Contains(n.text, "{{") && strings.Contains(n.text, "}}") {
		v.file.fail(unrenderedTemplate(n.line))
	}
	return v.scalar(n, "a string")
}

func (v Value) scalar(n *node, want string) string {
	if n.kind == kindList || n.kind == kindMap {
		v.wrongType(n, want)
	}
	return n.text
}

// Bool returns a boolean, which may be in quotes or in YAML 1.1's words.
func (v Value) Bool() bool {
	n := v.resolved()
	switch strings.ToLower(v.scalar(n, "true or false")) {
	case "true", "yes", "on", "y", "1":
		return true
	case "false", "no", "off", "n", "0":
	default:
		if n.kind != kindNull {
			v.Failf("%s must be true or false", v.displayName())
		}
	}
	return false
}

// Count returns a whole number that isn't negative, or fallback for null.
func (v Value) Count(fallback int) int {
	n := v.resolved()
	if n.kind == kindNull {
		return fallback
	}
	text, base := strings.TrimSpace(v.scalar(n, "a number")), 10
	if n.plain || strings.HasPrefix(text, "0x") {
		base = 0
	}
	whole, err := strconv.ParseInt(text, base, 64)
	number := float64(whole)
	if err != nil {
		number, err = strconv.ParseFloat(text, 64)
	}
	switch {
	case err != nil || number != math.Trunc(number):
		v.Failf("%s must be a whole number, not %s", v.displayName(), Quote(text))
	case number < 0:
		v.Failf("%s must not be negative", v.displayName())
	case number > math.MaxInt32:
		// Callers have lower limits of their own, and word the refusal.
		return math.MaxInt32
	default:
		return int(number)
	}
	return 0
}

// Items returns the items of a list, less those that are null.
func (v Value) Items() []Value {
	n := v.resolved()
	if n.kind != kindList {
		if n.kind != kindNull {
			v.wrongType(n, "a list")
		}
		return nil
	}
	v.charge(len(n.fields))
	items := make([]Value, 0, len(n.fields))
	for _, f := range n.fields {
		if f.value.kind != kindNull {
			items = append(items, v.child(field{key: v.name, line: f.line, value: f.value}))
		}
	}
	return items
}

// OneOrMany returns the items of a list, or else the value itself unless it is null.
func (v Value) OneOrMany() []Value {
	v.node = v.resolved()
	if v.node.kind == kindList || v.node.kind == kindNull {
		return v.Items()
	}
	return []Value{v}
}

// Texts returns a list of strings, or a list of the one string that stands in its place.
func (v Value) Texts() []string {
	var texts []string
	for _, item := range v.OneOrMany() {
		texts = append(texts, item.scalar(item.resolved(), "a string or a list of strings"))
	}
	return texts
}

// Literal is like Text, but for text that isn't ours to judge, such as a
// plugin's parameter, which may be a template for the plugin to render.
func (v Value) Literal() string { return v.scalar(v.resolved(), "a string") }

// charge pays for the work that a dynamic block repeats.
func (v Value) charge(units int) {
	if v.scope != nil && !v.file.eval.charge(units) {
		v.Failf("%s: %s", v.displayName(), overBudget)
	}
}

// Clip shortens text that is too long for a message.
func Clip(text string) string {
	const most = 120
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

// Quote clips and quotes text for a message.
func Quote[T ~string](text T) string { return strconv.Quote(Clip(string(text))) }
