package structs

import (
	"maps"
	"slices"
	"unique"
)

// topologySet finds the topology of a long list in which a place lies. Each is filed under
// its rarest segment, so a place is compared only with those filed under one of its own.
type topologySet struct {
	list      []segments
	bySegment map[unique.Handle[segment]][]int
	// everywhere is the position of the first topology without segments, or -1.
	everywhere int
}

// newTopologySet indexes a list. An empty one stands for everywhere.
func newTopologySet(list []Topology) *topologySet {
	s := &topologySet{list: make([]segments, len(list)), bySegment: map[unique.Handle[segment]][]int{}}
	if len(list) == 0 {
		return s
	}
	s.everywhere = slices.IndexFunc(list, func(t Topology) bool { return len(t) == 0 })
	uses := map[unique.Handle[segment]]int{}
	for i, t := range list {
		s.list[i] = t.segments()
		for _, part := range s.list[i] {
			uses[part]++
		}
	}
	for i, t := range s.list {
		if len(t) > 0 {
			rarest := slices.MinFunc(t, func(a, b unique.Handle[segment]) int { return uses[a] - uses[b] })
			s.bySegment[rarest] = append(s.bySegment[rarest], i)
		}
	}
	return s
}

// First returns the position of the first topology that is [Topology.Within] place, or -1.
func (s *topologySet) First(place Topology) int { return s.first(place.segments()) }

func (s *topologySet) first(place segments) int {
	first := s.everywhere
	for _, part := range place {
		for _, i := range s.bySegment[part] {
			if first >= 0 && i >= first {
				break
			}
			if s.list[i].within(place) {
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
