package structs

import (
	"maps"
	"slices"
	"strings"
	"unique"
)

// Topology is a place, such as {"zone": "a"}. Keys compare without regard to case.
type Topology map[string]string

// Within reports whether place has every segment of t.
func (t Topology) Within(place Topology) bool { return t.segments().within(place.segments()) }

// String lists the segments in order, so equal topologies give equal strings.
func (t Topology) String() string {
	parts := make([]string, 0, len(t))
	for key, value := range t {
		parts = append(parts, quote(toLower(key))+" = "+quote(value))
	}
	slices.Sort(parts)
	return "{" + strings.Join(parts, ", ") + "}"
}

type segment struct{ key, value string }

// segments is a topology whose key-value pairs are interned, so that they compare as
// pointers.
type segments []unique.Handle[segment]

func (t Topology) segments() segments {
	var s segments
	for key, value := range t {
		s = append(s, unique.Make(segment{toLower(key), value}))
	}
	return s
}

func (s segments) within(place segments) bool {
	for _, part := range s {
		if !slices.Contains(place, part) {
			return false
		}
	}
	return true
}

func cloneTopologies(list []Topology) []Topology {
	var clones []Topology
	for _, t := range list {
		clone := make(Topology, len(t))
		maps.Copy(clone, t)
		clones = append(clones, clone)
	}
	return clones
}
