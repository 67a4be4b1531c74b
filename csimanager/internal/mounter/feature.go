package mounter

import (
	"slices"
	"strconv"

	"github.com/volclaim/volclaim/structs"
)

// An attachment has the features that its plugin had when the first claim was admitted. It
// may last for years, through upgrades of the plugin, so calls go by the present ones.

// NoteFeatures tells what a plugin can do now. Until then, its attachments' word is taken.
func (m *Mounter) NoteFeatures(id structs.PluginID, features structs.Features) {
	if known, ok := m.features[id]; ok && known == features {
		return
	}
	m.features[id] = features
	for _, v := range m.volumes {
		if v.disk.Plugin == id {
			v.staged, v.mounting = false, retry{}
		}
	}
}

// featuresOf returns the features that a volume's calls go by.
func (m *Mounter) featuresOf(v *volume) structs.Features {
	if v.row == nil {
		return m.features[v.disk.Plugin]
	}
	now, known := m.features[v.row.Plugin]
	if !known {
		return v.row.Features
	}
	following := structs.FeatureStage | structs.FeatureNodeExpand | structs.FeatureMountGroup
	if v.row.Inline {
		following = structs.FeatureMountGroup
	}
	// This one is only ever lost: a plugin refuses a volume in another mode than it has staged.
	if !now.Has(structs.FeatureNodeMultiWriter) {
		following |= structs.FeatureNodeMultiWriter
	}
	return v.row.Features&^following | now&following
}

func (m *Mounter) driverOf(id structs.PluginID) structs.Driver {
	if m.view != nil {
		for _, d := range m.view.Drivers {
			if d.Plugin == id {
				return *d
			}
		}
	}
	return structs.Driver{}
}

// chooseStaging records whether and how the volume is staged for the claims that wait. Once
// a stage has begun the record stays as it is, since that stage must be repeated alike, and undone.
func (m *Mounter) chooseStaging(v *volume) {
	first := slices.IndexFunc(v.claims, func(c *claim) bool { return c.phase == intended && m.mountable(c) })
	if first < 0 || v.stageBegun {
		return
	}
	next := v.disk
	next.Staging, next.Group = "", ""
	if features := m.featuresOf(v); features.Has(structs.FeatureStage) {
		next.Staging = dirName(next.Generation, string(next.Volume.ID))
		if features.Has(structs.FeatureMountGroup) {
			next.Group = GroupOf(v.claims[first].row)
		}
	}
	if next != v.disk {
		v.disk, v.dirty = next, true
	}
}

// GroupOf returns a claim's own mount group, or "".
func GroupOf(c *structs.Claim) string {
	if c.Publish == nil || c.Publish.FSGroup == nil {
		return ""
	}
	return strconv.FormatUint(uint64(c.Publish.FSGroup.GID), 10)
}
