package state

import (
	"iter"

	"github.com/volclaim/volclaim/structs"
)

// A dead plugin can leave a sweep behind for each attachment, so rules find theirs by index.
const (
	// byMachine finds the sweeps of one disk on one machine, under whichever volume and node.
	byMachine = "machine"
	// byVolume finds those of a volume, or of one of its attachments.
	byVolume = "volume"
)

func sweepIndexers() map[string]indexer[structs.Attachment] {
	return map[string]indexer[structs.Attachment]{
		byMachine: func(a *structs.Attachment) key { return machineKey(a.Plugin, a.ExternalID, a.CSINode) },
		byVolume:  func(a *structs.Attachment) key { return sweepKey(a.Key()) },
	}
}

func machineKey(plugin structs.PluginID, disk structs.ExternalID, machine structs.CSINodeID) key {
	return keyOf(string(plugin), string(disk), string(machine))
}

func sweepKey(k structs.AttachmentKey) key {
	return append(volumeKey(k.Volume), keyOf(string(k.Node))...)
}

// sweepsOnMachine yields the sweeps that would take a disk from a machine.
func (s *Snapshot) sweepsOnMachine(plugin structs.PluginID, disk structs.ExternalID, machine structs.CSINodeID) iter.Seq[*structs.Attachment] {
	return func(yield func(*structs.Attachment) bool) {
		for sweep := range repeatDetaches.scan(s.tx, byMachine, machineKey(plugin, disk, machine)) {
			// The keys of IDs with a NUL are all alike, and a plugin's ID for a node may hold any byte.
			if sweep.ExternalID == disk && sweep.CSINode == machine && !yield(sweep) {
				return
			}
		}
	}
}

func (s *Snapshot) sweepsOfVolume(k structs.VolumeKey) iter.Seq[*structs.Attachment] {
	return repeatDetaches.scan(s.tx, byVolume, volumeKey(k))
}

func (s *Snapshot) sweepsAt(k structs.AttachmentKey) iter.Seq[*structs.Attachment] {
	return repeatDetaches.scan(s.tx, byVolume, sweepKey(k))
}

// dropSweeps drops those of the sweeps that match, or without a test all.
func (t *txn) dropSweeps(sweeps iter.Seq[*structs.Attachment], matches func(*structs.Attachment) bool) (found bool) {
	for sweep := range sweeps {
		if matches == nil || matches(sweep) {
			repeatDetaches.drop(t.tx, sweep)
			t.wake(WorkTopic())
			found = true
		}
	}
	return found
}

func isMend(sweep *structs.Attachment) bool { return sweep.Mend != "" }
