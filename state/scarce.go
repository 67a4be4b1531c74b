package state

import (
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// A node's kind doesn't say which free disks it reaches, so the search for a node judges one
// after another. That soon ends if many have a disk. If a volume matches only a few, as one
// with a selector may, the search starts from those disks instead.

// fewDisks is how many disks are sooner listed than met by trying nodes.
const fewDisks = 32

// scarceDisks returns all disks that one of the request's volumes could get, if they are few
// and it can't do without one. Otherwise it returns nil.
func (s *Snapshot) scarceDisks(admission *structs.Admission) []*structs.Disk {
	if !structs.Internal(private.Access{}).ChoosesDisks(admission) {
		return nil
	}
	for _, k := range admission.AwaitingNode() {
		if v := s.Volume(k); s.mayBind(v) && !mayBeCreated(v) {
			if found := s.listFreeDisks(v, fewDisks+1); len(found) <= fewDisks {
				return found
			}
		}
	}
	return nil
}

// listFreeDisks returns up to limit free disks, and among them, if they are fewer, all that match.
func (s *Snapshot) listFreeDisks(v *structs.Volume, limit int) (found []*structs.Disk) {
	search := s.searchFor(v)
	for _, used := range [...]bool{false, true} {
		from := freeDiskEntry{used: used, size: v.Spec.Capacity.MinBytes}
		for ; search != nil && len(found) < limit && search.seek(allPlaces, &from) && fitsSize(from.size, v.Spec.Capacity); from.id += "\x00" {
			found = append(found, from.disk)
		}
	}
	return found
}

// nodesNamedBy returns the nodes that may reach one of the disks although their kind doesn't,
// since a kind leaves out a node's name and its rare segments.
func (s *Snapshot) nodesNamedBy(disks []*structs.Disk) (named []structs.NodeID) {
	for _, d := range disks {
		named = append(named, d.Spec.Volume.Node)
		for _, topology := range d.Spec.Volume.Topologies {
			named = append(named, s.rareNodesIn(d.Spec.Volume.Plugin, topology)...)
		}
	}
	return named
}

// kindReaches reports whether the nodes of the sample's kind may reach one of the disks
// without their names and rare segments.
func (s *Snapshot) kindReaches(sample *structs.Node, disks []*structs.Disk) bool {
	nameless := &structs.Node{}
	for _, report := range sample.Plugins {
		report.Topology = maps.Clone(report.Topology)
		maps.DeleteFunc(report.Topology, func(key, value string) bool { return s.isRare(report.ID, key, value) })
		nameless.Plugins = append(nameless.Plugins, report)
	}
	return slices.ContainsFunc(disks, func(d *structs.Disk) bool { return inReach(&d.Spec.Volume, nameless) })
}
