package state

import (
	"cmp"
	"maps"
	"strings"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// fixCreation decides what a volume's CreateVolume call has beyond its spec. The row keeps
// that, because each retry must be the same call, whichever build or leader makes it.
func (t *txn) fixCreation(v *structs.Volume) {
	if t.completesCreations() {
		v.Status.Creation = &structs.Creation{Metadata: structs.Internal(private.Access{}).WantsMetadata(&v.Spec), Offered: t.offeredPlaces(v)}
	}
}

// beginCreateAgain counts one more call. If all were refused so far, no disk has the volume's
// name, so this one may offer the zones that the plugin has come to run in since.
func (t *txn) beginCreateAgain(v *structs.Volume) {
	next := changed(v, func(v *structs.Volume) { v.Status.Calls.Begun = max(v.Status.Calls.Begun, 1) }) // Level 1 counted none.
	calls := &next.Status.Calls
	if allRefused(*calls) {
		t.fixCreation(next)
	} else if calls.Answered != calls.Begun {
		calls.LostAt = t.entry.Time
	}
	calls.Begun++
	t.putVolumeQuietly(next)
}

// countAnswer takes from the late answer to an earlier call only that the disk may be empty.
func countAnswer(calls *structs.CreateCalls, answer structs.CreateAnswer) {
	if calls.Empty = calls.Empty || answer.Empty; answer.Call == 0 || answer.Call != calls.Begun {
		return
	}
	if calls.Answered = answer.Call; answer.Refused && calls.Refused == answer.Call-1 {
		calls.Refused = answer.Call
	}
}

// endRefusedCreation drops a volume that was deleted during a call, if that too was refused.
func (t *txn) endRefusedCreation(v *structs.Volume, answer structs.CreateAnswer) bool {
	calls := v.Status.Calls
	if countAnswer(&calls, answer); v.Status.State != structs.VolumeDeleting || !allRefused(calls) {
		return false
	}
	t.dropVolume(v)
	return true
}

// endCreation drops what only the calls needed, once the plugin has named the disk.
func (t *txn) endCreation(v *structs.Volume, unsure bool) {
	status := &v.Status
	if unsure {
		status.Unsure, status.UnsureAt = true, cmp.Or(status.Calls.LostAt, t.entry.Time)
	}
	if status.Calls = (structs.CreateCalls{}); status.Creation != nil {
		status.Creation = &structs.Creation{Metadata: status.Creation.Metadata}
	}
}

// withUniqueName returns a class whose secrets have the volume's unique name for ${pv.name}. Its
// ID would let a user choose the secret. The volume keeps this copy, so one that took its
// class at level 1 goes on using its ID.
func (t *txn) withUniqueName(class *structs.Class, v *structs.Volume) *structs.Class {
	if !t.completesCreations() || !usesVolumeName(class) || v.Status.Class != nil && usesVolumeName(v.Status.Class) {
		return class
	}
	class, name := class.Clone(), strings.NewReplacer(volumeNameTemplate, v.Status.CreateName)
	for use, ref := range class.Secrets.Refs {
		class.Secrets.Refs[use] = structs.SecretRef{Namespace: structs.Namespace(name.Replace(string(ref.Namespace))), Name: name.Replace(ref.Name)}
	}
	return class
}

const volumeNameTemplate = "${pv.name}"

func usesVolumeName(class *structs.Class) bool {
	for _, ref := range class.Secrets.Refs {
		if strings.Contains(string(ref.Namespace), volumeNameTemplate) || strings.Contains(ref.Name, volumeNameTemplate) {
			return true
		}
	}
	return false
}

// directorySharer returns a volume that deleting v's disk may erase too. The plugin's IDs
// for the two differ, so nothing else shows that they are one directory.
func (t *txn) directorySharer(v *structs.Volume) *structs.Volume {
	if !t.completesCreations() || v.Status.State == structs.VolumeDeleting || !v.MayShareDirectory() {
		return nil
	}
	for other := range t.volumesIn(madeFromTemplateOf(v)) {
		if other.Key() != v.Key() && maps.Equal(other.Spec.Parameters, v.Spec.Parameters) {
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

// allRefused reports whether calls were made, and there is surely no disk and none to come.
func allRefused(c structs.CreateCalls) bool { return c.Begun > 0 && c.Refused == c.Begun }
