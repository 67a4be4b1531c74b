package state

import (
	"iter"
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
	if !v.Status.Shared {
		return nil
	}
	return slices.Collect(s.volumesIn(secondNamesOf(v.Key())))
}

func (s *Snapshot) hasSecondNames(v *structs.Volume) bool {
	return v.Status.Shared && s.anyIn(secondNamesOf(v.Key()))
}

// firstNameFor returns the key of the volume of which a new one is a second name, or nil.
// The contexts must be equal, since the plugin gets the first's for both.
func (s *Snapshot) firstNameFor(v *structs.Volume) *structs.VolumeKey {
	if !s.sharesAcrossNamespaces() || len(s.twoTwinsOf(v)) == 0 {
		return nil
	}
	for _, twin := range s.twinsIn(diskKey(v), twinsByContext(diskKey(v), digestOf(v.Status.Context))) {
		if status := &twin.Status; twin.Key() != v.Key() && maps.Equal(v.Status.Context, status.Context) && status.SameAs == nil &&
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

// checkName judges a new or changed name of a share against another of its names.
func (s *Snapshot) checkName(v, other *structs.Volume) error {
	refuse := func(what string) error {
		return structs.Errorf(structs.ErrConflict, "volumes %s and %s are names for one share, so %s", v.Key(), other.Key(), what)
	}
	old := s.Volume(v.Key())
	switch joins := other.Status.SameAs == nil && (old == nil || old.Status.SameAs == nil); {
	case !maps.Equal(v.Status.Context, other.Status.Context):
		return refuse("their contexts can't differ")
	case v.Spec.Owner != "":
		return refuse("neither can be ephemeral")
	case joins && !sameSecrets(v.Spec.Secrets, other.Spec.Secrets):
		// The plugin gets the first name's, which must not be lent to whoever knows the ID.
		return refuse("their secrets can't differ")
	case joins && !s.usageOf(other).Valid(&v.Spec):
		return structs.Errorf(structs.ErrInUse, "volume %s can't lower the maximum of writers or readers of volume %s while that is %s",
			v.Key(), other.Key(), s.describeUse(other))
	}
	return nil
}

// asAdmitted returns what admission is to judge for a name of a share: that name's own
// modes and options, with the identity of the first and the strictest limits of all.
func (s *Snapshot) asAdmitted(name *structs.Volume) *structs.Volume {
	first := s.firstName(name)
	v := &structs.Volume{Spec: name.Spec, Status: name.Status}
	v.Spec.Namespace, v.Spec.ID, v.Status.Generation = first.Spec.Namespace, first.Spec.ID, first.Status.Generation
	if len(v.Status.Topologies) == 0 {
		v.Status.Topologies = first.Status.Topologies
	}
	for _, other := range [...]*structs.Volume{first, firstOf(s.volumesIn(writerLimitsOf(first.Key()))), firstOf(s.volumesIn(readerLimitsOf(first.Key())))} {
		if other != nil {
			v.Spec.MaxWriters, v.Spec.MaxReaders = stricter(v.Spec.MaxWriters, other.Spec.MaxWriters), stricter(v.Spec.MaxReaders, other.Spec.MaxReaders)
		}
	}
	return v
}

// claimedByName reports whether a claim was made under v's own name.
func (s *Snapshot) claimedByName(v *structs.Volume) bool { return firstOf(s.claimsByName(v)) != nil }

func (s *Snapshot) claimsByName(v *structs.Volume) iter.Seq[*structs.Claim] {
	return func(yield func(*structs.Claim) bool) {
		if v.Status.SameAs != nil {
			s.entriesIn(claimsUnder(v.Key()))(func(e specialEntry) bool { return yield(e.claim) })
			return
		}
		for c := range s.claimsFrom(v, false) {
			if c.Source() == v.Key() && !yield(c) {
				return
			}
		}
	}
}

// nameChange is a change to a name of a share, which the end of the entry follows up.
type nameChange struct {
	name    structs.VolumeKey
	rotated bool
}

// noteName comes before a name of a share is stored.
func (t *txn) noteName(v *structs.Volume) {
	old := t.Volume(v.Key())
	t.changedNames = append(t.changedNames, nameChange{v.Key(), old != nil && old.Status.SameAs != nil && !sameSecrets(old.Spec.Secrets, v.Spec.Secrets)})
	if first := t.firstName(v); !first.Status.Shared {
		t.putVolumeQuietly(changed(first, func(v *structs.Volume) { v.Status.Shared = true }))
	}
}

// settleNames hands the first name what was asked under a second, and the second names
// what came of it. It runs last, so one command may change the names in any order.
func (t *txn) settleNames() error {
	for _, change := range slices.Clone(t.changedNames) {
		v := t.Volume(change.name)
		switch {
		case v == nil:
		case v.Status.Unnamed && t.usageOf(v) == structs.Usage{}:
			t.dropVolume(v)
		case v.Status.SameAs != nil:
			if err := t.passToFirstName(v, change.rotated); err != nil {
				return err
			}
		default:
			for _, second := range t.secondNames(v) {
				if second.Status.CapacityBytes < v.Status.CapacityBytes {
					t.putVolumeQuietly(changed(second, func(s *structs.Volume) { s.Status.CapacityBytes = v.Status.CapacityBytes }))
				}
			}
		}
	}
	return nil
}

func (t *txn) passToFirstName(second *structs.Volume, rotated bool) error {
	first := t.firstName(second)
	// A limit may have been raised, and requests under any name wait on the first.
	t.wake(VolumeOpenedTopic(first.Key()))
	if rotated && !sameSecrets(first.Spec.Secrets, second.Spec.Secrets) {
		if !first.Status.Unnamed {
			return structs.Errorf(structs.ErrConflict,
				"volume %s is a second name for volume %s, and can have new secrets only once that has them", second.Key(), first.Key())
		}
		first = changed(first, func(v *structs.Volume) { v.Spec.Secrets = second.Spec.Secrets })
		t.putVolumeQuietly(first)
		t.refreshAttachments(first)
		t.passOnSecrets(first)
	}
	// Only the first name's attachments can wait for an expansion, or follow it.
	if want := second.Status.ExpandTo; want != (structs.CapacityRange{}) {
		if err := t.growVolume(first, func(v *structs.Volume) { t.wantCapacity(&v.Status, want, false) }); err != nil {
			return err
		}
		t.putVolumeQuietly(changed(second, func(v *structs.Volume) {
			v.Status.ExpandTo, v.Status.CapacityBytes = structs.CapacityRange{}, max(v.Status.CapacityBytes, first.Status.CapacityBytes)
		}))
	}
	return nil
}

// unname deletes a first name as far as it can be while it holds the claims of the others.
func (t *txn) unname(v *structs.Volume) {
	t.putVolume(changed(v, func(v *structs.Volume) {
		v.Status.Unnamed, v.Status.Paused, v.Spec.MaxWriters, v.Spec.MaxReaders = true, false, structs.Limit{}, structs.Limit{}
	}))
}

// rename takes that back for a spec that means this very share. Any other has to wait.
func (t *txn) rename(v *structs.Volume, spec *structs.VolumeSpec) *structs.Volume {
	same := spec.ExternalID != "" && sameDisk(v, spec)
	if d := t.Disk(v.Status.Disk); d != nil && spec.Match != nil {
		same = spec.Match.Disk == d.Spec.ID || d.Spec.ReservedFor == v.Key()
	}
	if same {
		v = changed(v, func(v *structs.Volume) { v.Status.Unnamed = false })
		t.putVolume(v)
	}
	return v
}

// leaveShare follows the end of a name. If that was the first, another holds the claims
// from now on.
func (t *txn) leaveShare(v *structs.Volume) {
	if v.Status.SameAs != nil {
		t.wake(VolumeOpenedTopic(*v.Status.SameAs)) // Its limits are gone.
	}
	seconds := t.secondNames(v)
	for i, second := range seconds {
		t.putVolume(changed(second, func(v *structs.Volume) {
			if v.Status.SameAs, v.Status.Shared = new(seconds[0].Key()), i == 0; i == 0 {
				v.Status.SameAs = nil
			}
		}))
	}
	// An expansion that has yet to be made is the share's, not the name's.
	if len(seconds) > 0 && (v.Status.ExpandTo.MinBytes > 0 || v.Status.NodeExpandBytes > 0) {
		t.putVolumeQuietly(changed(t.Volume(seconds[0].Key()), func(heir *structs.Volume) {
			t.wantCapacity(&heir.Status, v.Status.ExpandTo, false)
			heir.Status.NodeExpandBytes = v.Status.NodeExpandBytes
		}))
	}
}

// shareProblem says which rule between the names of a share is broken, or returns "".
func (s *Snapshot) shareProblem(v *structs.Volume) string {
	switch first := s.firstName(v); {
	case v.Status.Unnamed && (s.usageOf(v) == structs.Usage{} || !s.hasSecondNames(v)):
		return "outlives its name and the claims of its other names"
	case v.Status.SameAs == nil:
	case first == nil || first.Status.SameAs != nil || !first.Status.Shared || !slices.Equal(diskKey(first), diskKey(v)):
		return "is a second name for what is no first name of its disk"
	case !maps.Equal(first.Status.Context, v.Status.Context):
		return "is a second name, with another context than the first"
	case s.usageOf(v) != structs.Usage{}:
		return "is a second name, and holds claims of its own"
	case !s.usageOf(first).Valid(&v.Spec):
		return "is a name for a share with more claims than it allows"
	}
	return ""
}
