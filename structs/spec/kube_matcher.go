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

// matcher binds claims to the PersistentVolumes of one call, for a state at level 1 or
// a caller that gives none. A volume that a claim or a claimRef names never enters free,
// so an earlier claim can't take it by merely matching.
type matcher struct {
	*binder
	// free holds each class's volumes that any claim may take, smallest first.
	free map[structs.ClassID][]*persistentVolume
	// boundTo names the claim that each volume is bound to.
	boundTo     map[string]structs.VolumeKey
	comparisons int
}

func newMatcher(b *binder, smallestFirst []*persistentVolume) *matcher {
	m := &matcher{binder: b, free: map[structs.ClassID][]*persistentVolume{}, boundTo: map[string]structs.VolumeKey{}}
	named := map[string]bool{}
	for _, declared := range b.kube.claims.byKey {
		named[declared.value.volumeName] = true
	}
	for _, pv := range smallestFirst {
		if pv.reservedFor.ID == "" && pv.skippedSource == "" && !pv.released && !named[pv.name] {
			m.free[pv.spec.Class] = append(m.free[pv.spec.Class], pv)
		}
	}
	return m
}

// bind adds the volume of a claim to the bundle, if a PersistentVolume is there for it.
func (m *matcher) bind(at Position, key structs.VolumeKey, claim *volumeClaim) bool {
	pv := m.preBound(key, claim)
	if pv == nil && claim.volumeName == "" {
		pv = m.takeMatch(at, claim)
	}
	if pv == nil || m.whyUnavailable(key, pv) != "" {
		return false
	}
	// Such a state would take the new disk in silence, and a workload would lose its data.
	if v := m.storedWithDisk(key); v != nil && (v.Spec.Plugin != pv.spec.Plugin || v.Status.ExternalID != pv.spec.ExternalID) {
		m.failf(at, "claim %s has the disk %s, and would move to PersistentVolume %s; give the claim its own with volumeName, "+
			"or upgrade the cluster to level %d, which remembers bindings", key, syntax.Quote(v.Status.ExternalID), syntax.Quote(pv.name), bindingLevel)
	}
	m.warnOfMismatch(at, key, claim, pv)
	m.boundTo[pv.name] = key

	spec := pv.spec
	spec.Namespace, spec.ID, spec.ReadOnly = key.Namespace, key.ID, spec.ReadOnly || claim.onlyReads()
	spec.Secrets = structs.Secrets{}
	for use, ref := range pv.spec.Secrets.Refs {
		ref.Namespace = cmp.Or(ref.Namespace, key.Namespace)
		setSecretRef(&spec.Secrets, use, ref)
	}
	m.addVolume(m.kube.volumes.byKey[pv.name].at, spec)
	return !m.failed()
}

// storedWithDisk returns the claim's volume in the state, if that has a disk.
func (m *matcher) storedWithDisk(key structs.VolumeKey) *structs.Volume {
	if m.options.State != nil {
		if v := m.options.State.Volume(key); v != nil && v.Status.ExternalID != "" {
			return v
		}
	}
	return nil
}

// whyUnavailable says why the claim can't have the volume, or returns "".
func (m *matcher) whyUnavailable(key structs.VolumeKey, pv *persistentVolume) string {
	switch holder := cmp.Or(m.boundTo[pv.name], pv.reservedFor, key); {
	case pv.skippedSource != "":
		return pv.whySkipped()
	case pv.released:
		return fmt.Sprintf("PersistentVolume %s is released, and holds the data of a deleted claim", syntax.Quote(pv.name))
	case holder != key:
		return fmt.Sprintf("PersistentVolume %s belongs to claim %s", syntax.Quote(pv.name), syntax.Clip(holder.String()))
	}
	return ""
}

// takeMatch removes and returns the smallest free volume that satisfies the claim, or nil.
func (m *matcher) takeMatch(at Position, claim *volumeClaim) *persistentVolume {
	class, cost := m.classOf(claim), 1
	for _, rule := range claim.selector {
		cost += 1 + len(rule.Values)
	}
	free := m.free[class]
	first := sort.Search(len(free), func(i int) bool { return free[i].spec.Capacity.MinBytes >= claim.spec.Capacity.MinBytes })
	for i := first; i < len(free); i++ {
		if m.comparisons += cost; m.comparisons > maxComparisons {
			m.failf(at, "there are too many claims and volumes to match; bind them with volumeName")
			break
		}
		pv := free[i]
		if !claim.servedBy(pv) || slices.ContainsFunc(claim.selector, func(r structs.LabelRule) bool { return !r.Matches(pv.labels) }) {
			continue
		}
		if m.kube.classes.byKey[class].value.Binding == structs.BindOnFirstUse && len(pv.spec.Topologies) > 0 {
			m.warnf(at, "the claim is bound to PersistentVolume %s at once; to wait for its first pod needs level %d", syntax.Quote(pv.name), bindingLevel)
		}
		m.free[class] = slices.Delete(free, i, i+1)
		return pv
	}
	return nil
}

// whyNotCreated says why a claim that has no PersistentVolume gets no new disk either, or returns "".
func (m *matcher) whyNotCreated(key structs.VolumeKey, claim *volumeClaim) string {
	switch pv, class := m.preBound(key, claim), m.classOf(claim); {
	case pv != nil:
		return cmp.Or(m.whyUnavailable(key, pv), "an ephemeral volume can't be bound to a PersistentVolume")
	case claim.volumeName != "":
		return fmt.Sprintf("PersistentVolume %s is not among the files", syntax.Quote(claim.volumeName))
	case claim.classGiven && class == "":
		return "no PersistentVolume matches the claim, and it has no class to create one from"
	case m.kube.classes.byKey[class].value.Plugin == noProvisioner:
		return fmt.Sprintf("no PersistentVolume matches the claim, and class %s creates none", syntax.Quote(class))
	case len(claim.selector) > 0:
		return "no PersistentVolume matches the claim's selector"
	}
	return ""
}

// keepRetained repeats a stored Retain in the claim's spec. Such a state would otherwise
// fill the policy in from the class again.
func (m *matcher) keepRetained(spec *structs.VolumeSpec) {
	if v := m.storedWithDisk(spec.Key()); v != nil && v.Spec.Reclaim == structs.ReclaimRetain {
		spec.Reclaim = structs.ReclaimRetain
	}
}

func (m *matcher) warnOfUnbound() {
	for _, name := range m.kube.volumes.keys {
		if declared := m.kube.volumes.byKey[name]; m.boundTo[name].ID == "" && declared.value.skippedSource == "" {
			m.warnf(declared.at, "PersistentVolume %s is left out: no claim among the files is bound to it, and to store it for a later one needs level %d",
				syntax.Quote(name), bindingLevel)
		}
	}
}
