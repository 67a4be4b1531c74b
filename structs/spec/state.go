package spec

import (
	"iter"

	"github.com/volclaim/volclaim/structs"
)

// State is the state that a bundle is meant for. A snapshot of package state is one.
// It is asked only after all files have parsed, and only for what they need.
type State interface {
	// Level decides which features the bundle may use.
	Level() structs.Level
	// Driver tells which kinds of volume a CSIDriver of an earlier call lists.
	Driver(structs.PluginID) *structs.Driver
	// Nodes gives the places among which a rule such as "zone NotIn [a]" chooses.
	Nodes() iter.Seq[*structs.NodeFacts]
	// VolumesOfPlugin and Disks tell which in-tree disks are stored under an earlier form of their ID.
	VolumesOfPlugin(structs.PluginID) iter.Seq[*structs.Volume]
	Disks() iter.Seq[*structs.Disk]
	// Volume tells which disk a claim has already, at a level that leaves binding to the reader.
	Volume(structs.VolumeKey) *structs.Volume
}

// driverLevel brought what Kubernetes gives to drivers beyond the CSI specification.
const driverLevel structs.Level = 2

// hasLevel reports whether the bundle may use what a level brought. A caller that
// gives no state may be one that knows only the first level.
func (l *loader) hasLevel(level structs.Level) bool {
	return l.options.State != nil && l.options.State.Level() >= level
}

// storedVolume returns nil if there is no such volume, or no state.
func (l *loader) storedVolume(key structs.VolumeKey) *structs.Volume {
	if l.options.State == nil {
		return nil
	}
	return l.options.State.Volume(key)
}
