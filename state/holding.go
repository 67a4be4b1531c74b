package state

import (
	"cmp"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// holding is an allocation with its claims, in the order of their names. They
// are written together, so one memdb row for all costs half as much as one each.
type holding struct {
	allocation *structs.Allocation
	claims     []*structs.Claim
}

func (h *holding) find(name structs.ClaimName) (at int, found bool) {
	return slices.BinarySearchFunc(h.claims, name, func(c *structs.Claim, name structs.ClaimName) int {
		return cmp.Compare(c.Name, name)
	})
}

// with returns a copy in which c, unless it is nil, is the claim of that name.
func (h *holding) with(name structs.ClaimName, c *structs.Claim) *holding {
	at, found := h.find(name)
	before, after := h.claims[:at], h.claims[at:]
	if found {
		after = after[1:]
	}
	if c == nil {
		return &holding{h.allocation, slices.Concat(before, after)}
	}
	return &holding{h.allocation, slices.Concat(before, []*structs.Claim{c}, after)}
}

func (s *Snapshot) holding(owner structs.OwnerID) *holding {
	if w, ok := s.unsaved.holdings[owner]; ok {
		return w.current()
	}
	return holdings.get(s.tx, holdingKey(owner))
}

// claimsOf returns an owner's claims. Later writes leave the result as it is.
func (s *Snapshot) claimsOf(owner structs.OwnerID) []*structs.Claim {
	if h := s.holding(owner); h != nil {
		return h.claims
	}
	return nil
}

func (t *txn) writeHolding(h *holding, dropped bool) {
	t.unsaved.holdings.add(t.tx, holdings, h.allocation.Owner.ID, write[holding]{h, dropped})
}
