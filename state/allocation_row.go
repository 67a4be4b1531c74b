package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// allocationRow is an allocation with its claims, in the order of their names. They
// are written together, so one memdb row for all costs half as much as one each.
type allocationRow struct {
	allocation *structs.Allocation
	claims     []*structs.Claim
}

func (h *allocationRow) owner() structs.OwnerID { return h.allocation.Owner.ID }

func (h *allocationRow) find(name structs.ClaimName) (at int, found bool) {
	return slices.BinarySearchFunc(h.claims, name, func(c *structs.Claim, name structs.ClaimName) int {
		return cmp.Compare(c.Name, name)
	})
}

// with returns a copy in which c, unless it is nil, is the claim of that name.
func (h *allocationRow) with(name structs.ClaimName, c *structs.Claim) *allocationRow {
	at, found := h.find(name)
	before, after := h.claims[:at], h.claims[at:]
	if found {
		after = after[1:]
	}
	if c == nil {
		return &allocationRow{h.allocation, slices.Concat(before, after)}
	}
	return &allocationRow{h.allocation, slices.Concat(before, []*structs.Claim{c}, after)}
}

// Allocation returns an owner's allocation.
func (s *Snapshot) Allocation(owner structs.OwnerID) *structs.Allocation {
	if h := s.allocationRow(owner); h != nil {
		return h.allocation
	}
	return nil
}

// Allocations yields all allocations, by owner ID.
func (s *Snapshot) Allocations() iter.Seq[*structs.Allocation] {
	return func(yield func(*structs.Allocation) bool) {
		s.allocationRowsFrom("")(func(h *allocationRow) bool { return yield(h.allocation) })
	}
}

// Placement returns an owner's allocation with its claims.
func (s *Snapshot) Placement(owner structs.OwnerID) *structs.Placement {
	h := s.allocationRow(owner)
	if h == nil {
		return nil
	}
	return &structs.Placement{Owner: h.allocation.Owner, Node: h.allocation.Node, Claims: slices.Clone(h.claims), Version: h.allocation.Version}
}

// Claim returns a claim.
func (s *Snapshot) Claim(k structs.ClaimKey) *structs.Claim {
	if h := s.allocationRow(k.Owner); h != nil {
		if at, found := h.find(k.Name); found {
			return h.claims[at]
		}
	}
	return nil
}

// Claims yields all claims, by owner ID and name.
func (s *Snapshot) Claims() iter.Seq[*structs.Claim] {
	return func(yield func(*structs.Claim) bool) {
		for h := range s.allocationRowsFrom("") {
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
	if h := s.allocationRow(owner); h != nil {
		return h.claims
	}
	return nil
}
