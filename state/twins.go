package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// All shares of an NFS server may have one external ID, and a share may have a name in thousands
// of namespaces. So no rule reads all of a volume's twins. The functions here return the few
// that a rule can be about, in the order of [Snapshot.Twins], and the rule still judges each.

// twoTwinsOf returns the first two of [Snapshot.Twins].
func (s *Snapshot) twoTwinsOf(v *structs.Volume) (twins []*structs.Volume) {
	if !hasDisk(v) {
		return nil
	}
	for other := range s.volumesOnDisk(diskKey(v)) {
		if other.Key() != v.Key() {
			if twins = append(twins, other); len(twins) == 2 {
				break
			}
		}
	}
	return twins
}

// twinsIn returns the volumes on a disk that are in the lists, or else its only one, which is in none.
func (s *Snapshot) twinsIn(disk key, lists ...list) []*structs.Volume {
	found := atMost(2, s.volumesOnDisk(disk))
	if len(found) < 2 {
		return found
	}
	found = found[:0]
	for _, l := range lists {
		found = slices.AppendSeq(found, s.volumesIn(l))
	}
	return sortedByKey(found)
}

// listsAlike names the lists of the first names for which [sameContext] may hold.
func listsAlike(disk key, context map[string]string) []list {
	if len(context) == 0 {
		return []list{twinsByContext(disk, nil)}
	}
	return []list{twinsByContext(disk, digestOf(nil)), twinsByContext(disk, digestOf(context))}
}

// rivalsOf returns each twin that its context may not tell from v, and enough of the other
// names of v's own share to stand for all: they have one context, and none has the same namespace
// as another. v needn't be stored.
func (s *Snapshot) rivalsOf(v *structs.Volume) (rivals []*structs.Volume) {
	if len(s.twoTwinsOf(v)) == 0 {
		return nil
	}
	disk, own := diskKey(v), *cmp.Or(v.Status.SameAs, new(v.Key()))
	for _, first := range s.twinsIn(disk, listsAlike(disk, v.Status.Context)...) {
		if first.Key() != own {
			rivals = slices.AppendSeq(append(rivals, first), s.volumesIn(secondNamesOf(first.Key())))
		}
	}
	if first := s.Volume(own); first != nil {
		rivals = append(rivals, first)
	}
	names := secondNamesOf(own)
	rivals = append(rivals, atMost(2, s.volumesIn(names))...)
	rivals = slices.AppendSeq(rivals, s.volumesIn(names+list(keyOf(string(v.Spec.Namespace)))))
	return slices.DeleteFunc(sortedByKey(rivals), func(other *structs.Volume) bool { return other.Key() == v.Key() })
}

// volumesAlike returns each volume on a registered disk's storage that the plugin has made, or
// whose context may be the disk's.
func (s *Snapshot) volumesAlike(disk *structs.VolumeSpec) []*structs.Volume {
	storage := storageKey(disk)
	firsts := s.twinsIn(storage, append(listsAlike(storage, disk.Context), twinsMadeOrDeleting(storage))...)
	found := slices.Clone(firsts)
	for _, first := range firsts {
		found = append(found, s.secondNames(first)...)
	}
	return sortedByKey(found)
}

// storageAndContextKey orders the registered disks on one storage by their contexts.
func storageAndContextKey(d *structs.Disk) key {
	return append(storageKey(&d.Spec.Volume), digestOf(d.Spec.Volume.Context)...)
}

// disksAlike returns the registered disks on some storage for which [sameContext] may hold, by ID.
func (s *Snapshot) disksAlike(storage key, context map[string]string) (found []*structs.Disk) {
	digests := []key{nil}
	if len(context) > 0 {
		digests = []key{digestOf(nil), digestOf(context)}
	}
	for _, digest := range digests {
		found = slices.AppendSeq(found, disks.scan(s.tx, byDisk, slices.Concat(storage, digest)))
	}
	slices.SortFunc(found, func(a, b *structs.Disk) int { return cmp.Compare(a.Spec.ID, b.Spec.ID) })
	return found
}

func sortedByKey(found []*structs.Volume) []*structs.Volume {
	slices.SortFunc(found, func(a, b *structs.Volume) int { return compareVolumes(a.Key(), b.Key()) })
	return slices.Compact(found)
}

func atMost[T any](n int, items iter.Seq[T]) (first []T) {
	for item := range items {
		if first = append(first, item); len(first) == n {
			break
		}
	}
	return first
}
