package scheduler

import (
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Signal says when a refused request is worth another try.
type Signal struct {
	// C is ready once a commit may have lifted an objection. After that, close the
	// signal and try again; if the request is refused again, get a new one.
	C <-chan struct{}

	watch *state.Watch
}

// Close releases the signal. It may be called more than once.
func (s *Signal) Close() { s.watch.Close() }

// Watch serves a host that keeps its own queue of blocked requests. It judges the
// request anew, so nothing is lost between a refusal and this call: if a try would
// get further by now, the signal is ready at once. Of the options, it reads Early,
// Nodes and Filter; it can't know when the filter changes its mind.
func Watch(store *state.Store, request structs.Request, options Options) (*Signal, error) {
	options = Options{Early: options.Early, Nodes: options.Nodes, Filter: options.Filter}
	var topics []state.Topic
	for {
		watch := store.Watch(topics...)
		plan := NewPlan(store.Snapshot(), PlanOptions{})
		outcomes, err := plan.Place([]structs.Request{request}, options)
		switch {
		case err != nil:
			watch.Close()
			return nil, err
		case len(plan.Commands()) > 0:
			ready := make(chan struct{})
			close(ready)
			return &Signal{C: ready, watch: watch}, nil
		}
		known := len(topics)
		if topics = addTopics(topics, plan, outcomes[0].Refusal); len(topics) == known {
			return &Signal{C: watch.C, watch: watch}, nil
		}
		watch.Close()
	}
}

// addSetTopics adds the commits that can give any request of a set another node. A refusal
// is that of one request, but the search may fit that one in by moving the others. A topic
// may come twice.
func addSetTopics(topics []state.Topic, plan *Plan, set *entry) []state.Topic {
	topics = append(topics, state.NodeOpenedTopic())
	for key := range set.volumes {
		topics = append(topics, state.VolumeOpenedTopic(key))
		if v := plan.snapshot.Volume(key); v != nil {
			topics = append(topics, state.PluginOpenedTopic(v.Spec.Plugin), state.AttachSlotTopic(v.Spec.Plugin))
			if v.Spec.Match != nil && v.Status.State == structs.VolumePending {
				topics = append(topics, plan.snapshot.Internal(private.Access{}).FreeDiskTopics(v.Spec.Class)...)
			}
		}
	}
	return topics
}

// addTopics adds the commits that can lift one of a refusal's reasons. No node
// fits until its first objection is gone, so its later ones need no watch yet.
func addTopics(topics []state.Topic, plan *Plan, refusal *structs.Refusal) []state.Topic {
	add := func(topic state.Topic) {
		if !slices.Contains(topics, topic) {
			topics = append(topics, topic)
		}
	}
	if owner := refusal.Owner.ID; plan.snapshot.Allocation(owner) != nil && plan.kept[owner] == nil || plan.snapshot.Hold(owner) != nil {
		add(state.OwnerTopic(owner))
	}
	for _, reason := range refusal.Reasons {
		if reason.Volume.ID == "" || reason.Nodes == 0 {
			add(state.NodeOpenedTopic())
		}
		if reason.Volume.ID == "" {
			continue
		}
		add(state.VolumeOpenedTopic(reason.Volume))
		if reason.Code == structs.CodeQuotaExceeded {
			add(state.QuotaTopic(reason.Volume.Namespace))
		}
		v := plan.snapshot.Volume(reason.Volume)
		if reason.Code == structs.CodeTopologyMismatch && (v == nil || v.Spec.Plugin != structs.HostPlugin) {
			// A host volume may be registered for a node that has yet to report.
			add(state.PluginOpenedTopic(structs.HostPlugin))
		}
		if v == nil {
			continue
		}
		if first := v.Status.SameAs; first != nil {
			add(state.VolumeOpenedTopic(*first))
		}
		if v.Spec.Match != nil && v.Spec.Binding == structs.BindOnFirstUse && v.Status.State == structs.VolumePending {
			for _, topic := range plan.snapshot.Internal(private.Access{}).FreeDiskTopics(v.Spec.Class) {
				add(topic)
			}
			// The disk is a share that others hold, under a name that the reason doesn't have.
			if len(reason.Holders) > 0 && reason.Code != structs.CodeAttachLimit {
				add(state.AnyTopic())
			}
		}
		switch plugin := v.Spec.Plugin; reason.Code {
		case structs.CodeVolumeNotReady:
			// The plugin may turn out to be node-local, and then the volume needs a node.
			if v.Status.State == structs.VolumePending && v.Status.Node == "" || plan.snapshot.Plugin(plugin).Awaited > 0 {
				add(state.PluginOpenedTopic(plugin))
			}
		case structs.CodeAttachLimit:
			add(state.AttachSlotTopic(plugin))
			fallthrough
		case structs.CodeAttachmentConflict, structs.CodePluginMissing, structs.CodePluginUnhealthy, structs.CodeTopologyMismatch:
			add(state.PluginOpenedTopic(plugin))
		}
	}
	return topics
}
