//go:build linux

package localplugin

import (
	"maps"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A topology is a place. The fewer segments it has, the wider it is, and the empty one is everywhere.
type topology map[string]string

// contains reports whether inner has every segment of t. Keys compare without regard to case.
func (t topology) contains(inner topology) bool {
	for key, value := range t {
		found := false
		for k, v := range inner {
			found = found || v == value && strings.EqualFold(k, key)
		}
		if !found {
			return false
		}
	}
	return true
}

func (t topology) overlaps(other topology) bool { return t.contains(other) || other.contains(t) }

// places returns where a new volume may be made, best first. It returns at least one, or an error.
func (p *plugin) places(req *csi.TopologyRequirement) ([]topology, error) {
	var places []topology
	if wanted := slices.Concat(req.GetPreferred(), req.GetRequisite()); len(wanted) > 0 {
		nodes, err := loadAll[node](p.store.path(nodeRecords))
		if err != nil {
			return nil, err
		}
		for _, t := range wanted {
			place := topology(t.GetSegments())
			listed := slices.ContainsFunc(places, func(t topology) bool { return maps.Equal(t, place) })
			if !listed && slices.ContainsFunc(nodes, func(n *node) bool { return place.contains(n.Topology) }) {
				places = append(places, place)
			}
		}
	}
	switch {
	case len(places) == 0 && len(req.GetRequisite()) > 0 && !p.StandIn:
		return nil, status.Error(codes.ResourceExhausted, "no node of this storage is in a requisite topology")
	case p.NodeLocal:
		return []topology{{NodeTopologyKey: p.NodeID}}, nil
	case len(places) == 0:
		return []topology{nil}, nil
	}
	return places, nil
}
