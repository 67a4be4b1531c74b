package syntax

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

// jsonParser builds nodes from tokens, which unlike decoded values keep their
// lines and their repeated keys.
type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	// line is the line of offset, which is the end of the last token.
	offset, line int
}

// parseJSON reads a stream of values, with comments and trailing commas allowed.
func parseJSON(text []byte) ([]*node, *Problem) {
	text, problem := standardJSON(text)
	if problem != nil {
		return nil, problem
	}
	p := jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	var roots []*node
	for len(bytes.TrimLeft(text[p.offset:], " \t\n")) > 0 {
		root, err := p.value()
		if err == nil && root.kind != kindMap && root.kind != kindList {
			err = errStrayValue
		}
		if err != nil {
			if line := templateLine(text); line > 0 {
				return nil, unrenderedTemplate(line)
			}
			return nil, p.describe(err)
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// standardJSON checks the limits, and replaces comments and trailing commas with
// spaces, so that the decoder accepts the text and its lines stay as they are.
func standardJSON(source []byte) ([]byte, *Problem) {
	text := bytes.Clone(source)
	depth, tokens, total, comma := 0, 0, 0, -1
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case ' ', '\t', '\n':
			continue
		case '#', '/':
			n := commentLength(text[i:])
			if n == 0 {
				return text, nil // The decoder stops here too.
			}
			for end := i + n; i < end; i++ {
				if text[i] != '\n' {
					text[i] = ' '
				}
			}
			i--
			continue
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			tokens, total = tokens+1, total+1
		case '}', ']':
			if depth--; depth == 0 {
				tokens = 0
			}
			if comma >= 0 {
				text[comma] = ' '
			}
		case ',':
			tokens, total, comma = tokens+1, total+1, i
			continue
		}
		comma = -1
		if depth > maxDepth {
			return nil, tooDeep(lineAt(text, i))
		}
		if tokens > maxTokens || total > maxStreamTokens {
			return nil, tooManyTokens(lineAt(text, i))
		}
	}
	return text, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	if err == nil {
		end := int(p.decoder.InputOffset())
		p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
		p.offset = end
	}
	return token, err
}

func (p *jsonParser) value() (*node, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &node{line: p.line}
	switch t := token.(type) {
	case json.Delim:
		return n, p.collection(n, t)
	case string:
		n.kind, n.text = kindString, t
	case json.Number:
		n.kind, n.text = kindNumber, string(t)
	case bool:
		n.kind, n.text = kindBool, strconv.FormatBool(t)
	}
	return n, nil
}

var errStrayValue = errors.New("a value outside any object")

func (p *jsonParser) collection(n *node, open json.Delim) error {
	n.kind = kindList
	if open == '{' {
		n.kind = kindMap
	}
	for p.decoder.More() {
		var f field
		if n.kind == kindMap {
			key, err := p.token()
			if err != nil {
				return err
			}
			f.key, _ = key.(string)
			f.line = p.line
		}
		value, err := p.value()
		if err != nil {
			return err
		}
		n.fields = append(n.fields, field{key: f.key, line: cmp.Or(f.line, value.line), value: value})
	}
	_, err := p.token()
	return err
}

// describe words the decoder's error anew, since that quotes a character, which
// may be part of a secret.
func (p *jsonParser) describe(err error) *Problem {
	rest := bytes.TrimLeft(p.text[p.offset:], " \t\n,:")
	line := lineAt(p.text, len(p.text)-len(rest))
	message, cause := err.Error(), "a value is malformed; a string needs straight double quotes"
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		cause = "the file ends before its brackets are closed"
	case errors.Is(err, errStrayValue):
		line, cause = p.line, "there is text after the last closing bracket"
	case strings.Contains(message, "key:value pair"), strings.Contains(message, "array element"):
		cause = "a comma or a closing bracket is missing before this"
	case strings.Contains(message, "after object key"), strings.Contains(message, "expected colon"):
		cause = "a colon is missing after a key"
	case strings.Contains(message, "object key string"):
		cause = "expected a key in straight double quotes"
	case strings.Contains(message, "in string"):
		cause = "a string is not closed, or holds a bad escape or a control character"
	}
	return &Problem{line, "invalid JSON: " + cause}
}
