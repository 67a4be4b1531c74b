package scheduler

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// need is what a waiter can't do without: its request, or the part of it that asks for one
// volume. Two needs are the same if they ask alike for the same volumes, or for unused volumes
// that nodes judge alike. That holds until one of the unused volumes changes.
type need struct {
	request structs.Request
	early   bool
	key     needKey
	// asks are the request's volumes, less all that differs among replicas and doesn't matter.
	asks []structs.VolumeRequest
	// unused has the volumes that others may stand in for, as they were.
	unused []*structs.Volume
}

// needKey is equal for needs that are the same, and differs for most others.
type needKey string

// needsOf returns the needs to try for a refused request. One volume in use that refuses it
// comes first, since those who wait for that may differ in all else.
func needsOf(snapshot *state.Snapshot, request structs.Request, early bool, refusal *structs.Refusal) (needs []*need) {
	if slices.ContainsFunc(request.Volumes, func(v structs.VolumeRequest) bool {
		return v.Host || v.Sticky || v.Template != nil && v.Template.Inline
	}) {
		return nil
	}
	if key := refusal.Reasons[0].Volume; len(request.Volumes) > 1 && snapshot.Usage(key).Nodes > 0 {
		part := request
		part.Volumes = slices.DeleteFunc(slices.Clone(request.Volumes), func(v structs.VolumeRequest) bool { return v.VolumeKey(request.Owner) != key })
		needs = append(needs, newNeed(snapshot, part, early))
	}
	return append(needs, newNeed(snapshot, request, early))
}

func newNeed(snapshot *state.Snapshot, request structs.Request, early bool) *need {
	n := &need{request: request, early: early}
	key := fmt.Appendf(nil, "%t %d %q", early, request.NodeLevel, request.Node)
	for _, ask := range request.Volumes {
		name := ask.VolumeKey(request.Owner)
		// Of these options, admission reads only whether they ask for anything.
		key = fmt.Appendf(key, "; %t ", ask.Publish == nil || ask.Publish.Equal(&structs.PublishOptions{Pod: ask.Publish.Pod}))
		if v := snapshot.Volume(name); isUnusedAndPlain(snapshot, v) {
			n.unused, key = append(n.unused, v), appendOutline(key, v)
		} else {
			key = fmt.Appendf(key, "%q %q", name.Namespace, name.ID)
		}
		n.asks = append(n.asks, structs.VolumeRequest{Capability: ask.Capability, Widest: ask.Widest, Intent: ask.Intent, Mount: ask.Mount})
	}
	n.key = needKey(key)
	return n
}

// isUnusedAndPlain reports whether admission judges a volume by its own row and its plugin
// alone, and not by its claims, other names, a free disk or a source.
func isUnusedAndPlain(snapshot *state.Snapshot, v *structs.Volume) bool {
	return v != nil && snapshot.Usage(v.Key()) == structs.Usage{} && !v.Status.Shared && v.Status.SameAs == nil &&
		(v.Status.State == structs.VolumeReady || v.Spec.Match == nil && v.Spec.Source == structs.ContentSource{})
}

// appendOutline adds what most often tells unused volumes apart, and all that could make two
// that are alike today differ after a change to their plugin.
func appendOutline(key []byte, v *structs.Volume) []byte {
	spec, status := &v.Spec, &v.Status
	created := status.CreateName != "" && spec.ExternalID == ""
	key = fmt.Appendf(key, "%t %q %s %t", created, spec.Plugin, status.State, status.NodeLocal)
	if status.State != structs.VolumeReady {
		key = fmt.Appendf(key, " %q %q %v", spec.Class, spec.Binding, spec.Capacity)
	}
	if status.NodeLocal || status.State != structs.VolumeReady {
		key = fmt.Appendf(key, " %q", status.Node)
	}
	if len(status.Topologies) > 0 {
		key = fmt.Appendf(key, " %d %s", len(status.Topologies), status.Topologies[0])
	}
	return key
}

// topics lists the commits after which the need may no longer be the same as others.
func (n *need) topics() []state.Topic {
	topics := []state.Topic{state.OwnerTopic(n.request.Owner.ID)}
	for _, v := range n.unused {
		topics = append(topics, state.VolumeTopic(v.Key()), state.VolumeOpenedTopic(v.Key()))
	}
	return topics
}

// admit returns nil if the need is no longer what it was, or if it is up to the node which
// disks it gets.
func (n *need) admit(snapshot *state.Snapshot) *Prepared {
	for _, v := range n.unused {
		if snapshot.Volume(v.Key()) != v || !isUnusedAndPlain(snapshot, v) {
			return nil
		}
	}
	p, err := prepare(snapshot, n.request, n.early)
	if err != nil || len(p.templates) > 0 || p.held || structs.Internal(private.Access{}).ChoosesDisks(p.admission) || snapshot.Allocation(n.request.Owner.ID) != nil {
		return nil
	}
	// An unused volume that no node can have is like no other, and neither is one that has a hold.
	if len(n.unused) > 0 && (p.admission.Hopeless() || !p.admission.Alike(p.admission)) {
		return nil
	}
	return p
}

// sameAs takes a need with the same key.
func (n *need) sameAs(other *need, snapshot *state.Snapshot) bool {
	if !reflect.DeepEqual(n.asks, other.asks) {
		return false
	}
	if len(n.unused) == 0 {
		return true
	}
	a, b := n.admit(snapshot), other.admit(snapshot)
	return a != nil && b != nil && a.admission.Alike(b.admission)
}

// refusal returns why no node fits this need or any that is the same, or nil if one may.
func (n *need) refusal(snapshot *state.Snapshot) *structs.Refusal {
	if p := n.admit(snapshot); p != nil && p.best(policy{}) == nil {
		if refusal := p.explain(policy{}); isImpersonal(refusal) {
			return refusal
		}
	}
	return nil
}

// isImpersonal reports whether a refusal is for slots and nodes, and so would be the same for
// another owner. A volume that isn't ready may be so for some owners only.
func isImpersonal(refusal *structs.Refusal) bool {
	return !slices.ContainsFunc(refusal.Reasons, func(reason structs.Reason) bool {
		return reason.Code.Compare(structs.CodeWritersExhausted) < 0 || reason.Code == structs.CodePluginError
	})
}
