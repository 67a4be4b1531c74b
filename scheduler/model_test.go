package scheduler_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/model"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// twins takes the store and the model through the same steps.
type twins struct {
	*cluster
	model  model.Cluster
	specs  []structs.VolumeSpec
	owners int
}

func newTwins(t *rapid.T) *twins {
	reports := drawNodes(t)
	w := &twins{cluster: newCluster(t, reports...), specs: drawVolumes(t)}
	w.register(w.specs...)
	for _, report := range reports {
		w.model.Nodes = append(w.model.Nodes, &model.Node{NodeReport: report})
	}
	for _, spec := range w.specs {
		w.model.Volumes = append(w.model.Volumes, &model.Volume{VolumeSpec: spec})
	}
	return w
}

func (w *twins) drawGroup(t *rapid.T, count int) []structs.Request {
	job, asks := oneOf(t, "job", "web", "db", ""), drawAsks(t, w.specs)
	requests := make([]structs.Request, count)
	for i := range requests {
		w.owners++
		requests[i] = structs.Request{Owner: structs.Owner{ID: structs.OwnerID(fmt.Sprint("owner-", w.owners)), Job: job, Index: i}, Volumes: asks}
	}
	return requests
}

func (w *twins) drawOwner(t *rapid.T) structs.OwnerID {
	if len(w.model.Allocations) == 0 {
		t.Skip("nothing is placed")
	}
	return w.model.Allocations[rapid.IntRange(0, len(w.model.Allocations)-1).Draw(t, "owner")].Owner.ID
}

func (w *twins) drawModelNode(t *rapid.T) *model.Node {
	return w.model.Nodes[rapid.IntRange(0, len(w.model.Nodes)-1).Draw(t, "node")]
}

func objectionsOf(refusal *structs.Refusal) map[model.Objection]int {
	counts := make(map[model.Objection]int)
	for _, reason := range refusal.Reasons {
		counts[model.Objection{Code: reason.Code, Volume: reason.Volume.ID}] = reason.Nodes
	}
	return counts
}

// placeBatch has one plan place a few groups, each request counting against the next.
func (w *twins) placeBatch(t *rapid.T) {
	var requests []structs.Request
	for range oneOf(t, "groups", 1, 1, 2) {
		requests = append(requests, w.drawGroup(t, oneOf(t, "replicas", 1, maxReplicas, 3))...)
	}
	for i, outcome := range w.placeAll(requests, scheduler.Options{}) {
		switch want := w.model.Best(requests[i], w.model.Nodes); {
		case want == nil && outcome.Refusal != nil:
			if got, want := objectionsOf(outcome.Refusal), w.model.Objections(requests[i]); !maps.Equal(got, want) {
				t.Fatalf("request %d is refused for %v, and the model says %v", i, got, want)
			}
		case want != nil && outcome.Placement != nil && outcome.Placement.Node == want.ID:
			w.model.Reserve(requests[i], want)
		default:
			t.Fatalf("request %d: got %+v and %v, and the model chose %+v", i, outcome.Placement, outcome.Refusal, want)
		}
	}
}

// reserveByHand is a host scheduler: it checks each node, and commits on any, fit or not.
func (w *twins) reserveByHand(t *rapid.T) {
	request := w.drawGroup(t, 1)[0]
	prepared, err := scheduler.NewPlan(w.Snapshot(), scheduler.PlanOptions{}).Prepare(request)
	if err != nil {
		t.Fatal(err)
	}
	var allowed []*model.Node
	for i, node := range w.model.Nodes {
		if got, want := prepared.Check(w.Snapshot().Node(node.ID)).Code(), w.model.Judge(request, node).Code; got != want {
			t.Fatalf("%s: got %q, and the model says %q", node.ID, got, want)
		}
		if i%3 != 0 {
			allowed = append(allowed, node)
		}
	}
	filtered := prepared.Best(func(_ *structs.Request, n *structs.NodeFacts) bool {
		return slices.ContainsFunc(allowed, func(m *model.Node) bool { return m.ID == n.Node().ID })
	})
	if want := w.model.Best(request, allowed); (want == nil) != (filtered == nil) || want != nil && want.ID != filtered.Node().ID {
		t.Fatalf("with a filter: got %+v, and the model chose %+v", filtered, want)
	}
	admission, err := w.Snapshot().Admit(&request, false)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := w.Snapshot().BestNode(admission, nil), prepared.Best(nil); request.Node == "" && got != want { //nolint:staticcheck // It must keep working.
		t.Fatalf("the deprecated BestNode chose %+v, and the scheduler %+v", got, want)
	}

	node := w.drawModelNode(t)
	want := w.model.Judge(request, node)
	_, err = w.Propose(t.Context(), &structs.Reserve{Requests: []structs.Request{on(node.ID, request)}})
	if refusal, refused := errors.AsType[*structs.Refusal](err); err == nil && want == (model.Objection{}) {
		w.model.Reserve(request, node)
	} else if !refused || objectionsOf(refusal)[want] != 1 {
		t.Fatalf("the store answers %v on %s, and the model says %v", err, node.ID, want)
	}
}

func (w *twins) finishDetach(t *rapid.T) {
	at := slices.IndexFunc(w.model.Attachments, func(a *model.Attachment) bool { return a.State == structs.AttachmentDetaching })
	if at < 0 {
		t.Skip("nothing is detaching")
	}
	a := w.model.Attachments[at]
	w.do(&structs.FinishDetach{Attachment: w.Snapshot().Attachment(structs.AttachmentKey{Volume: a.Volume.Key(), Node: a.Node}).Ref()})
	w.model.Detach(a)
}

// steps are all that changes the state without placing anything.
func (w *twins) steps() map[string]func(*rapid.T) {
	ofOwner := func(steps ...func(structs.OwnerID)) func(*rapid.T) {
		return func(t *rapid.T) {
			owner := w.drawOwner(t)
			for _, step := range steps {
				step(owner)
			}
		}
	}
	return map[string]func(*rapid.T){
		"mount":   ofOwner(w.mount, w.model.Mount),
		"release": ofOwner(w.mount, w.model.Mount, func(o structs.OwnerID) { w.release(o) }, w.model.Release),
		"stop":    ofOwner(func(o structs.OwnerID) { w.release(o) }, w.model.Release, w.unmount, w.model.Unmount),
		"detach":  w.finishDetach,
		"report": func(t *rapid.T) {
			node := w.drawModelNode(t)
			if rarely(t, "new") {
				node = &model.Node{NodeReport: structs.NodeReport{ID: nodeID(len(w.model.Nodes))}}
				w.model.Nodes = append(w.model.Nodes, node)
			}
			node.NodeReport = drawNode(t, node.ID)
			w.report(node.NodeReport)
		},
		"drain or pause": func(t *rapid.T) {
			if v := w.model.Volumes[0]; v.Paused || rarely(t, "pause") {
				v.Paused = !v.Paused
				w.do(&structs.PauseVolume{Volume: v.Key(), Paused: v.Paused})
				return
			}
			node := w.drawModelNode(t)
			node.Draining = !node.Draining
			w.do(&structs.DrainNode{Node: node.ID, Draining: node.Draining})
		},
	}
}

func (w *twins) compare(t *rapid.T) {
	w.checkInvariants()
	if err := w.model.Violation(); err != nil {
		t.Fatal(err)
	}
	var got, want []string
	for c := range w.Snapshot().Claims() {
		got = append(got, fmt.Sprint(c.Owner, c.Name, c.Volume.ID, c.Node, c.Capability, c.ReadOnly))
	}
	for a := range w.Snapshot().Attachments() {
		got = append(got, fmt.Sprint(a.Volume.ID, a.Node, a.Capability, a.ReadOnly, a.State == structs.AttachmentDetaching))
	}
	for _, c := range w.model.Claims {
		want = append(want, fmt.Sprint(c.Owner, c.Name, c.Volume.ID, c.Node, c.Capability, c.ReadOnly))
	}
	for _, a := range w.model.Attachments {
		want = append(want, fmt.Sprint(a.Volume.ID, a.Node, a.Capability, a.ReadOnly, a.State == structs.AttachmentDetaching))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("claims and attachments (-model +store):\n%s", cmp.Diff(want, got))
	}
}

func TestSchedulerAndStoreAgreeWithTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newTwins(t)
		steps := w.steps()
		steps["batch"], steps["by hand"], steps[""] = w.placeBatch, w.reserveByHand, w.compare
		t.Repeat(steps)
	})
}

func TestSignalIsReadyWheneverARefusedRequestWouldFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newTwins(t)
		signals := make(map[*structs.Request]*scheduler.Signal)
		watch := func(request *structs.Request) {
			signal, err := scheduler.Watch(w.Store, *request, scheduler.Options{})
			if err != nil {
				t.Fatal(err)
			}
			signals[request] = signal
		}
		w.placeBatch(t)
		for range 6 {
			watch(&w.drawGroup(t, 1)[0])
		}
		steps := w.steps()
		steps["by hand"] = w.reserveByHand
		steps[""] = func(t *rapid.T) {
			for _, request := range slices.Collect(maps.Keys(signals)) {
				select {
				case <-signals[request].C:
					signals[request].Close()
					watch(request)
				default:
					if node := w.model.Best(*request, w.model.Nodes); node != nil {
						t.Fatalf("%+v fits on %s, and its signal is silent", request, node.ID)
					}
				}
			}
		}
		t.Repeat(steps)
	})
}

// Each claim has a node of its own or shares the first, with a plugin that attaches
// nothing read-only: the first claim on a node then fixes nothing that others lack.
func TestOrderOfArrivalNeverChangesWhichSetsAreValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reports := nodes(4)
		for i := range reports {
			reports[i].Plugins[0].Features = 0
		}
		spec := drawVolume(t, "data")
		spec.Plugin, spec.Topologies, spec.Node = "disk", nil, ""
		requests := replicas("job", rapid.IntRange(2, 4).Draw(t, "claims"), "data")
		for i := range requests {
			requests[i].Node = oneOf(t, "node", nodeID(0), nodeID(i))
			requests[i].Volumes[0].Capability = oneOf(t, "capability", spec.Capabilities...)
			requests[i].Volumes[0].Intent = oneOf(t, "intent", "", structs.IntentRead)
		}
		valid := func(requests []structs.Request) bool {
			c := newCluster(t, reports...)
			c.register(spec)
			return c.placeAll(requests, scheduler.Options{AllOrNothing: true})[0].Refusal == nil
		}
		if shuffled := rapid.Permutation(requests).Draw(t, "order"); valid(requests) != valid(shuffled) {
			t.Fatalf("valid in one order only: %+v", requests)
		}
	})
}
