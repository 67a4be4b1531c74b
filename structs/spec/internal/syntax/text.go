package syntax

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
	// beforeValue matches a line's indentation, list dashes, key and separator.
	beforeValue = regexp.MustCompile(`^[\t\p{Zs}]*(-[\t\p{Zs}]+)*("?[\w./-]+"?[\t\p{Zs}]*[:=][\t\p{Zs}]*)?`)
)

// decodeText returns data, which is UTF-8, UTF-16 or Windows-1252, as UTF-8 in
// which every line ends with LF. Lines keep their numbers.
func decodeText(data []byte) (text []byte, warnings []Problem) {
	// Every format starts with an ASCII character, of which UTF-16 makes one byte zero.
	unmarked := transform.Transformer(transform.Nop)
	if zero := bytes.IndexByte(data[:min(len(data), 2)], 0); zero >= 0 {
		unmarked = utf16.UTF16(zero == 1, utf16.IgnoreBOM).NewDecoder()
	}
	// The decoders replace what they can't read, and never fail.
	data, _, _ = transform.Bytes(utf16.BOMOverride(unmarked), data)

	text = make([]byte, 0, len(data)+1)
	windows1252 := charmap.Windows1252.NewDecoder()
	warnOnce := func(warning string) {
		if !slices.ContainsFunc(warnings, func(p Problem) bool { return p.Text == warning }) {
			warnings = append(warnings, Problem{1 + bytes.Count(text, []byte("\n")), warning})
		}
	}
	// DOS tools end a file with Ctrl-Z.
	for line := range strings.Lines(lineEnds.Replace(strings.TrimSuffix(string(data), "\x1a"))) {
		// Files that were joined with cat have a byte order mark at the start of each.
		line = strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "\uFEFF")
		// The choice is made for each line, since a file may have been edited in both encodings.
		if !utf8.ValidString(line) {
			line, _ = windows1252.String(line)
			warnOnce("the text is not UTF-8; it is read as Windows-1252")
		}
		plain := withPlainSpaces(line)
		if plain != line {
			warnOnce("non-breaking spaces are read as spaces")
		}
		text = append(append(text, plain...), '\n')
	}
	if bytes.HasPrefix(text, []byte("```")) {
		// The fence's first line stays, empty.
		inner, after, closed := bytes.Cut(text[bytes.IndexByte(text, '\n'):], []byte("\n```"))
		if closed && len(bytes.TrimSpace(after)) == 0 {
			return append(inner, '\n'), append(warnings, Problem{1, "the Markdown fence around the text is skipped"})
		}
	}
	return text, warnings
}

// withPlainSpaces replaces the non-breaking spaces that a web page puts before
// and after a line's value. Those inside the value may be meant, so they stay.
func withPlainSpaces(line string) string {
	isWide := func(r rune) bool { return r > unicode.MaxASCII && unicode.Is(unicode.Zs, r) }
	if !strings.ContainsFunc(line, isWide) {
		return line
	}
	plain := func(r rune) rune {
		if isWide(r) {
			return ' '
		}
		return r
	}
	before := beforeValue.FindString(line[:min(len(line), 1024)])
	value := strings.TrimRightFunc(line[len(before):], unicode.IsSpace)
	return strings.Map(plain, before) + value + strings.Map(plain, line[len(before)+len(value):])
}

// numberedLines yields each line of text with its number, from 1.
func numberedLines(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number := 0
		for line := range bytes.Lines(text) {
			if number++; !yield(number, line) {
				return
			}
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool { return isDigit(c) || c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// lineAt returns the number of the line that holds the byte at offset.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)-1))], []byte("\n"))
}
