package state

import (
	"maps"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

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

// byDefault has the default classes, by kind and plugin.
const byDefault = "default"

func defaultClassKey(c *structs.Class) key {
	switch {
	case !c.Default:
		return nil
	case c.Kind == "":
		return keyOf("", "") // Volumes have one default for all plugins.
	}
	return keyOf(string(c.Kind), string(c.Plugin))
}

func (t *txn) defaultClass() *structs.Class { return classes.firstWith(t.tx, byDefault, keyOf("", "")) }

// applyClass keeps the class with the volume, so that a later change to the class, or
// its removal, can't alter a volume that exists.
func (t *txn) applyClass(v *structs.Volume, class *structs.Class) {
	class = changed(t.withUniqueName(class, v), func(c *structs.Class) { c.Version = 0 })
	v.Spec, v.Status.Class = class.Fill(v.Spec), class
	v.Status.Topologies = v.Spec.Topologies
}

// registerClass also hands the class to the volumes that were registered before it.
func (t *txn) registerClass(c *structs.RegisterClass) {
	class, names := c.Class.Clone(), []structs.ClassID{c.Class.ID}
	if old := t.Class(class.ID); old != nil && t.checksChanges() && !sameSecrets(old.Secrets, class.Secrets) {
		t.rotateClassSecrets(class)
	}
	if class.Default {
		names = append(names, "")
		if former := t.defaultClass(); former != nil && former.ID != class.ID {
			t.putClass(changed(former, func(c *structs.Class) { c.Default = false }))
		}
	}
	t.putClass(class)
	t.wake(WorkTopic())
	for _, name := range names {
		for v := range volumes.scan(t.tx, byClass, keyOf(string(name))) {
			v = changed(v, func(v *structs.Volume) { t.applyClass(v, class) })
			t.putVolume(v)
			t.bindToMatch(v)
		}
	}
}

// sameStorage reports whether two versions of a class make their volumes in one place. If
// not, the secrets of one may be for another server than the volumes of the other are on.
func sameStorage(a, b *structs.Class) bool {
	return a.Plugin == b.Plugin && maps.Equal(a.Parameters, b.Parameters)
}

// rotateClassSecrets replaces the secrets that volumes have from a class. It reads all
// volumes, since that is rare enough not to deserve an index.
func (t *txn) rotateClassSecrets(class *structs.Class) {
	for v := range t.Volumes() {
		taken := v.Status.Class
		if taken == nil || taken.ID != class.ID || !sameStorage(taken, class) {
			continue
		}
		own := v.Spec.Normalized()
		supplied := taken.Fill(*changed(&own, func(s *structs.VolumeSpec) { s.Secrets = structs.Secrets{} })).Secrets
		maps.DeleteFunc(own.Secrets.Inline, func(key string, s structs.Secret) bool { return supplied.Inline[key] == s })
		maps.DeleteFunc(own.Secrets.Refs, func(use structs.SecretUse, r structs.SecretRef) bool { return supplied.Refs[use] == r })

		taken = changed(taken, func(c *structs.Class) { c.Secrets = t.withUniqueName(class, v).Secrets })
		next := changed(v, func(v *structs.Volume) { v.Status.Class, v.Spec.Secrets = taken, taken.Fill(own).Secrets })
		if next.Status.Failure = nil; next.Status.Validation == structs.ValidationRejected {
			// Its disk may be another volume's, so only registering it again may lift that.
			next.Status.Failure = v.Status.Failure
		}
		t.putVolume(next)
		t.refreshAttachments(next)
		t.passOnSecrets(next)
	}
}

func (t *txn) deregisterClass(c *structs.DeregisterClass) error {
	class := t.ClassOfKind(c.Kind, c.Class)
	if class == nil {
		return structs.Errorf(structs.ErrNotFound, "class %s doesn't exist", c.Class)
	}
	if c.Kind == structs.ClassForAttributes {
		if v := firstOf(t.volumesWithAttributes(c.Class)); v != nil {
			return structs.Errorf(structs.ErrInUse, "volume %s names attributes class %s", v.Key(), c.Class)
		}
	}
	classes.drop(t.tx, class)
	t.wakeWork(change.OfClass(class.ID))
	return nil
}
