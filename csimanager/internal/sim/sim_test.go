package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run (default 1000, or 100 with -short or -race)")
	firstSeed = flag.Uint64("first-seed", 1, "the first seed to run")
	traced    = flag.Bool("trace-steps", false, "print each step of each seed")
	failures  = flag.Int("failures", 1, "stop after this many seeds have failed")
)

// enoughSeeds is how many it takes to be sure of reaching all that is expected.
const enoughSeeds = 1000

func seedCount() uint64 {
	info, _ := debug.ReadBuildInfo()
	switch {
	case *seeds > 0:
		return *seeds
	case testing.Short() || info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}):
		return enoughSeeds / 10
	}
	return enoughSeeds
}

// seedResults is what a range of seeds has shown.
type seedResults struct {
	mu         sync.Mutex
	ran        int
	counts     Counts
	violations map[uint64]*Violation
}

// add reports whether to go on.
func (s *seedResults) add(seed uint64, counts Counts, violation *Violation) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran++
	for what, n := range counts {
		s.counts[what] += n
	}
	if violation != nil {
		s.violations[seed] = violation
	}
	return len(s.violations) < *failures
}

// runSeeds takes seeds in order and finishes each that it takes, so the lowest that
// fails is the same on any number of cores.
func runSeeds(t *testing.T, first, count uint64) *seedResults {
	// A history's heap is tiny, so at the usual pace the collector would never rest.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(128 << 20))
	s := &seedResults{counts: Counts{}, violations: map[uint64]*Violation{}}
	var taken atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= count; n = taken.Add(1) {
				seed := first + n - 1
				if counts, violation := Run(t, seed, nil, nil); !s.add(seed, counts, violation) {
					return
				}
			}
		})
	}
	workers.Wait()
	return s
}

func TestSeeds(t *testing.T) {
	count, began := seedCount(), time.Now()
	if *traced {
		for n := range count {
			_, _ = Run(t, *firstSeed+n, os.Stdout, nil) // Its violation is reported below.
		}
	}
	s := runSeeds(t, *firstSeed, count)
	for _, seed := range slices.Sorted(maps.Keys(s.violations)) {
		t.Errorf("seed %d fails %v\nreplay: go test ./csimanager/internal/sim -run TestSeeds -seeds 1 -first-seed %[1]d -trace-steps", seed, s.violations[seed])
	}
	if t.Failed() {
		return
	}
	var report strings.Builder
	for _, what := range slices.Sorted(maps.Keys(s.counts)) {
		fmt.Fprintf(&report, "%12d  %s\n", s.counts[what], what)
	}
	t.Logf("\n%s%d seeds from %d, no violation, %.0f seeds a second on %d cores",
		&report, s.ran, *firstSeed, float64(s.ran)/time.Since(began).Seconds(), runtime.GOMAXPROCS(0))
}

func TestSeedReplaysExactly(t *testing.T) {
	trace := func(seed uint64) (string, Counts) {
		var text strings.Builder
		counts, _ := Run(t, seed, &text, nil)
		return text.String(), counts
	}
	last := ""
	for seed := range seedCount() / 50 {
		first, counts := trace(seed)
		if second, _ := trace(seed); first != second {
			t.Fatalf("seed %d gave two histories", seed)
		}
		if untraced, _ := Run(t, seed, nil, nil); !maps.Equal(counts, untraced) {
			t.Fatalf("tracing changes the history of seed %d", seed)
		}
		if first == last {
			t.Fatalf("seed %d gave the history of the seed before", seed)
		}
		last = first
	}
}
