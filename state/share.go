package state

import (
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// One share may have a name in each of several namespaces. The volume that came first holds
// all claims and attachments, under whichever name they were made, and the others point to
// it with SameAs. So the sharing rule sees one volume, and a node stages it once.

// firstName returns the volume that holds the claims made under v's name.
func (s *Snapshot) firstName(v *structs.Volume) *structs.Volume {
	if v == nil || v.Status.SameAs == nil {
		return v
	}
	return s.Volume(*v.Status.SameAs)
}

// secondNames returns the volumes that point to v.
func (s *Snapshot) secondNames(v *structs.Volume) []*structs.Volume {
	return slices.DeleteFunc(s.Twins(v), func(twin *structs.Volume) bool {
		return twin.Status.SameAs == nil || *twin.Status.SameAs != v.Key()
	})
}

// firstNameFor returns the key of the volume of which a new one is a second name, or nil.
func (s *Snapshot) firstNameFor(v *structs.Volume) *structs.VolumeKey {
	for _, twin := range s.Twins(v) {
		if status := &twin.Status; s.sharesAcrossNamespaces() && sameShare(v, twin) && status.SameAs == nil &&
			status.State == structs.VolumeReady && status.Validation != structs.ValidationRejected && mayShare(&v.Spec, &twin.Spec) {
			return new(twin.Key())
		}
	}
	return nil
}

// mayShare tells a share from a disk that is one node's or one workload's, for which a
// second name can only be a mistake.
func mayShare(a, b *structs.VolumeSpec) bool {
	multiNode := func(c structs.Capability) bool {
		return oneOf(c.AccessMode, structs.MultiNodeReaderOnly, structs.MultiNodeSingleWriter, structs.MultiNodeMultiWriter)
	}
	return a.Owner == "" && b.Owner == "" && (slices.ContainsFunc(a.Capabilities, multiNode) || slices.ContainsFunc(b.Capabilities, multiNode))
}

// namesOfOneShare reports whether the two count their claims together, as twins must whose
// contexts don't tell them apart.
func namesOfOneShare(a, b *structs.Volume) bool {
	first := func(v *structs.Volume) structs.VolumeKey {
		if v.Status.SameAs != nil {
			return *v.Status.SameAs
		}
		return v.Key()
	}
	return first(a) == first(b) && a.Spec.Namespace != b.Spec.Namespace
}

// checkSecondName refuses what a second name declares and only the first can decide.
func checkSecondName(second, first *structs.Volume, secondChanges bool) error {
	agrees := func(own, shared structs.Limit) bool { return !own.Bounded || own == shared }
	a, b := &second.Spec, &first.Spec
	var what string
	switch {
	case !agrees(a.MaxWriters, b.MaxWriters) || !agrees(a.MaxReaders, b.MaxReaders):
		what = "other maximums of writers or readers"
	case !secondChanges:
	case !maps.Equal(a.Secrets.Inline, b.Secrets.Inline) || !maps.Equal(a.Secrets.Refs, b.Secrets.Refs):
		what = "other secrets"
	case second.Status.ExpandTo != structs.CapacityRange{}:
		what = "another size"
	}
	if what == "" {
		return nil
	}
	return structs.Errorf(structs.ErrConflict, "volume %s is a second name for volume %s, so it can't have %s", second.Key(), first.Key(), what)
}

// asAdmitted returns what admission is to judge for a second name: that name's own modes
// and options, with the identity, limits and place of the first.
func asAdmitted(second, first *structs.Volume) *structs.Volume {
	v := &structs.Volume{Spec: second.Spec, Status: first.Status}
	v.Spec.Namespace, v.Spec.ID = first.Spec.Namespace, first.Spec.ID
	v.Spec.MaxWriters, v.Spec.MaxReaders = first.Spec.MaxWriters, first.Spec.MaxReaders
	v.Status.Paused, v.Status.Validation, v.Status.Failure = second.Status.Paused, second.Status.Validation, second.Status.Failure
	v.Status.Unnamed, v.Status.SameAs = false, second.Status.SameAs
	return v
}

// claimedByName reports whether a claim was made under v's own name.
func (s *Snapshot) claimedByName(v *structs.Volume) bool {
	for c := range s.claimsFrom(s.firstName(v), false) {
		if c.Source() == v.Key() {
			return true
		}
	}
	return false
}

// dropUnnamed drops the deleted volumes whose last claims have ended.
func (t *txn) dropUnnamed() {
	for _, k := range t.unnamed {
		if v := t.Volume(k); v != nil && v.Status.Unnamed {
			t.dropVolume(v)
		}
	}
}

// passOnFirstName lets another name hold the claims of a share whose first name goes.
func (t *txn) passOnFirstName(v *structs.Volume) {
	var first *structs.VolumeKey
	for _, second := range t.secondNames(v) {
		t.putVolume(changed(second, func(v *structs.Volume) { v.Status.SameAs = first }))
		if first == nil {
			first = new(second.Key())
		}
	}
}

// shareProblem says which rule between the names of a share is broken, or returns "".
func (s *Snapshot) shareProblem(v *structs.Volume) string {
	switch first := s.firstName(v); {
	case v.Status.Unnamed && s.usageOf(v) == structs.Usage{}:
		return "outlives its name and its claims"
	case first == v:
	case first == nil || first.Status.SameAs != nil || !slices.Equal(diskKey(first), diskKey(v)):
		return "is a second name for what is no first name of its disk"
	case s.usageOf(v) != structs.Usage{}:
		return "is a second name, and holds claims of its own"
	}
	return ""
}
