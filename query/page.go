package query

import (
	"encoding/base64"
	"iter"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/structs"
)

// maxExamined bounds the rows that one answer looks at, so that a filter which few rows pass
// makes many short calls and not one long one.
const maxExamined = 10_000

// section is a run of a list. It yields the position of each row that it looks at after the
// given one, in order, with what that row adds to the list.
type section[T any] func(after cursor.Position) iter.Seq2[cursor.Position, []T]

// sectionOf makes a section from a scan, and a function that turns a row into its items.
func sectionOf[R, T any](scan func(cursor.Position) iter.Seq2[cursor.Position, R], items func(R) []T) section[T] {
	return func(after cursor.Position) iter.Seq2[cursor.Position, []T] {
		return func(yield func(cursor.Position, []T) bool) {
			for position, row := range scan(after) {
				if !yield(position, items(row)) {
					return
				}
			}
		}
	}
}

// scanOf sorts rows that no index has in order. Those with one position come together.
func scanOf[R any](rows []R, positionOf func(R) cursor.Position) func(cursor.Position) iter.Seq2[cursor.Position, []R] {
	return func(after cursor.Position) iter.Seq2[cursor.Position, []R] {
		groups, positions := make(map[cursor.Position][]R), []cursor.Position(nil)
		for _, row := range rows {
			if position := positionOf(row); position > after {
				if groups[position] = append(groups[position], row); len(groups[position]) == 1 {
					positions = append(positions, position)
				}
			}
		}
		slices.Sort(positions)
		return func(yield func(cursor.Position, []R) bool) {
			for i := 0; i < len(positions) && yield(positions[i], groups[positions[i]]); {
				i++
			}
		}
	}
}

// readPage returns the page that the request asks for, and sets the result's More and Next.
func readPage[T any](q *question, result *Result, sections ...section[T]) (page []T, err error) {
	first, after, err := q.After.decode(q.Subject)
	if err != nil || first >= len(sections) {
		return nil, errBadCursor
	}
	examined, last, lastPosition := 0, first, after
	for i := first; i < len(sections); i, after = i+1, "" {
		for position, items := range sections[i](after) {
			// The items of one row stay together, so only a page of one row can pass the limit.
			if examined == maxExamined || len(page) > 0 && len(page)+len(items) > q.Limit {
				result.More, result.Next = true, encodeCursor(q.Subject, last, lastPosition)
				return page, nil
			}
			page, examined, last, lastPosition = append(page, items...), examined+1, i, position
		}
	}
	return page, nil
}

var errBadCursor = structs.Errorf(structs.ErrInvalid, "the cursor is not one that this list has given")

func encodeCursor(subject Subject, section int, position cursor.Position) Cursor {
	return Cursor(string(subject) + "." + base64.RawURLEncoding.EncodeToString(append([]byte{byte(section)}, position...)))
}

func (c Cursor) decode(subject Subject) (section int, position cursor.Position, err error) {
	if c == "" {
		return 0, "", nil
	}
	text, ofSubject := strings.CutPrefix(string(c), string(subject)+".")
	data, err := base64.RawURLEncoding.DecodeString(text)
	if !ofSubject || err != nil || len(data) == 0 {
		return 0, "", errBadCursor
	}
	return int(data[0]), cursor.Position(data[1:]), nil
}

// firstOf returns up to limit rows, those that are urgent first. It looks at only so many.
func firstOf[R any](rows iter.Seq[R], limit int, urgent func(R) bool) []R {
	var first, others []R
	examined := 0
	for row := range rows {
		if urgent(row) {
			first = append(first, row)
		} else if len(others) < limit {
			others = append(others, row)
		}
		if examined++; len(first) == limit || examined == maxExamined {
			break
		}
	}
	return append(first, others[:min(len(others), limit-len(first))]...)
}

func always[R any](R) bool { return true }

func mapped[R, T any](rows []R, convert func(R) T) (items []T) {
	for _, row := range rows {
		items = append(items, convert(row))
	}
	return items
}

// itemIf returns a row's one item, which it makes only if the row is wanted.
func itemIf[R, T any](wanted bool, row R, convert func(R) T) []T {
	if !wanted {
		return nil
	}
	return []T{convert(row)}
}
