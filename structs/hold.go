package structs

import "time"

// MaxHoldFor bounds [Reserve.HoldFor], so that a host that forgets a hold blocks nobody for
// long. To wait longer, repeat the command, which renews the hold.
const MaxHoldFor = time.Hour

// Hold keeps what a request needs on one node while the claims in its way are released:
// its reader and writer slots, its modes, and the node's attach slots. It lets nothing be
// attached or mounted. [Reserve.HoldFor] makes one, and an owner has one at most.
//
// It ends with the owner's next [Reserve] or [Release], at its deadline, or when it can't
// be used any more: its node is drained, fenced or removed, one of its volumes goes, or a
// limit is lowered beneath it.
type Hold struct {
	Owner Owner  `json:"owner"`
	Node  NodeID `json:"node"`
	// Index is where in the log the hold was made or last renewed.
	Index Index `json:"index"`
	// Until is the deadline. It is zero in a plan, whose entry has no time yet.
	Until Timestamp `json:"until,omitempty"`
	// Claims and Attachments are drafts of the rows that the request would add if none of
	// its volumes were on the node. They have no generation and no state.
	Claims      []Claim      `json:"claims,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	// Update is set if the hold is for the new claims of an update; see [Request.Exact]. The
	// state applies it by itself as soon as it fits.
	Update *Reserve `json:"update,omitempty"`
}

func validateHoldFor(d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > MaxHoldFor) {
		return Errorf(ErrInvalid, "a hold lasts from 1ms to %v, not %v", MaxHoldFor, d)
	}
	return nil
}

// hold returns the hold that keeps the request's place on a node, less its index and
// deadline. The request must fit there, and have no disk left to choose.
func (a *Admission) hold(node NodeID) *Hold {
	hold := &Hold{Owner: a.owner, Node: node}
	hold.Owner.Namespace = hold.Owner.Namespace.OrDefault()
	for i := range a.volumes {
		d := &a.volumes[i]
		attachment := d.attachment
		attachment.Volume, attachment.Node = d.Volume.Key(), node
		hold.Attachments = append(hold.Attachments, attachment)
		for _, claim := range d.claims {
			if claim.Node, claim.State = node, ""; claim.Volume != attachment.Volume {
				claim.Alias, claim.Volume = new(claim.Volume), attachment.Volume
			}
			hold.Claims = append(hold.Claims, claim)
		}
	}
	return hold
}
