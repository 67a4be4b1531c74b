package state

import "github.com/volclaim/volclaim/structs"

// wantsClass reports whether a volume has left it to a class to say how it is created.
func wantsClass(spec *structs.VolumeSpec) bool {
	return spec.ExternalID == "" && spec.Unavailable == "" && spec.Plugin == "" &&
		(spec.Match == nil || spec.Match.Disk == "" && (spec.Class != "" || spec.Match.OrCreate || spec.Match.DefaultClass))
}

// classFor returns the class that a new volume takes, if that is registered.
func (t *txn) classFor(spec *structs.VolumeSpec) *structs.Class {
	switch {
	case !wantsClass(spec):
		return nil
	case spec.Class != "":
		return t.Class(spec.Class)
	}
	return t.defaultClass()
}

func (t *txn) defaultClass() *structs.Class {
	for class := range t.Classes() {
		if class.Default {
			return class
		}
	}
	return nil
}

// applyClass keeps the class with the volume, so that a later change to the class, or
// its removal, can't alter a volume that exists.
func applyClass(v *structs.Volume, class *structs.Class) {
	v.Spec, v.Status.Class = class.Fill(v.Spec), class
	v.Status.Topologies = v.Spec.Topologies
}

// registerClass also hands the class to the volumes that were registered before it.
func (t *txn) registerClass(c *structs.RegisterClass) {
	class, names := c.Class.Clone(), []structs.ClassID{c.Class.ID}
	if class.Default {
		names = append(names, "")
		if former := t.defaultClass(); former != nil {
			classes.put(t.tx, changed(former, func(c *structs.Class) { c.Default = false }))
		}
	}
	classes.put(t.tx, class)
	t.wake(WorkTopic())
	for _, name := range names {
		for v := range volumes.scan(t.tx, byClass, keyOf(string(name))) {
			v = changed(v, func(v *structs.Volume) { applyClass(v, class) })
			if t.putVolume(v); t.mayBind(v) {
				t.bindToMatch(v)
			}
		}
	}
}

func (t *txn) deregisterClass(c *structs.DeregisterClass) error {
	class := t.Class(c.Class)
	if class == nil {
		return structs.Errorf(structs.ErrNotFound, "class %s doesn't exist", c.Class)
	}
	classes.drop(t.tx, class)
	t.wake(WorkTopic())
	return nil
}
