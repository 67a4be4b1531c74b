package scheduler

import (
	"cmp"
	"errors"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// The limits on the search for a set's nodes. The problem includes bin packing, so no
// search is both quick and complete.
const (
	// maxSearched is the largest set that is searched at all. Backtracking keeps a snapshot
	// for each request.
	maxSearched = 10_000
	// maxRetries is how many placements backtracking tries beyond one for each request. Five
	// requests on five nodes need 3,905 at most.
	maxRetries = 4096
	// maxMatched is the largest set that is matched.
	maxMatched = 1000
)

// errNeedsSearch says that a set doesn't fit in its own order. The plan is unchanged.
var errNeedsSearch = errors.New("the set needs a search")

// addAll adds requests that get all their claims or none, and are known to be within the
// limits. If they don't fit in their own order, each on its best node, it searches for
// other nodes. If that fails too, the refusal is that of the first attempt.
func (p *Plan) addAll(requests []structs.Request, h policy) error {
	if len(requests) < 2 {
		return p.addInOrder(requests, h)
	}
	if h.oneNode {
		return p.addOnOneNode(requests, h)
	}
	first := p.fork(requests)
	err := first.addInOrder(requests, h)
	if refusal, refused := errors.AsType[*structs.Refusal](err); refused && !awaitsVolume(refusal) && len(requests) <= maxSearched {
		if h.inOrderOnly {
			return errNeedsSearch
		}
		if found := searchSet(p, requests, h); found != nil {
			return p.addInOrder(found, policy{})
		}
	}
	p.join(first)
	return err
}

// awaitsVolume reports whether a request lacks only a volume that is on its way. Its node
// is as good as found.
func awaitsVolume(refusal *structs.Refusal) bool {
	return refusal.Reasons[0].Code == structs.CodeVolumeNotReady && refusal.Reasons[0].Passing
}

// setSearch looks for a node for each request of a set. Its state is a snapshot, which is
// immutable, so to take a choice back is to use the snapshot from before it.
type setSearch struct {
	base    *state.Snapshot
	early   bool
	policy  policy
	members []member
	// choosesDisks says that the node of some request decides which disk it gets.
	choosesDisks bool
	// tries is how many more placements backtracking may try.
	tries int
	// impossible says that no choice of nodes can help.
	impossible bool
}

// member is a request of the set, as it is judged without the others.
type member struct {
	request  structs.Request
	prepared *Prepared
	// nodes counts those that it fits. That is zero if it awaits a volume.
	nodes int
}

// searchSet returns the requests with their nodes, in an order in which they fit, or nil.
func searchSet(p *Plan, requests []structs.Request, h policy) []structs.Request {
	s := &setSearch{base: p.snapshot, early: p.early, policy: h}
	if !s.judgeAlone(requests) {
		return nil
	}
	constrainedFirst := slices.SortedStableFunc(slices.Values(s.members), func(a, b member) int {
		return cmp.Or(a.nodes-b.nodes, writersFirst(a.request, b.request), len(b.request.Volumes)-len(a.request.Volumes))
	})
	// The order can decide too: the first claim on a node fixes how its volume is attached,
	// and the first volume takes the disk that suits it best.
	for _, order := range [][]member{constrainedFirst, s.members} {
		found := make([]structs.Request, len(order))
		s.tries = len(order) + maxRetries
		switch {
		case s.backtrack(s.base, order, found):
			return found
		case s.impossible:
			return nil
		case s.tries <= 0:
			return s.match(constrainedFirst)
		}
	}
	return nil
}

// writersFirst puts off a request that only reads some volume, since it may have that
// attached read-only, which keeps a writer off its node.
func writersFirst(a, b structs.Request) int {
	reads := func(r structs.Request) int {
		return min(1, 1+slices.IndexFunc(r.Volumes, func(v structs.VolumeRequest) bool { return v.Intent == structs.IntentRead }))
	}
	return reads(a) - reads(b)
}

// judgeAlone fills in the members, and reports whether each has a prospect by itself.
func (s *setSearch) judgeAlone(requests []structs.Request) bool {
	for i, request := range requests {
		prepared, err := prepare(s.base, request, s.early)
		if err != nil || s.policy.hasEnded() {
			return false
		}
		m := member{request: request, prepared: prepared}
		if i > 0 && s.policy.filter == nil && prepared.Node()+s.members[i-1].prepared.Node() == "" &&
			prepared.admission.Alike(s.members[i-1].prepared.admission) {
			m.nodes = s.members[i-1].nodes
		} else {
			m.nodes = prepared.countNodes(s.policy)
		}
		if m.nodes == 0 && !awaitsVolume(prepared.Explain(nil)) {
			return false
		}
		s.members, s.choosesDisks = append(s.members, m), s.choosesDisks || structs.Internal(private.Access{}).ChoosesDisks(prepared.admission)
	}
	return true
}

// countNodes counts the nodes that fit and that the host allows.
func (p *Prepared) countNodes(h policy) (count int) {
	if p.request.Node != "" {
		if p.best(h) != nil {
			return 1
		}
		return 0
	}
	for node, alike := range p.census(h) {
		if p.Check(node).Fits() && p.allows(&h, node) {
			count += alike
		}
	}
	return count
}

// backtrack places the members in order, depth first, and tries the nodes of each from the
// best down. It writes the choices to found.
func (s *setSearch) backtrack(snapshot *state.Snapshot, members []member, found []structs.Request) bool {
	if len(members) == 0 {
		return true
	}
	prepared, err := prepare(snapshot, members[0].request, s.early)
	if err != nil {
		return false
	}
	tryOn := func(node structs.NodeID) bool {
		s.tries--
		found[0] = onNode(members[0].request, node)
		next, err := s.try(snapshot, found[0], policy{})
		return err == nil && s.backtrack(next, members[1:], found[1:])
	}
	if prepared.admission.Hopeless() {
		return tryOn(prepared.Node())
	}
	for node := range prepared.ranked(s.policy) {
		if s.tries <= 0 || s.impossible || s.policy.hasEnded() {
			break
		}
		if tryOn(node.Node().ID) {
			return true
		}
	}
	return false
}

// try returns the snapshot with one more request, which may await its volumes.
func (s *setSearch) try(snapshot *state.Snapshot, request structs.Request, h policy) (*state.Snapshot, error) {
	plan := NewPlan(snapshot, PlanOptions{Early: s.early})
	_, err := plan.place(request, h)
	refusal, refused := errors.AsType[*structs.Refusal](err)
	if !refused || awaitsVolume(refusal) {
		if refused {
			err = nil
		}
		return plan.snapshot, err
	}
	// A volume has as many slots on one node as on another.
	if code := refusal.Reasons[0].Code; code == structs.CodeWritersExhausted || code == structs.CodeReadersExhausted {
		s.impossible = !s.choosesDisks && !passing(refusal)
	}
	return nil, refusal
}

// tryAll is like try for several requests in turn.
func (s *setSearch) tryAll(requests []structs.Request, h policy) (snapshot *state.Snapshot, err error) {
	snapshot = s.base
	for i := 0; i < len(requests) && err == nil; i++ {
		snapshot, err = s.try(snapshot, requests[i], h)
	}
	return snapshot, err
}

func onNode(request structs.Request, node structs.NodeID) structs.Request {
	request.Node = node
	return request
}
