package control

import "github.com/volclaim/volclaim/structs"

// volumeRow is the part that all tasks about a volume's own row share.
type volumeRow struct{ *structs.Volume }

// volumeTask returns the next task for a volume, or nil if it needs none.
func volumeTask(v *structs.Volume) task {
	for i := range kinds {
		if forVolume := kinds[i].forVolume; forVolume != nil {
			if t := forVolume(volumeRow{v}); t != nil {
				return t
			}
		}
	}
	return nil
}

// when returns the task if it is needed, and otherwise nil.
func when(needed bool, t task) task {
	if needed {
		return t
	}
	return nil
}

func (v volumeRow) created() bool  { return v.Status.ExternalID != "" }
func (v volumeRow) deleting() bool { return v.Status.State == structs.VolumeDeleting }

// updatable reports whether the volume may be changed: it exists, is to stay, and isn't
// waiting for its validation.
func (v volumeRow) updatable() bool {
	return v.created() && !v.deleting() && v.Status.Validation != structs.ValidationDue
}

func (v volumeRow) failure() *structs.Failure  { return v.Status.Failure }
func (volumeRow) intent(*Core) structs.Command { return barrier() }

// locks include the source of a clone, since the create reads it.
func (v volumeRow) locks() lockSet {
	l := lockSet{volumeLock(v.Key())}
	if v.created() {
		l[1] = diskLock(v.Spec.Plugin, v.Status.ExternalID, v.controller(nil).node)
	} else if original := v.Spec.Source.Volume; original != "" {
		l[1] = volumeLock(structs.VolumeKey{Namespace: v.Spec.Namespace, ID: original})
	}
	return l
}

func (v volumeRow) controller(*Core) instance {
	if v.Status.NodeLocal {
		return instance{v.Spec.Plugin, v.Status.Node}
	}
	return instance{plugin: v.Spec.Plugin}
}

func (v volumeRow) reread(c *Core) task {
	if current := c.state.Volume(v.Key()); current != nil && current.Status.Generation == v.Status.Generation {
		return volumeTask(current)
	}
	return nil
}

func (v volumeRow) fail(_ *Core, failure structs.Failure) structs.Command {
	return &structs.FailVolume{Volume: v.Ref(), State: v.Status.State, Failure: failure}
}
