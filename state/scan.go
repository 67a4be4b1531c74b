package state

import (
	"iter"
	"strings"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Scan yields the rows of one type that come after a position, in the order of their keys. It
// seeks there, so a page costs the same wherever it begins. A namespace, unless it is empty,
// narrows volumes and volume snapshots to its own.
//
// A host can't call it, and reads pages with package query.
func Scan[R cursor.Listed](_ private.Access, s *Snapshot, ns structs.Namespace, after cursor.Position) iter.Seq2[cursor.Position, *R] {
	var name string
	var prefix, ofNamespace key
	if ns != "" {
		ofNamespace = keyOf(string(ns))
	}
	switch any((*R)(nil)).(type) {
	case *structs.Volume:
		name, prefix = string(volumes), ofNamespace
	case *structs.VolumeSnapshot:
		name, prefix = string(volumeSnapshots), ofNamespace
	case *structs.Disk:
		name = string(disks)
	case *structs.Class:
		name = string(classes)
	case *structs.Quota:
		name = string(quotas)
	case *structs.Node:
		name = string(nodes)
	case *structs.Allocation:
		return func(yield func(cursor.Position, *R) bool) {
			for h := range s.allocationRowsFrom(structs.OwnerID(after)) {
				if position := cursor.Position(h.owner()); position > after && !yield(position, any(h.allocation).(*R)) {
					return
				}
			}
		}
	case *structs.Hold:
		name = string(holds)
	}
	keyOfRow := s.tx.db.DBSchema().Tables[name].Indexes[byID].Indexer.(keyFunc)
	return func(yield func(cursor.Position, *R) bool) {
		rows, err := s.tx.LowerBound(name, byID, key(string(prefix)+string(after)))
		mustMatchSchema(err)
		for row := rows.Next(); row != nil; row = rows.Next() {
			rest, within := strings.CutPrefix(string(keyOfRow(row)), string(prefix))
			position := cursor.Position(strings.TrimSuffix(rest, "\x00"))
			if !within || position > after && !yield(position, row.(*R)) {
				return
			}
		}
	}
}
