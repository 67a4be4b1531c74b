package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestReadsSeeSavedAndUnsavedAllocationsAsOneTable(t *testing.T) {
	random, s, model := rand.New(rand.NewPCG(1, 1)), emptySnapshot(), make(map[structs.OwnerID]*allocationRow)
	owner := func() structs.OwnerID { return structs.OwnerID(fmt.Sprint(random.IntN(200))) }
	check := func(s *Snapshot, model map[structs.OwnerID]*allocationRow) {
		t.Helper()
		first := owner()
		var want []*allocationRow
		for _, id := range slices.Sorted(maps.Keys(model)) {
			if id >= first {
				want = append(want, model[id])
			}
		}
		if s.allocationRow(first) != model[first] || !slices.Equal(slices.Collect(s.allocationRowsFrom(first)), want) {
			t.Fatalf("with %d unsaved writes, the rows from %q are wrong", s.unsaved.writes, first)
		}
	}
	for range 4 * maxUnsaved {
		tx, old, oldModel := s.begin(), s, maps.Clone(model)
		for range random.IntN(5) {
			row, dropped := &allocationRow{allocation: &structs.Allocation{Owner: structs.Owner{ID: owner()}}}, random.IntN(3) == 0
			if model[row.owner()] = row; dropped {
				delete(model, row.owner())
			}
			tx.writeAllocationRow(row, dropped)
			check(tx.Snapshot, model)
		}
		s = tx.commit()
		check(s, model)
		check(old, oldModel)
	}
	if firstOf(allocationRows.all(s.tx)) == nil {
		t.Error("no row has reached memdb")
	}
}
