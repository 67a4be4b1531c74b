package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

var (
	duration = flag.Duration("duration", 20*time.Second, "how long the faults go on")
	seed     = flag.Uint64("seed", 1, "the seed of the faults and the load; timing still varies")
)

const (
	clients      = 12
	longestFault = 3 * time.Second
)

type fault struct {
	name       string
	begin, end func(*process)
}

var (
	kill      = fault{"kill -9", (*process).kill, (*process).start}
	pause     = fault{"pause", func(p *process) { p.signal(syscall.SIGSTOP) }, func(p *process) { p.signal(syscall.SIGCONT) }}
	partition = fault{"partition", func(p *process) { p.cut.Store(true) }, func(p *process) { p.cut.Store(false) }}
)

// trouble is a fault and whom it befalls.
type trouble struct {
	fault
	whom    string
	victims func() []*process
}

// inflict goes through the troubles in a new order each time, so that a short run has most.
func (l *load) inflict(ctx context.Context, random *rand.Rand, troubles []trouble) {
	for {
		for _, i := range random.Perm(len(troubles)) {
			if rest(ctx, random, longestFault); ctx.Err() != nil {
				return
			}
			t := troubles[i]
			victims := slices.DeleteFunc(t.victims(), func(p *process) bool { return p == nil })
			for _, p := range victims {
				t.begin(p)
			}
			rest(ctx, random, longestFault)
			for _, p := range victims {
				t.end(p)
			}
			if len(victims) > 0 {
				l.count("faults: " + t.name + " of " + t.whom)
			}
		}
	}
}

func (l *load) troubleServers(ctx context.Context, random *rand.Rand) {
	var troubles []trouble
	for _, f := range []fault{kill, pause, partition} {
		troubles = append(troubles,
			trouble{f, "the leader", func() []*process { return []*process{l.leader(ctx)} }},
			trouble{f, "any server", func() []*process { return []*process{l.servers[random.IntN(size)]} }})
	}
	l.inflict(ctx, random, append(troubles, trouble{kill, "all servers", func() []*process { return slices.Clone(l.servers[:]) }}))
}

func (l *load) troubleNodes(ctx context.Context, random *rand.Rand) {
	agent := func() []*process { return []*process{l.agents[random.IntN(size)]} }
	plugin := func() []*process { return []*process{l.plugins[random.IntN(size)]} }
	fence := fault{"kill -9 and fence", func(p *process) { p.kill(); l.fence(p) }, kill.end}
	l.inflict(ctx, random, []trouble{
		{kill, "an agent", agent}, {pause, "an agent", agent}, {partition, "an agent", agent}, {fence, "an agent", agent},
		{kill, "a plugin", plugin}, {pause, "a plugin", plugin},
	})
}

func TestChaos(t *testing.T) {
	l := &load{cluster: startCluster(t), history: map[volume][]porcupine.Operation{}, counts: map[string]int{}}
	for i, writers := range []int{1, 1, 1, 1, 1, 1, 2, 2} {
		l.volumes = append(l.volumes, l.create(i, writers))
	}

	l.began = time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	defer cancel()
	var running sync.WaitGroup
	source := rand.New(rand.NewPCG(*seed, 0))
	run := func(work func(context.Context, *rand.Rand)) {
		random := rand.New(rand.NewPCG(source.Uint64(), 0))
		running.Go(func() { work(ctx, random) })
	}
	run(l.troubleServers)
	run(l.troubleNodes)
	for range clients {
		client := l.client()
		run(func(ctx context.Context, random *rand.Rand) { l.work(ctx, client, random) })
	}
	reader := l.client()
	run(func(ctx context.Context, random *rand.Rand) {
		for ; ctx.Err() == nil; rest(ctx, random, time.Second) {
			l.read(reader)
		}
	})
	running.Wait()

	// What was acknowledged must be on the disks, not just in memory.
	for _, s := range l.servers {
		s.kill()
	}
	for _, s := range l.servers {
		s.start()
	}
	l.read(reader)
	l.checkHistory()
	l.counts["workloads that wrote to their volume"] = l.finish(l.volumes...)

	var report strings.Builder
	for _, what := range slices.Sorted(maps.Keys(l.counts)) {
		fmt.Fprintf(&report, "\n%8d  %s", l.counts[what], what)
	}
	t.Logf("in %v with seed %d:%s", *duration, *seed, &report)
	if l.counts["answers: placed"] == 0 || l.counts["answers: refused"] == 0 || l.counts["workloads that wrote to their volume"] == 0 {
		t.Error("too little happened to show anything")
	}
}
