package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// A search through all free disks for each volume would be quadratic, and it is repeated
// for each node that is considered. So each free disk is listed several times: under each
// of its capabilities, with and without each label, and with and without each place. A
// search reads the few lists that hold all possible matches, from the size that it needs,
// and usually takes the first disk that it sees.

// diskList names one list of free disks. An empty field stands for any value.
type diskList struct {
	class      structs.ClassID
	capability structs.Capability
	label      string
	place      string
}

// freeDiskEntry orders a list so that disks that no volume has had come first, which
// leaves the others for their volumes to come back to, and then the smallest.
type freeDiskEntry struct {
	list diskList
	used bool
	size int64
	id   structs.DiskID
	disk *structs.Disk
}

func (e freeDiskEntry) compareInList(other freeDiskEntry) int {
	if e.used != other.used {
		if e.used {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(e.size, other.size), cmp.Compare(e.id, other.id))
}

func freeDiskLess(a, b freeDiskEntry) bool {
	x, y := &a.list, &b.list
	if *x == *y {
		return a.compareInList(b) < 0
	}
	return cmp.Or(cmp.Compare(x.class, y.class), cmp.Compare(x.capability.AccessMode, y.capability.AccessMode),
		cmp.Compare(x.capability.AttachmentMode, y.capability.AttachmentMode), cmp.Compare(x.label, y.label), cmp.Compare(x.place, y.place)) < 0
}

// unlistedPlace holds the disks that every node reaches, and those with more places than
// are worth an entry each.
const (
	unlistedPlace = "*"
	maxPlaces     = 8
)

func labelName(key, value string) string { return key + "\x00" + value }

func nodePlace(id structs.NodeID) string { return "\x00" + string(id) }

// segmentPlaces names each segment of a topology, as topologies compare.
func segmentPlaces(topology structs.Topology) []string {
	var places []string
	for key, value := range topology {
		places = append(places, structs.Topology{key: value}.String())
	}
	return places
}

// placesOf returns places of which a node that reaches the disk is in at least one. Such a
// node has every segment of some topology, so one segment can stand for each.
func placesOf(disk *structs.VolumeSpec) []string {
	if disk.Node != "" {
		return []string{nodePlace(disk.Node)}
	}
	var places []string
	for _, topology := range disk.Topologies {
		if len(topology) == 0 || len(places) == maxPlaces {
			return []string{unlistedPlace}
		}
		places = append(places, slices.MinFunc(segmentPlaces(topology), strings.Compare))
	}
	if len(places) == 0 {
		return []string{unlistedPlace}
	}
	return places
}

func freeDiskEntries(d *structs.Disk) []freeDiskEntry {
	if d == nil || d.State != structs.DiskAvailable || d.Spec.ReservedFor.ID != "" {
		return nil
	}
	spec := &d.Spec.Volume
	labels, places := []string{""}, append(placesOf(spec), "")
	for key, value := range d.Spec.Labels {
		labels = append(labels, labelName(key, value))
	}
	var entries []freeDiskEntry
	for _, capability := range spec.Capabilities {
		for _, label := range labels {
			for _, place := range places {
				list := diskList{spec.Class, capability, label, place}
				entries = append(entries, freeDiskEntry{list, d.Volume.ID != "", spec.Capacity.MinBytes, d.Spec.ID, d})
			}
		}
	}
	return entries
}

func (t *txn) indexDisk(old, next *structs.Disk) {
	for _, e := range freeDiskEntries(old) {
		t.freeDisks.edit(t.txnID).Delete(e)
	}
	for _, e := range freeDiskEntries(next) {
		t.freeDisks.edit(t.txnID).Set(e)
	}
}

func (d *derived) hasFreeDisk(class structs.ClassID) bool {
	for e := range d.freeDisks.from(freeDiskEntry{list: diskList{class: class}}) {
		return e.list.class == class
	}
	return false
}

// listsFor returns lists that together hold each disk that a volume could get for a node,
// or with a nil node, anywhere.
func listsFor(v *structs.Volume, node *structs.Node) []diskList {
	labels, places := []string{""}, []string{""}
	rules := v.Spec.Match.Selector
	if at := slices.IndexFunc(rules, func(r structs.LabelRule) bool { return !r.Not && len(r.Values) > 0 }); at >= 0 {
		labels = nil
		for _, value := range rules[at].Values {
			labels = append(labels, labelName(rules[at].Key, value))
		}
	}
	if node != nil && !slices.ContainsFunc(node.Plugins, func(p structs.PluginReport) bool { return p.ReachesAll }) {
		places = []string{unlistedPlace, nodePlace(node.ID)}
		for i := range node.Plugins {
			places = append(places, segmentPlaces(node.Plugins[i].Topology)...)
		}
	}
	var lists []diskList
	for _, label := range labels {
		for _, place := range places {
			lists = append(lists, diskList{v.Spec.Class, v.Spec.Capabilities[0], label, place})
		}
	}
	return lists
}

// freeDisk returns the first free disk, in the lists' order, that matches a volume, isn't
// among those taken, and is in reach of the node unless that is nil.
func (s *Snapshot) freeDisk(v *structs.Volume, node *structs.Node, taken []*structs.Disk) *structs.Disk {
	if v.Spec.Match.Disk != "" || v.Spec.Source != (structs.ContentSource{}) || !s.hasFreeDisk(v.Spec.Class) {
		return nil
	}
	var best freeDiskEntry
	for _, list := range listsFor(v, node) {
		for _, used := range [...]bool{false, true} {
			for e := range s.freeDisks.from(freeDiskEntry{list: list, used: used, size: v.Spec.Capacity.MinBytes}) {
				if e.list != list || e.used != used || best.disk != nil && e.compareInList(best) >= 0 {
					break
				}
				if (node == nil || inReach(&e.disk.Spec.Volume, node)) && !sharesStorage(e.disk, taken) && s.matches(v, e.disk) {
					best = e
				}
			}
		}
	}
	return best.disk
}

func inReach(disk *structs.VolumeSpec, node *structs.Node) bool {
	report := node.Plugin(disk.Plugin)
	return report != nil && reaches(report, disk.Topologies) && (disk.Node == "" || disk.Node == node.ID)
}

func sharesStorage(d *structs.Disk, others []*structs.Disk) bool {
	return slices.ContainsFunc(others, func(other *structs.Disk) bool {
		a, b := &d.Spec.Volume, &other.Spec.Volume
		return slices.Equal(storageKey(a), storageKey(b)) && sameContext(a.Context, b.Context)
	})
}
