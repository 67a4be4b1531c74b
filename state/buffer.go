package state

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/hashicorp/go-memdb"

	"github.com/volclaim/volclaim/structs"
)

// unsaved holds the latest writes to the table of allocations, and a read looks here first. One write
// to memdb costs more than the rest of a step, mostly for the top of its radix tree and for the
// transaction. A run of writes pays for those once, so they are gathered over several commits.
type unsaved struct {
	// rows has the last write to each, by owner ID.
	rows   sorted[write]
	writes int
}

type write struct {
	row     *allocationRow
	dropped bool
}

// maxUnsaved is long enough to share that cost, and short enough that no commit stands out.
const maxUnsaved = 128

func writePlace(owner structs.OwnerID) place[write] {
	return func(w write) int { return cmp.Compare(w.row.owner(), owner) }
}

func (s *Snapshot) allocationRow(owner structs.OwnerID) *allocationRow {
	switch w, found := s.unsaved.rows.find(writePlace(owner)); {
	case !found:
		return allocationRows.get(s.tx, keyOf(string(owner)))
	case w.dropped:
		return nil
	default:
		return w.row
	}
}

func (t *txn) writeAllocationRow(h *allocationRow, dropped bool) {
	t.unsaved = unsaved{t.unsaved.rows.with(writePlace(h.owner()), write{h, dropped}), t.unsaved.writes + 1}
	if t.unsaved.writes < maxUnsaved {
		return
	}
	for w := range t.unsaved.rows.all() {
		if !w.dropped {
			allocationRows.put(t.tx, w.row)
		} else if err := t.tx.writer().Delete(string(allocationRows), w.row); !errors.Is(err, memdb.ErrNotFound) {
			// A row that was added and dropped again never reached the table.
			mustMatchSchema(err)
		}
	}
	t.unsaved = unsaved{}
}

// allocationRowsFrom merges the table with the unsaved writes, from an owner ID on. It sees both as they
// are when the loop starts, so the loop's body may write.
func (s *Snapshot) allocationRowsFrom(first structs.OwnerID) iter.Seq[*allocationRow] {
	return func(yield func(*allocationRow) bool) {
		writes := slices.Collect(s.unsaved.rows.from(writePlace(first)))
		for saved := range allocationRows.iterate(s.tx.LowerBound, byID, key(first)) {
			replaced := false
			for ; len(writes) > 0 && writes[0].row.owner() <= saved.owner(); writes = writes[1:] {
				if replaced = writes[0].row.owner() == saved.owner(); !writes[0].dropped && !yield(writes[0].row) {
					return
				}
			}
			if !replaced && !yield(saved) {
				return
			}
		}
		for _, w := range writes {
			if !w.dropped && !yield(w.row) {
				return
			}
		}
	}
}
