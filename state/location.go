package state

import (
	"cmp"
	"fmt"
	"iter"
	"maps"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// locationEntry counts the nodes on which a plugin reports one topology. Each creation asks
// for a plugin's locations, and a large cluster has far fewer of those than nodes.
type locationEntry struct {
	plugin structs.PluginID
	// name spells the keys as the plugin does, since they are sent back to it.
	name     string
	topology structs.Topology
	nodes    int
}

func locationLess(a, b locationEntry) bool {
	return cmp.Or(cmp.Compare(a.plugin, b.plugin), cmp.Compare(a.name, b.name)) < 0
}

func sameLocation(a, b locationEntry) bool {
	return a.plugin == b.plugin && a.name == b.name && a.nodes == b.nodes
}

// locationOf returns the topology in which an instance serves volumes, if it has one.
func locationOf(report *structs.PluginReport) structs.Topology {
	if report == nil || report.Features.Has(structs.FeatureControllerOnly) {
		return nil
	}
	return report.Topology
}

// indexLocations costs nothing for a change that leaves the node where it is.
func (t *txn) indexLocations(old, next *structs.Node) {
	count := func(node, other *structs.Node, delta int) {
		if node == nil {
			return
		}
		for i := range node.Plugins {
			id, topology := node.Plugins[i].ID, locationOf(&node.Plugins[i])
			if len(topology) == 0 || other != nil && maps.Equal(topology, locationOf(other.Plugin(id))) {
				continue
			}
			entry := locationEntry{plugin: id, name: fmt.Sprintf("%+q", map[string]string(topology)), topology: topology}
			stored, _ := readTree(t.locations).Get(entry)
			entry.nodes = stored.nodes + delta
			keepIf(entry.nodes > 0, &t.locations, t.txnID, entry)
		}
	}
	count(next, old, 1)
	count(old, next, -1)
}

// locationsOf yields the topologies in which a plugin runs.
func (s *Snapshot) locationsOf(plugin structs.PluginID) iter.Seq[structs.Topology] {
	return func(yield func(structs.Topology) bool) {
		for entry := range itemsFrom(&s.locations, locationEntry{plugin: plugin}) {
			if entry.plugin != plugin || !yield(entry.topology) {
				return
			}
		}
	}
}

func (s *Snapshot) hasLocations(plugin structs.PluginID) bool {
	entry, found := firstFrom(&s.locations, locationEntry{plugin: plugin})
	return found && entry.plugin == plugin
}

// stillPlaces returns a source's places, unless its plugin tells none apart by now.
func (s *Snapshot) stillPlaces(plugin structs.PluginID, places []structs.Topology) []structs.Topology {
	if len(places) == 0 || !s.hasLocations(plugin) {
		return nil
	}
	return places
}

// wakeAfterLastLocation tells the requests for volumes that now are in reach of every node.
func (t *txn) wakeAfterLastLocation(old *structs.Node) {
	if old == nil {
		return
	}
	for i := range old.Plugins {
		if report := &old.Plugins[i]; len(locationOf(report)) > 0 && !t.hasLocations(report.ID) {
			t.wake(PluginOpenedTopic(report.ID))
		}
	}
}

// reachOf returns the places from which a volume can be used. For one that is yet to be
// given a node, they are those in which it may be made. It reports whether that differs
// from the volume's own topologies.
func (s *Snapshot) reachOf(v *structs.Volume) (places []structs.Topology, differs bool) {
	status := &v.Status
	switch {
	case !s.completesCreations():
	case status.State == structs.VolumePending && status.Node == "" && namesSource(&v.Spec):
		if near := nearSource(status.Topologies, s.sourceOf(v).places); len(near) > 0 {
			return near, true
		}
	case status.State == structs.VolumeReady && status.CreateName != "" && v.Spec.ExternalID == "" &&
		len(status.Topologies) > 0 && !s.hasLocations(v.Spec.Plugin):
		// The plugin itself said where the disk is, and since an upgrade it tells no places apart.
		return nil, true
	}
	return status.Topologies, false
}

// maxPlacePairs bounds the work of nearSource, which each admission of a copy repeats.
const maxPlacePairs = 4096

// nearSource returns the parts of the allowed places that reach a copy's source, since a
// zonal plugin copies only within a zone. If there are none, the user has asked for a
// copy in another place, and it is for the plugin to say whether it can make one.
func nearSource(allowed, source []structs.Topology) (near []structs.Topology) {
	if len(allowed) == 0 {
		return source
	}
	if len(allowed)*len(source) > maxPlacePairs {
		return nil
	}
	for _, a := range allowed {
		for _, b := range source {
			if both, ok := structs.Internal(private.Access{}).Intersect(a, b); ok {
				near = append(near, both)
			}
		}
	}
	return near
}
