package syntax

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
)

// Language is the notation of a file.
type Language int

// The languages. Unknown is prose, a script or binary data.
const (
	Unknown Language = iota
	HCL
	JSON
	YAML
)

const (
	maxDepth = 100
	// maxTokens bounds the parsers' memory, which is some hundred times that of
	// a file made of the shortest tokens.
	maxTokens = 2_000_000
	// maxStreamTokens is the same for all the documents of a file together.
	maxStreamTokens = 3_000_000
)

// Problem is an error or a warning about a line.
type Problem struct {
	Line int
	Text string
}

func problemf(line int, format string, args ...any) *Problem {
	return &Problem{line, fmt.Sprintf(format, args...)}
}

func tooDeep(line int) *Problem {
	return problemf(line, "the nesting is deeper than the limit of %d levels", maxDepth)
}

func tooManyTokens(line int) *Problem {
	return problemf(line, "there are too many values: the limit is %d tokens in a document and %d in a file; split it",
		maxTokens, maxStreamTokens)
}

func unrenderedTemplate(line int) *Problem {
	return &Problem{line, "this is an unrendered template; render it first (helm template, nomad-pack render, levant render)"}
}

// File is a parsed file.
type File struct {
	Language Language
	// Text is the content as UTF-8 with LF line ends.
	Text []byte
	// Err is the first problem that parsing or reading has met.
	Err      *Problem
	Warnings []Problem

	roots []*node
	eval  *evaluator
}

// Parse reads data in whichever language it is written. vars overrides the
// defaults of HCL variables.
func Parse(data []byte, vars map[string]string) *File {
	f := new(File)
	f.Text, f.Warnings = decodeText(data)
	f.eval = &evaluator{file: f, vars: vars, budget: evalBudget}
	switch f.Language = detectLanguage(f.Text); f.Language {
	case HCL:
		f.roots, f.Err = parseHCL(f.Text)
	case JSON:
		f.roots, f.Err = parseJSON(f.Text)
	case YAML:
		f.roots, f.Err = parseYAML(f.Text)
	case Unknown:
	}
	return f
}

// Documents returns the file's top-level values, less the empty ones.
func (f *File) Documents() []Value {
	var docs []Value
	for _, root := range f.roots {
		if root.kind != kindNull && f.Err == nil {
			docs = append(docs, Value{file: f, node: root, name: "the document", line: root.line})
		}
	}
	return docs
}

func (f *File) fail(p *Problem) { f.Err = cmp.Or(f.Err, p) }

var (
	yamlStart     = regexp.MustCompile(`^(---|%YAML|- |[&!]\S|["']?[\w./-]+["']?[ \t]*:(\s|$)|\{\{|\{\s*['\w#])`)
	hclStart      = regexp.MustCompile(`^("?[\w.-]+"?[ \t]*(=|\{|("[^"\n]*"[ \t]*|[\w-]+[ \t]*)\{)|\[\[-?[ \t]*[a-z.$/])`)
	yamlSignature = regexp.MustCompile(`^(apiVersion|kind)[ \t]*:`)
	hclSignature  = regexp.MustCompile(`^((job|node)[ \t]+["'“\[{]|plugin_id[ \t]*=)`)
)

// detectLanguage goes by the first line that isn't a comment. Where that line is
// broken, a later one may still tell, so that the user hears what is wrong.
func detectLanguage(text []byte) Language {
	rest := skipComments(text)
	head := rest[:min(len(rest), 512)]
	switch {
	case bytes.HasPrefix(text, []byte("#!/")) || bytes.IndexByte(head, 0) >= 0 || len(bytes.TrimSpace(text)) == 0:
		return Unknown
	case yamlStart.Match(head):
		return YAML
	case hclStart.Match(head) || len(rest) == 0:
		return HCL
	case head[0] == '{' || head[0] == '[':
		if bytes.Contains(rest, []byte("\n---")) {
			return YAML
		}
		return JSON
	case bytes.Contains(text, []byte("```")):
		return Unknown
	}
	for line := range bytes.Lines(rest) {
		switch line = line[:min(len(line), 64)]; {
		case yamlSignature.Match(line):
			return YAML
		case hclSignature.Match(line):
			return HCL
		}
	}
	return Unknown
}

func skipComments(text []byte) []byte {
	for {
		text = bytes.TrimLeft(text, " \t\n")
		n := commentLength(text)
		if n == 0 {
			return text
		}
		text = text[n:]
	}
}

// commentLength measures the comment that text starts with, less its line end.
func commentLength(text []byte) int {
	switch {
	case bytes.HasPrefix(text, []byte("#")), bytes.HasPrefix(text, []byte("//")):
		comment, _, _ := bytes.Cut(text, []byte("\n"))
		return len(comment)
	case bytes.HasPrefix(text, []byte("/*")):
		if end := bytes.Index(text[2:], []byte("*/")); end >= 0 {
			return end + 4
		}
	}
	return 0
}
