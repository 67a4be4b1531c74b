package syntax

import (
	"bytes"
	"regexp"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\uFEFF"

// decodeText undoes what editors and web pages do to a file. It never changes
// data, nor the numbering of lines.
func decodeText(data []byte) ([]byte, []Problem) {
	var warnings []Problem
	if wide := wideEncoding(data); wide != nil {
		// These decoders replace what they can't read, and never fail.
		data, _ = wide.NewDecoder().Bytes(data)
	} else if !utf8.Valid(data) {
		warnings = append(warnings, Problem{firstInvalidLine(data), "the text is not UTF-8; it is read as Windows-1252"})
		data = repairUTF8(data)
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		for _, end := range []string{"\r\r\n", "\r\n", "\r"} {
			data = bytes.ReplaceAll(data, []byte(end), []byte("\n"))
		}
	}
	// DOS tools end a file with Ctrl-Z.
	data = bytes.TrimSuffix(data, []byte("\x1a"))

	text := make([]byte, 0, len(data)+1)
	number, warned := 0, false
	for line := range bytes.Lines(data) {
		number++
		// Files that were joined with cat have a mark at the start of each.
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		start := len(text)
		if text = appendPlainSpaces(text, line); len(text)-start != len(line) && !warned {
			warned = true
			warnings = append(warnings, Problem{number, "non-breaking spaces are read as spaces"})
		}
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	if inner := unfenced(text); inner != nil {
		return inner, append(warnings, Problem{1, "the Markdown fence around the text is skipped"})
	}
	return text, warnings
}

// layout matches what stands before a value: indentation, dashes, a key and its separator.
var layout = regexp.MustCompile(`^[\t\p{Zs}]*(-[\t\p{Zs}]+)*("?[\w./-]+"?[\t\p{Zs}]*[:=][\t\p{Zs}]*)?`)

// appendPlainSpaces appends line with plain spaces for the other kinds that stand
// before or after its value. Those inside the value may be meant.
func appendPlainSpaces(text, line []byte) []byte {
	if !bytes.ContainsFunc(line, isOddSpace) {
		return append(text, line...)
	}
	plain := func(r rune) rune {
		if isOddSpace(r) {
			return ' '
		}
		return r
	}
	start := len(layout.Find(line[:min(len(line), 1024)]))
	end := start + len(bytes.TrimRightFunc(line[start:], unicode.IsSpace))
	text = append(text, bytes.Map(plain, line[:start])...)
	text = append(text, line[start:end]...)
	return append(text, bytes.Map(plain, line[end:])...)
}

func isOddSpace(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Zs, r) }

// unfenced returns the text of a file that is one Markdown code block, and nil
// for any other. The first line stays, empty.
func unfenced(text []byte) []byte {
	const fence = "```"
	if !bytes.HasPrefix(text, []byte(fence)) {
		return nil
	}
	text = text[bytes.IndexByte(text, '\n'):]
	end := bytes.Index(text, []byte("\n"+fence))
	if end < 0 || string(bytes.TrimSpace(text[end:])) != fence {
		return nil
	}
	return text[:end+1]
}

// wideEncoding goes by the byte order mark, or else by the zero bytes of the
// ASCII characters that every one of our formats starts with.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 2 {
		return nil
	}
	var head [4]byte
	copy(head[:], data)
	switch {
	case len(data) >= 4 && head == [4]byte{0xFF, 0xFE, 0, 0}:
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case head == [4]byte{0, 0, 0xFE, 0xFF}:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case head[0] == 0xFF && head[1] == 0xFE, head[0] != 0 && head[1] == 0 && head[3] == 0:
		return utf16.UTF16(utf16.LittleEndian, utf16.IgnoreBOM)
	case head[0] == 0xFE && head[1] == 0xFF, head[0] == 0 && head[1] != 0 && head[2] == 0:
		return utf16.UTF16(utf16.BigEndian, utf16.IgnoreBOM)
	}
	return nil
}

func firstInvalidLine(data []byte) int {
	number := 1
	for line := range bytes.Lines(data) {
		if !utf8.Valid(line) {
			break
		}
		number++
	}
	return number
}

// repairUTF8 keeps what is valid, since a file may have been edited in both encodings.
func repairUTF8(data []byte) []byte {
	text := make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	return text
}

// trimLineEnds drops trailing blanks, which HCL refuses after a heredoc's markers.
func trimLineEnds(text []byte) []byte {
	if !bytes.Contains(text, []byte("<<")) {
		return text
	}
	trimmed := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		trimmed = append(append(trimmed, bytes.TrimRight(line, " \t\n")...), '\n')
	}
	return trimmed
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)-1))], []byte("\n"))
}
