package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// This file has the rules by which a change to a volume's spec is carried out or refused.
// docs/changes.md lists them by field.

func isFinal(f *structs.Failure) bool { return f != nil && f.Final }

// hasFailed reports whether a call was made and failed, as opposed to being put off.
func hasFailed(f *structs.Failure) bool { return f != nil && (f.Final || f.Attempts > 0) }

func sameSecrets(a, b structs.Secrets) bool {
	return maps.Equal(a.Inline, b.Inline) && maps.Equal(a.Refs, b.Refs)
}

func sameTopologies(a, b []structs.Topology) bool { return slices.EqualFunc(a, b, maps.Equal) }

// takesPresentClass reports whether a volume's creation can still change. Registering it
// again then gives it its class as that is now, so that a mistake in a class can be corrected.
func (s *Snapshot) takesPresentClass(v *structs.Volume) bool {
	return s.checksChanges() && (v.Status.State == structs.VolumePending && s.usageOf(v) == structs.Usage{} ||
		v.Status.State == structs.VolumeCreating && isFinal(v.Status.Failure))
}

// withTakenClass fills a spec from the class that the volume has taken, unless it names another.
func withTakenClass(v *structs.Volume, spec structs.VolumeSpec) structs.VolumeSpec {
	if class := v.Status.Class; class != nil && (spec.Class == "" || spec.Class == class.ID) && spec.Unavailable == "" {
		return class.Fill(spec)
	}
	return spec
}

func (t *txn) withPresentClass(v *structs.Volume) *structs.Volume {
	if v.Status.Class != nil && t.takesPresentClass(v) {
		if class := t.Class(v.Status.Class.ID); class != nil {
			return changed(v, func(v *structs.Volume) { v.Status.Class = t.withUniqueName(class, v) })
		}
	}
	return v
}

// rememberRegistered comes before a command changes the spec of v.
func rememberRegistered(v *structs.Volume) {
	v.Status.Registered = cmp.Or(v.Status.Registered, tuningOf(&v.Spec))
}

func tuningOf(spec *structs.VolumeSpec) *structs.Tuning {
	tuning := &structs.Tuning{Capacity: spec.Capacity, AttributesClass: spec.AttributesClass}
	if spec.AttributesClass == "" {
		tuning.MutableParameters = compacted(spec.MutableParameters)
	}
	return tuning
}

func sameAttributes(a, b *structs.Tuning) bool {
	return a.AttributesClass == b.AttributesClass && maps.Equal(a.MutableParameters, b.MutableParameters)
}

// keepTuning keeps what a command has changed, where spec only repeats what was registered
// before that, unless the plugin has refused the change. It returns the volume as it is then.
func (t *txn) keepTuning(v *structs.Volume, spec *structs.VolumeSpec) *structs.Volume {
	last, now := v.Status.Registered, tuningOf(spec)
	if last == nil {
		return v
	}
	refused := isFinal(v.Status.Failure)
	if now.Capacity == last.Capacity && (!refused || v.Status.ExpandTo.MinBytes == 0) {
		spec.Capacity = v.Spec.Capacity
	}
	if sameAttributes(now, last) && (!refused || v.Status.Modification == nil) {
		spec.MutableParameters, spec.AttributesClass = v.Spec.MutableParameters, v.Spec.AttributesClass
	}
	if now.Capacity != last.Capacity || !sameAttributes(now, last) {
		v = changed(v, func(v *structs.Volume) { v.Status.Registered = now })
		t.putVolumeQuietly(v)
	}
	return v
}

// keepOmitted puts the stored value into spec, which is declared with its class filled in,
// for each field in which silence asks for no change. Several files may describe one
// volume, as a claim and its PersistentVolume do, and each has only some of the fields.
func keepOmitted(old *structs.Volume, declared, spec *structs.VolumeSpec) {
	if old.Status.ExternalID != "" || old.Spec.Reclaim == structs.ReclaimRetain {
		spec.Reclaim = cmp.Or(declared.Reclaim, old.Spec.Reclaim)
	}
	if old.Status.ExternalID == "" {
		return
	}
	spec.Binding, spec.Source = cmp.Or(declared.Binding, old.Spec.Binding), cmp.Or(declared.Source, old.Spec.Source)
	if len(declared.PreferredTopologies) == 0 {
		spec.PreferredTopologies = old.Spec.PreferredTopologies
	}
	if len(declared.Context) == 0 {
		spec.Context = old.Spec.Context
	}
	// Leaving out what the plugin has refused is the way to withdraw it.
	if withdrawn := old.Status.Modification != nil && hasFailed(old.Status.Failure); len(spec.MutableParameters) == 0 && !withdrawn {
		spec.MutableParameters, spec.AttributesClass = old.Spec.MutableParameters, old.Spec.AttributesClass
	}
	if old.Status.CreateName == "" {
		return
	}
	if len(declared.Topologies) == 0 {
		spec.Topologies = old.Spec.Topologies
	}
	if len(declared.Parameters) == 0 && declared.ExternalID != "" {
		spec.Parameters = old.Spec.Parameters
	}
}

// checkCanChange refuses to change what was settled when the disk was made.
func (s *Snapshot) checkCanChange(old *structs.Volume, spec *structs.VolumeSpec) error {
	refuse := func(what, instead string) error {
		return structs.Errorf(structs.ErrConflict, "volume %s can't change its %s; %s", old.Key(), what, instead)
	}
	const anew = "its disk exists, so make a new volume for that"
	status, was := &old.Status, &old.Spec
	created := status.CreateName != ""
	placed := status.ExternalID != "" || status.Node != ""
	if created && placed && spec.ExternalID == "" && !sameTopologies(spec.Topologies, was.Topologies) && !liesIn(status, spec.Topologies) {
		return refuse("topology to one that it isn't in", "if the disk has been moved, register it with its external ID as well")
	}
	switch {
	case status.ExternalID == "":
	case spec.Source != was.Source:
		return refuse("source", anew)
	case cmp.Or(spec.Binding, structs.BindImmediately) != cmp.Or(was.Binding, structs.BindImmediately):
		return refuse("binding mode", anew)
	case !sameTopologies(spec.PreferredTopologies, was.PreferredTopologies):
		return refuse("preferred topologies", anew)
	case spec.Unavailable != "" && spec.Unavailable != was.Unavailable:
		return refuse("state to unavailable", "its disk exists, so pause or deregister it")
	case spec.Capacity.MaxBytes != was.Capacity.MaxBytes && spec.Capacity.MaxBytes > 0 && spec.Capacity.MaxBytes < status.CapacityBytes:
		return refuse("maximum capacity to less than its size", "a volume never shrinks")
	case created && !maps.Equal(spec.Parameters, was.Parameters):
		return s.checkCanModify(old, spec)
	}
	return nil
}

// checkCanModify refuses new creation parameters that ControllerModifyVolume can't bring about.
func (s *Snapshot) checkCanModify(old *structs.Volume, spec *structs.VolumeSpec) error {
	have, want := confirmedParameters(old), parametersOf(spec, true)
	for _, key := range slices.Sorted(maps.Keys(old.Spec.Parameters)) {
		_, had := have[key]
		if _, kept := want[key]; had && !kept {
			return structs.Errorf(structs.ErrConflict,
				"volume %s can't drop its parameter %s, since a plugin resets none that is left out; give it a value", old.Key(), quote(key))
		}
	}
	modifies := s.checksChanges() && s.Plugin(spec.Plugin).Features.Has(structs.FeatureModify)
	for _, key := range slices.Sorted(maps.Keys(spec.Parameters)) {
		if !modifies && !hasEntry(have, key, want[key]) {
			return structs.Errorf(structs.ErrConflict,
				"volume %s can't change its parameter %s; its disk exists, and plugin %q isn't known to modify volumes", old.Key(), quote(key), spec.Plugin)
		}
	}
	return nil
}

// liesIn reports whether a volume is in one of the places. One without a topology is everywhere.
func liesIn(status *structs.VolumeStatus, places []structs.Topology) bool {
	if len(places) == 0 || len(status.Topologies) == 0 {
		return len(places) == 0 || !status.NodeLocal
	}
	for _, at := range status.Topologies {
		if slices.ContainsFunc(places, func(p structs.Topology) bool { return p.Within(at) || at.Within(p) }) {
			return true
		}
	}
	return false
}

// followSpec brings the status of v, which has a disk, into line with its new spec.
func (t *txn) followSpec(old, v *structs.Volume) {
	status, spec, was := &v.Status, &v.Spec, &old.Spec
	gained := slices.ContainsFunc(spec.Capabilities, func(c structs.Capability) bool { return !slices.Contains(was.Capabilities, c) })
	created, otherParameters := status.CreateName != "", !maps.Equal(spec.Parameters, was.Parameters)
	if gained || otherParameters && !created {
		status.Validation = structs.ValidationDue
	}
	if otherParameters && created || !maps.Equal(spec.MutableParameters, was.MutableParameters) {
		t.wantModification(old, v)
	}
	if !created {
		return
	}
	if spec.ExternalID != "" && !sameTopologies(spec.Topologies, was.Topologies) {
		status.Topologies = spec.Topologies
	}
	if !maps.Equal(spec.Context, was.Context) {
		// The keys that the plugin added at creation stay.
		status.Context = maps.Collect(maps.All(status.Context))
		maps.DeleteFunc(status.Context, func(key, value string) bool { declared, ok := was.Context[key]; return ok && declared == value })
		maps.Copy(status.Context, spec.Context)
	}
}

// rotateWhileDeleting lets a volume that is being deleted take new secrets and nothing
// else, since its delete may fail for want of them.
func (t *txn) rotateWhileDeleting(old *structs.Volume, spec structs.VolumeSpec) bool {
	if sameSecrets(spec.Secrets, old.Spec.Secrets) || !sameDisk(old, &spec) {
		return false
	}
	next := changed(old, func(v *structs.Volume) { v.Spec.Secrets, v.Status.Failure = spec.Secrets, nil })
	// An expansion may have raised the stored capacity above the one in the file.
	if spec.Capacity, spec.ExternalID, spec.Annotations = old.Spec.Capacity, old.Spec.ExternalID, old.Spec.Annotations; !spec.Equal(&next.Spec) {
		return false
	}
	t.putVolumeQuietly(next)
	t.passOnSecrets(next)
	return true
}

// passOnSecrets gives a volume's new secrets to its detaches that are yet to be repeated.
func (t *txn) passOnSecrets(v *structs.Volume) {
	for repeat := range t.sweepsOfVolume(v.Key()) {
		if repeat.Plugin == v.Spec.Plugin && repeat.ExternalID == v.Status.ExternalID {
			t.putSweep(changed(repeat, func(a *structs.Attachment) { a.Secrets, a.Failure = v.Spec.Secrets, nil }))
		}
	}
}
