package state

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// A search through all free disks for each volume would be quadratic, and it is repeated
// for each node that is considered. So each free disk is listed under each of its traits:
// its capabilities, plugin and labels. Each such list exists once for all places, and once
// for each place. All lists have one order, so a search can intersect them by seeking in
// each to where the others are, and skips whole runs of disks that lack a trait.

// diskList names one list of free disks.
type diskList struct {
	class structs.ClassID
	trait string
	place string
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

func (e *freeDiskEntry) compareInList(other *freeDiskEntry) int {
	if e.used != other.used {
		if e.used {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(e.size, other.size), cmp.Compare(e.id, other.id))
}

func freeDiskLess(a, b freeDiskEntry) bool {
	switch x, y := &a.list, &b.list; {
	case x.class != y.class:
		return x.class < y.class
	case x.trait != y.trait:
		return x.trait < y.trait
	case x.place != y.place:
		return x.place < y.place
	}
	return a.compareInList(&b) < 0
}

func capabilityTrait(c structs.Capability) string { return "c" + c.String() }
func pluginTrait(id structs.PluginID) string      { return "p" + string(id) }
func keyTrait(key string) string                  { return "k" + key }
func labelTrait(key, value string) string         { return "l" + key + "\x00" + value }

const (
	// allPlaces holds every disk.
	allPlaces = ""
	// unlistedPlace holds the disks that every node reaches, and those with more places than
	// are worth an entry each.
	unlistedPlace = "*"
	maxPlaces     = 3
)

func nodePlace(id structs.NodeID) string { return "\x00" + string(id) }

// segmentPlaces names each segment of a topology, as topologies compare.
func segmentPlaces(topology structs.Topology) []string {
	var places []string
	for key, value := range topology {
		places = append(places, structs.Topology{key: value}.String())
	}
	return places
}

// narrower puts first the segments that seem to name one machine. Only speed depends on it.
func narrower(a, b string) int {
	width := func(place string) int {
		if key, _, _ := strings.Cut(place, " = "); strings.Contains(key, "host") || strings.Contains(key, "node") {
			return 0
		}
		return 1
	}
	return cmp.Or(width(a)-width(b), strings.Compare(a, b))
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
		places = append(places, slices.MinFunc(segmentPlaces(topology), narrower))
	}
	if len(places) == 0 {
		return []string{unlistedPlace}
	}
	return places
}

// placesFor returns places that together hold each disk that a node reaches. A nil node
// stands for any.
func placesFor(node *structs.Node) []string {
	if node == nil || slices.ContainsFunc(node.Plugins, func(p structs.PluginReport) bool { return p.ReachesAll }) {
		return []string{allPlaces}
	}
	places := []string{unlistedPlace, nodePlace(node.ID)}
	for i := range node.Plugins {
		places = append(places, segmentPlaces(node.Plugins[i].Topology)...)
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// isFree reports whether a disk goes to any volume that matches it.
func isFree(d *structs.Disk) bool {
	return d != nil && d.State == structs.DiskAvailable && d.Spec.ReservedFor.ID == "" && d.Spec.Volume.Unavailable == ""
}

func freeDiskEntries(d *structs.Disk) []freeDiskEntry {
	if !isFree(d) {
		return nil
	}
	spec := &d.Spec.Volume
	traits := []string{pluginTrait(spec.Plugin)}
	for _, c := range spec.Capabilities {
		traits = append(traits, capabilityTrait(c))
	}
	for key, value := range d.Spec.Labels {
		traits = append(traits, keyTrait(key), labelTrait(key, value))
	}
	var entries []freeDiskEntry
	for _, place := range append(placesOf(spec), allPlaces) {
		for _, trait := range traits {
			entries = append(entries, freeDiskEntry{diskList{spec.Class, trait, place}, d.Volume.ID != "", spec.Capacity.MinBytes, d.Spec.ID, d})
		}
	}
	return entries
}

func (t *txn) indexDisk(old, next *structs.Disk) {
	for _, e := range freeDiskEntries(old) {
		editTree(&t.freeDisks, t.txnID).Delete(e)
	}
	for _, e := range freeDiskEntries(next) {
		editTree(&t.freeDisks, t.txnID).Set(e)
	}
}

// freeDiskTopics lists the changes that may give a first-use volume of a class a disk that
// it can use: one to the class's free disks, an opening for one of their plugins, or a
// node's loss of the disk that it was judged by.
func (s *Snapshot) freeDiskTopics(class structs.ClassID) []Topic {
	topics := []Topic{freeDiskTopic(class)}
	for from := pluginTrait(""); ; {
		e, ok := firstFrom(&s.freeDisks, freeDiskEntry{list: diskList{class: class, trait: from}})
		if !ok || e.list.class != class {
			return topics
		}
		plugin := e.disk.Spec.Volume.Plugin
		topics, from = append(topics, PluginOpenedTopic(plugin), AttachSlotTopic(plugin), reachTopic(plugin)), e.list.trait+"\x00"
	}
}

// diskSearch finds the free disks that one volume could have.
type diskSearch struct {
	*Snapshot
	volume *structs.Volume
	// A disk must have one of the traits of each condition. The first has only one.
	conditions [][]string
	// excludes says that the selector has a rule that no list stands for.
	excludes bool
}

// searchFor returns nil for a volume that takes no disk by matching.
func (s *Snapshot) searchFor(v *structs.Volume) *diskSearch {
	if v.Spec.Match.Disk != "" || v.Spec.Source != (structs.ContentSource{}) || readTree(s.freeDisks).Len() == 0 {
		return nil
	}
	search := &diskSearch{Snapshot: s, volume: v}
	for _, c := range v.Spec.Capabilities {
		search.conditions = append(search.conditions, []string{capabilityTrait(c)})
	}
	if plugin := askedPlugin(v); plugin != "" {
		search.conditions = append(search.conditions, []string{pluginTrait(plugin)})
	}
	for _, rule := range v.Spec.Match.Selector {
		var traits []string
		for _, value := range rule.Values {
			traits = append(traits, labelTrait(rule.Key, value))
		}
		switch {
		case rule.Not:
			search.excludes = true
		case len(traits) == 0:
			search.conditions = append(search.conditions, []string{keyTrait(rule.Key)})
		default:
			search.conditions = append(search.conditions, traits)
		}
	}
	return search
}

// freeDisk returns the first free disk, in the lists' order, that matches a volume and
// that its quota allows.
func (s *Snapshot) freeDisk(v *structs.Volume) *structs.Disk {
	return s.freeDiskUpTo(s.largestDiskFor(v, 0), v, nil, nil)
}

// freeDiskUpTo returns the first that matches, has at most that size, isn't on storage that
// is taken, and is in reach of the node unless that is nil.
func (s *Snapshot) freeDiskUpTo(size int64, v *structs.Volume, node *structs.Node, taken takenStorage) *structs.Disk {
	search := s.searchFor(v)
	if search == nil {
		return nil
	}
	best := freeDiskEntry{used: true, size: math.MaxInt64, id: "\xff"}
	for _, place := range placesFor(node) {
		for _, used := range [...]bool{false, true} {
			from := freeDiskEntry{used: used, size: v.Spec.Capacity.MinBytes}
			for search.seek(place, &from) && from.compareInList(&best) < 0 && from.size <= size && fitsSize(from.size, v.Spec.Capacity) {
				if d := from.disk; (node == nil || inReach(&d.Spec.Volume, node)) && !taken.has(d) && s.matches(v, d) {
					best = from
					break
				}
				from.id += "\x00"
			}
		}
	}
	return best.disk
}

// seek moves from to the first disk at or after it that meets every condition, unless there
// is none in its half of the place's lists.
func (s *diskSearch) seek(place string, from *freeDiskEntry) bool {
	for i, met := 0, 0; met < len(s.conditions); i = (i + 1) % len(s.conditions) {
		var next freeDiskEntry
		for _, trait := range s.conditions[i] {
			from.list = diskList{s.volume.Spec.Class, trait, place}
			if e, ok := s.firstInList(from, i == 0 && s.excludes); ok && (next.disk == nil || e.compareInList(&next) < 0) {
				next = e
			}
		}
		if next.disk == nil {
			return false
		}
		if next.id != from.id {
			met = 0
		}
		*from, met = next, met+1
	}
	return true
}

// firstInList can also step over the disks that the selector excludes, which is much cheaper
// than a seek for each.
func (s *diskSearch) firstInList(from *freeDiskEntry, skipExcluded bool) (freeDiskEntry, bool) {
	for e := range itemsFrom(&s.freeDisks, *from) {
		if e.list != from.list || e.used != from.used {
			break
		}
		if !skipExcluded || !isExcluded(e.disk, s.volume.Spec.Match) {
			return e, true
		}
	}
	return freeDiskEntry{}, false
}

func isExcluded(d *structs.Disk, match *structs.DiskMatch) bool {
	return slices.ContainsFunc(match.Selector, func(r structs.LabelRule) bool { return r.Not && !r.Matches(d.Spec.Labels) })
}

func inReach(disk *structs.VolumeSpec, node *structs.Node) bool {
	report := node.Plugin(disk.Plugin)
	return report != nil && reaches(report, disk.Topologies) && (disk.Node == "" || disk.Node == node.ID)
}

// takenStorage holds the disks that other volumes of a request have been given, by storageKey.
type takenStorage map[string][]*structs.Disk

func (t takenStorage) add(d *structs.Disk) {
	k := string(storageKey(&d.Spec.Volume))
	t[k] = append(t[k], d)
}

func (t takenStorage) has(d *structs.Disk) bool {
	return len(t) > 0 && slices.ContainsFunc(t[string(storageKey(&d.Spec.Volume))], func(other *structs.Disk) bool {
		return sameContext(d.Spec.Volume.Context, other.Spec.Volume.Context)
	})
}
