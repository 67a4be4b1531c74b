package query

import (
	"slices"

	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// This file turns stored rows into those of a result. It copies field by field, so that a field
// which is added to a stored row, and may hold a secret, never shows by itself.

// firstName returns the volume that has the claims and attachments of v's share.
func (q *question) firstName(v *structs.Volume) *structs.Volume {
	if v.Status.SameAs != nil {
		return q.state.Volume(*v.Status.SameAs)
	}
	return v
}

func (q *question) volumeOf(v *structs.Volume) Volume {
	first := q.firstName(v)
	usage := q.state.Usage(first.Key())
	row := Volume{
		Namespace: v.Spec.Namespace, ID: v.Spec.ID, Plugin: v.Spec.Plugin, ExternalID: v.Status.ExternalID,
		Modes: modesOf(&v.Spec), CapacityMinBytes: v.Spec.Capacity.MinBytes, Writers: usage.Writers, Readers: usage.Readers,
		FreeWriters: lowest(usage.FreeWriters(&first.Spec)), FreeReaders: lowest(usage.FreeReaders(&first.Spec)),
		State: v.Status.State, Paused: v.Status.Paused, CapacityBytes: v.Status.CapacityBytes, Topologies: v.Status.Topologies,
		Class: v.Spec.Class, Disk: v.Status.Disk, Denial: v.Status.Denial, AttributesClass: v.Spec.AttributesClass,
		Modifying: v.Status.Modification != nil, Version: v.Status.Version, Failure: v.Status.Failure,
	}
	if later, held := q.usageAfterHolds(first.Key()); held {
		row.FreeWriters = lowest(usage.FreeWriters(&first.Spec), later.FreeWriters(&first.Spec))
		row.FreeReaders = lowest(usage.FreeReaders(&first.Spec), later.FreeReaders(&first.Spec))
	}
	return row
}

// usageAfterHolds returns what a volume's usage comes to once its releases have ended and its holds are used.
func (q *question) usageAfterHolds(volume structs.VolumeKey) (usage structs.Usage, held bool) {
	for h := range q.state.HoldsOfVolume(volume) {
		for i := range h.Claims {
			if h.Claims[i].Volume == volume {
				usage.CountClaim(&h.Claims[i], 1)
			}
		}
		held = true
	}
	if !held {
		return usage, false
	}
	for c := range q.state.ClaimsOfVolume(volume) {
		if c.State != structs.ClaimReleasing {
			usage.CountClaim(c, 1)
		}
	}
	return usage, true
}

// lowest returns nil if there is no limit.
func lowest(limits ...structs.Limit) (least *int) {
	for _, limit := range limits {
		if limit.Bounded && (least == nil || limit.Max < *least) {
			least = &limit.Max
		}
	}
	return least
}

func modesOf(spec *structs.VolumeSpec) []structs.AccessMode {
	return slices.DeleteFunc(structs.AccessModes(), func(mode structs.AccessMode) bool {
		return !slices.ContainsFunc(spec.Capabilities, func(c structs.Capability) bool { return c.AccessMode == mode })
	})
}

func snapshotOf(s *structs.VolumeSnapshot) Snapshot {
	return Snapshot{
		Namespace: s.Key.Namespace, ID: s.Key.ID, Volume: s.Volume, State: s.State, ExternalID: s.ExternalID,
		SizeBytes: s.SizeBytes, Members: s.Members, Group: s.Group, Failure: s.Failure,
	}
}

func diskOf(d *structs.Disk) Disk {
	spec, volume := &d.Spec.Volume, d.Volume
	if d.State == structs.DiskAvailable {
		volume = d.Spec.ReservedFor
	}
	return Disk{
		ID: d.Spec.ID, Plugin: spec.Plugin, ExternalID: spec.ExternalID, Class: spec.Class, Modes: modesOf(spec),
		CapacityBytes: spec.Capacity.MinBytes, State: d.State, Namespace: volume.Namespace, Volume: volume.ID,
		Labels: d.Spec.Labels, Topologies: spec.Topologies, Version: d.Version,
	}
}

func classOf(c *structs.Class) Class {
	return Class{ID: c.ID, Kind: c.Kind, Plugin: c.Plugin, Default: c.Default, Version: c.Version}
}

func (q *question) quotaOf(quota *structs.Quota) Quota {
	used := q.state.QuotaUsage(quota.Namespace)
	row := Quota{Namespace: quota.Namespace, Volumes: used.Volumes, MaxVolumes: lowest(quota.Volumes), Bytes: used.Bytes}
	if quota.Bytes.Bounded {
		row.MaxBytes = new(quota.Bytes.Max)
	}
	return row
}

func (q *question) node(id structs.NodeID) *structs.Node {
	if facts := q.state.Node(id); facts != nil {
		return facts.Node()
	}
	return nil
}

func (q *question) stateOf(n *structs.Node) NodeState {
	switch {
	// A restore awaits a fenced node too, since it may have rejoined after the backup.
	case n.Awaited:
		return NodeAwaited
	case n.Fence != "":
		return NodeFenced
	case q.silentSince(n.ID) != 0:
		return NodeSilent
	case n.Draining:
		return NodeDraining
	}
	return NodeReady
}

func (q *question) nodeOf(n *structs.Node) Node {
	row := Node{ID: n.ID, State: q.stateOf(n), SilentSince: q.silentSince(n.ID), Level: max(n.Level, 1), Allocations: q.state.Node(n.ID).Allocations()}
	for i := range n.Plugins {
		row.Plugins = append(row.Plugins, q.instanceOf(n, n.Plugins[i].ID))
	}
	return row
}

func (q *question) instanceOf(n *structs.Node, plugin structs.PluginID) Instance {
	report := n.Plugin(plugin)
	return Instance{
		Plugin: plugin, Node: n.ID, Healthy: report.Healthy, Message: report.Message, Controller: report.Features.Has(structs.FeatureController),
		CSINode: report.CSINode, Attached: q.state.Node(n.ID).Attached(plugin), MaxVolumes: report.MaxVolumes, Topology: report.Topology,
	}
}

// featureNames has those features that an operator chooses a plugin by.
var featureNames = []struct {
	feature structs.Features
	name    string
}{
	{structs.FeatureNodeLocal, "node-local"}, {structs.FeatureCreate, "create"}, {structs.FeatureAttach, "attach"},
	{structs.FeatureStage, "stage"}, {structs.FeatureClone, "clone"}, {structs.FeatureSnapshot, "snapshot"},
	{structs.FeatureGroupSnapshot, "group-snapshot"}, {structs.FeatureExpand, "expand"}, {structs.FeatureModify, "modify"},
	{structs.FeatureCapacity, "capacity"}, {structs.FeatureListPublished, "audit"}, {structs.FeatureStats, "usage"},
	{structs.FeatureHealth, "health"},
}

func (q *question) pluginOf(id structs.PluginID) Plugin {
	p := q.state.Plugin(id)
	row := Plugin{ID: id, Instances: p.Instances, HealthyInstances: p.Instances, Controllers: p.Controllers, HealthyControllers: p.HealthyControllers}
	for range q.state.Internal(private.Access{}).UnhealthyNodes(id) {
		row.HealthyInstances--
	}
	for _, f := range featureNames {
		if p.Features.Has(f.feature) {
			row.Features = append(row.Features, f.name)
		}
	}
	return row
}

func (q *question) allocationOf(a *structs.Allocation) Allocation {
	return Allocation{
		Owner: a.Owner, Node: a.Node, Releasing: a.Releasing, Version: a.Version,
		Claims: mapped(q.state.Placement(a.Owner.ID).Claims, func(c *structs.Claim) Claim { return q.claimOf(a.Owner, c) }),
	}
}

func (q *question) claimOf(owner structs.Owner, c *structs.Claim) Claim {
	row := Claim{
		Owner: owner, Name: c.Name, Volume: c.Source(), Node: c.Node, Mode: c.Capability.AccessMode, ReadOnly: c.ReadOnly,
		Foreign: c.Foreign, State: c.State, Since: c.Since, Failure: c.Failure,
	}
	if v := q.state.Volume(c.Volume); v != nil && v.Spec.Inline {
		row.InlinePlugin = v.Spec.Plugin
	}
	return row
}

func attachmentOf(a *structs.Attachment) Attachment {
	return Attachment{Volume: a.Volume, Node: a.Node, ReadOnly: a.ReadOnly, State: a.State, Since: a.Since, Failure: a.Failure}
}

func (q *question) holdOf(h *structs.Hold) Hold {
	return Hold{Owner: h.Owner, Node: h.Node, Until: h.Until, Claims: mapped(h.Claims, func(c structs.Claim) Claim { return q.claimOf(h.Owner, &c) })}
}

func waiterOf(u placed.Unplaced) Waiter {
	r, reason := u.Request, mainReason(u.Refusal)
	return Waiter{
		Owner: r.Owner, Since: structs.TimestampOf(u.Since), Priority: u.Priority, Code: reason.Code, Message: reason.Message,
		Volumes: mapped(r.Volumes, func(v structs.VolumeRequest) structs.VolumeKey { return v.VolumeKey(r.Owner) }),
	}
}
