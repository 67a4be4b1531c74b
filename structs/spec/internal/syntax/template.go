package syntax

import (
	"bytes"
	"regexp"
)

var (
	helmAction  = regexp.MustCompile(`\{\{-?\s*(\$?\.(Values|Release|Chart)\b|include\s|template\s)`)
	blockScalar = regexp.MustCompile(`(^|\s)[|>][-+0-9]*\s*$`)
)

func startsTemplate(text []byte) bool {
	rest, pack := bytes.CutPrefix(text[:min(len(text), 32)], []byte("[["))
	if !pack {
		return bytes.HasPrefix(text, []byte("{{"))
	}
	// A nested list also starts with [[, but hardly with a name.
	rest = bytes.TrimLeft(bytes.TrimPrefix(rest, []byte("-")), " \t")
	return len(rest) > 0 && ('a' <= rest[0] && rest[0] <= 'z' || rest[0] == '.' || rest[0] == '$' || rest[0] == '/')
}

// yamlTemplateLine finds the first mark of a template outside comments and
// strings, or returns 0. It only explains a file that has failed to parse, so
// it needn't be exact.
func yamlTemplateLine(text []byte) int {
	number, blockIndent := 0, -1
	for line := range bytes.Lines(text) {
		number++
		body := bytes.TrimLeft(line, " \t")
		indent := len(line) - len(body)
		if len(body) <= 1 || blockIndent >= 0 && indent > blockIndent {
			continue
		}
		blockIndent = -1
		var quote byte
		for i := 0; i < len(body); i++ {
			c := body[i]
			startsWord := i == 0 || bytes.IndexByte([]byte(" \t[{,"), body[i-1]) >= 0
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
			case startsWord && startsTemplate(body[i:]):
				return number
			}
		}
		if blockScalar.Match(body[max(0, len(body)-64):]) {
			blockIndent = indent
		}
	}
	return 0
}
