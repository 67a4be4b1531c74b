package state

import (
	"iter"
	"strings"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/structs"
)

// failingEntry is a row that an operator may have to look at. Few are, so with an index of them
// a list of problems costs what it returns, and a commit that touches none pays only a check for nil.
type failingEntry struct {
	position cursor.Position
	row      Row
}

// The first part of an entry's position. They put the kinds in the order of a volume's life.
const (
	failingVolume     = "1"
	failingSnapshot   = "2"
	failingAttachment = "3"
	failingClaim      = "4"
	failingUpdate     = "5"
	failingPlugin     = "6"
	failingReport     = "7"
	// failingCondition only begins positions, since conditions have a table.
	failingCondition = "8"
)

// indexFailing takes a row before and after a change; either may be nil. entryOf returns false
// for a row that is well.
func indexFailing[R any](t *txn, old, next *R, entryOf func(*R) (failingEntry, bool)) {
	for i, row := range [...]*R{old, next} {
		if row == nil {
			continue
		}
		if entry, failing := entryOf(row); failing {
			keepIf(i == 1, &t.failing, t.txnID, entry)
		}
	}
}

func newFailingEntry(row Row, parts ...string) (failingEntry, bool) {
	return failingEntry{cursor.Position(keyOf(parts...)), row}, true
}

func volumeIfFailing(v *structs.Volume) (failingEntry, bool) {
	if v.Status.Failure == nil {
		return failingEntry{}, false
	}
	return newFailingEntry(Row{Volume: v}, failingVolume, string(v.Spec.Namespace), string(v.Spec.ID))
}

// snapshotIfFailing leaves out a member, which only repeats the failure of its group.
func snapshotIfFailing(s *structs.VolumeSnapshot) (failingEntry, bool) {
	if s.Failure == nil || s.Group != "" {
		return failingEntry{}, false
	}
	return newFailingEntry(Row{Snapshot: s}, failingSnapshot, string(s.Key.Namespace), string(s.Key.ID))
}

func attachmentIfFailing(a *structs.Attachment) (failingEntry, bool) {
	if a.Failure == nil {
		return failingEntry{}, false
	}
	return newFailingEntry(Row{Attachment: a}, failingAttachment, string(a.Volume.Namespace), string(a.Volume.ID), string(a.Node))
}

func claimIfFailing(c *structs.Claim) (failingEntry, bool) {
	if c.Failure == nil {
		return failingEntry{}, false
	}
	return newFailingEntry(Row{Claim: c}, failingClaim, string(c.Owner), string(c.Name))
}

func allocationIfUpdating(a *structs.Allocation) (failingEntry, bool) {
	if !a.Updating {
		return failingEntry{}, false
	}
	return newFailingEntry(Row{Allocation: a}, failingUpdate, string(a.Owner.ID))
}

func (t *txn) indexUnhealthy(node *structs.Node, keep bool) {
	if len(node.Conflicts)+len(node.FormerIDs) > 0 {
		entry, _ := newFailingEntry(Row{Node: node}, failingReport, string(node.ID))
		keepIf(keep, &t.failing, t.txnID, entry)
	}
	for i := range node.Plugins {
		if report := &node.Plugins[i]; !report.Healthy {
			entry, _ := newFailingEntry(Row{Node: node}, failingPlugin, string(report.ID), string(node.ID))
			keepIf(keep, &t.failing, t.txnID, entry)
		}
	}
}

// failingRows yields the volumes, volume snapshots, attachments and claims that have a failure, and
// then the allocations that are being updated, beginning after a position.
func (s *Snapshot) failingRows(after cursor.Position) iter.Seq2[cursor.Position, Row] {
	return func(yield func(cursor.Position, Row) bool) {
		for e := range itemsFrom(&s.failing, failingEntry{position: after}) {
			if e.row.Node != nil || e.position != after && !yield(e.position, e.row) {
				return
			}
		}
	}
}

// unhealthyNodes yields the nodes that report a plugin as unhealthy, by ID.
func (s *Snapshot) unhealthyNodes(plugin structs.PluginID) iter.Seq[*structs.Node] {
	prefix := string(keyOf(failingPlugin, string(plugin)))
	return func(yield func(*structs.Node) bool) {
		for e := range itemsFrom(&s.failing, failingEntry{position: cursor.Position(prefix)}) {
			if !strings.HasPrefix(string(e.position), prefix) || !yield(e.row.Node) {
				return
			}
		}
	}
}

// unhealthyController returns a node on which a plugin is unhealthy and may be its controller, or
// nil. An instance that has never answered has told no features, so it may be one.
func (s *Snapshot) unhealthyController(plugin structs.PluginID) *structs.Node {
	// If all of a large cluster's node plugins are down, the search gives up.
	const mostTried = 64
	tried := 0
	for node := range s.unhealthyNodes(plugin) {
		if features := node.Plugin(plugin).Features; node.Fence == "" && (features == 0 || features.Has(structs.FeatureController)) {
			return node
		}
		if tried++; tried == mostTried {
			break
		}
	}
	return nil
}
