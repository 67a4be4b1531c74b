package query

import (
	"context"
	"slices"
	"time"

	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func isUnsettledClaim(c *structs.Claim) bool {
	return c.Failure != nil || c.State != structs.ClaimPublished && !c.Foreign
}

func isUnsettledAttachment(a *structs.Attachment) bool {
	return a.Failure != nil || a.State != structs.AttachmentAttached
}

func (q *question) volumeStatus(result *Result) error {
	v := q.state.Volume(q.Filter.volumeKey())
	if v == nil {
		return structs.Errorf(structs.ErrNotFound, "volume %s doesn't exist", q.Filter.volumeKey())
	}
	first := q.firstName(v).Key()
	claims := firstOf(q.state.ClaimsOfVolume(first), q.Limit, isUnsettledClaim)
	var waiters []placed.Unplaced
	waiterCount := 0
	for u := range q.waiting(0) {
		if q.Filter.allowsRequest(u.Request) {
			if waiterCount++; len(waiters) < q.Limit {
				waiters = append(waiters, u)
			}
		}
	}
	status := &VolumeStatus{
		Volume: q.volumeOf(v), Since: v.Status.Since, Plugin: q.pluginOf(v.Spec.Plugin),
		Conditions:      mapped(firstOf(q.state.Conditions(first), q.Limit, always), func(c *structs.Condition) structs.Condition { return *c }),
		Claims:          mapped(claims, func(c *structs.Claim) Claim { return q.claimOf(q.state.Allocation(c.Owner).Owner, c) }),
		Attachments:     mapped(firstOf(q.state.AttachmentsOfVolume(first), q.Limit, isUnsettledAttachment), attachmentOf),
		AttachmentCount: q.state.Usage(first).Nodes,
		Holds:           mapped(firstOf(q.state.HoldsOfVolume(first), q.Limit, always), q.holdOf),
		Waiters:         mapped(waiters, waiterOf),
		WaiterCount:     waiterCount,
		Events:          q.latestEvents(q.Filter, min(q.Limit, shownEvents)),
	}
	result.Volume = status

	var advice adviceList
	advice.add(q.explain(nil, func(e *explainer) Remedy { return e.volume(v) }))
	for _, c := range claims {
		if owner := q.state.Allocation(c.Owner).Owner; isUnsettledClaim(c) {
			advice.add(q.explain(&owner, func(e *explainer) Remedy { return e.ownClaim(owner, c) }))
		}
	}
	for _, a := range status.Attachments {
		if a.Failure != nil || a.State == structs.AttachmentAttached && q.silentSince(a.Node) != 0 {
			advice.add(q.explain(nil, func(e *explainer) Remedy {
				return e.attachment(q.state.Attachment(structs.AttachmentKey{Volume: a.Volume, Node: a.Node}))
			}))
		}
	}
	if len(waiters) > 0 {
		advice.add(q.explainUnplaced(waiters[0]))
	}
	status.Advice = advice
	return nil
}

// shownEvents is the most events in a status.
const shownEvents = 10

// usageTimeout keeps a node that hangs from holding a volume's status back.
const usageTimeout = 2 * time.Second

// addUsage asks one node that has the volume mounted. The status may be nil.
func (q *question) addUsage(ctx context.Context, status *VolumeStatus) {
	if status == nil || q.Usage == nil {
		return
	}
	volume := q.firstName(q.state.Volume(q.Filter.volumeKey())).Key()
	mounted := func(c *structs.Claim) bool { return c.State == structs.ClaimPublished && q.silentSince(c.Node) == 0 }
	if claims := firstOf(q.state.ClaimsOfVolume(volume), 1, mounted); len(claims) > 0 && mounted(claims[0]) {
		ctx, cancel := context.WithTimeout(ctx, usageTimeout)
		defer cancel()
		if usage, err := q.Usage(ctx, structs.AttachmentKey{Volume: volume, Node: claims[0].Node}); err == nil {
			status.Usage = &usage
		}
	}
}

func (q *question) nodeStatus(result *Result) error {
	view := q.state.NodeView(q.Filter.Node)
	n := view.Node
	if n == nil {
		return structs.Errorf(structs.ErrNotFound, "node %q has never reported, or was removed", q.Filter.Node)
	}
	unsettled := make(map[structs.OwnerID]bool)
	for _, c := range view.Claims {
		unsettled[c.Owner] = unsettled[c.Owner] || isUnsettledClaim(c)
	}
	allocations := firstOf(slices.Values(view.Allocations), q.Limit, func(a *structs.Allocation) bool { return unsettled[a.Owner.ID] })
	known := append(q.state.Internal(private.Access{}).ProblemsOn(n), q.leaderProblems()...)
	known = slices.DeleteFunc(known, func(p structs.Problem) bool { return p.Node != n.ID })
	problems := append(q.problemsOfNode(n, known), known...)
	status := &NodeStatus{
		Node: q.nodeOf(n), Allocations: mapped(allocations, q.allocationOf),
		Attachments:     mapped(firstOf(slices.Values(view.Attachments), q.Limit, isUnsettledAttachment), attachmentOf),
		AttachmentCount: len(view.Attachments), Problems: problems[:min(len(problems), q.Limit)],
		Events: q.latestEvents(q.Filter, min(q.Limit, shownEvents)),
	}
	result.Node = status

	var advice adviceList
	advice.add(q.explain(nil, func(e *explainer) Remedy { return e.closedNode(n) }))
	for _, p := range n.Plugins {
		if !p.Healthy && len(advice) == 0 {
			advice.add(q.explain(nil, func(e *explainer) Remedy { return e.pluginOn(n, p.ID) }))
		}
	}
	for _, a := range allocations {
		if unsettled[a.Owner.ID] {
			advice.add(q.explainAllocation(a))
		}
	}
	status.Advice = advice
	return nil
}

func (q *question) pluginStatus(result *Result) error {
	id := q.Filter.Plugin
	status := &PluginStatus{Plugin: q.pluginOf(id)}
	var advice adviceList
	advice.add(q.explain(nil, func(e *explainer) Remedy { return e.controller(id, "") }))
	for n := range q.state.Internal(private.Access{}).UnhealthyNodes(id) {
		if len(status.Instances) == q.Limit {
			break
		}
		status.Instances = append(status.Instances, q.instanceOf(n, id))
		if n.Fence == "" {
			advice.add(q.explain(nil, func(e *explainer) Remedy { return e.pluginOn(n, id) }))
		}
	}
	if room := q.Limit - len(status.Instances); room > 0 {
		isController := func(n *structs.Node) bool { return n.Plugin(id).Features.Has(structs.FeatureController) }
		for _, n := range firstOf(q.healthyNodes(id), room, isController) {
			status.Instances = append(status.Instances, q.instanceOf(n, id))
		}
	}
	for row := range q.failing() {
		switch v, s, a := row.Volume, row.Snapshot, row.Attachment; {
		case v != nil && v.Spec.Plugin == id:
			advice.add(q.explain(nil, func(e *explainer) Remedy { return e.volume(v) }))
		case a != nil && a.Plugin == id:
			advice.add(q.explain(nil, func(e *explainer) Remedy { return e.attachment(a) }))
		case s == nil || s.Plugin != id:
			continue
		}
		if status.Problems = append(status.Problems, q.failureOf(row)...); len(status.Problems) == q.Limit {
			break
		}
	}
	if status.Plugin.Instances == 0 && len(status.Problems) == 0 && len(firstOf(q.state.VolumesOfPlugin(id), 1, always)) == 0 {
		return structs.Errorf(structs.ErrNotFound, "no node runs plugin %q, and it has no volume", id)
	}
	status.Advice, result.Plugin = advice, status
	return nil
}

// adviceList has the first explanation for each of a few remedies. Work that is merely under way needs none.
type adviceList []Explanation

const maxAdvice = 5

func (l *adviceList) add(e *Explanation) {
	if r := e.Remedy; r.Action != ActionNone && r.Action != ActionWait && len(*l) < maxAdvice &&
		!slices.ContainsFunc(*l, func(other Explanation) bool { return other.Remedy.Text == r.Text }) {
		*l = append(*l, *e)
	}
}
