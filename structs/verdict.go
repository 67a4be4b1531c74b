package structs

import "cmp"

// cause is finer than a Code, and in the same order.
type cause uint8

const (
	fits cause = iota
	notFound
	unavailable
	classMissing
	sourceMissing
	beingCreated
	beingDeleted
	createFailed
	paused
	restored
	ownedByOther
	ownerReleasing
	undeclared
	ambiguous
	rejectedByPlugin
	readOnlyVolume
	writersExhausted
	readersExhausted
	modeConflict
	otherNode
	settingsDiffer
	attachedReadOnly
	writableElsewhere
	pluginMissing
	controllerMissing
	pluginUnhealthy
	controllerUnhealthy
	outOfReach
	livesElsewhere
	noRoom
	attachLimit
	nodeClosed
	nodeOutdated
)

var causeCodes = [...]Code{
	notFound: CodeVolumeNotFound, unavailable: CodeVolumeNotReady, classMissing: CodeVolumeNotReady,
	sourceMissing: CodeVolumeNotReady, beingCreated: CodeVolumeNotReady, beingDeleted: CodeVolumeNotReady,
	createFailed: CodePluginError, paused: CodeVolumeNotReady, restored: CodeVolumeNotReady,
	ownedByOther: CodeVolumeNotReady, ownerReleasing: CodeVolumeNotReady,
	undeclared: CodeCapabilityUnsupported, ambiguous: CodeCapabilityUnsupported, rejectedByPlugin: CodeCapabilityUnsupported,
	readOnlyVolume: CodeReadOnlyVolume, writersExhausted: CodeWritersExhausted, readersExhausted: CodeReadersExhausted,
	modeConflict: CodeModeConflict, otherNode: CodeOtherNode,
	settingsDiffer: CodeAttachmentConflict, attachedReadOnly: CodeAttachmentConflict, writableElsewhere: CodeAttachmentConflict,
	pluginMissing: CodePluginMissing, controllerMissing: CodePluginMissing,
	pluginUnhealthy: CodePluginUnhealthy, controllerUnhealthy: CodePluginUnhealthy,
	outOfReach: CodeTopologyMismatch, livesElsewhere: CodeTopologyMismatch, noRoom: CodeTopologyMismatch,
	attachLimit: CodeAttachLimit, nodeClosed: CodeNodeDraining, nodeOutdated: CodeNodeOutdated,
}

// or returns whichever objection takes precedence.
func (c cause) or(other cause) cause {
	if c == fits || other != fits && other < c {
		return other
	}
	return c
}

// Verdict is admission's answer for one node. The zero value fits.
type Verdict struct {
	cause cause
	avoid bool
	// volume is a position in Admission.demands.
	volume uint16
}

// Fits reports whether the node can take the allocation.
func (v Verdict) Fits() bool { return v.cause == fits }

// Code returns the first objection, or "" if the node fits.
func (v Verdict) Code() Code { return causeCodes[v.cause] }

// Avoid reports whether the node fits but another would be better: a reader on
// the writer's node would keep it attached read-write after the writer has left.
func (v Verdict) Avoid() bool { return v.avoid }

// addObjection keeps the first objection by code, and then by the request's order.
func (v *Verdict) addObjection(c cause, volume int) {
	if c != fits && (v.cause == fits || c < v.cause && causeCodes[c] != causeCodes[v.cause]) {
		*v = Verdict{cause: c, volume: uint16(volume)}
	}
}

// Rank orders the nodes that fit a request. The lowest is the best.
type Rank struct {
	// Avoid is [Verdict.Avoid].
	Avoid bool
	// InGroup counts the node's allocations of the request's group, and Allocations all.
	InGroup, Allocations int
	// Node is the node's generation, so the first to report comes first.
	Node Generation
}

// Rank returns the rank of the node that the verdict is for.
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
