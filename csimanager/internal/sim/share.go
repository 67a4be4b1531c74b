package sim

import (
	"time"

	"github.com/volclaim/volclaim/structs"
)

// otherNamespace holds second names for some of the disks that were there before. Each has
// the ID of the first, so the storage judges both as the one disk that they are.
const otherNamespace structs.Namespace = "other"

// nameShares also names disks that are no share, of which only one name may then exist.
func (o *operator) nameShares() {
	for _, spec := range o.volumes {
		if spec.ExternalID != "" && o.oneIn(3) {
			second := *spec
			second.Namespace = otherNamespace
			o.secondNames = append(o.secondNames, &second)
		}
	}
	if len(o.secondNames) == 0 {
		return
	}
	o.every(o.about(4*time.Second), func() bool {
		switch spec := pick(o.world, o.secondNames...); {
		case o.calm:
		case o.log.state().Volume(spec.Key()) == nil || o.oneIn(3):
			o.register(*spec)
		case o.oneIn(3):
			o.do(&structs.DeleteVolume{Volume: spec.Key()})
		}
		return !o.calm
	})
}

// noteShare counts the deep cases of a share that a workload has got.
func (w *workload) noteShare(d *disk) {
	namespace := w.request.Owner.Namespace
	if d.liveMount(func(mnt *mount) bool { return mnt.user != nil && mnt.user.request.Owner.Namespace != namespace }) != nil {
		w.note("share mounted under two names")
	}
	if first := w.log.state().Volume(structs.VolumeKey{ID: d.volume}); first != nil && first.Status.Unnamed {
		w.note("share mounted after its first name was deleted")
	}
}
