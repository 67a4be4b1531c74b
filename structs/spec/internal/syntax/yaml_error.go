package syntax

import (
	"bytes"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlMessage = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	yamlAnchor  = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// describeYAML passes on the scanner's and parser's messages, which are fixed
// text but for the one about an anchor.
func describeYAML(err error, text []byte) *Problem {
	match := yamlMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return &Problem{1, "invalid YAML"}
	}
	line, _ := strconv.Atoi(match[1])
	cause := match[2]
	if anchor := yamlAnchor.FindStringSubmatch(cause); anchor != nil {
		line = lineAt(text, bytes.Index(text, []byte("*"+anchor[1])))
		cause = "an alias names no anchor; a string that starts with * needs quotes"
	}
	switch {
	case strings.Contains(cause, "exceeded max depth"):
		return tooDeep(firstFailingLine(text, err, max(line, 1)))
	case strings.Contains(cause, "expected key"), strings.Contains(cause, "'-' indicator"), strings.Contains(cause, "expected <document"):
		line, cause = firstFailingLine(text, err, line+1), cause+"; check the indentation and the quotes"
	case strings.Contains(cause, "expected ','"), strings.Contains(cause, "node content"):
		// The parser counts lines from 0, and the scanner from 1.
		line = min(line+1, lineAt(text, len(text)))
	case strings.Contains(cause, "control characters"):
		line = lineAt(text, bytes.IndexFunc(text, func(r rune) bool {
			return r < ' ' && r != '\n' && r != '\t' || r >= 0x7F && r < 0xA0 && r != 0x85
		}))
	}
	return &Problem{max(line, 1), "invalid YAML: " + cause}
}

// maxSearchedBytes bounds the text that is parsed again to find a line.
const maxSearchedBytes = 1 << 20

// firstFailingLine finds a line that is wrongly indented, as the last line of the
// shortest text that fails in the same way. The library names only the start of
// the map or list around it, which is the fallback.
func firstFailingLine(text []byte, failure error, fallback int) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text[:min(len(text), maxSearchedBytes)]) {
		end += len(line)
		ends = append(ends, end)
	}
	at := sort.Search(len(ends), func(i int) bool {
		decoder := yaml.NewDecoder(bytes.NewReader(text[:ends[i]]))
		for {
			if err := decoder.Decode(new(yaml.Node)); err != nil {
				return err.Error() == failure.Error()
			}
		}
	})
	if at == len(ends) {
		return fallback
	}
	return at + 1
}
