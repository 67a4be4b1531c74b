package state

import (
	"maps"

	"github.com/volclaim/volclaim/structs"
)

// fixCreation decides what a volume's CreateVolume call has beyond its spec. The row keeps
// that, because each retry must be the same call, whichever build or leader makes it.
func (t *txn) fixCreation(v *structs.Volume) {
	if t.completesCreations() {
		v.Status.Creation = &structs.Creation{Metadata: v.Spec.WantsMetadata()}
	}
}

// directorySharer returns a volume that deleting v's disk may erase too. The plugin's IDs
// for the two differ, so nothing else shows that they are one directory.
func (t *txn) directorySharer(v *structs.Volume) *structs.Volume {
	if !t.completesCreations() || v.Status.State == structs.VolumeDeleting || !v.MayShareDirectory() {
		return nil
	}
	for other := range t.VolumesOfPlugin(v.Spec.Plugin) {
		if other.Key() != v.Key() && other.Status.State != structs.VolumeDeleting && localNodeOf(other) == localNodeOf(v) &&
			maps.Equal(other.Spec.Parameters, v.Spec.Parameters) && other.MayShareDirectory() {
			return other
		}
	}
	return nil
}

// checkOwnDirectory refuses a delete that may erase another volume, unless it insists.
func (t *txn) checkOwnDirectory(v *structs.Volume, destroy bool) error {
	if destroy || !destroys(v, false) {
		return nil
	}
	if other := t.directorySharer(v); other != nil {
		return structs.Errorf(structs.ErrInUse,
			"volume %s may share its directory with volume %s, since both were made from a template at level 1; deregister it, or destroy it if it doesn't",
			v.Key(), other.Key())
	}
	return nil
}
