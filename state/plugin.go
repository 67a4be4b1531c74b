package state

import (
	"iter"

	"github.com/volclaim/volclaim/structs"
)

// pluginEntry counts the instances that have each feature, so that taking a
// report out again needs no look at the others.
type pluginEntry struct {
	structs.Plugin
	withFeature [32]int32
}

func (t *txn) countPlugins(node *structs.Node, delta int) {
	for _, report := range node.Plugins {
		entry, _ := t.plugins.items.Get(pluginEntry{Plugin: structs.Plugin{ID: report.ID}})
		entry.ID, entry.Features = report.ID, 0
		entry.Instances += delta
		if node.Awaited {
			entry.Awaited += delta
		}
		if report.Features.Has(structs.FeatureController) {
			entry.Controllers += delta
			if report.Healthy && node.Fence == "" {
				entry.HealthyControllers += delta
			}
		}
		for bit := range entry.withFeature {
			if report.Features.Has(1 << bit) {
				entry.withFeature[bit] += int32(delta)
			}
			if entry.withFeature[bit] > 0 {
				entry.Features |= 1 << bit
			}
		}
		if entry.Instances == 0 {
			t.plugins.edit(t.edition).Delete(entry)
		} else {
			t.plugins.edit(t.edition).Set(entry)
		}
	}
}

// Plugin sums up the reports on a plugin. One that no node runs has no instances.
func (s *Snapshot) Plugin(id structs.PluginID) structs.Plugin {
	entry, _ := s.plugins.items.Get(pluginEntry{Plugin: structs.Plugin{ID: id}})
	entry.ID = id
	return entry.Plugin
}

// Plugins yields the plugins that some node runs, by ID.
func (s *Snapshot) Plugins() iter.Seq[structs.Plugin] {
	return func(yield func(structs.Plugin) bool) {
		s.plugins.items.Scan(func(e pluginEntry) bool { return yield(e.Plugin) })
	}
}
