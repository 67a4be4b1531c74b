package structs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/volclaim/volclaim/internal/wording"
)

// Quota limits the volumes of a namespace. A command that would take the namespace further
// above a limit fails with a [*Refusal] of code [CodeQuotaExceeded].
type Quota struct {
	Namespace Namespace `json:"namespace,omitempty" level:"2"`
	Volumes   Limit     `json:"volumes,omitempty" level:"2"`
	Bytes     ByteLimit `json:"bytes,omitempty" level:"2"`
}

// ByteLimit is a maximum size. The zero value is unlimited.
type ByteLimit struct {
	Bounded bool `json:"bounded,omitempty" level:"2"`
	// Max counts only if Bounded.
	Max int64 `json:"max,omitempty" level:"2"`
}

func (l ByteLimit) String() string {
	if !l.Bounded {
		return "unlimited"
	}
	return strconv.FormatInt(l.Max, 10)
}

// QuotaUsage is what counts against a [Quota].
type QuotaUsage struct {
	Volumes int   `json:"volumes"`
	Bytes   int64 `json:"bytes"`
}

// Validate returns an [ErrInvalid] if no state could accept the quota.
func (q *Quota) Validate() error {
	err := cmp.Or(checkText("the namespace", q.Namespace), require(q.Volumes.Max >= 0 && q.Bytes.Max >= 0, "a limit is negative"),
		require((q.Volumes.Bounded || q.Volumes.Max == 0) && (q.Bytes.Bounded || q.Bytes.Max == 0), "a limit has a maximum, and isn't bounded"))
	if err != nil {
		return Errorf(ErrInvalid, "the quota of namespace %q: %v", q.Namespace.OrDefault(), err)
	}
	return nil
}

// QuotaUsage returns what the volume counts for: the largest size that it has, has asked for
// or will copy. A share's bytes count under its first name alone. A nil or inline volume is free.
func (v *Volume) QuotaUsage() (usage QuotaUsage) {
	if v == nil || v.Spec.Inline {
		return usage
	}
	if !v.Status.Unnamed {
		usage.Volumes = 1
	}
	if v.Status.SameAs == nil {
		usage.Bytes = max(v.Spec.Capacity.MinBytes, v.Status.CapacityBytes, v.Status.ExpandTo.MinBytes, v.Status.SourceBytes)
	}
	return usage
}

// check says why a volume can't add more to what is used, or returns nil. A limit that is
// passed already objects only to more of what it limits. A nil quota allows everything.
func (q *Quota) check(volume VolumeKey, used, more QuotaUsage) *Reason {
	var asks string
	reason := Reason{Code: CodeQuotaExceeded, Volume: volume, Fix: "raise the quota, or delete a volume"}
	switch {
	case q == nil:
		return nil
	case more.Volumes > 0 && !q.Volumes.Allows(used.Volumes+more.Volumes):
		reason.Limit, reason.Used = q.Volumes, used.Volumes
		asks = fmt.Sprintf("is one too many for namespace %q, which has %d of its quota of %s", q.Namespace, used.Volumes, wording.Plural(q.Volumes.Max, "volume"))
	case more.Bytes > 0 && q.Bytes.Bounded && more.Bytes > q.Bytes.Max-used.Bytes:
		reason.Limit, reason.Used = AtMost(asInt(q.Bytes.Max)), asInt(used.Bytes)
		asks = fmt.Sprintf("needs %d more bytes, and namespace %q has %d of its quota of %d", more.Bytes, q.Namespace, used.Bytes, q.Bytes.Max)
	default:
		return nil
	}
	reason.Message = "volume " + volume.String() + " " + asks
	return new(reason)
}

// refusedByQuota returns the admission of a request whose template a quota has refused.
func (a *Admission) refusedByQuota(reason Reason) *Admission {
	at := slices.IndexFunc(a.volumes, func(d requestedVolume) bool { return d.key == reason.Volume })
	if at < 0 {
		return a
	}
	refused := *a
	refused.volumes, refused.choice, refused.onAllNodes = slices.Clone(a.volumes), nil, Verdict{cause: overQuota, volume: uint16(at)}
	refused.volumes[at].overQuota = &reason
	return &refused
}

func (e *explanation) overQuota() string {
	reason := e.requested.overQuota
	e.Limit, e.Used, e.Fix = reason.Limit, reason.Used, reason.Fix
	return reason.Message
}
