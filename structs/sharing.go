package structs

// checkSharing is the sharing rule. A volume's usage must stay within the volume's own
// maximums, and within those of every access mode that one of its claims holds. A
// request is admitted if the usage would still pass with the request counted in.
//
// The rule looks only at counts, so its cost doesn't grow with the number of claims,
// and the order in which they arrived makes no difference.
func (u *Usage) checkSharing(spec *VolumeSpec) cause {
	if !spec.MaxWriters.Allows(u.Writers) {
		return writersExhausted
	}
	if !spec.MaxReaders.Allows(u.Readers) {
		return readersExhausted
	}
	for row, held := range u.claimsByMode {
		mode := &modeRules[row]
		nodesOK, writableOK := mode.nodes.Allows(u.Nodes), mode.writableNodes.Allows(u.writableNodes)
		switch {
		case held == 0:
			// No claim holds this mode, so its limits don't apply.
		case !mode.allowsClaims(u), int(held) != u.claims() && (!nodesOK || !writableOK):
			// Where claims hold different modes, any broken limit counts as a clash of modes.
			return modeConflict
		case !nodesOK:
			return otherNode
		case !writableOK:
			return writableElsewhere
		}
	}
	return fits
}

// modeRule holds the maximums of one access mode. One that is left out is unlimited.
type modeRule struct {
	mode                                  AccessMode
	nodes, writableNodes, writers, claims Limit
	// width orders the modes by how much sharing they allow.
	width int
}

var (
	none = AtMost(0)
	one  = AtMost(1)

	modeRules = [...]modeRule{
		{mode: SingleNodeReaderOnly, width: 1, nodes: one, writers: none, claims: one},
		{mode: SingleNodeWriter, width: 3, nodes: one, writers: one, claims: one},
		{mode: SingleNodeSingleWriter, width: 2, nodes: one, writers: one, claims: one},
		{mode: SingleNodeMultiWriter, width: 4, nodes: one},
		{mode: MultiNodeReaderOnly, width: 5, writers: none},
		{mode: MultiNodeSingleWriter, width: 6, writers: one, writableNodes: one},
		{mode: MultiNodeMultiWriter, width: 7},
	}
)

func (r *modeRule) allowsClaims(u *Usage) bool {
	return r.writers.Allows(u.Writers) && r.claims.Allows(u.claims())
}

// What follows applies the rule without running it for each node. The counts of claims
// are the same wherever the request lands, so checkClaim judges them once. The counts of
// nodes depend only on whether the node has the volume attached already, so
// prepareSharing works out both answers, and checkAttachment just picks one.

// checkClaim applies the rule to the usage with one more claim, leaving nodes aside.
func (u *Usage) checkClaim(spec *VolumeSpec, claim *Claim) cause {
	after := *u
	after.Nodes, after.writableNodes = 0, 0
	after.CountClaim(claim, 1)
	objection, own := after.checkSharing(spec), claim.Capability.AccessMode.row()
	// If claims of the very mode that is asked for have used up its slots, that is no
	// clash of modes, and the user is told that the slots are exhausted.
	switch {
	case objection != modeConflict || u.claimsByMode[own] == 0 || modeRules[own].allowsClaims(&after):
		return objection
	case claim.ReadOnly:
		return readersExhausted
	}
	return writersExhausted
}

// prepareSharing applies the rule for a node with, and for one without, an attachment of
// the volume. Its usage must include the request's claims.
func (d *requestedVolume) prepareSharing() {
	withNewNode := d.Usage
	withNewNode.CountAttachment(&d.attachment, 1)
	d.ifAttached = d.ifAttached.or(d.Usage.checkSharing(&d.Volume.Spec))
	d.ifUnattached = d.ifUnattached.or(withNewNode.checkSharing(&d.Volume.Spec))
}

// checkAttachment finishes the rule for one node, whose attachment of the volume may be
// nil. Claims on one node share one attachment, so new ones must be able to use it as it
// is. One that is detaching counts like any other, since its successor takes the same
// settings.
func (d *requestedVolume) checkAttachment(existing *attachmentFacts) cause {
	switch {
	case existing == nil:
		return d.ifUnattached
	case d.ifAttached != fits:
		return d.ifAttached
	case existing.settings != d.settings:
		return settingsDiffer
	case existing.readOnly && d.writes:
		return attachedReadOnly
	}
	return fits
}
