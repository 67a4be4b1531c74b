package syntax

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
	"golang.org/x/text/width"
)

// maxUnknownKeys bounds the search for typos in one map.
const maxUnknownKeys = 1000

// Keys lists the keys of a map. Without the list, a misspelt external_id would
// read as an absent one, and a new, empty volume would be created.
type Keys struct {
	// Read holds the keys that mean something. One that is close to them is an error.
	Read string
	// Skipped holds the other valid keys.
	Skipped string
	// Partial says that the format has more valid keys than are listed. They pass
	// without a warning, and it takes a closer likeness to make an error.
	Partial bool
}

// Check fails on a key that looks like a typo of one in keys.Read, and warns of
// other unknown keys. The words of each list are separated by spaces.
func (v Value) Check(keys Keys) Value {
	read, skipped := strings.Fields(keys.Read), strings.Fields(keys.Skipped)
	// Where the word itself is given too, a key is less likely to be a typo of it.
	given := make(map[string]bool, len(read))
	if keys.Partial {
		for _, word := range read {
			given[word] = v.Has(word)
		}
	}
	unknown := 0
	for _, f := range v.fields() {
		if v.matches(f.key, read) || v.matches(f.key, skipped) || f.key == "dynamic" && v.file.eval.isJob {
			continue
		}
		if unknown++; unknown > maxUnknownKeys {
			v.Failf("%s has more than %d unknown keys", v.displayName(), maxUnknownKeys)
			return v
		}
		at := v.child(f)
		word, distance := Nearest(f.key, read)
		switch {
		case distance <= maxTypoEdits(word, keys.Partial) && (!given[word] || distance <= 1):
			at.Failf("unknown key %s; did you mean %q?", Quote(f.key), word)
			return v
		case !keys.Partial:
			at.Warnf("unknown key %s is skipped", Quote(f.key))
		}
	}
	return v
}

// HasKeyLike reports whether the value is a map with a key that is close to any of the words.
func (v Value) HasKeyLike(words ...string) bool {
	return v.IsMap() && slices.ContainsFunc(v.fields(), func(f field) bool {
		word, distance := Nearest(f.key, words)
		return distance <= maxTypoEdits(word, true)
	})
}

// maxTypoEdits is the most edits by which a typo differs from the word. A longer
// word allows more, since another valid key is less likely to be that near it.
func maxTypoEdits(word string, strict bool) int {
	switch n := len(fold(word)); {
	case n >= 10 && !strict:
		return 3
	case n >= 8, n >= 5 && !strict:
		return 2
	}
	return 1
}

// Word returns the one of words that the value names, without regard to case,
// _ or -. It returns "" for null or "", and fails on anything else.
func Word[T ~string](v Value, words ...T) T {
	text := v.Text()
	if text == "" {
		return ""
	}
	word, distance := Nearest(text, words)
	if distance == 0 {
		return word
	}
	all := ""
	if distance > maxTypoEdits(string(word), false) {
		all = fmt.Sprintf(" It must be one of %q", words)
	}
	v.Failf("unknown %s %s; did you mean %q?%s", v.displayName(), Quote(text), word, all)
	return ""
}

// Nearest returns the word that is the fewest edits from text, and their
// number. Case, width, _ and - make no difference. A swap of two neighbouring
// letters, the commonest typo in a short word, counts as one edit.
func Nearest[T ~string](text string, words []T) (nearest T, edits int) {
	text = fold(Clip(text))
	for i, word := range words {
		if d := edlib.OSADamerauLevenshteinDistance(text, fold(string(word))); i == 0 || d < edits {
			nearest, edits = word, d
		}
		if edits == 0 {
			break
		}
	}
	return nearest, edits
}

// fold removes the differences that [Nearest] ignores.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, strings.ToLower(strings.TrimSpace(width.Fold.String(text))))
}
