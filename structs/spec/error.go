package spec

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/volclaim/volclaim/structs"
)

// Position is a place in a file.
type Position struct {
	// File is the name as it was given; String makes it safe to print.
	File string
	// Line counts from 1. It is 0 for the file as a whole.
	Line int
}

// String returns file:line, with control characters escaped.
func (p Position) String() string {
	if p.Line == 0 {
		return printable(p.File)
	}
	return printable(p.File) + ":" + strconv.Itoa(p.Line)
}

func (p Position) prefix(text string) string {
	if p == (Position{}) {
		return text
	}
	return p.String() + ": " + text
}

// Error says why a file can't be read.
type Error struct {
	Position
	Cause string

	system error
}

func (e *Error) Error() string { return e.prefix(e.Cause) }

// Unwrap returns the system's error if the file could not be opened or read,
// and otherwise [structs.ErrInvalid].
func (e *Error) Unwrap() error {
	if e.system != nil {
		return e.system
	}
	return structs.ErrInvalid
}

// Warning tells of something in a file that was skipped or is doubtful.
type Warning struct {
	Position
	Text string
}

// String returns file:line: text.
func (w Warning) String() string { return w.prefix(w.Text) }

// printable escapes whatever could move a terminal's cursor.
func printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError || !strconv.IsGraphic(r) {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}
