package hostbench

import (
	"math/rand/v2"
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// newcomers are requests of a new job, with how many nodes of the large fleet fit each.
var newcomers = []struct {
	name    string
	request structs.Request
	fitting int
}{
	{"shared", writer("new", 0, busyShares.at(0), ""), largeFleet},
	{"refused", writer("new", 0, ownDisks.at(0), ""), 0},
}

func prepareOn(b *testing.B, snapshot *state.Snapshot, request structs.Request) *scheduler.Prepared {
	prepared, err := scheduler.NewPlan(snapshot, scheduler.PlanOptions{}).Prepare(request)
	noError(b, err)
	return prepared
}

// BenchmarkPrepare is the work that a request costs once, before any node is checked.
func BenchmarkPrepare(b *testing.B) {
	collectSeldom(b)
	for _, c := range newcomers {
		b.Run(c.name, func(b *testing.B) {
			snapshot := fleetOf(b, largeFleet).withSharers
			timeWarm(b, func() { prepareOn(b, snapshot, c.request) })
		})
	}
}

// BenchmarkFeasible checks every node for one request. A host with its own list of nodes
// asks by ID, in an order of its own; one without walks the state's records.
func BenchmarkFeasible(b *testing.B) {
	collectSeldom(b)
	var hostList []structs.NodeID
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(largeFleet) {
		hostList = append(hostList, nodeAt(i))
	}
	byID := func(snapshot *state.Snapshot, prepared *scheduler.Prepared) (fitting int) {
		for _, id := range hostList {
			if prepared.Check(snapshot.Node(id)).Fits() {
				fitting++
			}
		}
		return fitting
	}
	for _, c := range newcomers {
		run := func(count func(*state.Snapshot, *scheduler.Prepared) int) func(*testing.B) {
			return func(b *testing.B) {
				snapshot := fleetOf(b, largeFleet).withSharers
				prepared := prepareOn(b, snapshot, c.request)
				timeWarm(b, func() {
					if got := count(snapshot, prepared); got != c.fitting {
						b.Fatalf("%d nodes fit, want %d", got, c.fitting)
					}
				})
				reportTimeEach(b, "node", largeFleet)
			}
		}
		b.Run(c.name+"/by-id", run(byID))
		b.Run(c.name+"/own-records", run(countFitting))
	}
}

func countFitting(snapshot *state.Snapshot, prepared *scheduler.Prepared) (fitting int) {
	for node := range snapshot.Nodes() {
		if prepared.Check(node).Fits() {
			fitting++
		}
	}
	return fitting
}
