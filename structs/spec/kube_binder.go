package spec

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// maxComparisons bounds the search for matches, which is quadratic when
// selectors or modes rule most volumes out.
const maxComparisons = 50_000_000

// binder gives PersistentVolumes to claims, as Kubernetes' volume controller does.
// It runs once all files are read. A volume that a claim or a claimRef names never
// enters free, so an earlier claim can't take it by merely matching.
type binder struct {
	*loader
	defaultClass structs.ClassID

	// free holds each class's volumes that any claim may take, smallest first.
	free map[structs.ClassID][]*persistentVolume
	// reserved holds the volumes that have a claimRef.
	reserved map[structs.VolumeKey][]*persistentVolume
	// boundTo names the claim that each volume is bound to.
	boundTo map[string]structs.VolumeKey
	// ordinals holds the numbers that end the names of claims and claimRefs,
	// under the rest of the name. It finds the replicas of a StatefulSet that have
	// a claim of their own, without a look at each of up to a million replicas.
	ordinals map[structs.VolumeKey][]int
	// templates holds one volume of each template that is in use.
	templates   []declaration[structs.VolumeSpec]
	comparisons int
}

func newBinder(l *loader) *binder {
	b := &binder{
		loader: l, defaultClass: l.addClasses(),
		free: map[structs.ClassID][]*persistentVolume{}, reserved: map[structs.VolumeKey][]*persistentVolume{},
		boundTo: map[string]structs.VolumeKey{}, ordinals: map[structs.VolumeKey][]int{},
	}
	named := map[string]bool{}
	for _, key := range l.kube.claims.keys {
		named[l.kube.claims.byKey[key].value.volumeName] = true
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
		} else if pv.skippedSource == "" && !named[pv.name] {
			b.free[pv.spec.Class] = append(b.free[pv.spec.Class], pv)
		}
	}
	return b
}

// bindClaims serves the claims in the order given.
func (b *binder) bindClaims() {
	for _, key := range b.kube.claims.keys {
		declared := b.kube.claims.byKey[key]
		if claim := &declared.value; !b.bind(declared.at, key, claim) {
			b.addVolume(declared.at, b.unbound(declared.at, key, claim))
		}
	}
}

func (b *binder) classOf(claim *volumeClaim) structs.ClassID {
	if claim.classGiven {
		return claim.spec.Class
	}
	return b.defaultClass
}

// bind adds the volume of a claim to the bundle, if a PersistentVolume is there for it.
func (b *binder) bind(at Position, key structs.VolumeKey, claim *volumeClaim) bool {
	pv := b.preBound(key, claim)
	if pv == nil && claim.volumeName == "" {
		pv = b.takeMatch(at, claim)
	}
	if pv == nil || b.whyUnavailable(key, pv) != "" {
		return false
	}
	if !claim.servedBy(pv) {
		b.warnf(at, "claim %s asks for a mode that PersistentVolume %s doesn't have", key, syntax.Quote(pv.name))
	}
	if size := pv.spec.Capacity.MinBytes; size < claim.spec.Capacity.MinBytes {
		b.warnf(at, "claim %s asks for more than the %d bytes of PersistentVolume %s", key, size, syntax.Quote(pv.name))
	}
	b.boundTo[pv.name] = key

	spec := pv.spec
	spec.Namespace, spec.ID, spec.ReadOnly = key.Namespace, key.ID, spec.ReadOnly || claim.onlyReads()
	spec.Secrets = structs.Secrets{}
	for use, ref := range pv.spec.Secrets.Refs {
		ref.Namespace = cmp.Or(ref.Namespace, key.Namespace)
		setSecretRef(&spec.Secrets, use, ref)
	}
	b.addVolume(b.kube.volumes.byKey[pv.name].at, spec)
	return !b.failed()
}

// preBound returns the volume that the claim names, or else one that names the claim.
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

// whyUnavailable says why the claim can't have the volume, or returns "".
func (b *binder) whyUnavailable(key structs.VolumeKey, pv *persistentVolume) string {
	if pv.skippedSource != "" {
		return pv.whySkipped()
	}
	if holder := cmp.Or(b.boundTo[pv.name], pv.reservedFor, key); holder != key {
		return fmt.Sprintf("PersistentVolume %s belongs to claim %s", syntax.Quote(pv.name), syntax.Clip(holder.String()))
	}
	return ""
}

// takeMatch removes and returns the smallest free volume that satisfies the claim, or nil.
func (b *binder) takeMatch(at Position, claim *volumeClaim) *persistentVolume {
	class, cost := b.classOf(claim), claim.selector.cost()
	free := b.free[class]
	first := sort.Search(len(free), func(i int) bool { return free[i].spec.Capacity.MinBytes >= claim.spec.Capacity.MinBytes })
	for i := first; i < len(free); i++ {
		if b.comparisons += cost; b.comparisons > maxComparisons {
			b.failf(at, "there are too many claims and volumes to match; bind them with volumeName")
			break
		}
		if pv := free[i]; claim.servedBy(pv) && claim.selector.matches(pv.labels) {
			b.free[class] = slices.Delete(free, i, i+1)
			return pv
		}
	}
	return nil
}

// unbound returns the volume of a claim that has no PersistentVolume: one to create
// from its class, or one that is marked Unavailable with the reason.
func (b *binder) unbound(at Position, key structs.VolumeKey, claim *volumeClaim) structs.VolumeSpec {
	spec := claim.spec
	spec.Namespace, spec.ID, spec.Class = key.Namespace, key.ID, b.classOf(claim)
	switch pv := b.preBound(key, claim); {
	case pv != nil:
		spec.Unavailable = cmp.Or(b.whyUnavailable(key, pv), "an ephemeral volume can't be bound to a PersistentVolume")
	case claim.volumeName != "":
		spec.Unavailable = fmt.Sprintf("PersistentVolume %s is not among the files", syntax.Quote(claim.volumeName))
	case claim.classGiven && spec.Class == "":
		spec.Unavailable = "no PersistentVolume matches the claim, and it has no class to create one from"
	case b.kube.classes.byKey[spec.Class].value.Plugin == noProvisioner:
		spec.Unavailable = fmt.Sprintf("no PersistentVolume matches the claim, and class %s creates none", syntax.Quote(spec.Class))
	case claim.unsupportedSource != "":
		b.addMissing(at, Missing{}, "volume %s can't be filled from its dataSource, %s", key, claim.unsupportedSource)
	}
	if spec.Unavailable != "" {
		spec.Unavailable = printable(spec.Unavailable)
		b.warnf(at, "claim %s stays pending: %s", key, spec.Unavailable)
	}
	return spec
}

func (b *binder) warnOfUnbound() {
	for _, name := range b.kube.volumes.keys {
		if declared := b.kube.volumes.byKey[name]; b.boundTo[name].ID == "" && declared.value.skippedSource == "" {
			b.warnf(declared.at, "PersistentVolume %s is left out: no claim among the files is bound to it", syntax.Quote(name))
		}
	}
}
