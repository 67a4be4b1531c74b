package spec

import (
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// maxGroupClaims is one more than a group may hold, which is enough to have it refused.
const maxGroupClaims = 101

// labelledClaims are the claims among which a VolumeGroupSnapshot selects. The state stores
// no labels of volumes, so they are those of one call's files.
type labelledClaims struct {
	*loader
	byNamespace map[structs.Namespace][]claimSet
	comparisons int
}

// claimSet is one claim, or the replicas of one template, which all have the same labels.
type claimSet struct {
	labels map[string]string
	count  int
	name   func(index int) structs.VolumeID
}

func (l *loader) labelClaims() *labelledClaims {
	c := &labelledClaims{loader: l, byNamespace: map[structs.Namespace][]claimSet{}}
	for _, key := range l.kube.claims.keys {
		set := claimSet{l.kube.claims.byKey[key].value.labels, 1, func(int) structs.VolumeID { return key.ID }}
		c.byNamespace[key.Namespace] = append(c.byNamespace[key.Namespace], set)
	}
	for _, key := range l.kube.workloads.keys {
		w := l.kube.workloads.byKey[key].value
		for _, v := range w.volumes {
			if v.template == nil || v.ephemeral {
				continue
			}
			// Kubernetes also gives a StatefulSet's claims the labels by which it selects its pods.
			labels := maps.Collect(maps.All(v.template.labels))
			maps.Copy(labels, w.podLabels)
			name := replicaName{prefix: v.name + "-" + key.name + "-", first: w.firstOrdinal}
			c.byNamespace[key.namespace] = append(c.byNamespace[key.namespace], claimSet{labels, w.count, name.of})
		}
	}
	return c
}

// selected returns the claims of a group, and warns if there are none.
func (c *labelledClaims) selected(at Position, group structs.SnapshotKey, rules []structs.LabelRule) (volumes []structs.VolumeID) {
	sets := c.byNamespace[group.Namespace]
	cost := 1
	for _, rule := range rules {
		cost += 1 + len(rule.Values)
	}
	if c.comparisons += len(sets) * cost; c.comparisons > maxComparisons {
		c.failf(at, "the selectors of the group snapshots take more than the limit of 50,000,000 comparisons")
		return nil
	}
	seen := map[structs.VolumeID]bool{}
	for _, set := range sets {
		if slices.ContainsFunc(rules, func(r structs.LabelRule) bool { return !r.Matches(set.labels) }) {
			continue
		}
		for i := 0; i < set.count && len(volumes) < maxGroupClaims; i++ {
			if id := set.name(i); !seen[id] {
				seen[id], volumes = true, append(volumes, id)
			}
		}
	}
	if len(volumes) == 0 {
		c.warnf(at, "group snapshot %s is skipped: its selector matches no claim among the files; give its claims in the same call", group)
	}
	return volumes
}
