package structs

import (
	"maps"
	"slices"
)

// topologySet finds the topology of a long list in which a place lies. Each is filed under
// its rarest segment, so a place is compared only with those filed under one of its own.
type topologySet struct {
	list      []Topology
	bySegment map[segment][]int
	// everywhere is the position of the first topology without segments, or -1.
	everywhere int
}

// newTopologySet indexes a list. An empty one stands for everywhere.
func newTopologySet(list []Topology) *topologySet {
	s := &topologySet{list: list, bySegment: map[segment][]int{}}
	if len(list) == 0 {
		return s
	}
	s.everywhere = slices.IndexFunc(list, func(t Topology) bool { return len(t) == 0 })
	uses := map[segment]int{}
	for _, t := range list {
		for key, value := range t {
			uses[segment{toLower(key), value}]++
		}
	}
	for i, t := range list {
		var rarest segment
		for key, value := range t {
			if part := (segment{toLower(key), value}); uses[rarest] == 0 || uses[part] < uses[rarest] {
				rarest = part
			}
		}
		s.bySegment[rarest] = append(s.bySegment[rarest], i)
	}
	return s
}

// First returns the position of the first topology that is [Topology.Within] place, or -1.
func (s *topologySet) First(place Topology) int {
	first := s.everywhere
	for key, value := range place {
		for _, i := range s.bySegment[segment{toLower(key), value}] {
			if (first < 0 || i < first) && s.list[i].Within(place) {
				first = i
			}
		}
	}
	return first
}

// intersect returns the place that lies in both, if there is one.
func (t Topology) intersect(other Topology) (Topology, bool) {
	both, values := Topology{}, map[string]string{}
	for _, part := range []Topology{t, other} {
		for _, key := range slices.Sorted(maps.Keys(part)) {
			if value, ok := values[toLower(key)]; !ok {
				both[key], values[toLower(key)] = part[key], part[key]
			} else if value != part[key] {
				return nil, false
			}
		}
	}
	return both, true
}
