package state

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// diskEntry orders the volumes that exist by their disks, to find a second volume for one disk,
// and a plugin's volumes for an audit. Nearly every volume has one, so it is no index of memdb.
type diskEntry struct {
	volume *structs.Volume
	// pivot stands in for the volume in a search, and sorts before those on its disk.
	pivot *diskName
}

// diskName has the parts of a [diskKey].
type diskName struct {
	plugin   structs.PluginID
	external structs.ExternalID
	node     structs.NodeID
}

func (e diskEntry) disk() diskName {
	if e.volume == nil {
		return *e.pivot
	}
	return diskName{e.volume.Spec.Plugin, e.volume.Status.ExternalID, localNodeOf(e.volume)}
}

func (d diskName) compare(other diskName) int {
	if d.plugin != other.plugin {
		return cmp.Compare(d.plugin, other.plugin)
	}
	if order := strings.Compare(string(d.external), string(other.external)); order != 0 {
		return order
	}
	return cmp.Compare(d.node, other.node)
}

func diskLess(a, b diskEntry) bool {
	if order := a.disk().compare(b.disk()); order != 0 {
		return order < 0
	}
	return b.volume != nil && (a.volume == nil || compareVolumes(a.volume.Key(), b.volume.Key()) < 0)
}

// compareVolumes gives the order of the table of volumes.
func compareVolumes(a, b structs.VolumeKey) int {
	if a.Namespace != b.Namespace {
		if order := cmp.Compare(a.Namespace.OrDefault(), b.Namespace.OrDefault()); order != 0 {
			return order
		}
	}
	return strings.Compare(string(a.ID), string(b.ID))
}

func hasDisk(v *structs.Volume) bool { return v != nil && v.Status.ExternalID != "" }

func (t *txn) indexDiskOf(old, next *structs.Volume) {
	before, after := diskEntry{volume: old}, diskEntry{volume: next}
	if hasDisk(old) && (!hasDisk(next) || before.disk() != after.disk()) {
		editTree(&t.volumesByDisk, t.txnID).Delete(before)
	}
	if hasDisk(next) {
		editTree(&t.volumesByDisk, t.txnID).Set(after)
	}
}

// volumesOnDisk yields the volumes that have a [diskKey], by namespace and ID. The loop's body
// must not write a volume.
func (s *Snapshot) volumesOnDisk(k key) iter.Seq[*structs.Volume] {
	plugin, rest, _ := strings.Cut(string(k[:len(k)-1]), "\x00")
	external, node, _ := strings.Cut(rest, "\x00")
	disk := &diskName{structs.PluginID(plugin), structs.ExternalID(external), structs.NodeID(node)}
	return func(yield func(*structs.Volume) bool) {
		readTree(s.volumesByDisk).Ascend(diskEntry{pivot: disk}, func(e diskEntry) bool { return e.disk() == *disk && yield(e.volume) })
	}
}

// VolumesOfPlugin yields a plugin's volumes that exist, by external ID.
func (s *Snapshot) VolumesOfPlugin(id structs.PluginID) iter.Seq[*structs.Volume] {
	return func(yield func(*structs.Volume) bool) {
		readTree(s.volumesByDisk).Ascend(diskEntry{pivot: &diskName{plugin: id}}, func(e diskEntry) bool {
			return e.volume.Spec.Plugin == id && yield(e.volume)
		})
	}
}

// Twins returns the other volumes that have v's plugin and external ID, and are
// told from it only by their context. Their claims don't count against v's, unless the
// two are names for one share; see [structs.VolumeStatus.SameAs].
func (s *Snapshot) Twins(v *structs.Volume) []*structs.Volume {
	if !hasDisk(v) {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(s.volumesOnDisk(diskKey(v))), func(other *structs.Volume) bool { return other.Key() == v.Key() })
}
