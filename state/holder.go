package state

import (
	"iter"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Holders names the owners of holds first, so that a long list of claims can't hide them.
func (f facts) Holders(k structs.VolumeKey, filter structs.HolderFilter) []structs.Holder {
	var holders []structs.Holder
	v := f.s.firstName(f.s.Volume(k))
	if filter.Plugin != "" && !f.s.namesSlotHolders() {
		return nil
	}
	for h := range f.matchingHolds(v, filter) {
		if len(holders) == structs.MaxHolders/2 {
			break
		}
		holders = append(holders, structs.Holder{Owner: h.Owner, Node: h.Node, Held: true, Until: h.Until})
	}
	for c := range f.matching(v, filter) {
		if len(holders) == structs.MaxHolders || filter.Intent == structs.IntentWrite && c.ReadOnly {
			break
		}
		if stays(c) || !f.s.trial.released {
			holders = append(holders, structs.Holder{Owner: f.s.Allocation(c.Owner).Owner, Node: c.Node, Releasing: !stays(c)})
		}
	}
	return holders
}

func (f facts) matching(v *structs.Volume, filter structs.HolderFilter) iter.Seq[*structs.Claim] {
	node := filter.Node
	if filter.Plugin != "" {
		return f.s.claimsInSlots(f.s.Node(node), filter.Plugin)
	}
	if filter.Writable {
		for a := range f.s.AttachmentsOfVolume(v.Key()) {
			if !a.ReadOnly {
				node = a.Node
				break
			}
		}
		if node == "" && f.s.storedOutlook(v.Status.Generation) != nil {
			// The read-write node is that of a hold.
			return slices.Values([]*structs.Claim(nil))
		}
	}
	if node != "" {
		return slices.Values(f.s.claimsAt(volumeNodePair{v, f.s.node(node)}, structs.MaxHolders))
	}
	return f.s.claimsFrom(v, filter.Intent == structs.IntentRead)
}

// claimsInSlots yields the claims whose attachments take a plugin's attach slots on a node.
func (s *Snapshot) claimsInSlots(node *structs.NodeFacts, plugin structs.PluginID) iter.Seq[*structs.Claim] {
	return func(yield func(*structs.Claim) bool) {
		if node == nil {
			return
		}
		for volume := range structs.Internal(private.Access{}).Slots(node, plugin) {
			for c := range s.claimsOn(volume, node.Node().Generation) {
				if !yield(c) {
					return
				}
			}
		}
	}
}

func (f facts) matchingHolds(v *structs.Volume, filter structs.HolderFilter) iter.Seq[*structs.Hold] {
	return func(yield func(*structs.Hold) bool) {
		if !f.s.hasHolds() {
			return
		}
		var node structs.Generation
		if filter.Node != "" {
			found := f.s.node(filter.Node)
			if found == nil {
				return
			}
			node = found.Generation
		}
		if filter.Plugin != "" {
			slices.Values(f.s.holdsOn(node, filter.Plugin))(yield)
			return
		}
		matches := func(c structs.Claim) bool {
			return c.Volume == v.Key() && (filter.Intent == "" || c.ReadOnly == (filter.Intent == structs.IntentRead)) && (!filter.Writable || !c.ReadOnly)
		}
		for h := range f.s.holdsOfVolume(v.Status.Generation, node) {
			if slices.ContainsFunc(h.Claims, matches) && !yield(h) {
				return
			}
		}
	}
}
