package scheduler

import (
	"errors"
	"slices"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// PlanOptions adjust a [Plan].
type PlanOptions struct {
	// Early takes a volume that has yet to be created as created.
	Early bool
}

// Plan places requests on a private copy of a snapshot, so that each counts
// against the next, and gives the commands that make them real. It is not safe
// for concurrent use. It keeps the requests, which must not be changed.
type Plan struct {
	snapshot *state.Snapshot
	early    bool

	// steps are what the plan has decided, in order. Templates and selections are steps of
	// their own, since they stand even if the claims that led to them don't.
	steps []structs.Reserve

	// kept has the refusal of each owner that the plan keeps a place for. Those
	// places are in snapshot, and in no command.
	kept map[structs.OwnerID]*structs.Refusal
	// selectedNode has the node that each owner had its volumes made for, or lost in a late
	// turn. A placer's call lends it to one plan after another; otherwise it is nil.
	selectedNode map[structs.OwnerID]structs.NodeID
	series       series
}

// NewPlan returns an empty plan.
func NewPlan(snapshot *state.Snapshot, options PlanOptions) *Plan {
	return &Plan{snapshot: snapshot, early: options.Early}
}

// Snapshot returns the state as the plan has it so far. That includes the places
// kept for requests whose first-use volumes are being made.
func (p *Plan) Snapshot() *state.Snapshot { return p.snapshot }

// Prepare does the work for a request that is the same on every node, and leaves
// the plan as it is. It fails with ErrInvalid or ErrConflict, never a refusal.
func (p *Plan) Prepare(request structs.Request) (*Prepared, error) {
	return prepare(p.snapshot, request, p.early)
}

// Add places a request on its own Node, or else on the best one that the filter
// allows. An owner that is placed already keeps its node, and gets the claims
// that it lacks.
//
// If no node fits, the error is a [*structs.Refusal]. The plan then still registers
// the request's templates, and has its first-use volumes made for the best node;
// add the request to a later plan once they are ready.
func (p *Plan) Add(request structs.Request, filter Filter) (structs.NodeID, error) {
	if err := p.AddAll([]structs.Request{request}, filter); err != nil {
		return "", err
	}
	return p.steps[len(p.steps)-1].Requests[0].Node, nil
}

// AddAll is like [Plan.Add] for requests that get all their claims in one command,
// or none. If they don't fit in their order, each on its best node, it searches for other nodes.
// Failing that, it returns the first refusal that waiting won't lift, or else the first.
func (p *Plan) AddAll(requests []structs.Request, filter Filter) error {
	if err := limits.CheckBatch(requests, true); err != nil {
		return err
	}
	return p.addAll(requests, policy{filter: filter})
}

// Place is to a plan what [Placer.PlaceAll] is to the state, and treats each request as
// [Plan.Add] does. A plan has no queue, so it refuses [Options.Wait] and [Options.Priority].
// After an error the plan is unchanged, and the outcomes are empty.
func (p *Plan) Place(requests []structs.Request, options Options) ([]Outcome, error) {
	outcomes := make([]Outcome, len(requests))
	if options.Wait != WaitNever || options.Priority != 0 {
		return outcomes, structs.Errorf(structs.ErrInvalid, "a plan has no queue, and so takes no wait mode and no priority")
	}
	if err := options.check(requests); err != nil {
		return outcomes, err
	}
	plan, h, size := p.fork(requests), policyOf(&options), options.setSize(len(requests))
	plan.early = p.early || options.Early
	for from := 0; from < len(requests); from += size {
		err := plan.addAll(requests[from:from+size], h)
		refusal, refused := errors.AsType[*structs.Refusal](err)
		if err != nil && !refused {
			return make([]Outcome, len(requests)), err
		}
		for i := from; i < from+size; i++ {
			if outcomes[i].Refusal = refusal; !refused {
				outcomes[i].Placement = plan.snapshot.Placement(requests[i].Owner.ID)
			}
		}
	}
	p.join(plan)
	return outcomes, nil
}

// Release gives up the claims of owners. The plan's later requests can have the slots of
// those that were never mounted; the others stay taken until their nodes have let go.
func (p *Plan) Release(owners ...structs.OwnerID) {
	if len(owners) > 0 {
		_ = p.apply(&structs.Release{Owners: owners}) // A release can't fail.
		p.steps, p.series = append(p.steps, structs.Reserve{Release: owners}), series{}
	}
}

// addInOrder adds a set of requests, each on the node that is best when its turn comes.
func (p *Plan) addInOrder(requests []structs.Request, h policy) error {
	if len(requests) == 0 {
		return nil
	}
	before := *p
	var reserved []structs.Request
	var refusal *structs.Refusal
	for _, request := range requests {
		node, err := p.place(request, h)
		if err == nil {
			request.Node = node
			reserved = append(reserved, request)
			continue
		}
		refused, ok := errors.AsType[*structs.Refusal](err)
		if !ok {
			p.rollBack(&before, requests)
			return err
		}
		if refusal == nil || passing(refusal) && !passing(refused) {
			refusal = refused
		}
	}
	if refusal == nil {
		p.steps = append(p.steps, structs.Reserve{Requests: reserved, Early: p.early})
		return nil
	}
	if len(requests) > 1 {
		if err := p.keepVolumesOnly(&before, requests, passing(refusal)); err != nil {
			return err
		}
	}
	return refusal
}

// place adds a request to the plan's snapshot.
func (p *Plan) place(request structs.Request, h policy) (structs.NodeID, error) {
	if refusal := p.kept[request.Owner.ID]; refusal != nil {
		return "", refusal
	}
	prepared, err := p.prepareAndRegister(request)
	if err != nil {
		return "", err
	}
	best, refusal := p.choose(prepared, h)
	if refusal != nil {
		p.keepForCreation(request, refusal)
		return "", refusal
	}
	node := best.Node().ID
	// Reserve binds free disks by itself. If a volume must first be created, the others get
	// their disks now, since the node is then settled.
	if len(structs.Internal(private.Access{}).On(prepared.admission, best).AwaitingNode()) > 0 && !p.early {
		selection := structs.SelectNode{Node: node, Volumes: prepared.admission.AwaitingNode()}
		if err := p.apply(&selection); err != nil {
			return "", err
		}
		p.steps, p.series = append(p.steps, structs.Reserve{Selections: []structs.SelectNode{selection}}), series{}
		if p.selectedNode != nil {
			p.selectedNode[request.Owner.ID] = node
		}
		// The volumes await no node now, so this ends in a refusal that says they are being made.
		return p.place(request, h)
	}
	request.Node = node
	return node, p.apply(&structs.Reserve{Requests: []structs.Request{request}, Early: p.early})
}

// prepareAndRegister is [Plan.Prepare], and adds the request's templates to the plan.
func (p *Plan) prepareAndRegister(request structs.Request) (*Prepared, error) {
	prepared, err := p.Prepare(request)
	if err == nil && len(prepared.templates) > 0 {
		p.snapshot, p.steps = prepared.snapshot, append(p.steps, structs.Reserve{Volumes: prepared.templates})
	}
	return prepared, err
}

// choose keeps to the node that a request's volumes were made for, while that fits.
// Otherwise the replicas of a zone would swap nodes by whose volume is ready first.
func (p *Plan) choose(prepared *Prepared, h policy) (*structs.NodeFacts, *structs.Refusal) {
	if id := p.selectedNode[prepared.request.Owner.ID]; id != "" && prepared.Node() == "" && len(prepared.admission.AwaitingNode()) == 0 {
		if node := p.snapshot.Node(id); prepared.Check(node).Fits() && prepared.allows(&h, node) {
			p.series = series{}
			return node, nil
		}
	}
	return p.series.choose(prepared, h)
}

func (p *Plan) apply(command structs.Command) error {
	next, err := p.snapshot.With(command)
	if err == nil {
		p.snapshot = next
	}
	return err
}

func (p *Plan) rollBack(before *Plan, requests []structs.Request) {
	*p = *before
	p.series = series{}
	for _, request := range requests {
		if p.snapshot.Allocation(request.Owner.ID) == nil {
			delete(p.kept, request.Owner.ID)
		}
	}
}

// keepVolumesOnly takes back the claims of a set that was refused. Its volumes are
// tied to nodes only if the set has a prospect of running there.
func (p *Plan) keepVolumesOnly(before *Plan, requests []structs.Request, keepSelections bool) error {
	added := slices.Clone(p.steps[len(before.steps):])
	p.rollBack(before, requests)
	if !keepSelections {
		added = slices.DeleteFunc(added, func(step structs.Reserve) bool { return len(step.Selections) > 0 })
	}
	for _, command := range commandsOf(added) {
		if err := p.apply(command); err != nil {
			return err
		}
	}
	p.steps = append(p.steps, added...)
	return nil
}

// passing reports whether the system is at work on what keeps a request off some node.
func passing(refusal *structs.Refusal) bool {
	return slices.ContainsFunc(refusal.Reasons, func(r structs.Reason) bool { return r.Passing })
}
