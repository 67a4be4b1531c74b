package state

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/structs"
)

// Snapshot is the whole state at one index. It never changes. A lookup returns
// nil where there is no such row, and takes the empty namespace for the default.
type Snapshot struct {
	tx      *tables
	unsaved unsaved
	txnID   txnID

	index structs.Index
	epoch structs.Epoch
	// level is 0 until the first entry.
	level   structs.Level
	cluster structs.ClusterID
	// generation is the highest that has been used.
	generation structs.Generation
	// conditionCount spares a healthy cluster each look at that table.
	conditionCount int
	// trial is zero except in a trial.
	trial trialFlags
	derived
	history
}

func emptySnapshot() *Snapshot {
	db := newDB()
	return &Snapshot{tx: &tables{db: db, txn: db.Txn(false)}, derived: newDerived(maphash.MakeSeed())}
}

// Index returns the index of the last entry that was applied.
func (s *Snapshot) Index() structs.Index { return s.index }

// Epoch returns the epoch of the last restore from a backup, or 0.
func (s *Snapshot) Epoch() structs.Epoch { return s.epoch }

// With returns the state as it would be after the command, and changes nothing.
// The result has the same index and events as s.
// A command that is applied partly gives a state together with its [*structs.PartialError].
func (s *Snapshot) With(command structs.Command) (*Snapshot, error) {
	entry := Entry{Index: s.Index() + 1, Proposal: structs.Proposal{Command: command}}
	if err := entry.Validate(); err != nil {
		return nil, err
	}
	apply := func(entry Entry) error {
		t := s.begin()
		t.dryRun, t.level = true, s.Level()
		err := t.run(entry)
		if err == nil {
			s = t.commit()
		}
		return err
	}
	if appliesPartly(command) {
		err := applyPartly(entry, s.Level(), apply)
		return s, err
	}
	if err := apply(entry); err != nil {
		return nil, err
	}
	return s, nil
}

// Class returns a class for volumes.
func (s *Snapshot) Class(id structs.ClassID) *structs.Class { return s.ClassOfKind("", id) }

// ClassOfKind returns a class of any kind.
func (s *Snapshot) ClassOfKind(kind structs.ClassKind, id structs.ClassID) *structs.Class {
	return classes.get(s.tx, keyOf(string(kind), string(id)))
}

// Classes yields all classes for volumes, by ID.
func (s *Snapshot) Classes() iter.Seq[*structs.Class] { return s.ClassesOfKind("") }

// ClassesOfKind yields the classes of one kind, by ID.
func (s *Snapshot) ClassesOfKind(kind structs.ClassKind) iter.Seq[*structs.Class] {
	return classes.scan(s.tx, byID, keyOf(string(kind)))
}

// Volume returns a volume.
func (s *Snapshot) Volume(k structs.VolumeKey) *structs.Volume {
	return volumes.get(s.tx, volumeKey(k))
}

// Volumes yields all volumes, by namespace and ID.
func (s *Snapshot) Volumes() iter.Seq[*structs.Volume] { return volumes.all(s.tx) }

// lastIndex returns the highest i for which the volume "source[i]" exists or has a disk meant
// for it, or -1.
func (s *Snapshot) lastIndex(ns structs.Namespace, source structs.VolumeID) int {
	last, prefix := -1, append(keyOf(string(ns.OrDefault())), source+"["...)
	note := func(k structs.VolumeKey) {
		index, _, _ := strings.Cut(string(k.ID[len(source)+1:]), "]") // A host volume's node may follow.
		if i, err := strconv.Atoi(index); err == nil {
			last = max(last, i)
		}
	}
	for v := range volumes.scan(s.tx, byID, prefix) {
		note(v.Key())
	}
	for d := range disks.scan(s.tx, byMeantFor, prefix) {
		note(cmp.Or(d.Spec.ReservedFor, d.Volume))
	}
	return last
}

// Usage counts what holds a volume, under any name of its share.
func (s *Snapshot) Usage(k structs.VolumeKey) structs.Usage {
	if v := s.Volume(k); v != nil {
		return s.usageOf(s.firstName(v))
	}
	return structs.Usage{}
}

// VolumeSnapshot returns a volume snapshot.
func (s *Snapshot) VolumeSnapshot(k structs.SnapshotKey) *structs.VolumeSnapshot {
	return volumeSnapshots.get(s.tx, volumeSnapshotKey(k))
}

// VolumeSnapshots yields all volume snapshots, by namespace and ID.
func (s *Snapshot) VolumeSnapshots() iter.Seq[*structs.VolumeSnapshot] {
	return volumeSnapshots.all(s.tx)
}

// ClaimsOfVolume yields a volume's claims, writers first. The first name of a share has
// those of its second names too.
func (s *Snapshot) ClaimsOfVolume(k structs.VolumeKey) iter.Seq[*structs.Claim] {
	v := s.Volume(k)
	if v != nil && v.Status.SameAs != nil {
		return s.claimsByName(v)
	}
	return s.claimsFrom(v, false)
}

// Attachment returns an attachment.
func (s *Snapshot) Attachment(k structs.AttachmentKey) *structs.Attachment {
	return s.attachmentAt(s.pairOf(k.Volume, k.Node))
}

// Attachments yields all attachments, by volume and node. It reads each volume.
func (s *Snapshot) Attachments() iter.Seq[*structs.Attachment] {
	return func(yield func(*structs.Attachment) bool) {
		for v := range s.Volumes() {
			for a := range s.attachmentsOf(v) {
				if !yield(a) {
					return
				}
			}
		}
	}
}

// AttachmentsOfVolume yields a volume's attachments, by node.
func (s *Snapshot) AttachmentsOfVolume(k structs.VolumeKey) iter.Seq[*structs.Attachment] {
	return s.attachmentsOf(s.Volume(k))
}

func (s *Snapshot) allocationsOn(node *structs.Node) []*structs.Allocation {
	return slices.Collect(s.contentsOf(node.Generation).allocations.all())
}

// OwnersOn yields the owners of a node's allocations, less those that have been released, and
// of its holds. Each comes once.
func (s *Snapshot) OwnersOn(node *structs.NodeFacts) iter.Seq[structs.Owner] {
	return func(yield func(structs.Owner) bool) {
		generation := node.Node().Generation
		if s.hasHolds() {
			for e := range s.heldSlotsOn(generation, "") {
				if a := s.Allocation(e.owner); (a == nil || a.Releasing) && !yield(e.hold.Owner) {
					return
				}
			}
		}
		if contents := s.contentsOf(generation); contents != nil {
			for a := range contents.allocations.all() {
				if !a.Releasing && !yield(a.Owner) {
					return
				}
			}
		}
	}
}

// NodeView returns the allocations, claims and attachments on one node.
func (s *Snapshot) NodeView(id structs.NodeID) *structs.NodeView {
	view := &structs.NodeView{Epoch: s.Epoch(), Index: s.Index(), Level: level.Stored(s.level), Cluster: s.cluster, Node: s.node(id)}
	if view.Node == nil {
		return view
	}
	view.Allocations = s.allocationsOn(view.Node)
	view.Claims, view.Attachments = s.contentsOf(view.Node.Generation).byOwner()
	view.Drivers = s.driversOf(view.Attachments)
	if s.conditionCount > 0 {
		view.Conditions = slices.Collect(s.ConditionsSeenBy(id))
	}
	return view
}

// UnsettledVolumes yields the volumes that may have work for a controller, by namespace and ID.
func (s *Snapshot) UnsettledVolumes() iter.Seq[*structs.Volume] {
	return readTree(s.unsettledVolumes).Scan
}

// UnsettledSnapshots yields the volume snapshots that have work for a controller, by namespace and ID.
func (s *Snapshot) UnsettledSnapshots() iter.Seq[*structs.VolumeSnapshot] {
	return volumeSnapshots.scan(s.tx, byUnsettled, nil)
}

// UnsettledAttachments yields the attachments that aren't attached, oldest first.
func (s *Snapshot) UnsettledAttachments() iter.Seq[*structs.Attachment] {
	return readTree(s.unsettledAttachments).Scan
}

// Sweeps yields the detached attachments that are to be detached once more,
// oldest first; see [structs.Attachment.Unsure]. Since is when each was detached.
func (s *Snapshot) Sweeps() iter.Seq[*structs.Attachment] { return repeatDetaches.all(s.tx) }
