package state

import (
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// maxOffered bounds the places of one CreateVolume call. A plugin whose topology names the
// machine has as many as there are nodes, and each volume that is being made stores its list.
const maxOffered = 256

// offeredPlaces returns where a plugin may make a volume, best first, as Kubernetes' provisioner
// does: in each topology that it runs in and that is allowed. A regional disk needs more than
// the chosen node's. With no result, the volume's own topologies are sent as they are.
func (t *txn) offeredPlaces(v *structs.Volume) []structs.Topology {
	spec, status := &v.Spec, &v.Status
	var chosen structs.Topology
	if node := t.node(status.Node); node != nil {
		chosen = locationOf(node.Plugin(spec.Plugin))
	}
	near := nearSource(spec.Topologies, t.sourceOf(v).places)
	switch {
	case status.NodeLocal:
		return nil
	case status.Node != "" && (len(chosen) == 0 || t.Plugin(spec.Plugin).Features.Has(structs.FeatureStrictTopology)):
		return nil
	case status.Node != "" && t.usageOf(v) != structs.Usage{}:
		return nil // An early claim can't follow a disk that is made elsewhere.
	case status.Node == "" && status.Class == nil && spec.Binding == "" && len(near) == 0:
		return nil // As in Nomad, a volume that is declared in full gets only what it declares.
	}

	allowed := spec.Topologies
	if len(near) > 0 && status.Node == "" {
		// A plugin may ignore what is preferred, and then make a copy where it can't.
		allowed = near
	}
	offer := offer{allowed: structs.Internal(private.Access{}).NewTopologySet(allowed), seen: map[string]bool{}}
	offer.add(chosen)
	for a := range t.AttachmentsOfVolume(v.Key()) {
		offer.add(locationOf(t.node(a.Node).Plugin(spec.Plugin)))
		break
	}
	for _, liked := range [][]structs.Topology{spec.PreferredTopologies, near} {
		offer.addEach(t.Snapshot, spec.Plugin, liked)
	}
	offer.add(t.oldestLocation(spec.Plugin))
	offer.addEach(t.Snapshot, spec.Plugin, []structs.Topology{{}})
	if len(offer.places) == 0 && len(near) > 0 {
		return near[:min(len(near), maxOffered)]
	}
	return offer.places
}

// oldestLocation is where a plugin's first node is. That node usually gets the controller's
// calls, and a plugin that is offered nothing makes a disk in its own zone.
func (s *Snapshot) oldestLocation(plugin structs.PluginID) structs.Topology {
	if s.hasLocations(plugin) {
		for facts := range s.Nodes() {
			if location := locationOf(facts.Node().Plugin(plugin)); len(location) > 0 {
				return location
			}
		}
	}
	return nil
}

// offer is a list of places that is being put together.
type offer struct {
	allowed topologySet
	places  []structs.Topology
	seen    map[string]bool
}

// add leaves out a place with other keys than the first, as nodes have while a plugin's
// upgrade changes its keys. CSI has no meaning for such a mixture.
func (o *offer) add(place structs.Topology) {
	if len(place) == 0 || len(o.places) == maxOffered || o.allowed.First(place) < 0 ||
		len(o.places) > 0 && !maps.EqualFunc(place, o.places[0], func(_, _ string) bool { return true }) {
		return
	}
	if name := place.String(); !o.seen[name] {
		o.seen[name], o.places = true, append(o.places, place)
	}
}

// addEach adds the plugin's locations that lie in the liked places, in the order of those.
func (o *offer) addEach(s *Snapshot, plugin structs.PluginID, liked []structs.Topology) {
	if len(liked) == 0 {
		return
	}
	set, byRank := structs.Internal(private.Access{}).NewTopologySet(liked), make([][]structs.Topology, len(liked))
	for location := range s.locationsOf(plugin) {
		if rank := set.First(location); rank >= 0 && o.allowed.First(location) >= 0 {
			if byRank[rank] = append(byRank[rank], location); len(byRank[0]) == maxOffered {
				break
			}
		}
	}
	for _, location := range slices.Concat(byRank...) {
		o.add(location)
	}
}
