package structs

import "cmp"

// Verdict is admission's answer for one node. The zero value fits.
type Verdict struct {
	cause cause
	avoid bool
	// volume is the position in Admission.volumes of the volume that is objected to.
	volume uint16
}

// Fits reports whether the node can take the allocation.
func (v Verdict) Fits() bool { return v.cause == fits }

// Code returns the first objection, or "" if the node fits.
func (v Verdict) Code() Code { return causes[v.cause].code }

// Avoid reports whether the node fits but another would be better: a reader on
// the writer's node would keep it attached read-write after the writer has left, a
// volume would be created for it although a matching disk is free elsewhere, or it may lack
// the room for all of the request's new volumes together.
func (v Verdict) Avoid() bool { return v.avoid }

// addObjection records a cause against a volume, unless the verdict has one that comes
// first. Of two causes with the same code, the one for the request's earlier volume is
// kept.
func (v *Verdict) addObjection(c cause, volume int) {
	if c != fits && (v.cause == fits || c < v.cause && causes[c].code != v.Code()) {
		*v = Verdict{cause: c, volume: uint16(volume)}
	}
}

// Rank orders the nodes that fit a request. The lowest is the best.
//
// Deprecated: Package scheduler ranks nodes; use its Prepared.Best.
type Rank struct {
	// Avoid is [Verdict.Avoid].
	Avoid bool
	// InGroup counts the node's allocations of the request's group, and Allocations all.
	InGroup, Allocations int
	// Node is the node's generation, so the first to report comes first.
	Node Generation
}

// Rank returns the rank of the node that the verdict is for.
//
// Deprecated: Package scheduler ranks nodes; use its Prepared.Best.
func (v Verdict) Rank(node *NodeFacts, inGroup int) Rank {
	return Rank{Avoid: v.avoid, InGroup: inGroup, Allocations: node.allocations, Node: node.node.Generation}
}

// Compare orders ranks by their fields in turn.
func (r Rank) Compare(other Rank) int {
	switch {
	case r.Avoid && !other.Avoid:
		return 1
	case !r.Avoid && other.Avoid:
		return -1
	}
	return cmp.Or(r.InGroup-other.InGroup, r.Allocations-other.Allocations, cmp.Compare(r.Node, other.Node))
}
