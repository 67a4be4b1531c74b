package structs

import "iter"

// ownerIndex is the part of a state snapshot that knows who is on a node.
type ownerIndex interface {
	OwnersOn(*NodeFacts) iter.Seq[Owner]
}

// Owners tells a scheduler's filter or score who else is on the node: the allocations that haven't
// been released, those that have a [Hold] there, and those that have been chosen for it and are
// yet to be committed. It must be called before that filter or score returns.
//
// On facts that come straight from a snapshot it yields nothing; call the snapshot's OwnersOn.
func (n *NodeFacts) Owners() iter.Seq[Owner] {
	if n.owners == nil {
		return func(func(Owner) bool) {}
	}
	return n.owners.OwnersOn(n)
}

// withOwners returns the facts with [NodeFacts.Owners] read from a snapshot. Facts are shared
// by many snapshots, and so don't point to one otherwise.
func (n *NodeFacts) withOwners(snapshot ownerIndex) *NodeFacts {
	next := *n
	next.owners = snapshot
	return &next
}
