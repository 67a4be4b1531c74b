package control

import (
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// firstMatches returns for each wish the first of the places that it is within, if
// there is one. No place comes twice, so the result is never larger than the places.
// To compare all pairs of two long lists would hold up the controller, so a wish
// meets only the places that have its rarest segment.
func firstMatches(wishes, places []structs.Topology) (matches []structs.Topology) {
	if len(wishes) == 0 {
		return nil
	}
	type segment struct{ key, value string }
	having := make(map[segment][]int)
	all, taken := make([]int, len(places)), make([]bool, len(places))
	for i, place := range places {
		all[i] = i
		for key, value := range place {
			s := segment{strings.ToLower(key), value}
			having[s] = append(having[s], i)
		}
	}
	for _, wish := range wishes {
		candidates := all
		for key, value := range wish {
			if fewer := having[segment{strings.ToLower(key), value}]; len(fewer) < len(candidates) {
				candidates = fewer
			}
		}
		at := slices.IndexFunc(candidates, func(i int) bool { return wish.Within(places[i]) })
		if at >= 0 && !taken[candidates[at]] {
			matches, taken[candidates[at]] = append(matches, places[candidates[at]]), true
		}
	}
	return matches
}
