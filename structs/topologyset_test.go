package structs_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func TestTopologySetAndIntersectAgreeWithWithin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() structs.Topology {
		place := structs.Topology{}
		for _, spellings := range [][]string{{"zone", "Zone"}, {"rack"}, {"host"}} {
			if random.IntN(2) == 0 {
				place[spellings[random.IntN(len(spellings))]] = []string{"a", "A"}[random.IntN(2)]
			}
		}
		return place
	}
	for range 2000 {
		list, place := []structs.Topology{draw(), draw(), draw()}, draw()
		want := slices.IndexFunc(list, func(allowed structs.Topology) bool { return allowed.Within(place) })
		if got := structs.Internal(private.Access{}).NewTopologySet(list).First(place); got != want {
			t.Fatalf("%v is first in %d of %v, want %d", place, got, list, want)
		}
		if both, ok := structs.Internal(private.Access{}).Intersect(list[0], list[1]); (ok && both.Within(place)) != (list[0].Within(place) && list[1].Within(place)) {
			t.Fatalf("%v and %v meet in %v (%v), which misjudges %v", list[0], list[1], both, ok, place)
		}
	}
}
