package state

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// A quota is enforced where somebody asks for more: a registration or an expansion is refused,
// and a volume whose disk or source turns out too large waits. What a plugin has done, and what
// follows from a deletion, is only counted, so usage may come to lie above the quota.

// namespaceEntry exists for each namespace that has a volume, with or without a quota.
type namespaceEntry struct {
	namespace structs.Namespace
	volumes   int
	bytes     byteSum
}

func namespaceLess(a, b namespaceEntry) bool { return a.namespace < b.namespace }

// Quota returns a namespace's quota.
func (s *Snapshot) Quota(ns structs.Namespace) *structs.Quota {
	return quotas.get(s.tx, keyOf(string(ns.OrDefault())))
}

// Quotas yields all quotas, by namespace.
func (s *Snapshot) Quotas() iter.Seq[*structs.Quota] { return quotas.all(s.tx) }

// QuotaUsage sums up a namespace's volumes, whether or not it has a quota.
func (s *Snapshot) QuotaUsage(ns structs.Namespace) structs.QuotaUsage {
	entry, _ := readTree(s.namespaces).Get(namespaceEntry{namespace: ns.OrDefault()})
	return structs.QuotaUsage{Volumes: entry.volumes, Bytes: entry.bytes.value()}
}

func (t *txn) setQuotas(c *structs.SetQuotas) {
	for _, next := range c.Quotas {
		next.Namespace = next.Namespace.OrDefault()
		switch old, empty := t.Quota(next.Namespace), next == (structs.Quota{Namespace: next.Namespace}); {
		case old == nil && empty || old != nil && *old == next:
			continue
		case empty:
			quotas.drop(t.tx, old)
		default:
			quotas.put(t.tx, &next)
		}
		t.easedQuotas = append(t.easedQuotas, next.Namespace)
	}
}

// growth returns what a volume adds to its namespace's usage by a change. Either row may be nil.
func growth(old, next *structs.Volume) structs.QuotaUsage {
	was, is := old.QuotaUsage(), next.QuotaUsage()
	return structs.QuotaUsage{Volumes: is.Volumes - was.Volumes, Bytes: is.Bytes - was.Bytes}
}

func (t *txn) indexQuotaUsage(old, next *structs.Volume) {
	more, ns := growth(old, next), cmp.Or(next, old).Spec.Namespace
	if more == (structs.QuotaUsage{}) {
		return
	}
	entry, _ := readTree(t.namespaces).Get(namespaceEntry{namespace: ns})
	entry.namespace, entry.volumes = ns, entry.volumes+more.Volumes
	entry.bytes.add(more.Bytes)
	keepIf(entry != namespaceEntry{namespace: ns}, &t.namespaces, t.txnID, entry)
	if (more.Volumes < 0 || more.Bytes < 0) && t.Quota(ns) != nil {
		t.easedQuotas = append(t.easedQuotas, ns)
	}
}

// withinQuota makes a change to one volume, and fails if the quota doesn't allow what came of it.
func (t *txn) withinQuota(k structs.VolumeKey, change func() error) error {
	quota := t.Quota(k.Namespace)
	if quota == nil {
		return change()
	}
	old, used := t.Volume(k), t.QuotaUsage(k.Namespace)
	if err := change(); err != nil {
		return err
	}
	next := t.Volume(k)
	reason := structs.Internal(private.Access{}).CheckQuota(quota, k, used, growth(old, next))
	if reason == nil && quota.Bytes.Bounded && lacksSize(next) && !lacksSize(old) {
		reason = &structs.Reason{
			Code: structs.CodeQuotaExceeded, Volume: k, Fix: "give it a minimum capacity",
			Message: "volume " + k.String() + " names no size, and namespace " + quote(quota.Namespace) + " has a quota on bytes",
		}
	}
	if reason != nil {
		return &structs.Refusal{Reasons: []structs.Reason{*reason}}
	}
	return nil
}

// lacksSize reports whether a plugin would choose the volume's size, which no quota could then limit.
func lacksSize(v *structs.Volume) bool {
	return v != nil && v.Status.ExternalID == "" && v.Spec.Unavailable == "" && mayBeCreated(v) && !namesSource(&v.Spec) && v.QuotaUsage().Bytes == 0
}

// byteQuota returns the quota of a volume's namespace, if that limits bytes.
func (s *Snapshot) byteQuota(v *structs.Volume) *structs.Quota {
	if quota := s.Quota(v.Spec.Namespace); quota != nil && quota.Bytes.Bounded {
		return quota
	}
	return nil
}

// waitsForQuota says why a pending volume can't have the source or the disk that is there for it.
func (s *Snapshot) waitsForQuota(v *structs.Volume) *structs.Reason {
	quota := s.byteQuota(v)
	if quota == nil {
		return nil
	}
	next := changed(v, func(v *structs.Volume) { v.Status.SourceBytes = s.sourceOf(v).bytes })
	if s.mayBind(v) {
		if d := s.ownDisk(v); d != nil {
			next = s.boundTo(v, d)
		} else if (!v.Spec.Match.OrCreate || v.Spec.Plugin == "") && s.freeDisk(v) == nil {
			if d = s.freeDiskUpTo(math.MaxInt64, v, nil, nil); d != nil {
				next.Status.CapacityBytes = d.Spec.Volume.Capacity.MinBytes
			}
		}
	}
	return structs.Internal(private.Access{}).CheckQuota(quota, v.Key(), s.QuotaUsage(quota.Namespace), growth(v, next))
}

// largestDiskFor returns the size of the largest free disk that the quota lets a volume take, after
// others of its request have grown by some bytes. One that waits for its own disk takes none.
func (s *Snapshot) largestDiskFor(v *structs.Volume, grown int64) int64 {
	switch quota := s.byteQuota(v); {
	case quota == nil:
		return math.MaxInt64
	case s.ownDisk(v) != nil:
		return -1
	default:
		return v.QuotaUsage().Bytes + max(max(quota.Bytes.Max-s.QuotaUsage(quota.Namespace).Bytes, 0)-grown, 0)
	}
}

// followEasedQuotas tells the requests that a quota held up, and lets the volumes that it held
// up bind, oldest first.
func (t *txn) followEasedQuotas() {
	slices.Sort(t.easedQuotas)
	for _, ns := range slices.Compact(t.easedQuotas) {
		t.wake(QuotaTopic(ns))
		t.wakeWork(change.OfQuota(ns))
		var waiting []*structs.Volume
		for v := range t.volumesIn(awaitingDiskIn(ns)) {
			if t.mayBind(v) {
				waiting = append(waiting, v)
				t.wake(VolumeOpenedTopic(v.Key()))
			}
		}
		for _, v := range waiting {
			// A volume that can't have its own disk goes on waiting.
			_ = t.bindVolumes([]structs.VolumeKey{v.Key()})
		}
	}
}
