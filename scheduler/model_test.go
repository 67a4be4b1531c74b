package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/model"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// twins takes the store and the model through the same steps.
type twins struct {
	*cluster
	model  model.Cluster
	specs  []structs.VolumeSpec
	owners int

	// Each history leaves some kinds of step out. With all of them in each, the nodes
	// would be fenced or awaited too often for the volumes ever to fill up.
	fences, restores, creates, binds bool
	recovery
}

func newTwins(t *rapid.T) *twins {
	reports := drawNodes(t)
	w := &twins{cluster: newCluster(t, reports...), specs: drawVolumes(t)}
	w.fences, w.restores, w.creates = rapid.Bool().Draw(t, "fences"), rapid.Bool().Draw(t, "restores"), rapid.Bool().Draw(t, "creates")
	for _, report := range reports {
		w.model.Nodes = append(w.model.Nodes, &model.Node{NodeReport: report})
	}
	if w.binds = rapid.Bool().Draw(t, "binds"); w.binds {
		w.askForDisks(t)
		w.offerDisks(t)
	}
	for i := range w.specs {
		if w.creates && i < 4 && w.specs[i].Match == nil && !rarely(t, "exists") {
			w.specs[i] = drawSource(t, drawUncreated(t, w.specs[i]), w.specs[:i])
		}
	}
	for _, spec := range w.specs {
		w.model.Register(spec)
	}
	w.register(w.specs...)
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

// expect proposes a command, which must succeed if the model allows it and fail otherwise.
func (w *twins) expect(t *rapid.T, command structs.Command, allowed bool) {
	if _, err := w.Propose(t.Context(), command); (err == nil) != allowed {
		t.Fatalf("%T %+v: the store answers %v, and the model allows it: %t", command, command, err, allowed)
	}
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
	if w.binds && rarely(t, "a job each") {
		for i := range requests {
			requests[i].Owner.Job = oneOf(t, "job", string(requests[i].Owner.ID), string(requests[i].Owner.ID), "web")
		}
	}
	w.placeAsTheModel(t, requests)
}

func (w *twins) placeAsTheModel(t *rapid.T, requests []structs.Request) {
	// A plan keeps places for requests whose volumes are being made, which the model
	// doesn't know. So while some are, only a lone request may wait for them.
	early := w.mayCreate() && rarely(t, "early")
	if w.mayCreate() && !early {
		requests = requests[:1]
	}
	for i, outcome := range w.placeAll(requests, scheduler.Options{Early: early}) {
		request := model.Request{Request: requests[i], Early: early}
		want := w.model.Best(request, w.model.Nodes)
		if want != nil && !early && len(w.model.On(request, want).AwaitingNode(request)) > 0 {
			// The request is refused until its volumes have been made for the best node.
			w.model.SelectNode(request, want)
			want = nil
		}
		switch {
		case want == nil && outcome.Refusal != nil:
			if got, want := objectionsOf(outcome.Refusal), w.model.Objections(request); !maps.Equal(got, want) {
				t.Fatalf("request %d is refused for %v, and the model says %v", i, got, want)
			}
		case want != nil && outcome.Placement != nil && outcome.Placement.Node == want.ID:
			w.model.Reserve(request, want)
		default:
			t.Fatalf("request %d: got %+v and %v, and the model chose %+v", i, outcome.Placement, outcome.Refusal, want)
		}
	}
}

// reserveByHand is an orchestrator's own scheduler: it checks each node, and commits on any, fit or not.
func (w *twins) reserveByHand(t *rapid.T) {
	request := model.Request{Request: w.drawGroup(t, 1)[0], Early: rarely(t, "early")}
	prepared, err := scheduler.NewPlan(w.Snapshot(), scheduler.PlanOptions{Early: request.Early}).Prepare(request.Request)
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
	admission, err := w.Snapshot().Admit(&request.Request, request.Early)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := w.Snapshot().BestNode(admission, nil), prepared.Best(nil); request.Node == "" && got != want { //nolint:staticcheck // It must keep working.
		t.Fatalf("the deprecated BestNode chose %+v, and the scheduler %+v", got, want)
	}

	node := w.drawModelNode(t)
	want := w.model.Judge(request, node)
	reserve := &structs.Reserve{Requests: []structs.Request{on(node.ID, request.Request)}, Early: request.Early}
	if want == (model.Objection{}) && !request.Early && len(w.model.On(request, node).AwaitingNode(request)) > 0 {
		w.expect(t, reserve, false)
		return
	}
	_, err = w.Propose(t.Context(), reserve)
	if refusal, refused := errors.AsType[*structs.Refusal](err); err == nil && want == (model.Objection{}) {
		w.model.Reserve(request, node)
	} else if !refused || objectionsOf(refusal)[want] != 1 {
		t.Fatalf("the store answers %v on %s, and the model says %v", err, node.ID, want)
	}
}

// tryMount goes as far as the store lets it, so that the comparison shows a step
// that it wrongly took or refused.
func (w *twins) tryMount(owner structs.OwnerID) {
	for _, claim := range w.claimsOf(owner) {
		a := w.attachmentOf(claim).Ref()
		for _, command := range []structs.Command{
			&structs.BeginAttach{Attachment: a}, &structs.FinishAttach{Attachment: a},
			&structs.BeginPublish{Claim: claim.Ref()}, &structs.FinishPublish{Claim: claim.Ref()},
		} {
			if claim.State != structs.ClaimReserved {
				break
			}
			if _, err := w.Propose(context.Background(), command); err != nil && !errors.Is(err, structs.ErrStale) {
				w.t.Fatalf("%T: %v", command, err)
			}
		}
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
	steps := map[string]func(*rapid.T){
		"mount":   ofOwner(w.tryMount, w.model.Mount),
		"release": ofOwner(w.tryMount, w.model.Mount, func(o structs.OwnerID) { w.release(o) }, w.model.Release),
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
	if w.fences || w.restores {
		steps["fence"], steps["rejoin"], steps["mount all"] = w.fence, w.rejoin, w.mountAll
	}
	if w.restores {
		steps["back up or restore"] = w.backUpOrRestore
	}
	if w.creates {
		steps["begin to create"], steps["end a creation"] = w.beginCreate, w.endCreate
		steps["report room"] = w.reportRoom
	}
	if w.binds {
		steps["offer disks"], steps["reuse a disk"] = w.offerDisks, w.reuseDisk
		steps["set a quota"] = w.setQuota
	}
	return steps
}

func (w *twins) compare(t *rapid.T) {
	w.checkInvariants()
	if err := w.model.Violation(); err != nil {
		t.Fatal(err)
	}
	if got, want := storeRows(w.Snapshot()), modelRows(&w.model); !slices.Equal(got, want) {
		t.Fatalf("the states differ (-model +store):\n%s", cmp.Diff(want, got))
	}
}

func row(fields ...any) string { return fmt.Sprintln(fields...) }

// storeRows and modelRows spell all that both sides know in the same words.
func storeRows(s *state.Snapshot) (rows []string) {
	for facts := range s.Nodes() {
		n := facts.Node()
		rows = append(rows, row("node", n.ID, "fence:", n.Fence, "awaited:", n.Awaited))
	}
	for v := range s.Volumes() {
		status := v.Status
		rows = append(rows, row("volume", v.Spec.ID, status.State, status.Node, status.NodeLocal, status.Topologies, "full:", status.NoRoom, "disk:", status.Disk))
	}
	for d := range s.Disks() {
		rows = append(rows, row("disk", d.Spec.ID, d.State))
	}
	for a := range s.Allocations() {
		rows = append(rows, row("allocation", a.Owner.ID, a.Node, "released:", a.Releasing))
	}
	for c := range s.Claims() {
		mounted := c.State != structs.ClaimReserved && !c.Unmounted
		rows = append(rows, row("claim", c.Owner, c.Name, c.Volume.ID, c.Node, c.Capability, c.ReadOnly, "mounted:", mounted, "awaits detach:", c.Unmounted))
	}
	for a := range s.Attachments() {
		rows = append(rows, row("attachment", a.Volume.ID, a.Node, a.Capability, a.ReadOnly, "detaching:", a.State == structs.AttachmentDetaching))
	}
	slices.Sort(rows)
	return rows
}

func modelRows(m *model.Cluster) (rows []string) {
	for _, n := range m.Nodes {
		rows = append(rows, row("node", n.ID, "fence:", n.Fence, "awaited:", n.Awaited))
	}
	for _, v := range m.Volumes {
		rows = append(rows, row("volume", v.ID, v.State, v.MadeFor, v.Local, v.Places, "full:", v.Full, "disk:", v.Disk))
	}
	for _, d := range m.Disks {
		rows = append(rows, row("disk", d.ID, d.State))
	}
	for _, a := range m.Allocations {
		rows = append(rows, row("allocation", a.Owner.ID, a.Node, "released:", a.Released))
	}
	for _, c := range m.Claims {
		rows = append(rows, row("claim", c.Owner, c.Name, c.Volume.ID, c.Node, c.Capability, c.ReadOnly, "mounted:", c.Mounted, "awaits detach:", c.AwaitsDetach))
	}
	for _, a := range m.Attachments {
		rows = append(rows, row("attachment", a.Volume.ID, a.Node, a.Capability, a.ReadOnly, "detaching:", a.State == structs.AttachmentDetaching))
	}
	slices.Sort(rows)
	return rows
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
					if node := w.model.Best(model.Request{Request: *request}, w.model.Nodes); node != nil {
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
