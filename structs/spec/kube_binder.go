package spec

import (
	"cmp"
	"slices"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// bindingLevel brought stored disks, and volumes that ask for one.
const bindingLevel structs.Level = 2

// binder turns PersistentVolumes into disks, and claims into volumes that ask the state
// for a disk. It runs once all files are read. For a state that can't bind, it leaves the
// claims to a [matcher].
type binder struct {
	*loader
	defaultClass structs.ClassID
	// matcher is nil if the state binds.
	matcher *matcher

	// reserved holds the volumes that have a claimRef, smallest first.
	reserved map[structs.VolumeKey][]*persistentVolume
	// ordinals holds the numbers that end the names of claims and claimRefs,
	// under the rest of the name. It finds the replicas of a StatefulSet that have
	// a claim of their own, without a look at each of up to a million replicas.
	ordinals map[structs.VolumeKey][]int
	// templates holds one volume of each template that is in use.
	templates []declaration[structs.VolumeSpec]
}

func newBinder(l *loader) *binder {
	b := &binder{
		loader: l, defaultClass: l.addClasses(),
		reserved: map[structs.VolumeKey][]*persistentVolume{}, ordinals: map[structs.VolumeKey][]int{},
	}
	for _, key := range l.kube.claims.keys {
		b.indexOrdinal(key)
	}
	var volumes []*persistentVolume
	for _, declared := range l.kube.volumes.byKey {
		volumes = append(volumes, &declared.value)
	}
	slices.SortFunc(volumes, func(a, b *persistentVolume) int {
		return cmp.Or(cmp.Compare(a.spec.Capacity.MinBytes, b.spec.Capacity.MinBytes), cmp.Compare(a.name, b.name))
	})
	for _, pv := range volumes {
		if pv.reservedFor.ID != "" {
			b.reserved[pv.reservedFor] = append(b.reserved[pv.reservedFor], pv)
			b.indexOrdinal(pv.reservedFor)
		}
	}
	if l.hasLevel(bindingLevel) {
		b.addDisks()
	} else {
		b.matcher = newMatcher(b, volumes)
	}
	return b
}

func (b *binder) addDisks() {
	b.bundle.diskAt = map[structs.DiskID]Position{}
	for _, name := range b.kube.volumes.keys {
		declared := b.kube.volumes.byKey[name]
		pv := &declared.value
		disk := structs.DiskSpec{
			ID: structs.DiskID(name), Volume: pv.spec, Labels: pv.labels,
			ReservedFor: pv.reservedFor, ReservedUID: pv.reservedUID, Released: pv.released,
		}
		// Kubernetes never asks a driver to validate a volume, so many answer wrongly.
		disk.Volume.OverrideDenial = true
		if pv.skippedSource == "" && b.valid(declared.at, disk.Validate()) {
			b.bundle.Disks, b.bundle.diskAt[disk.ID] = append(b.bundle.Disks, disk), declared.at
		}
	}
}

// bindClaims adds the claims' volumes in the order given.
func (b *binder) bindClaims() {
	for _, key := range b.kube.claims.keys {
		declared := b.kube.claims.byKey[key]
		if claim := &declared.value; !b.bind(declared.at, key, claim) {
			spec := b.unbound(declared.at, key, claim)
			if b.matcher != nil {
				b.matcher.keepRetained(&spec)
			}
			b.addVolume(declared.at, spec)
		}
	}
}

// bind reports whether the matcher has added the claim's volume, with its disk, to the bundle.
func (b *binder) bind(at Position, key structs.VolumeKey, claim *volumeClaim) bool {
	return b.matcher != nil && b.matcher.bind(at, key, claim)
}

// unbound returns the volume of a claim that has no disk yet. If it can get none, it is
// marked Unavailable with the reason.
func (b *binder) unbound(at Position, key structs.VolumeKey, claim *volumeClaim) structs.VolumeSpec {
	spec, pv := claim.spec, b.preBound(key, claim)
	spec.Namespace, spec.ID = key.Namespace, key.ID
	switch {
	case b.matcher != nil:
		spec.Class, spec.Unavailable = b.classOf(claim), b.matcher.whyNotCreated(key, claim)
	case pv != nil && pv.skippedSource != "":
		spec.Unavailable = pv.whySkipped()
	default:
		spec.Match, spec.Annotations = claim.match(), b.annotationsFor(claim)
		if pv != nil {
			b.warnOfMismatch(at, key, claim, pv)
		}
		if pv != nil || claim.volumeName != "" {
			// The disk has its content. A claim from a cluster still says where that came from.
			spec.Source = structs.ContentSource{}
			return spec
		}
	}
	if spec.Unavailable != "" {
		spec.Unavailable = printable(spec.Unavailable)
		if b.matcher == nil || b.matcher.storedWithDisk(key) == nil {
			b.warnf(at, "claim %s stays pending: %s", key, spec.Unavailable)
		}
	} else if claim.unsupportedSource != "" {
		b.addMissing(at, Missing{}, "volume %s can't be filled from its dataSource, %s", key, claim.unsupportedSource)
	}
	return spec
}

func (b *binder) classOf(claim *volumeClaim) structs.ClassID {
	if claim.classGiven {
		return claim.spec.Class
	}
	return b.defaultClass
}

// preBound returns the volume among the files that the claim names, or else one that names the claim.
func (b *binder) preBound(key structs.VolumeKey, claim *volumeClaim) *persistentVolume {
	if claim.volumeName != "" {
		if declared, ok := b.kube.volumes.byKey[claim.volumeName]; ok {
			return &declared.value
		}
		return nil
	}
	for _, pv := range b.reserved[key] {
		// Another UID is that of a deleted claim, whose data the new one must not get.
		if pv.reservedUID == "" || claim.uid == "" || pv.reservedUID == claim.uid {
			return pv
		}
	}
	return nil
}

// warnOfMismatch is for a claim and a volume that bind because one names the other.
func (b *binder) warnOfMismatch(at Position, key structs.VolumeKey, claim *volumeClaim, pv *persistentVolume) {
	name := "PersistentVolume " + syntax.Quote(pv.name)
	if !claim.servedBy(pv) {
		b.warnf(at, "claim %s asks for a mode that %s doesn't have", key, name)
	}
	if size := pv.spec.Capacity.MinBytes; size < claim.spec.Capacity.MinBytes {
		b.warnf(at, "claim %s asks for more than the %d bytes of %s", key, size, name)
	}
}
