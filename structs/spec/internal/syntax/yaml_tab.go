package syntax

import (
	"bytes"
	"slices"
)

// maxTabbedBytes bounds the text after its tabs are expanded.
const maxTabbedBytes = 128 << 20

// decodeTabbedYAML tries again with tabs in the indentation expanded, which
// YAML forbids and editors write all the same. It returns failure if there are none.
func decodeTabbedYAML(text []byte, failure *Problem) ([]*node, *Problem) {
	firstTab, spaces := measureIndentation(text)
	if firstTab == 0 {
		return nil, failure
	}
	// An editor that writes tabs leaves fewer spaces than make a tab. Where more
	// are left, nothing tells the width, and all that parse must agree.
	widths := []int{2, 4, 8}
	fitting := slices.DeleteFunc(slices.Clone(widths), func(width int) bool { return width <= spaces })
	var furthest *Problem
	decode := func(width int) ([]*node, bool) {
		if len(text)+bytes.Count(text, []byte("\t"))*width > maxTabbedBytes {
			return nil, false
		}
		roots, problem := decodeYAML(expandTabs(text, width))
		if problem != nil && (furthest == nil || problem.Line > furthest.Line) {
			furthest = problem
		}
		return roots, problem == nil
	}
	if len(fitting) > 0 {
		if roots, ok := decode(fitting[0]); ok {
			return roots, nil
		}
	}
	var agreed []*node
	found := false
	for _, width := range widths {
		roots, ok := decode(width)
		if ok && found && !slices.EqualFunc(agreed, roots, sameShape) {
			return nil, &Problem{firstTab, "the indentation mixes tabs and spaces, and its meaning depends on the width of a tab; use spaces"}
		}
		if ok && !found {
			agreed, found = roots, true
		}
	}
	switch {
	case found:
		return agreed, nil
	case furthest != nil:
		return nil, furthest
	}
	return nil, failure
}

// indentation returns the blanks and list dashes that a line starts with.
func indentation(line []byte) []byte {
	for i, c := range line {
		dash := c == '-' && i+1 < len(line) && (line[i+1] == ' ' || line[i+1] == '\t')
		if c != ' ' && c != '\t' && !dash {
			return line[:i]
		}
	}
	return line
}

// measureIndentation returns the first line that is indented with a tab, or 0,
// and the longest run of spaces that any value is indented with.
func measureIndentation(text []byte) (firstTab, spaces int) {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if firstTab == 0 && bytes.IndexByte(indentation(line), '\t') >= 0 {
			firstTab = number
		}
		afterTabs := bytes.TrimLeft(line, "\t")
		if body := bytes.TrimLeft(afterTabs, " "); len(body) > 1 && body[0] != '#' {
			spaces = max(spaces, len(afterTabs)-len(body))
		}
	}
	return firstTab, spaces
}

func expandTabs(text []byte, width int) []byte {
	out := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		start, indent := len(out), indentation(line)
		for _, c := range indent {
			if c != '\t' {
				out = append(out, c)
				continue
			}
			for range width - (len(out)-start)%width {
				out = append(out, ' ')
			}
		}
		out = append(out, line[len(indent):]...)
	}
	return out
}

func sameShape(a, b *node) bool {
	return a.kind == b.kind && slices.EqualFunc(a.fields, b.fields, func(x, y field) bool {
		return x.key == y.key && sameShape(x.value, y.value)
	})
}
