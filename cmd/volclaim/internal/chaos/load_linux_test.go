package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

// load is the clients' work, and the history of what they were told. A client
// outwaits every fault, so each call has an answer.
type load struct {
	*cluster
	// The model covers volumes. The spare one takes any number of writers, for
	// allocations that aren't the clients'.
	volumes []volume
	spare   volume
	seeds   *rand.Rand
	began   time.Time
	owners  atomic.Int64
	// fencing keeps fences and placements apart. A placement that is retried across
	// a fence takes effect twice, which is allowed and is not in the model.
	fencing sync.RWMutex

	mu      sync.Mutex
	history map[volume][]porcupine.Operation
	counts  map[string]int
}

func newLoad(c *cluster) *load {
	l := &load{cluster: c, seeds: rand.New(rand.NewPCG(*seed, 0)), history: map[volume][]porcupine.Operation{}, counts: map[string]int{}}
	for i, writers := range []int{1, 1, 1, 1, 1, 1, 2, 2} {
		l.volumes = append(l.volumes, l.create(i, writers))
	}
	l.spare, l.began = l.create(len(l.volumes), math.MaxInt32), time.Now()
	return l
}

type activity func(context.Context, *rand.Rand)

// begin runs each activity with a seed of its own.
func (l *load) begin(ctx context.Context, activities ...activity) (wait func()) {
	var running sync.WaitGroup
	for _, a := range activities {
		random := rand.New(rand.NewPCG(l.seeds.Uint64(), 0))
		running.Go(func() { a(ctx, random) })
	}
	return running.Wait
}

// start sets so many clients to work, and one more to read.
func (l *load) start(clients int) (stop func()) {
	reader := l.client()
	activities := []activity{func(ctx context.Context, random *rand.Rand) {
		for ; ctx.Err() == nil; rest(ctx, random, time.Second) {
			l.read(reader)
		}
	}}
	for range clients {
		client := l.client()
		activities = append(activities, func(ctx context.Context, random *rand.Rand) { l.work(ctx, client, random) })
	}
	ctx, cancel := context.WithCancel(l.Context())
	wait := l.begin(ctx, activities...)
	return func() { cancel(); wait() }
}

// conclude checks all that the stopped clients were told, and then the storage.
func (l *load) conclude(others ...volume) {
	const wrote = "workloads that wrote to their volume"
	took := time.Since(l.began).Round(time.Second)
	l.read(l.operator)
	l.checkHistory()
	l.counts[wrote] = l.finish(slices.Concat(l.volumes, others, []volume{l.spare})...)

	var report strings.Builder
	for _, what := range slices.Sorted(maps.Keys(l.counts)) {
		fmt.Fprintf(&report, "\n%8d  %s", l.counts[what], what)
	}
	l.Logf("in %v with seed %d:%s", took, *seed, &report)
	if l.counts["answers: placed"] == 0 || l.counts["answers: refused"] == 0 || l.counts[wrote] == 0 {
		l.Error("too little happened to show anything")
	}
}

// occupy places an allocation that no client releases, and waits until it has written.
func (l *load) occupy(v volume, agent *process) structs.OwnerID {
	request := v.request(int(l.owners.Add(1)), agent)
	// A node that has just come back may refuse at first.
	l.expect(string(request.Owner.ID)+" is placed on "+agent.name, func() error {
		_, err := l.operator.Place(l.Context(), request)
		return err
	})
	l.expect(string(request.Owner.ID)+" runs on "+agent.name, func() error {
		if l.runs(v, request.Owner.ID) == 0 {
			return errors.New("it hasn't written")
		}
		return nil
	})
	return request.Owner.ID
}

// vacate releases an allocation, and waits until its node and plugin have let go.
func (l *load) vacate(owner structs.OwnerID) {
	l.propose(&structs.Release{Owners: []structs.OwnerID{owner}})
	l.expectState(string(owner)+" is gone", func(s *state.Snapshot) error {
		if a := s.Allocation(owner); a != nil {
			return fmt.Errorf("it is %+v", a)
		}
		return nil
	})
}

// propose is like do, for any goroutine.
func (l *load) propose(command structs.Command) {
	_, err := l.operator.Propose(l.Context(), command)
	l.failed(fmt.Sprintf("%T", command), err)
}

func (l *load) now() int64 { return int64(time.Since(l.began)) }

func (l *load) count(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
}

func (l *load) counted(what string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[what]
}

func (l *load) record(v volume, called int64, a answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history[v] = append(l.history[v], porcupine.Operation{Input: a, Call: called, Return: l.now()})
	l.counts["answers: "+string(a.verb)]++
}

func (l *load) failed(what string, err error) bool {
	if err != nil {
		l.Errorf("%s: %v", what, err)
	}
	return err != nil
}

// work places allocations and releases them, some before they are mounted.
func (l *load) work(ctx context.Context, client *transport.Client, random *rand.Rand) {
	for ; ctx.Err() == nil; rest(ctx, random, 40*time.Millisecond) {
		v := l.volumes[random.IntN(len(l.volumes))]
		request := v.request(int(l.owners.Add(1)), l.agents[random.IntN(size)])
		if !l.place(client, v, request) {
			continue
		}
		if rest(ctx, random, 600*time.Millisecond); ctx.Err() != nil {
			return // The last read must find the claim.
		}
		called := l.now()
		if _, err := client.Propose(l.Context(), &structs.Release{Owners: []structs.OwnerID{request.Owner.ID}}); !l.failed("release", err) {
			l.record(v, called, answer{verb: released, owner: request.Owner.ID})
		}
	}
}

func (l *load) place(client *transport.Client, v volume, request structs.Request) bool {
	l.fencing.RLock()
	defer l.fencing.RUnlock()
	called := l.now()
	_, err := client.Place(l.Context(), request)
	refusal, isRefusal := errors.AsType[*structs.Refusal](err)
	switch {
	case err == nil:
		l.record(v, called, answer{verb: placed, owner: request.Owner.ID, node: request.Node})
	case !isRefusal:
		l.failed("place", err)
	case slices.ContainsFunc(refusal.Reasons, func(r structs.Reason) bool { return r.Code == structs.CodeWritersExhausted }):
		l.record(v, called, answer{verb: refused})
	default:
		l.count("refusals for the node's sake")
	}
	return err == nil
}

func (l *load) read(client *transport.Client) {
	called := l.now()
	s, err := client.Snapshot(l.Context())
	if l.failed("read", err) {
		return
	}
	for _, v := range l.volumes {
		seen := holders{owners{}, owners{}}
		for claim := range s.ClaimsOfVolume(v.key()) {
			if s.Allocation(claim.Owner).Releasing {
				seen.leaving[claim.Owner] = claim.Node
			} else {
				seen.staying[claim.Owner] = claim.Node
			}
		}
		l.record(v, called, answer{verb: read, seen: seen})
	}
}

func (l *load) fence(agent *process) {
	l.awaitIdle(agent)
	l.fencing.Lock()
	defer l.fencing.Unlock()
	called, node := l.now(), agent.node()
	if _, err := l.operator.Propose(l.Context(), &structs.FenceNode{Node: node, Reason: structs.FenceOperator}); !l.failed("fence", err) {
		for _, v := range l.volumes {
			l.record(v, called, answer{verb: fenced, node: node})
		}
	}
}

func (l *load) checkHistory() {
	for _, v := range l.volumes {
		model := volumeModel(v.writers)
		if porcupine.CheckOperations(model, l.history[v]) {
			continue
		}
		_, info := porcupine.CheckOperationsVerbose(model, l.history[v], patience)
		picture, err := os.CreateTemp("", "volclaim-chaos-*.html")
		l.ok(err)
		l.ok(errors.Join(porcupine.Visualize(model, info, picture), picture.Close()))
		l.Errorf("the history of %s is not linearizable; see %s", v.id, picture.Name())
	}
}

func rest(ctx context.Context, random *rand.Rand, atMost time.Duration) {
	select {
	case <-time.After(time.Duration(random.Int64N(int64(atMost)))):
	case <-ctx.Done():
	}
}
