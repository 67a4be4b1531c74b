package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// source is what has become of a volume's content source.
type source struct {
	missing, busy bool
	external      structs.ContentSource
	node          structs.NodeID
	bytes         int64
	// places are those that reach the source. None means all.
	places []structs.Topology
}

func namesSource(spec *structs.VolumeSpec) bool {
	return spec.Source.Snapshot != "" || spec.Source.Volume != ""
}

// sourceOf resolves the snapshot or volume that v is to be copied from. A source of
// another plugin counts as missing, since its ID would mean nothing to v's.
func (s *Snapshot) sourceOf(v *structs.Volume) source {
	switch from := v.Spec.Source; {
	case from.Snapshot != "":
		snap := s.VolumeSnapshot(structs.SnapshotKey{Namespace: v.Spec.Namespace, ID: from.Snapshot})
		if snap == nil || snap.State == structs.SnapshotDeleting || snap.Plugin != v.Spec.Plugin || len(snap.Members) > 0 {
			return source{missing: true}
		}
		return source{
			busy: snap.State != structs.SnapshotReady, node: snap.Node, places: s.stillPlaces(snap.Plugin, snap.Topologies),
			external: structs.ContentSource{ExternalSnapshot: snap.ExternalID}, bytes: snap.SizeBytes,
		}
	case from.Volume != "":
		original := s.Volume(structs.VolumeKey{Namespace: v.Spec.Namespace, ID: from.Volume})
		if original == nil || original.Spec.Inline || original.Status.State == structs.VolumeDeleting || original.Spec.Plugin != v.Spec.Plugin {
			return source{missing: true}
		}
		return source{
			busy: original.Status.State != structs.VolumeReady, node: localNodeOf(original),
			places:   s.stillPlaces(v.Spec.Plugin, original.Status.Topologies),
			external: structs.ContentSource{ExternalVolume: original.Status.ExternalID},
			bytes:    max(original.Status.CapacityBytes, original.Spec.Capacity.MinBytes),
		}
	default:
		return source{external: from}
	}
}

// beingCreatedFrom returns a volume whose create call may be reading the source now.
// Pending volumes don't count: they just go on waiting if the source is deleted.
func (t *txn) beingCreatedFrom(ns structs.Namespace, from structs.ContentSource) *structs.Volume {
	for v := range volumes.scan(t.tx, bySource, sourceKey(ns, from)) {
		if v.Status.State != structs.VolumePending {
			return v
		}
	}
	return nil
}

func (t *txn) wakeCopiesOf(ns structs.Namespace, from structs.ContentSource) {
	for v := range volumes.scan(t.tx, bySource, sourceKey(ns, from)) {
		t.wake(VolumeOpenedTopic(v.Key()))
	}
}

// Creatable reports whether [structs.BeginCreate] would accept a pending volume:
// its class, plugin, node and content source are all there.
func (s *Snapshot) Creatable(v *structs.Volume) bool {
	if v.Status.State != structs.VolumePending || v.Spec.Unavailable != "" || !mayBeCreated(v) {
		return false
	}
	// Until a node has reported the plugin, nobody knows whether it is node-local.
	plugin, from := s.Plugin(v.Spec.Plugin), s.sourceOf(v)
	return plugin.Instances > 0 && !v.AwaitsNode(plugin) && !from.missing && !from.busy && s.waitsForQuota(v) == nil
}

func mayBeCreated(v *structs.Volume) bool { return v.Spec.Match == nil || v.Spec.Match.OrCreate }

// selectNode passes over volumes that have a node already, so the first of two plans
// wins and the second adapts.
func (t *txn) selectNode(c *structs.SelectNode) error {
	node := t.node(c.Node)
	if node != nil {
		if err := t.bindFor(c.Volumes, node); err != nil {
			return err
		}
	}
	for _, k := range c.Volumes {
		v := t.Volume(k)
		switch {
		case v != nil && !v.AwaitsNode(t.Plugin(v.Spec.Plugin)):
		case v == nil || node == nil || !t.canBeMadeFor(v, node):
			return structs.Errorf(structs.ErrStale, "volume %s can't be made for node %q now", k, c.Node)
		default:
			t.bindToNode(v, node)
		}
	}
	return nil
}

func (t *txn) canBeMadeFor(v *structs.Volume, node *structs.Node) bool {
	report, localNode := node.Plugin(v.Spec.Plugin), t.sourceOf(v).node
	places, _ := t.reachOf(v)
	return mayBeCreated(v) && report != nil && reaches(report, places) && (localNode == "" || localNode == node.ID) &&
		t.waitsForQuota(v) == nil && (!t.reservesRoom() || structs.Internal(private.Access{}).HasRoomFor(t.factsOf(node), t.factsOfVolume(v)))
}

// bindToNode has a pending volume made where the node can reach it.
func (t *txn) bindToNode(v *structs.Volume, node *structs.Node) *structs.Volume {
	next := t.volumeInState(v, structs.VolumePending)
	next.Status.Node, next.Status.NodeLocal = node.ID, t.Plugin(v.Spec.Plugin).Features.Has(structs.FeatureNodeLocal)
	if report := node.Plugin(v.Spec.Plugin); len(report.Topology) > 0 {
		next.Status.Topologies = []structs.Topology{report.Topology}
	}
	t.noteRoomIn(next)
	t.putVolumeQuietly(next)
	return next
}

// beginCreate is committed before the plugin is called. From then on a disk may exist,
// so the volume can only be deleted through the plugin, and never just dropped.
func (t *txn) beginCreate(c *structs.BeginCreate) error {
	v := t.volumeByRef(c.Volume)
	switch {
	case v != nil && (c.NewCall || allRefused(v.Status.Calls)) && v.Status.State != structs.VolumePending && v.Status.ExternalID == "":
		t.beginCreateAgain(v)
		return nil
	case v != nil && v.Status.State == structs.VolumeCreating:
		return nil
	case v == nil || !t.Creatable(v):
		return structs.Errorf(structs.ErrStale, "volume %s is not to be created now", c.Volume.Key)
	}
	next := t.volumeInState(v, structs.VolumeCreating)
	t.setSource(next, t.sourceOf(v))
	if t.fixCreation(next); t.completesCreations() {
		next.Status.Calls = structs.CreateCalls{Begun: 1}
	}
	t.putVolumeQuietly(next)
	return nil
}

// setSource fixes what a volume is made from. A node-local source may have come to
// live on another node than the one chosen for its copy, which can only follow it.
func (t *txn) setSource(v *structs.Volume, from source) {
	status := &v.Status
	if status.Source = from.external; t.notesSourceSizes() {
		status.SourceBytes = from.bytes
	}
	if from.node != "" && from.node != status.Node && v.Spec.Node == "" && t.usageOf(v) == (structs.Usage{}) {
		status.Node, status.NodeLocal, status.Topologies = from.node, true, v.Spec.Topologies
	}
}

// finishCreate records the new disk. That is so even if the volume was deleted
// meanwhile, because the delete needs the disk's ID.
func (t *txn) finishCreate(c *structs.FinishCreate) {
	v := t.volumeByRef(c.Volume)
	if v == nil || v.Status.State == structs.VolumePending || v.Status.ExternalID != "" || v.Status.Node != c.Node ||
		v.Status.State == structs.VolumeCreating && structs.Internal(private.Access{}).LacksContent(v) {
		return
	}
	v = changed(v, func(v *structs.Volume) { t.endCreation(v, c.Unsure) })
	if v.Status.State == structs.VolumeDeleting {
		next := t.volumeInState(v, structs.VolumeDeleting)
		next.Status.ExternalID = c.ExternalID
		t.putVolumeQuietly(next)
		// The disk may turn out to be another volume's, and then it must stay.
		t.endVolume(next, true)
		return
	}

	next := t.volumeInState(v, structs.VolumeReady)
	status := &next.Status
	status.ExternalID, status.NoRoom, status.Topologies = c.ExternalID, nil, nil
	status.CapacityBytes = max(c.CapacityBytes, v.Spec.Capacity.MinBytes)
	if t.awaitRoomReport(next); c.CapacityBytes > 0 {
		status.SourceBytes = 0
	}
	for _, topology := range c.Topologies {
		status.Topologies = append(status.Topologies, maps.Clone(topology))
	}
	status.Context = make(map[string]string, len(v.Spec.Context)+len(c.Context))
	maps.Copy(status.Context, v.Spec.Context)
	maps.Copy(status.Context, c.Context)
	t.emit(structs.Event{Kind: structs.EventCreated, Volume: v.Key(), Node: status.Node})
	if err := cmp.Or(t.checkOneDisk(next), t.checkNotRegistered(next)); err != nil {
		t.reject(next, structs.Failure{Code: structs.CodePluginError, Message: err.Error()})
	}
	t.putVolume(next)
	t.refreshAttachments(next)
}

func (t *txn) failVolume(c *structs.FailVolume) {
	v := t.volumeByRef(c.Volume)
	if v == nil || t.endRefusedCreation(v, c.Answer) || v.Status.State != c.State || v.Settled() {
		return
	}
	failure := t.failed(v.Status.Failure, c.Failure, structs.Event{Volume: v.Key(), Node: v.Status.Node})
	next := changed(v, func(v *structs.Volume) { v.Status.Failure = failure })
	countAnswer(&next.Status.Calls, c.Answer)
	switch {
	case c.NoRoomOn != "" && c.NoRoomOn == v.Status.Node && v.Spec.Node == "" &&
		c.State == structs.VolumeCreating && t.usageOf(v) == structs.Usage{}:
		t.unbindFromNode(next)
		t.putVolume(next)
	case failure.Final:
		t.putVolume(next)
	default:
		t.putVolumeQuietly(next)
	}
}

// unbindFromNode has another node chosen for a volume. Where nodes share their storage,
// the whole topology is full, not just the node.
func (t *txn) unbindFromNode(v *structs.Volume) {
	status := &v.Status
	place := structs.Site{Node: status.Node}
	if node := t.node(status.Node); node != nil && !status.NodeLocal {
		if report := node.Plugin(v.Spec.Plugin); report != nil && len(report.Topology) > 0 {
			place = structs.Site{Topology: report.Topology}
		}
	}
	status.NoRoom, status.Calls = append(slices.Clip(status.NoRoom), place), structs.CreateCalls{}
	status.State, status.Since, status.Topologies = structs.VolumePending, t.entry.Time, v.Spec.Topologies
	status.Node, status.NodeLocal, status.RoomIn, status.Creation, status.Failure.Final = "", false, nil, nil, false
}

// retrySites forgets where a volume found no room, since room may have been freed since.
func (t *txn) retrySites(c *structs.RetrySites) {
	if v := t.volumeByRef(c.Volume); v != nil && v.Status.State == structs.VolumePending && len(v.Status.NoRoom) > 0 {
		t.putVolume(changed(v, func(v *structs.Volume) { v.Status.NoRoom = nil }))
	}
}
