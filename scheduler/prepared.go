package scheduler

import (
	"errors"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Prepared is a request that has been judged as far as its volumes decide. It
// holds for the plan as it was, and is safe for concurrent use.
type Prepared struct {
	request   structs.Request
	admission *structs.Admission
	// snapshot includes templates, the volumes that the request brings along.
	snapshot  *state.Snapshot
	templates []structs.VolumeSpec
	// placed is the owner's allocation, unless it has none or is letting go.
	placed *structs.Allocation
	// held says that the owner has a hold.
	held, early bool
}

func prepare(snapshot *state.Snapshot, request structs.Request, early bool) (*Prepared, error) {
	p := &Prepared{request: request, snapshot: snapshot, early: early}
	p.templates = slices.DeleteFunc(request.TemplateVolumes(), func(spec structs.VolumeSpec) bool {
		stored := snapshot.Volume(spec.Key())
		// An inline volume that nobody has claimed yet follows its template.
		return stored != nil && (!spec.Inline || new(spec.Normalized()).Equal(&stored.Spec))
	})
	var err error
	var overQuota *structs.Refusal
	if len(p.templates) > 0 {
		if p.snapshot, err = snapshot.With(registration(p.templates)); errors.As(err, &overQuota) {
			p.snapshot, p.templates = snapshot, nil
		} else if err != nil {
			return nil, err
		}
	}
	if p.admission, err = p.snapshot.Admit(&p.request, early); err != nil {
		return nil, err
	}
	if overQuota != nil {
		p.admission = structs.Internal(private.Access{}).RefusedByQuota(p.admission, overQuota.Reasons[0])
	}
	if a := snapshot.Allocation(request.Owner.ID); a != nil && !a.Releasing {
		if request.Node != "" && request.Node != a.Node {
			return nil, structs.Errorf(structs.ErrConflict, "%s is placed on node %q already; release it first", a.Owner, a.Node)
		}
		p.placed, p.request.Node = a, a.Node
	}
	if h := snapshot.Hold(request.Owner.ID); h != nil {
		if request.Node != "" && request.Node != h.Node {
			return nil, structs.Errorf(structs.ErrConflict, "%s has a hold on node %q; release it first", h.Owner, h.Node)
		}
		p.held, p.request.Node = true, h.Node
	}
	return p, nil
}

func registration(templates []structs.VolumeSpec) *structs.RegisterVolumes {
	return &structs.RegisterVolumes{Volumes: templates, KeepExisting: true}
}

// Check judges whether the request's volumes can be had on a node, which comes
// from [Plan.Snapshot]. It looks up only the reserved room for a new volume, and allocates
// nothing unless a volume has yet to choose among free disks. Nil is a node that has not
// reported, and doesn't fit. [Prepared.Node] is left to the caller.
func (p *Prepared) Check(node *structs.NodeFacts) structs.Verdict { return p.admission.Check(node) }

// Node returns the only node to consider, or "": the one that the request names,
// or on which its owner is placed already or has a hold.
func (p *Prepared) Node() structs.NodeID { return p.request.Node }

// Best returns the node that fits and has the fewest allocations of the owner's
// group, then the fewest in all, then reported first; or nil if none fits. A
// reader gets the writer's node only if no other fits.
func (p *Prepared) Best(filter Filter) *structs.NodeFacts { return p.best(policy{filter: filter}) }

func (p *Prepared) best(h policy) *structs.NodeFacts {
	switch {
	case p.request.Node != "":
		// An owner that lacks nothing stays where it is, even on a node that is draining.
		node := p.snapshot.Node(p.request.Node)
		if node != nil && (p.placed != nil && p.admission.Empty() || p.Check(node).Fits()) && p.allows(&h, node) {
			return node
		}
	case h.score == nil:
		return p.bestByRank(h)
	default:
		return p.bestScored(h)
	}
	return nil
}
