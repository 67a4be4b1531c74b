package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// storage is what really exists, whatever the state says.
type storage struct {
	*world
	plugins []*plugin
	// disks holds snapshots too, and all that was deleted.
	disks []*disk
	// calls are the controller calls under way.
	calls []*gateCall
}

func newStorage(w *world) *storage {
	s, all := &storage{world: w}, shapes()
	for _, i := range w.random.Perm(len(all))[:1+w.random.IntN(2)] {
		all[i].careless = w.oneIn(2)
		w.say("storage", "has %+v", *all[i])
		s.plugins = append(s.plugins, all[i])
	}
	return s
}

// disk is a volume or a snapshot on the storage.
type disk struct {
	id     structs.ExternalID
	plugin *plugin
	// name is the idempotency key. A disk without one was there before.
	name     string
	snapshot bool
	volume   structs.VolumeID
	// home is set for a node-local disk, and zone for a zoned one.
	home structs.NodeID
	zone structs.Topology
	// offered is where the call that made the disk let it be.
	offered []structs.Topology

	bytes, fileSystemBytes int64
	deleted                bool
	attachments            []*attachment
	mounts                 []*mount
	// cutOff holds the IDs of the machines that lost the disk without their knowledge.
	cutOff []structs.CSINodeID

	// retained keeps a disk for good once a workload has used it, which was last in the
	// epoch usedIn. An older state may still take the disk for one that was never ready.
	retained bool
	usedIn   *structs.Epoch

	changedAt time.Duration
	// drifted means that a restore has lost the record of a change to the disk.
	drifted bool
}

type attachment struct {
	machine  *machine
	mode     structs.AccessMode
	readOnly bool
	// stray means that only a stray call has asked for it. The product promises to
	// take it away again, and can't promise that it never exists.
	stray bool
}

func (s *storage) add(d *disk) *disk {
	d.id, d.fileSystemBytes = structs.ExternalID(fmt.Sprintf("disk%d", len(s.disks)+1)), d.bytes
	s.disks = append(s.disks, d)
	return d
}

func (s *storage) disk(id structs.ExternalID) *disk {
	return find(s.disks, func(d *disk) bool { return d.id == id })
}

func (s *storage) driftSince(backup time.Duration) {
	for _, d := range s.disks {
		d.drifted = d.drifted || d.changedAt >= backup
	}
}

// attachedTo goes by the plugin's ID for the machine, which is all that a storage knows.
func (d *disk) attachedTo(m *machine) *attachment {
	return find(d.attachments, func(a *attachment) bool { return a.machine.csiNode == m.csiNode })
}

func (d *disk) liveMount(match func(*mount) bool) *mount {
	return find(d.mounts, func(mnt *mount) bool { return !mnt.dead && match(mnt) })
}

// binding reports whether the product answers for an attachment's being there.
func (d *disk) binding(a *attachment) bool { return !a.stray && !d.drifted }

func (d *disk) within(m *machine) bool {
	return (d.home == "" || d.home == m.id) && (d.zone == nil || d.zone["zone"] == m.zone["zone"])
}

// use counts who has a disk.
type use struct {
	modes                []structs.AccessMode
	nodes, writableNodes []*machine
	writers, readers     int
}

func (d *disk) use() (u use) {
	for _, a := range d.attachments {
		if !d.binding(a) {
			continue
		}
		// Of two machines with one ID, the attachment serves the one that uses it.
		if u.modes = including(u.modes, a.mode); d.liveMount(func(mnt *mount) bool { return d.attachedTo(mnt.machine) == a }) == nil {
			u.nodes = including(u.nodes, a.machine)
		}
		if !a.readOnly && d.plugin.has(structs.FeatureAttachReadOnly) {
			u.writableNodes = including(u.writableNodes, a.machine)
		}
	}
	for _, mnt := range d.mounts {
		if mnt.dead {
			continue
		}
		u.modes, u.nodes = including(u.modes, mnt.mode), including(u.nodes, mnt.machine)
		switch {
		case mnt.staging:
		case mnt.readOnly:
			u.readers++
		default:
			u.writers++
		}
	}
	return u
}

func (u *use) keeps(mode structs.AccessMode) bool {
	oneNode, oneMount := len(u.nodes) <= 1, u.writers+u.readers <= 1
	switch mode {
	case structs.SingleNodeReaderOnly:
		return oneNode && oneMount && u.writers == 0
	case structs.SingleNodeWriter, structs.SingleNodeSingleWriter:
		return oneNode && oneMount
	case structs.SingleNodeMultiWriter:
		return oneNode
	case structs.MultiNodeReaderOnly:
		return u.writers == 0
	case structs.MultiNodeSingleWriter:
		return u.writers <= 1 && len(u.writableNodes) <= 1
	}
	return mode == structs.MultiNodeMultiWriter
}

// judgeModes runs after each step that adds to a disk's use.
func (s *storage) judgeModes(d *disk) {
	u := d.use()
	for _, mode := range u.modes {
		if !u.keeps(mode) {
			s.fail(checkMode, "%s is held as %s, and has %d writers and %d readers on %v, attached read-write to %v",
				d.id, mode, u.writers, u.readers, u.nodes, u.writableNodes)
		}
	}
	if v := s.operator.declared(d.volume); v != nil && v.MaxWriters.Bounded && u.writers > v.MaxWriters.Max {
		s.fail(checkMode, "%s allows %d writers, and has %d on %v", d.id, v.MaxWriters.Max, u.writers, u.nodes)
	}
	if len(u.nodes) > 1 {
		s.note("disk shared by nodes")
	}
	if u.writers > 1 {
		s.note("disk shared by writers")
	}
}

func find[T any](list []*T, match func(*T) bool) *T {
	if at := slices.IndexFunc(list, match); at >= 0 {
		return list[at]
	}
	return nil
}

func including[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
