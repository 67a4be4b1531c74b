package chaos

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

var (
	duration = flag.Duration("duration", 20*time.Second, "how long the faults go on")
	seed     = flag.Uint64("seed", 1, "the seed of the faults and the load; timing still varies")
)

const (
	clients      = 12
	longestFault = 3 * time.Second
	holdLevel    = "--hold-level=1"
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

// inflict begins with the troubles that even the shortest run must have. It then goes
// through all in a new order each time, so that a short run has most.
func (l *load) inflict(ctx context.Context, random *rand.Rand, first, others []trouble) {
	one := func(t trouble) {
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
	for _, t := range first {
		one(t)
	}
	for troubles := slices.Concat(first, others); ; {
		for _, i := range random.Perm(len(troubles)) {
			if rest(ctx, random, longestFault); ctx.Err() != nil || l.Failed() {
				return
			}
			one(troubles[i])
		}
	}
}

func (l *load) troubleServers(ctx context.Context, random *rand.Rand) {
	leader := func() []*process { return []*process{l.leader(ctx)} }
	server := func() []*process { return []*process{l.servers[random.IntN(size)]} }
	troubles := []trouble{
		{kill, "all servers", func() []*process { return slices.Clone(l.servers[:]) }}, {l.wipe(), "the leader", leader},
	}
	for _, f := range []fault{kill, pause, partition} {
		troubles = append(troubles, trouble{f, "the leader", leader}, trouble{f, "any server", server})
	}
	l.inflict(ctx, random, []trouble{{l.wipe(), "any server", server}}, troubles)
}

// troubleNodes adds the given faults to those that any level survives.
func (l *load) troubleNodes(more ...fault) activity {
	return func(ctx context.Context, random *rand.Rand) {
		agent := func() []*process { return []*process{l.agents[random.IntN(size)]} }
		plugin := func() []*process { return []*process{l.plugins[random.IntN(size)]} }
		fence := fault{"kill -9 and fence", func(p *process) { p.kill(); l.fence(p) }, kill.end}
		var first []trouble
		for _, f := range more {
			first = append(first, trouble{f, "a node", agent})
		}
		l.inflict(ctx, random, first, []trouble{
			{kill, "an agent", agent}, {pause, "an agent", agent}, {partition, "an agent", agent}, {fence, "an agent", agent},
			{kill, "a plugin", plugin}, {pause, "a plugin", plugin},
		})
	}
}

func TestChaos(t *testing.T) {
	l := newLoad(startClusterOf(t, thisBuild, holdLevel))
	stop := l.start(clients)
	defer stop()
	half := func(activities ...activity) {
		ctx, cancel := context.WithTimeout(t.Context(), *duration/2)
		defer cancel()
		l.begin(ctx, activities...)()
	}
	half(l.troubleServers, l.troubleNodes())
	l.requireLevel(1)

	// The level rises among the faults. Only from then on can agents be told apart.
	for _, s := range l.servers {
		s.kill()
		s.options = nil
		s.start()
	}
	half(l.troubleServers, l.troubleNodes(l.cloneMachine(), l.rebuildInUse(), l.rebuildDrained()))
	stop()

	// What was acknowledged must be on the disks, not just in memory.
	for _, s := range l.servers {
		s.kill()
	}
	for _, s := range l.servers {
		s.start()
	}
	l.requireLevel(structs.NewestLevel())
	l.conclude()
}
