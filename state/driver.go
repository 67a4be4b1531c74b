package state

import (
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// Driver returns how a plugin wants to be called.
func (s *Snapshot) Driver(id structs.PluginID) *structs.Driver {
	return drivers.get(s.tx, keyOf(string(id)))
}

// Drivers yields all drivers, by plugin.
func (s *Snapshot) Drivers() iter.Seq[*structs.Driver] { return drivers.all(s.tx) }

func (t *txn) registerDrivers(c *structs.RegisterDrivers) {
	differs := make(map[structs.PluginID]bool)
	for _, next := range c.Drivers {
		switch old, empty := t.Driver(next.Plugin), next == (structs.Driver{Plugin: next.Plugin}); {
		case old == nil && empty || old != nil && *old == next:
			continue
		case empty:
			drivers.drop(t.tx, old)
		default:
			drivers.put(t.tx, &next)
		}
		differs[next.Plugin] = true
	}
	if len(differs) == 0 {
		return
	}
	// This is too rare to deserve an index of each plugin's attachments.
	for a := range t.Attachments() {
		if differs[a.Plugin] {
			t.wake(NodeTopic(a.Node))
		}
	}
}

// asDriven takes from a plugin the features that its driver says not to use. An attachment
// copies the rest, so one that was attached before is still detached.
func (s *Snapshot) asDriven(p structs.Plugin) structs.Plugin {
	if d := s.Driver(p.ID); d != nil && d.SkipAttach {
		p.Features &^= structs.FeatureAttach | structs.FeatureAttachReadOnly | structs.FeatureListPublished
	}
	return p
}

// driversOf returns the drivers of the attachments' plugins.
func (s *Snapshot) driversOf(attachments []*structs.Attachment) (found []*structs.Driver) {
	var seen []structs.PluginID
	for _, a := range attachments {
		if slices.Contains(seen, a.Plugin) {
			continue
		}
		seen = append(seen, a.Plugin)
		if d := s.Driver(a.Plugin); d != nil {
			found = append(found, d)
		}
	}
	return found
}
