package control

import (
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// firstMatches returns, for each preferred topology, the first required one that it is
// within, if there is one. None comes twice, so the result is never longer than required.
// Comparing all pairs of two long lists would hold up the controller, so each preferred
// topology is compared only with the required ones that have its rarest segment.
func firstMatches(preferred, required []structs.Topology) (matches []structs.Topology) {
	if len(preferred) == 0 {
		return nil
	}
	type segment struct{ key, value string }
	bySegment := make(map[segment][]int)
	all, taken := make([]int, len(required)), make([]bool, len(required))
	for i, topology := range required {
		all[i] = i
		for key, value := range topology {
			s := segment{strings.ToLower(key), value}
			bySegment[s] = append(bySegment[s], i)
		}
	}
	for _, want := range preferred {
		candidates := all
		for key, value := range want {
			if fewer := bySegment[segment{strings.ToLower(key), value}]; len(fewer) < len(candidates) {
				candidates = fewer
			}
		}
		at := slices.IndexFunc(candidates, func(i int) bool { return want.Within(required[i]) })
		if at >= 0 && !taken[candidates[at]] {
			matches, taken[candidates[at]] = append(matches, required[candidates[at]]), true
		}
	}
	return matches
}
