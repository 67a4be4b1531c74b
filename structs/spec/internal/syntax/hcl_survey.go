package syntax

import (
	"bytes"
	"regexp"
)

const (
	// maxOperators bounds a chain such as !!!x or a?b:c?d:e, which nests without brackets.
	maxOperators = 2000
	// maxNumberBytes bounds a literal, whose conversion takes quadratic time.
	maxNumberBytes = 400
	// maxCopiedBytes bounds the work of HCL 2's parser, which copies a string
	// again for each line, $ and % in it.
	maxCopiedBytes = 8 << 30
)

var (
	heredocStart = regexp.MustCompile(`^<<-?([\pL_][\pL\pN_-]*)\n`)
	hugeExponent = regexp.MustCompile(`^[-+]?[0-9_.]+[eEpP][-+]?0*[1-9][0-9]{3}`)
	directive    = regexp.MustCompile(`^%\{~?\s*(end)?(if|for)\b`)
)

// hclSurvey is one pass over HCL 2 text, ahead of a library whose lexer holds
// every token in memory and whose parser recurses without a limit.
type hclSurvey struct {
	problem *Problem
	// program says that the file has a job or variables.
	program bool
	// template is the line of the first mark of an unrendered template, or 0.
	template int
	// longString is the line at which the strings become too long for HCL 2, or 0.
	longString int
	copied     int64

	text   []byte
	at     int
	open   []hclFrame
	depth  int
	tokens int
	// unclosed says that a /* has no end, so that no later one is searched for one.
	unclosed bool
}

// hclFrame is a bracket, string or heredoc that is open.
type hclFrame struct {
	// closer is the closing bracket, a quote, or a newline for a heredoc.
	closer byte
	marker []byte
	start  int
	// operators counts those of the current expression, and directives the open %{if} and %{for}.
	operators, directives int
}

func surveyHCL(text []byte) *hclSurvey {
	s := &hclSurvey{text: text, open: []hclFrame{{}}}
	for s.at < len(text) && s.problem == nil {
		start := s.at
		if top := &s.open[len(s.open)-1]; top.closer == '"' || top.closer == '\n' {
			s.inString(top)
		} else {
			s.inCode(top)
		}
		switch {
		case s.depth > maxDepth, s.open[len(s.open)-1].operators > maxOperators:
			s.problem = tooDeep(lineAt(text, start))
		case s.tokens > maxTokens:
			s.problem = tooManyTokens(lineAt(text, start))
		}
	}
	return s
}

func (s *hclSurvey) push(frame hclFrame) {
	if frame.closer != '"' && frame.closer != '\n' {
		s.depth++
	}
	// A frame inherits the count, so that the limit holds for the whole stack.
	frame.operators = s.open[len(s.open)-1].operators
	frame.start = s.at
	s.open = append(s.open, frame)
}

func (s *hclSurvey) pop() {
	top := s.open[len(s.open)-1]
	if top.closer != '"' && top.closer != '\n' {
		s.depth--
	}
	s.depth -= top.directives
	s.open = s.open[:len(s.open)-1]
}

func (s *hclSurvey) inCode(top *hclFrame) {
	rest := s.text[s.at:]
	c, size := rest[0], 1
	switch {
	case c == ' ' || c == '\t':
		s.at++
		return
	case isWordByte(c):
		size = s.word(rest)
	case c == '#' || c == '/':
		if size = s.comment(rest); size == 0 {
			size = 1
			top.operators++
		}
	case c == '"':
		s.push(hclFrame{closer: '"'})
	case c == '<' && heredocStart.Match(rest):
		match := heredocStart.FindSubmatch(rest)
		size = len(match[0])
		s.push(hclFrame{closer: '\n', marker: match[1]})
	case c == '{' || c == '[' || c == '(':
		if s.template == 0 && startsTemplate(rest) {
			s.template = lineAt(s.text, s.at)
		}
		if c == '[' {
			top.operators++
		}
		s.push(hclFrame{closer: "}])"[bytes.IndexByte([]byte("{[("), c)]})
	case c == top.closer && len(s.open) > 1:
		s.pop()
	case c == ',' || c == '=' && s.assigns():
		top.operators = 0
		if len(s.open) > 1 {
			top.operators = s.open[len(s.open)-2].operators
		}
	case bytes.IndexByte([]byte("!-+*%?&|<>=."), c) >= 0:
		top.operators++
	}
	s.at += size
	s.tokens++
}

// assigns tells = from the halves of ==, <=, >= and !=.
func (s *hclSurvey) assigns() bool {
	return s.at > 0 && bytes.IndexByte([]byte("=<>!"), s.text[s.at-1]) < 0 && !bytes.HasPrefix(s.text[s.at:], []byte("=="))
}

func (s *hclSurvey) comment(rest []byte) int {
	block := bytes.HasPrefix(rest, []byte("/*"))
	if block && s.unclosed {
		return 0
	}
	size := commentLength(rest)
	if block {
		s.unclosed = size == 0
		return size
	}
	if size == 0 {
		return 0
	}
	return min(size+1, len(rest))
}

func (s *hclSurvey) word(rest []byte) int {
	size := 1
	for size < len(rest) && (isWordByte(rest[size]) || rest[size] == '.' && isDigit(rest[0])) {
		size++
	}
	word := string(rest[:min(size, 16)])
	if isDigit(rest[0]) && (size > maxNumberBytes || hugeExponent.Match(rest[:min(len(rest), size+maxNumberBytes)])) {
		s.problem = &Problem{lineAt(s.text, s.at), "a number is too long or too large; if it is text, put it in quotes"}
	}
	if len(s.open) == 1 && (word == "job" || word == "variable" || word == "variables" || word == "locals") {
		s.program = true
	}
	return size
}

func (s *hclSurvey) inString(top *hclFrame) {
	rest := s.text[s.at:]
	if top.closer == '\n' && s.text[s.at-1] == '\n' {
		if line, _, _ := bytes.Cut(rest, []byte("\n")); bytes.Equal(bytes.TrimSpace(line), top.marker) {
			s.at += len(line)
			s.pop()
			return
		}
	}
	special := "$%\n"
	if top.closer == '"' {
		special = "$%\n\\\""
	}
	skip := bytes.IndexAny(rest, special)
	if skip < 0 {
		s.at = len(s.text)
		return
	}
	rest = rest[skip:]
	s.at += skip + 1
	s.tokens++
	if rest[0] != '\\' && s.longString == 0 {
		if s.copied += int64(s.at - top.start); s.copied > maxCopiedBytes {
			s.longString = lineAt(s.text, top.start)
		}
	}
	switch c := rest[0]; {
	case c == '"':
		s.pop()
	case c == '\\':
		s.at++
	case c == '\n':
	case bytes.HasPrefix(rest[1:], []byte{c, '{'}):
		s.at += 2
	case bytes.HasPrefix(rest[1:], []byte("{")):
		if match := directive.FindSubmatch(rest); c == '%' && (match == nil && !isElse(rest) || match != nil && match[1] == nil) {
			top.directives++
			s.depth++
		} else if match != nil && top.directives > 0 {
			top.directives--
			s.depth--
		}
		s.at++
		s.push(hclFrame{closer: '}'})
	}
}

func isElse(directive []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(directive[2:], "~ \t\n"), []byte("else"))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool { return isDigit(c) || c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
