package syntax

import (
	"bytes"
	"slices"
)

// maxTabbedBytes bounds the text after its tabs are expanded.
const maxTabbedBytes = 128 << 20

// decodeTabbedYAML reads YAML that is indented with tabs, which the language
// forbids and editors write all the same. failure is why the text didn't parse
// as it stands, and is returned if tabs aren't the cause.
//
// An editor turns each full tab stop into a tab, so the first width to try is
// the smallest that is wider than any run of spaces that is left. If that fails,
// nothing tells the width, and all the widths that parse must give the same tree.
func decodeTabbedYAML(text []byte, failure *Problem) ([]*node, *Problem) {
	firstTab, spaces := measureIndentation(text)
	widths, tabs := []int{2, 4, 8}, bytes.Count(text, []byte("\t"))
	widths = slices.DeleteFunc(widths, func(width int) bool { return len(text)+tabs*width > maxTabbedBytes })
	if firstTab == 0 || len(widths) == 0 {
		return nil, failure
	}
	if i := slices.IndexFunc(widths, func(width int) bool { return width > spaces }); i >= 0 {
		if roots, problem := decodeYAML(expandTabs(text, widths[i])); problem == nil {
			return roots, nil
		}
	}
	var agreed []*node
	failure = &Problem{}
	for _, width := range widths {
		switch roots, problem := decodeYAML(expandTabs(text, width)); {
		case problem == nil && failure != nil:
			agreed, failure = roots, nil
		case problem == nil && !slices.EqualFunc(agreed, roots, sameStructure):
			return nil, &Problem{firstTab, "the indentation mixes tabs and spaces, and its meaning depends on the width of a tab; use spaces"}
		case problem != nil && failure != nil && problem.Line > failure.Line:
			// The width that gets furthest is likely the right one.
			failure = problem
		}
	}
	return agreed, failure
}

// indentation returns the blanks and list dashes that a line starts with.
func indentation(line []byte) []byte { return line[:len(line)-len(bytes.TrimLeft(line, " \t-"))] }

// measureIndentation returns the first line that is indented with a tab, or 0,
// and the longest run of spaces that any value is indented with.
func measureIndentation(text []byte) (firstTab, spaces int) {
	for number, line := range numberedLines(text) {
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

// expandTabs replaces each tab of the indentation with spaces up to the next tab stop.
func expandTabs(text []byte, width int) []byte {
	out := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		start := len(out)
		for range bytes.Count(indentation(line), []byte("\t")) {
			before, after, _ := bytes.Cut(line, []byte("\t"))
			out, line = append(out, before...), after
			out = append(out, "        "[:width-(len(out)-start)%width]...)
		}
		out = append(out, line...)
	}
	return out
}

func sameStructure(a, b *node) bool {
	return a.kind == b.kind && slices.EqualFunc(a.fields, b.fields, func(x, y field) bool {
		return x.key == y.key && sameStructure(x.value, y.value)
	})
}
