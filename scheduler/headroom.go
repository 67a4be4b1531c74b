package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// maxPlacedCopies bounds the copies that [Prepared.Headroom] has to place one by one.
const maxPlacedCopies = 10_000

// HeadroomOptions say where [Prepared.Headroom] counts. The zero value is all nodes, or the
// one that the request names.
type HeadroomOptions struct {
	// Node is the only node to count on.
	Node structs.NodeID
	// NewNode is the only node to count on, and doesn't exist yet. Its ID may be empty.
	NewNode *structs.NodeReport
	// Room is the free space that NewNode would have. Where it leaves out a class, the
	// node has that of the nodes with which it would share storage, or else enough.
	Room []structs.Room
	// Filter rules out nodes. It is asked once about each, so it can't count the copies.
	Filter Filter
}

// Headroom is how many more copies of a request fit.
type Headroom struct {
	// Copies is unbounded if storage sets no limit.
	Copies structs.Limit
	// Reason is the limit, as the next copy would be told it. It is nil if there is none, and
	// if the count is cut short.
	Reason *structs.Reason
	// CutShort means that at least Copies fit. The count stops after 10,000 copies that differ,
	// because each takes a free disk, a sticky volume or a per-allocation volume that exists.
	CutShort bool
}

// Headroom counts the copies of the request that could be placed, the request itself included
// unless its owner is placed or has a hold. The copies have the following indexes, less those of
// replicas that have their volumes or a hold. A volume that can be created counts as if it had been.
//
// Its cost grows with the nodes, and with the free disks and existing volumes that the copies
// would take, but not with the answer. It fails with ErrInvalid or ErrConflict for bad options.
func (p *Prepared) Headroom(options HeadroomOptions) (Headroom, error) {
	snapshot, only := p.snapshot, options.Node
	switch {
	case options.NewNode != nil && only != "" || options.NewNode == nil && len(options.Room) > 0:
		return Headroom{}, structs.Errorf(structs.ErrInvalid, "give either a node, or a new node and its room")
	case options.NewNode != nil:
		var err error
		if snapshot, only, err = withNewNode(snapshot, *options.NewNode, options.Room); err != nil {
			return Headroom{}, err
		}
	case only == "" && p.placed == nil && snapshot.Hold(p.request.Owner.ID) == nil:
		only = p.request.Node
	}
	c := &copier{base: snapshot, plan: NewPlan(snapshot, PlanOptions{Early: true}), request: p.request, early: p.early, lastIndex: -1, held: map[int]bool{}}
	c.request.Node, c.request.Exact, c.request.Adopt = only, false, false
	c.chooseNodes(options.Filter)
	for i := range p.request.Volumes {
		if v := &p.request.Volumes[i]; v.PerAlloc {
			c.lastIndex = max(c.lastIndex, snapshot.Internal(private.Access{}).LastIndex(p.request.Owner.Namespace, v.Source))
		}
	}
	for h := range snapshot.Holds() {
		if sameGroup(h.Owner, p.request.Owner) {
			c.held[h.Owner.Index] = true
		}
	}
	return c.count()
}

// withNewNode returns a snapshot that has the node, and its ID.
func withNewNode(snapshot *state.Snapshot, report structs.NodeReport, rooms []structs.Room) (*state.Snapshot, structs.NodeID, error) {
	if report.ID == "" {
		for report.ID = "new node"; snapshot.Node(report.ID) != nil; {
			report.ID += "'"
		}
	} else if snapshot.Node(report.ID) != nil {
		return nil, "", structs.Errorf(structs.ErrConflict, "node %q exists already", report.ID)
	}
	next, err := snapshot.With(&structs.ReportNodes{Nodes: []structs.NodeReport{report}})
	if err != nil {
		return nil, "", err
	}
	node, rooms := next.Node(report.ID), slices.Clip(rooms)
	for other := range next.Nodes() {
		for _, room := range other.Node().Room {
			given := slices.ContainsFunc(rooms, func(r structs.Room) bool { return r.Plugin == room.Plugin && r.Class == room.Class })
			if plugin := next.Plugin(room.Plugin); !given && structs.Internal(private.Access{}).PoolOf(node, plugin, room.Class) == structs.Internal(private.Access{}).PoolOf(other, plugin, room.Class) {
				rooms = append(rooms, room)
			}
		}
	}
	for _, room := range rooms {
		// No volume was made as early as index 1, so all that is reserved stays so.
		command := &structs.ReportRoom{Nodes: []structs.NodeID{report.ID}, Room: room}
		if next.Level() > 1 {
			command.AsOf = 1
		}
		if next, err = next.With(command); err != nil {
			return nil, "", err
		}
	}
	return next, report.ID, nil
}

// copier places copies of a request in a plan of its own for as long as they differ. The first
// does, since it settles where shared volumes are. The rest are counted without being placed.
type copier struct {
	base *state.Snapshot
	plan *Plan
	// request is the next copy.
	request structs.Request
	early   bool
	// nodes are those to count on, and filter allows just those.
	nodes  []structs.NodeID
	filter Filter
	// lastIndex is the highest for which one of the per-allocation volumes, or a disk, exists.
	lastIndex int
	// held has the indexes of the replicas that have holds.
	held map[int]bool

	placed   int
	lastNode structs.NodeID
	tookDisk bool
}

func (c *copier) chooseNodes(filter Filter) {
	allowed := make(map[structs.NodeID]bool)
	for node := range c.plan.snapshot.Nodes() {
		if id := node.Node().ID; (c.request.Node == "" || c.request.Node == id) && (filter == nil || filter(&c.request, node)) {
			c.nodes, allowed[id] = append(c.nodes, id), true
		}
	}
	if filter != nil {
		c.filter = func(_ *structs.Request, node *structs.NodeFacts) bool { return allowed[node.Node().ID] }
	}
}

func (c *copier) count() (Headroom, error) {
	for ; ; c.request.Owner.Index++ {
		if c.held[c.request.Owner.Index] || c.isRunning() {
			continue
		}
		c.nameCopy()
		prepared, err := c.plan.Prepare(c.request)
		if errors.Is(err, structs.ErrConflict) {
			// A template that names its disk serves only one copy.
			return c.endsWith(structs.Reason{Code: structs.CodeVolumeNotReady, Message: err.Error()}), nil
		} else if err != nil {
			return Headroom{}, err
		}
		if reason := c.cannotBeCreated(prepared); reason != nil {
			return c.endsWith(*reason), nil
		}
		if nodes := c.alikeFromHere(prepared); len(nodes) > 0 {
			ns := c.request.Owner.Namespace
			rest, reason := structs.Internal(private.Access{}).CountCopies(prepared.admission, &c.request, nodes, prepared.snapshot.Quota(ns), prepared.snapshot.QuotaUsage(ns))
			if c.placed += rest.Max; !rest.Bounded {
				return Headroom{}, nil
			}
			return c.endsWith(reason), nil
		}
		node, err := c.plan.Add(c.request, c.filter)
		if refusal, refused := errors.AsType[*structs.Refusal](err); refused {
			return c.endsWith(c.limitIn(refusal, prepared)), nil
		} else if err != nil {
			return Headroom{}, err
		}
		if c.placed == maxPlacedCopies {
			return Headroom{Copies: structs.AtMost(c.placed), CutShort: true}, nil
		}
		c.placed, c.lastNode = c.placed+1, node
		c.tookDisk = slices.ContainsFunc(c.ownVolumes(c.plan.snapshot), func(v *structs.Volume) bool { return v.Status.Disk != "" })
	}
}

// isRunning reports whether a replica with the next copy's index holds one of its volumes.
func (c *copier) isRunning() bool {
	for _, v := range c.ownVolumes(c.plan.snapshot) {
		for claim := range c.plan.snapshot.ClaimsOfVolume(v.Key()) {
			if a := c.plan.snapshot.Allocation(claim.Owner); !a.Releasing && a.Owner.Index == c.request.Owner.Index && sameGroup(a.Owner, c.request.Owner) {
				return true
			}
		}
	}
	return false
}

// ownVolumes returns those of the next copy's per-allocation volumes that exist.
func (c *copier) ownVolumes(snapshot *state.Snapshot) (own []*structs.Volume) {
	for i := range c.request.Volumes {
		if ask := &c.request.Volumes[i]; ask.PerAlloc {
			if v := snapshot.Volume(ask.VolumeKey(c.request.Owner)); v != nil {
				own = append(own, v)
			}
		}
	}
	return own
}

// nameCopy leaves the first copy the request's ID if that is free, since its ephemeral volumes have it.
func (c *copier) nameCopy() {
	for n := c.placed + 1; isKnown(c.plan.snapshot, c.request.Owner.ID); n++ {
		c.request.Owner.ID, c.request.Replaces, c.request.Canary = structs.OwnerID(fmt.Sprint("copy ", n)), "", false
	}
}

func isKnown(snapshot *state.Snapshot, owner structs.OwnerID) bool {
	return snapshot.Allocation(owner) != nil || snapshot.Hold(owner) != nil
}

// cannotBeCreated finds what the plan overlooks by taking volumes as created, unless it was asked to.
func (c *copier) cannotBeCreated(prepared *Prepared) *structs.Reason {
	if c.early {
		return nil
	}
	admission, err := prepared.snapshot.Admit(&c.request, false)
	if err != nil || !admission.Hopeless() {
		return nil
	}
	if refusal := admission.Refuse(func(func(*structs.NodeFacts, int) bool) {}); !passing(refusal) {
		return &refusal.Reasons[0]
	}
	return nil
}

// alikeFromHere returns the nodes that this copy fits on, if it can stand for all later ones.
func (c *copier) alikeFromHere(prepared *Prepared) (nodes []*structs.NodeFacts) {
	hasDisk := func(v *structs.Volume) bool { return v.Status.ExternalID != "" && !v.Spec.Inline }
	if c.placed == 0 || c.tookDisk || c.request.Owner.Index <= c.lastIndex || slices.ContainsFunc(c.ownVolumes(prepared.snapshot), hasDisk) ||
		slices.ContainsFunc(c.request.Volumes, func(v structs.VolumeRequest) bool { return v.Sticky }) {
		return nil
	}
	awaiting := len(prepared.admission.AwaitingNode())
	for _, id := range c.nodes {
		node := prepared.snapshot.Node(id)
		if admission := structs.Internal(private.Access{}).On(prepared.admission, node); admission.Check(node).Fits() {
			if admission != prepared.admission && len(admission.AwaitingNode()) != awaiting {
				return nil // It would take a free disk there.
			}
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// limitIn picks one of a refusal's reasons: that of the node that took the last copy, or else
// that of the nodes that came closest.
func (c *copier) limitIn(refusal *structs.Refusal, prepared *Prepared) structs.Reason {
	if node := prepared.snapshot.Node(c.lastNode); node != nil {
		refusal = prepared.admission.Refuse(func(yield func(*structs.NodeFacts, int) bool) { yield(node, 1) })
	}
	return slices.MaxFunc(refusal.Reasons, func(a, b structs.Reason) int { return a.Code.Compare(b.Code) })
}

// endsWith leaves the copies out of the reason's holders, since they don't exist.
func (c *copier) endsWith(reason structs.Reason) Headroom {
	reason.Nodes = 0
	reason.Holders = slices.DeleteFunc(slices.Clone(reason.Holders), func(h structs.Holder) bool { return !isKnown(c.base, h.Owner.ID) })
	return Headroom{Copies: structs.AtMost(c.placed), Reason: &reason}
}
