package structs

import (
	"iter"
	"unique"
)

// A hold can't simply be counted as one more claim. It stands beside the claims that it
// waits for, and their sum breaks the sharing rule, so that nobody else would fit either.
// Instead a request must fit twice: now, and later, when the claims that are being
// released are gone and each hold has been used. A hold is admitted only if it fits later.
// So all holds fit together, and none ever waits for another.
//
// The second check runs only for a request that has passed the first, and only while
// there are holds.

// holdFacts are facts that know of holds. They name volumes and nodes by generation.
type holdFacts interface {
	// HasHolds says whether others have holds, and whether the request's owner has one. The
	// other methods leave out the owner's.
	HasHolds() (others, own bool)
	// UsageLater returns a volume's later usage, or nil if it has no hold.
	UsageLater(volume Generation) *Usage
	// AttachmentsLater returns, for a volume that has a hold, its attachment on the node
	// if that stays, and the one that holds on that node would make.
	AttachmentsLater(volume, node Generation) (staying, held *Attachment)
	// SlotsLater returns a new set of the volumes that will take a plugin's attach slots
	// on the node, or nil if no hold keeps one.
	SlotsLater(node *NodeFacts, plugin PluginID) map[Generation]bool
}

// countHolds is the part of the second check that is the same on all nodes.
func (a *Admission) countHolds(options AdmitOptions) {
	holds, ok := a.facts.(holdFacts)
	if ok {
		ok, a.ownsHold = holds.HasHolds()
	}
	if !ok {
		return
	}
	a.holds, a.forHold = holds, options.forHold
	for i := 0; i < len(a.volumes) && a.onAllNodes.Fits(); i++ {
		a.onAllNodes.addObjection(a.volumes[i].addClaimsLater(holds), i)
	}
}

// addClaimsLater counts the request's claims against a held volume's later usage. If they
// don't fit, the refusal is worded from that usage.
func (d *requestedVolume) addClaimsLater(holds holdFacts) cause {
	usage := holds.UsageLater(d.Volume.Status.Generation)
	if usage == nil {
		return fits
	}
	d.later = new(*usage)
	for i := range d.claims {
		claim := &d.claims[i]
		if objection := d.later.checkClaim(&d.Volume.Spec, claim); objection != fits {
			d.Usage, d.asked = *d.later, claim.Capability
			return objection
		}
		d.later.CountClaim(claim, 1)
	}
	return fits
}

// checkHolds is the part of the second check that depends on the node.
func (a *Admission) checkHolds(node *NodeFacts) (verdict Verdict) {
	if node.node.ID == representativeID {
		// A kind doesn't tell which of its nodes have holds.
		return verdict
	}
	// slots has the later slots of each plugin that a hold keeps one of.
	var slots map[PluginID]map[Generation]bool
	for i := range a.volumes {
		d := &a.volumes[i]
		if d.later != nil {
			verdict.addObjection(a.checkAttachmentLater(d, node), i)
		}
		limit, plugin := node.plugin(d.plugin).limit, d.attachment.Plugin
		if limit == 0 || d.inline {
			continue
		}
		taken := slots[plugin]
		if taken == nil {
			if taken = a.holds.SlotsLater(node, plugin); taken == nil {
				continue
			}
			if slots == nil {
				slots = make(map[PluginID]map[Generation]bool)
			}
			slots[plugin] = taken
		}
		if !taken[d.generation] && len(taken)+d.copySlots >= limit {
			verdict.addObjection(attachLimit, i)
		}
		taken[d.generation] = true
	}
	return verdict
}

// checkAttachmentLater applies the sharing rule to the attachment that the request would
// end up with. That is the node's present one if there is one, even if its claims are all
// being released, since the request would keep it from being detached.
func (a *Admission) checkAttachmentLater(d *requestedVolume, node *NodeFacts) cause {
	readOnly, writable := d.attachment.ReadOnly, d.attachment.countsAsWritable()
	staying, held := a.holds.AttachmentsLater(d.generation, node.node.Generation)
	// Holds that share an attachment must agree on all of it, since any may be used first.
	clash := a.forHold && held != nil && (held.ReadOnly != readOnly || held.countsAsWritable() != writable)
	if existing := node.attached.find(d.generation); existing != nil {
		readOnly, writable = existing.readOnly, existing.countsAsWritable
	}
	usage := *d.later
	switch {
	case staying != nil:
	case held != nil:
		usage.CountAttachment(held, -1)
		fallthrough
	default:
		if usage.Nodes++; writable {
			usage.writableNodes++
		}
	}
	if clash || held != nil && (held.Capability != d.attachment.Capability || !held.Mount.Equal(d.attachment.Mount) || readOnly && !held.ReadOnly) {
		return usage.checkSharing(&d.Volume.Spec).or(settingsDiffer)
	}
	return usage.checkSharing(&d.Volume.Spec)
}

// liftedByRelease reports whether a cause can end with the claims of others.
func (c cause) liftedByRelease() bool {
	return c == writersExhausted || c == readersExhausted || causes[c].scope == ofAttachment
}

// slots yields the generations of the volumes that take a plugin's attach slots.
func (n *NodeFacts) slots(plugin PluginID) iter.Seq[Generation] {
	return func(yield func(Generation) bool) {
		id := unique.Make(plugin)
		for a := range n.attached.all {
			if !a.inline && a.settings.Value().plugin == id && !yield(a.volume) {
				return
			}
		}
	}
}
