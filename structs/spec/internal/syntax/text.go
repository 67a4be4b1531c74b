package syntax

import (
	"bytes"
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
		for len(line) > 0 {
			r, size := utf8.DecodeRune(line)
			if r == '\t' || r == ' ' {
				text = append(text, line[0])
			} else if r >= utf8.RuneSelf && unicode.Is(unicode.Zs, r) {
				text = append(text, ' ')
				if !warned {
					warned = true
					warnings = append(warnings, Problem{number, "non-breaking spaces in the indentation are read as spaces"})
				}
			} else {
				break
			}
			line = line[size:]
		}
		text = append(text, line...)
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return text, warnings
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

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)-1))], []byte("\n"))
}
