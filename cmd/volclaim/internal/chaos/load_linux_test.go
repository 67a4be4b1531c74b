package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

// load is the clients' work, and the history of what they were told. A client
// outwaits every fault, so each call has an answer.
type load struct {
	*cluster
	volumes []volume
	began   time.Time
	owners  atomic.Int64
	// fencing keeps fences and placements apart. A placement that is retried across
	// a fence takes effect twice, which is allowed and is not in the model.
	fencing sync.RWMutex

	mu      sync.Mutex
	history map[volume][]porcupine.Operation
	counts  map[string]int
}

func (l *load) now() int64 { return int64(time.Since(l.began)) }

func (l *load) count(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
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
	called, node := l.now(), structs.NodeID(agent.name)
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
