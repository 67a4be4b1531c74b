package control

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/structs"
)

func TestFirstMatchesAgreesWithComparingAllPairs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys, values := []string{"zone", "Zone", "rack", "host"}, []string{"a", "A", "b"}
	draw := func() []structs.Topology {
		list := make([]structs.Topology, random.IntN(8))
		for i := range list {
			list[i] = structs.Topology{}
			for range random.IntN(4) {
				list[i][keys[random.IntN(len(keys))]] = values[random.IntN(len(values))]
			}
		}
		return list
	}
	for range 500 {
		wishes, places := draw(), draw()
		var want []structs.Topology
		taken := map[int]bool{}
		for _, wish := range wishes {
			if at := slices.IndexFunc(places, wish.Within); at >= 0 && !taken[at] {
				want, taken[at] = append(want, places[at]), true
			}
		}
		if diff := cmp.Diff(want, firstMatches(wishes, places)); diff != "" {
			t.Fatalf("%v among %v: %s", wishes, places, diff)
		}
	}
}
