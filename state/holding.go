package state

import (
	"cmp"
	"iter"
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

// Allocation returns an owner's allocation.
func (s *Snapshot) Allocation(owner structs.OwnerID) *structs.Allocation {
	if h := s.holding(owner); h != nil {
		return h.allocation
	}
	return nil
}

// Allocations yields all allocations, by owner ID.
func (s *Snapshot) Allocations() iter.Seq[*structs.Allocation] {
	return func(yield func(*structs.Allocation) bool) {
		s.unsaved.holdings.scan(s.tx, holdings, keyOf(holdingPrefix))(func(h *holding) bool { return yield(h.allocation) })
	}
}

// Placement returns an owner's allocation with its claims.
func (s *Snapshot) Placement(owner structs.OwnerID) *structs.Placement {
	h := s.holding(owner)
	if h == nil {
		return nil
	}
	return &structs.Placement{Owner: h.allocation.Owner, Node: h.allocation.Node, Claims: slices.Clone(h.claims)}
}

// Claim returns a claim.
func (s *Snapshot) Claim(k structs.ClaimKey) *structs.Claim {
	if h := s.holding(k.Owner); h != nil {
		if at, found := h.find(k.Name); found {
			return h.claims[at]
		}
	}
	return nil
}

// Claims yields all claims, by owner ID and name.
func (s *Snapshot) Claims() iter.Seq[*structs.Claim] {
	return func(yield func(*structs.Claim) bool) {
		for h := range s.unsaved.holdings.scan(s.tx, holdings, keyOf(holdingPrefix)) {
			for _, c := range h.claims {
				if !yield(c) {
					return
				}
			}
		}
	}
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
