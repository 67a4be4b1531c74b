package syntax

import (
	"bytes"
	"regexp"
)

var (
	// templateMark matches the {{ of Helm and Levant, and the [[ of Nomad Pack. A
	// nested list also starts with [[, but hardly with a name.
	templateMark = regexp.MustCompile(`^(\{\{|\[\[-?[ \t]*[a-z.$/])`)
	helmAction   = regexp.MustCompile(`\{\{-?\s*(\$?\.(Values|Release|Chart)\b|include\s|template\s)`)
	blockScalar  = regexp.MustCompile(`(^|\s)[|>][-+0-9]*\s*$`)
)

// templateLine returns the line of the first mark of a template outside the
// comments and strings of YAML or JSON, or 0. It only explains a file that has
// failed to parse, so it needn't be exact.
func templateLine(text []byte) int {
	blockIndent := -1
	for number, line := range numberedLines(text) {
		body := bytes.TrimLeft(line, " \t")
		indent := len(line) - len(body)
		if len(body) <= 1 || blockIndent >= 0 && indent > blockIndent {
			continue
		}
		blockIndent = -1
		var quote byte
		for i := 0; i < len(body); i++ {
			c := body[i]
			startsWord := i == 0 || bytes.IndexByte([]byte(" \t[{,:"), body[i-1]) >= 0
			switch {
			case quote == '"' && c == '\\':
				i++
			case quote != 0:
				if c == quote {
					quote = 0
				}
			case startsWord && (c == '"' || c == '\''):
				quote = c
			case startsWord && c == '#':
				body = body[:i]
			case (c == '{' || c == '[') && templateMark.Match(body[i:]):
				return number
			}
		}
		if blockScalar.Match(body[max(0, len(body)-64):]) {
			blockIndent = indent
		}
	}
	return 0
}
