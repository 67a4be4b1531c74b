// Package cursor has the types by which the scheduler and queries step through the state's
// indexes. Hosts don't see them, so the indexes are free to change.
package cursor

import "github.com/volclaim/volclaim/structs"

// Position is a place in the order of some rows. It needn't be that of a row, and the zero
// value comes before all. That of an allocation or a node is its ID, and so is that of a volume
// within a namespace.
type Position string

// Listed is a type of row that state.Scan takes.
type Listed interface {
	structs.Volume | structs.VolumeSnapshot | structs.Disk | structs.Class | structs.Quota | structs.Node | structs.Allocation | structs.Hold
}

// LoadOrder steps through the nodes of one kind, from the fewest allocations up, and among
// equals from the lowest generation up.
type LoadOrder interface {
	// Next returns the next node, or false after the last.
	Next() (Load, bool)
	// SkipWhile passes over nodes until skip returns false for one, which comes next then.
	// That is cheaper than Next, but FewestInGroup may be too low from then on.
	SkipWhile(skip func(*structs.NodeFacts) bool)
	// MostHaveFewest reports whether at least half of the nodes to come may have FewestInGroup.
	MostHaveFewest() bool
}

// Load is a node's entry in a [LoadOrder].
type Load struct {
	Node structs.Generation
	// Allocations counts all on the node, and InGroup those of the request's group.
	Allocations, InGroup int
	// FewestInGroup is the lowest InGroup of this node and all that follow it.
	FewestInGroup int
}
