package cli

import (
	"fmt"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// requestsOf returns a request for each allocation of the workloads, in order. It
// fails at the first that contradicts what an earlier call placed.
func requestsOf(workloads []spec.Workload, nodes []structs.NodeID, s *state.Snapshot) ([]structs.Request, error) {
	total := 0
	for _, w := range workloads {
		if total += w.Count; w.PerNode {
			total += len(nodes)
		}
		if total > spec.MaxAllocations {
			return nil, fmt.Errorf("%s: on %s, the files ask for more than the limit of %s",
				w.Position, plural(len(nodes), "node"), plural(spec.MaxAllocations, "allocation"))
		}
	}
	requests := make([]structs.Request, 0, total)
	for i := range workloads {
		w, first := &workloads[i], len(requests)
		for index := range w.Count {
			requests = append(requests, w.Request(index))
		}
		if w.PerNode {
			requests = append(requests, onePerNode(w, nodes, s)...)
		}
		for j := first; j < len(requests); j++ {
			if s.Allocation(requests[j].Owner.ID) == nil {
				continue
			}
			if _, err := s.Admit(&requests[j], true); err != nil {
				return nil, fmt.Errorf("%s: %w", w.Position, err)
			}
		}
	}
	return requests, nil
}

// onePerNode numbers the nodes in order, but leaves an allocation that is placed
// its number, whatever has become of the nodes since.
func onePerNode(w *spec.Workload, nodes []structs.NodeID, s *state.Snapshot) []structs.Request {
	indexOn, taken := make(map[structs.NodeID]int), make(map[int]bool)
	for a := range s.Allocations() {
		if o := a.Owner; o.Job == w.Job && o.Group == w.Group && o.ID == w.Request(o.Index).Owner.ID {
			indexOn[a.Node], taken[o.Index] = o.Index, true
		}
	}
	requests, next := make([]structs.Request, len(nodes)), 0
	for i, node := range nodes {
		index, placed := indexOn[node]
		if !placed {
			for taken[next] {
				next++
			}
			index, next = next, next+1
		}
		requests[i] = w.Request(index)
		requests[i].Node = node
	}
	return requests
}
