package state_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// growthShape is a piece of work whose cost must grow no faster than its size.
type growthShape struct {
	name string
	// n is the smaller of the benchmark's two sizes.
	n int
	// prepare builds the state that the work starts from.
	prepare func(g *growthRig) (work func())
}

// growthRig is a store for a shape of size n. Unlike a cluster, it checks no invariant between commands.
type growthRig struct {
	*state.Store
	tb    testing.TB
	n     int
	level structs.Level
}

func newGrowthRig(tb testing.TB, n int) *growthRig {
	return &growthRig{Store: state.NewStore(), tb: tb, n: n, level: structs.NewestLevel()}
}

// do applies the commands in batches, as a busy log would.
func (g *growthRig) do(commands ...structs.Command) {
	g.tb.Helper()
	for batch := range slices.Chunk(commands, 64) {
		entries := make([]state.Entry, len(batch))
		for i, command := range batch {
			entries[i] = state.Entry{
				Index: g.Snapshot().Index() + structs.Index(i) + 1, Term: 1, Proposal: structs.Proposal{Command: command, Level: g.level, Time: 1},
			}
		}
		for i, result := range g.Apply(entries...) {
			if err := result.Err(); err != nil {
				g.tb.Fatalf("%T: %v", batch[i], err)
			}
		}
	}
}

// each applies n commands.
func (g *growthRig) each(command func(i int) structs.Command) {
	g.tb.Helper()
	g.do(times(g.n, command)...)
}

func (g *growthRig) registerEach(spec func(i int) structs.VolumeSpec) {
	g.tb.Helper()
	g.do(register(times(g.n, spec)...))
}

func (g *growthRig) reportEach(plugin structs.PluginReport) {
	g.tb.Helper()
	g.each(func(i int) structs.Command { return report(nthNode(i), plugin) })
}

// expect keeps a shape from passing by doing nothing.
func (g *growthRig) expect(what string, got, want int) {
	g.tb.Helper()
	if got != want {
		g.tb.Fatalf("there are %d %s, want %d", got, what, want)
	}
}

func times[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// nth returns names that sort as their numbers do. A scan that passes over what is done already
// then meets its worst case.
func nth[T ~string](prefix string, i int) T { return T(fmt.Sprintf("%s%06d", prefix, i)) }

func nthVolume(i int) structs.VolumeID { return nth[structs.VolumeID]("v", i) }
func nthOwner(i int) structs.OwnerID   { return nth[structs.OwnerID]("o", i) }
func nthNode(i int) structs.NodeID     { return nth[structs.NodeID]("n", i) }

// BenchmarkGrowth runs each shape at N and 10N. One op is the whole shape, so linear growth
// shows as about 10 times. Run it with -benchtime 1x.
func BenchmarkGrowth(b *testing.B) {
	for _, shape := range growthShapes() {
		b.Run(shape.name, func(b *testing.B) {
			for _, n := range []int{shape.n, 10 * shape.n} {
				b.Run(fmt.Sprintf("n=%d", n), func(b *testing.B) {
					g := newGrowthRig(b, n)
					work := shape.prepare(g)
					start := g.Snapshot()
					b.ReportAllocs()
					for b.Loop() {
						g.Restore(start)
						work()
					}
				})
			}
		})
	}
}

// A scan that allocates nothing escapes this test, and shows only in BenchmarkGrowth.
func TestAllocationsGrowNoFasterThanTheWork(t *testing.T) {
	// Trees get deeper, so some more for each item is right. A quadratic cost gives up to 8 times.
	const small, large, mostPerItem = 64, 512, 1.75
	for _, shape := range growthShapes() {
		t.Run(shape.name, func(t *testing.T) {
			perItem := func(n int) (objects, bytes float64) {
				g := newGrowthRig(t, n)
				work := shape.prepare(g)
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				work()
				runtime.ReadMemStats(&after)
				if err := g.Snapshot().CheckInvariants(); err != nil {
					t.Fatal(err)
				}
				return float64(after.Mallocs-before.Mallocs) / float64(n), float64(after.TotalAlloc-before.TotalAlloc) / float64(n)
			}
			objects, bytes := perItem(small)
			moreObjects, moreBytes := perItem(large)
			report := t.Logf
			// Each step of a claim copies its owner's list of claims, at 8 bytes each. See docs/limits.md.
			if moreObjects > mostPerItem*objects || moreBytes > mostPerItem*bytes && shape.name != "volumes-of-one-owner" {
				report = t.Errorf
			}
			report("each of %d items takes %.0f objects and %.0f bytes, and each of %d takes %.0f and %.0f", small, objects, bytes, large, moreObjects, moreBytes)
		})
	}
}
