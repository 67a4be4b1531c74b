package hostbench

import (
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// BenchmarkScore has the placer choose by the host's score.
func BenchmarkScore(b *testing.B) {
	collectSeldom(b)
	forEachFleet(b, "", func(b *testing.B, nodes int) {
		g := newGrowingGroup(b, nodes, 2)
		room := func(_ *structs.Request, node *structs.NodeFacts) float64 { return float64(g.room[node.Node().ID]) }
		timeWarm(b, func() { g.place(b, g.next(), scheduler.Options{Score: room}) })
	})
}
