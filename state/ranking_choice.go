package state

import (
	"github.com/volclaim/volclaim/structs"
)

// BestNode returns the node that fits and has the fewest allocations of the
// owner's group, then the fewest in all, then reported first. A node that the
// verdict avoids comes last. allow may be nil.
func (s *Snapshot) BestNode(admission *structs.Admission, allow func(*structs.NodeFacts) bool) *structs.NodeFacts {
	var best *structs.NodeFacts
	var least [3]int
	for node := range s.Nodes() {
		verdict := admission.Check(node)
		if !verdict.Fits() || allow != nil && !allow(node) {
			continue
		}
		rank := [3]int{0, s.GroupAllocations(admission.Owner(), node), node.Allocations()}
		if verdict.Avoid() {
			rank[0] = 1
		}
		if best == nil || rank[0] < least[0] || rank[0] == least[0] && (rank[1] < least[1] || rank[1] == least[1] && rank[2] < least[2]) {
			best, least = node, rank
		}
	}
	return best
}
