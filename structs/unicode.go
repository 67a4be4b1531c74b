package structs

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Go's Unicode tables grow with its releases. Two servers that were built with
// different ones would disagree on whether an ID is valid, whether two topology keys
// are the same, and how a stored message is worded. The functions here do what their
// namesakes in the standard library do under Unicode 15.0.0, and always will.

// isGraphic is [strconv.IsGraphic].
func isGraphic(r rune) bool {
	if r < utf8.RuneSelf {
		return ' ' <= r && r <= '~'
	}
	passed, _ := slices.BinarySearch(graphicEdges[:], r+1)
	return passed%2 == 1
}

// isPrint is [strconv.IsPrint].
func isPrint(r rune) bool { return isGraphic(r) && !slices.Contains(otherSpaces[:], r) }

// caseRange says that from first to last, each stride-th letter lies delta before its lower case.
type caseRange struct{ first, last, stride, delta rune }

// toLower is [strings.ToLower].
func toLower(text string) string {
	return strings.Map(func(r rune) rune {
		if 'Z' < r && r < utf8.RuneSelf {
			return r
		}
		at, _ := slices.BinarySearchFunc(upperCases[:], r, func(c caseRange, r rune) int { return int(c.last - r) })
		if at == len(upperCases) {
			return r
		}
		if c := upperCases[at]; r >= c.first && (r-c.first)%c.stride == 0 {
			return r + c.delta
		}
		return r
	}, text)
}

// quote is [strconv.Quote].
func quote(text string) string {
	quoted := append(make([]byte, 0, len(text)+2), '"')
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; isPrint(r) && !invalid && r != '"' && r != '\\' {
			quoted = append(quoted, text[:size]...)
		} else {
			escaped := strconv.QuoteToASCII(text[:size])
			quoted = append(quoted, escaped[1:len(escaped)-1]...)
		}
		text = text[size:]
	}
	return string(append(quoted, '"'))
}
