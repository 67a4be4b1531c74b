package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// atMost is the filter of a host whose nodes have CPU for so many workloads each.
func atMost(workloads int) scheduler.Filter {
	return func(_ *structs.Request, node *structs.NodeFacts) bool {
		return len(slices.Collect(node.Owners())) < workloads
	}
}

func fullestFirst(_ *structs.Request, node *structs.NodeFacts) float64 {
	return float64(len(slices.Collect(node.Owners())))
}

func allowsAll(*structs.Request, *structs.NodeFacts) bool { return true }

// summary spells each outcome as its node, or as its codes with their counts of nodes.
func summary(outcomes []scheduler.Outcome) string {
	var words []string
	for _, o := range outcomes {
		if o.Placement != nil {
			words = append(words, string(o.Placement.Node))
			continue
		}
		for _, reason := range o.Refusal.Reasons {
			words = append(words, fmt.Sprintf("%s:%d", reason.Code, reason.Nodes))
		}
	}
	return fmt.Sprint(words)
}

// gives places requests on a plan and then through the placer, and checks both.
func (c *cluster) gives(requests []structs.Request, options scheduler.Options, want string) {
	c.t.Helper()
	planned, err := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{}).Place(requests, options)
	if err != nil || summary(planned) != want {
		c.t.Fatalf("a plan gives %s and %v, want %s", summary(planned), err, want)
	}
	if got := summary(c.placeAll(requests, options)); got != want {
		c.t.Fatalf("the placer gives %s, want %s", got, want)
	}
}

func TestFilterAndScoreSeeTheEarlierChoicesOfABatch(t *testing.T) {
	c, options := newCluster(t, nodes(2)...), scheduler.Options{Filter: atMost(2), Score: fullestFirst}
	c.place(on("node-2", replica("old", 0)))
	c.gives(replicas("web", 4), options, "[node-2 node-1 node-1 filtered:2]")
}

func TestReleasedOwnerIsNoLongerOnItsNode(t *testing.T) {
	c := heldDisk(t)
	plan := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{})
	plan.Release("old-0")
	outcomes, err := plan.Place(replicas("web", 2), scheduler.Options{Filter: atMost(1), Nodes: []structs.NodeID{"node-1"}})
	if got := summary(outcomes); err != nil || got != "[node-1 filtered:1]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestHoldCountsOnItsNodeForEveryOwnerButItsOwn(t *testing.T) {
	c, next := heldDisk(t), on("node-1", replica("next", 0, "disk"))
	c.preempt(next, "old-0")
	options := scheduler.Options{Filter: atMost(1), Nodes: []structs.NodeID{"node-1"}}
	c.gives(replicas("web", 1), options, "[filtered:1]")
	c.stop("old-0")
	c.gives([]structs.Request{next}, options, "[node-1]")
}

func TestFilterSeesNoChoiceThatWasTakenBack(t *testing.T) {
	c := newCluster(t, nodes(2)...)
	plan, options := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{}), scheduler.Options{Filter: atMost(1), AllOrNothing: true}
	if outcomes, _ := plan.Place(replicas("big", 3), options); outcomes[0].Placement != nil {
		t.Fatal("three workloads fit on two nodes")
	}
	if _, err := plan.Place([]structs.Request{replica("fine", 0), {}}, scheduler.Options{}); !errors.Is(err, structs.ErrInvalid) {
		t.Fatalf("got %v", err)
	}
	if outcomes, _ := plan.Place(replicas("small", 2), options); summary(outcomes) != "[node-1 node-2]" || len(plan.Commit().Steps) != 1 {
		t.Errorf("got %s in %+v", summary(outcomes), plan.Commit())
	}
}

func TestFilterOfAPlanThatIsMadeAgainSeesTheRivalAndNotTheFirstTry(t *testing.T) {
	c := newCluster(t, nodes(3)...)
	c.register(volume("disk", structs.SingleNodeWriter))
	c.beforeCommit(func(context.Context, structs.Command) error {
		c.do(&structs.Reserve{Requests: []structs.Request{on("node-1", replica("rival", 0, "disk"))}})
		return nil
	})
	requests := []structs.Request{replica("web", 0), replica("db", 0, "disk"), replica("web", 1)}
	if got := summary(c.placeAll(requests, scheduler.Options{Filter: atMost(1)})); got != "[node-2 writers-exhausted:1 filtered:2 node-3]" {
		t.Errorf("got %s", got)
	}
}

func TestHighestScoreWinsAmongTheNodesThatFit(t *testing.T) {
	c := newCluster(t, nodes(5)...)
	c.do(&structs.DrainNode{Node: "node-5", Draining: true})
	c.register(volume("share", structs.MultiNodeSingleWriter))
	scores := map[structs.NodeID]float64{"node-1": math.NaN(), "node-2": -1, "node-3": -1, "node-4": 3, "node-5": 9}
	options := scheduler.Options{Score: func(_ *structs.Request, node *structs.NodeFacts) float64 { return scores[node.Node().ID] }}
	c.gives(replicas("writer", 1, "share"), options, "[node-4]")
	// The writer's node stays a last resort, and equal scores spread a group.
	c.gives([]structs.Request{reading(replica("reader", 0, "share")), reading(replica("reader", 1, "share"))}, options, "[node-2 node-3]")
}

func TestOnlyOfferedNodesAreAskedAboutOrCounted(t *testing.T) {
	c := newCluster(t, nodes(50)...)
	c.register(volume("disk", structs.SingleNodeWriter))
	options := scheduler.Options{Nodes: []structs.NodeID{"node-9", "absent", "node-7", "node-9"}}
	c.gives(replicas("web", 3), options, "[node-7 node-9 node-7]")
	c.gives([]structs.Request{on("node-1", replica("named", 0))}, options, "[filtered:1]")
	c.gives(replicas("none", 1), scheduler.Options{Nodes: []structs.NodeID{}}, "[filtered:0]")
	c.gives(replicas("web", 1), scheduler.Options{Nodes: []structs.NodeID{"node-1"}}, "[node-7]")

	asked := make(map[structs.NodeID]bool)
	options.Filter = func(_ *structs.Request, node *structs.NodeFacts) bool { asked[node.Node().ID] = true; return true }
	options.Score = func(r *structs.Request, node *structs.NodeFacts) float64 { options.Filter(r, node); return 0 }
	if c.gives(replicas("db", 2, "disk"), options, "[node-9 writers-exhausted:2]"); len(asked) != 2 {
		t.Errorf("the host was asked about %v", asked)
	}
}

func TestOfferAndEqualScoresChooseAsAFilterWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newTwins(t)
		w.placeBatch(t)
		offered := []structs.NodeID{}
		for _, node := range rapid.Permutation(w.model.Nodes).Draw(t, "nodes") {
			if !rarely(t, "left out") {
				offered = append(offered, node.ID)
			}
		}
		requests := w.drawGroup(t, maxReplicas)
		chosen := func(options scheduler.Options) (nodes []structs.NodeID) {
			plan := scheduler.NewPlan(w.Snapshot(), scheduler.PlanOptions{})
			if _, err := plan.Place(requests, options); err != nil {
				t.Fatal(err)
			}
			for _, request := range requests {
				if nodes = append(nodes, ""); plan.Snapshot().Allocation(request.Owner.ID) != nil {
					nodes[len(nodes)-1] = plan.Snapshot().Allocation(request.Owner.ID).Node
				}
			}
			return nodes
		}
		want := chosen(scheduler.Options{Filter: func(_ *structs.Request, n *structs.NodeFacts) bool { return slices.Contains(offered, n.Node().ID) }})
		for _, score := range []func(*structs.Request, *structs.NodeFacts) float64{nil, func(*structs.Request, *structs.NodeFacts) float64 { return 1 }} {
			if got := chosen(scheduler.Options{Nodes: offered, Score: score}); !slices.Equal(got, want) {
				t.Fatalf("got %q, and with a filter %q", got, want)
			}
		}
	})
}

func TestNodesThatTheFilterTurnsDownHaveACodeOfTheirOwn(t *testing.T) {
	c := newCluster(t, node("node-1", "a", 0), node("node-2", "b", 0), node("node-3", "a", 0))
	zonal := volume("zonal", structs.SingleNodeWriter)
	zonal.Topologies = []structs.Topology{{"zone": "a"}}
	c.register(zonal)
	none := scheduler.Options{Filter: atMost(0)}
	c.gives(replicas("db", 1, "zonal"), none, "[filtered:3]")
	c.gives([]structs.Request{on("node-1", replica("db", 0, "zonal"))}, none, "[filtered:1]")
	c.gives(replicas("db", 1, "absent"), none, "[volume-not-found:0 filtered:3]")
	c.gives(replicas("db", 1, "zonal"), scheduler.Options{
		Filter: func(_ *structs.Request, node *structs.NodeFacts) bool { return node.Node().ID == "node-2" },
	}, "[topology-mismatch:1 filtered:2]")
}

func TestOptionThatCannotBeCarriedOutIsRefused(t *testing.T) {
	c := newCluster(t, nodes(1)...)
	tooMany := scheduler.Options{Nodes: make([]structs.NodeID, limits.Items+1)}
	for _, options := range []scheduler.Options{{Wait: scheduler.WaitUntilFits}, {Priority: 1}, tooMany} {
		if _, err := scheduler.NewPlan(c.Snapshot(), scheduler.PlanOptions{}).Place(replicas("web", 1), options); !errors.Is(err, structs.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := c.Place(t.Context(), replica("web", 0), tooMany); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestSignalHeedsTheOffer(t *testing.T) {
	c := newCluster(t, nodes(1)...)
	signal, err := scheduler.Watch(c.Store, replica("web", 0), scheduler.Options{Nodes: []structs.NodeID{"node-2"}})
	if err != nil {
		t.Fatal(err)
	}
	defer signal.Close()
	select {
	case <-signal.C:
		t.Fatal("the signal is ready for a node that isn't offered")
	default:
	}
	if c.report(node("node-2", "a", 0)); len(signal.C) == 0 {
		t.Error("the signal is silent though the offered node has reported")
	}
}

func TestSlotGoesToItsSuccessorThenByPriorityThenByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		var line []*waiter
		for i, priority := range []int{-1, 0, 5, 0, 5} {
			line = append(line, c.start(t, replica("db", i, "disk"), scheduler.Options{Wait: scheduler.WaitUntilFits, Priority: priority}))
		}
		line = append(line, c.queue(t, replacing("old-0", replica("new", 0, "disk"))))
		holder := structs.OwnerID("old-0")
		for _, i := range []int{5, 2, 4, 1, 3, 0} {
			c.stop(holder)
			line[i].is("placed")
			holder = line[i].owner.ID
		}
	})
}

// unevenGroup has 200 nodes in two zones, with up to two allocations of "web" and of "db" on each.
func unevenGroup(t *testing.T, random *rand.Rand, withWeb int) *cluster {
	reports, reserve := nodes(200), &structs.Reserve{}
	for i := range reports {
		reports[i].Plugins[0].Healthy = i%9 != 0
		if i%7 == 0 {
			reports[i].Plugins = append(reports[i].Plugins, structs.PluginReport{ID: "nfs", Healthy: true})
		}
		for job, percent := range []int{withWeb, withWeb / 2, 30, 30} {
			if random.IntN(100) < percent {
				reserve.Requests = append(reserve.Requests, on(nodeID(i), replica([]string{"web", "db"}[job/2], len(reserve.Requests))))
			}
		}
	}
	c := newCluster(t, reports...)
	c.register(volume("share", structs.MultiNodeMultiWriter))
	c.do(reserve)
	return c
}

func TestFilterThatTurnsDownMostAndScoreThatTiesChooseAsAScanWould(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := unevenGroup(t, random, []int{0, 20, 50, 100}[seed%4])
		liked := map[structs.NodeID]bool{nodeID(199): true}
		for range seed / 2 {
			liked[nodeID(random.IntN(200))] = true
		}
		allow := func(node *structs.NodeFacts) bool { return liked[node.Node().ID] }
		filter := scheduler.Options{Filter: func(_ *structs.Request, node *structs.NodeFacts) bool { return allow(node) }}
		score := scheduler.Options{Score: func(_ *structs.Request, node *structs.NodeFacts) float64 {
			return map[bool]float64{true: 1}[allow(node)]
		}}
		for i := range 20 {
			request := replica("web", 1000+i, "share")
			admission, err := c.Snapshot().Admit(&request, false)
			if err != nil {
				t.Fatal(err)
			}
			want := c.Snapshot().BestNode(admission, allow).Node().ID //nolint:staticcheck // It judges every node.
			c.gives([]structs.Request{request}, []scheduler.Options{filter, score}[i%2], fmt.Sprintf("[%s]", want))
		}
	}
}

func TestFilterIsAskedAboutFewNodesIfOnlyFewComeBeforeTheWinner(t *testing.T) {
	c := newCluster(t, nodes(400)...)
	reserve := &structs.Reserve{}
	for i := 50; i < 400; i++ {
		reserve.Requests = append(reserve.Requests, on(nodeID(i), replica("web", i)))
	}
	c.do(reserve)
	asked := 0
	c.placeAll(replicas("web", 1), scheduler.Options{Filter: func(_ *structs.Request, node *structs.NodeFacts) bool {
		asked++
		return node.Allocations() > 0
	}})
	// The winner may be asked about twice.
	if asked > 52 {
		t.Errorf("the filter was asked %d times, want 52 at most", asked)
	}
}

func TestFilterMayKeepTheNodesThatItIsGiven(t *testing.T) {
	c := newCluster(t, nodes(3)...)
	kept := make(map[*structs.NodeFacts]structs.NodeID)
	c.placeAll(replicas("web", 4), scheduler.Options{Filter: func(_ *structs.Request, node *structs.NodeFacts) bool {
		kept[node] = node.Node().ID
		return node.Node().ID == "node-3"
	}})
	seen := make(map[structs.NodeID]bool)
	for node, id := range kept {
		if seen[id] = true; node.Node().ID != id {
			t.Errorf("%s has turned into %s", id, node.Node().ID)
		}
	}
	if len(seen) != 3 {
		t.Errorf("the filter has kept %v", seen)
	}
}

func TestAskingTheHostAboutANodeAllocatesNothing(t *testing.T) {
	allocations := func(count int) float64 {
		c, next := newCluster(t, nodes(count)...), 0
		options := scheduler.Options{Filter: allowsAll, Score: func(*structs.Request, *structs.NodeFacts) float64 { return 0 }}
		return testing.AllocsPerRun(5, func() {
			next++
			c.placeAll([]structs.Request{replica("web", next)}, options)
		})
	}
	if few, many := allocations(10), allocations(1000); many > few+200 {
		t.Errorf("%v allocations among 10 nodes, and %v among 1,000", few, many)
	}
}
