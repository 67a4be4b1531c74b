package control

import (
	"cmp"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

// volumeRow is a volume that is to be created, validated, expanded or deleted.
type volumeRow struct{ *structs.Volume }

// op has a volume that is deleted before its ID is known created once more, since
// nothing else tells the ID.
func (v volumeRow) op() Op {
	switch {
	case v.Status.ExternalID == "":
		return OpCreate
	case v.deleting():
		return OpDelete
	case v.Status.Validation == structs.ValidationDue:
		return OpValidate
	case v.Status.ExpandTo != structs.CapacityRange{}:
		return OpExpand
	}
	return ""
}

func (v volumeRow) deleting() bool                 { return v.Status.State == structs.VolumeDeleting }
func (v volumeRow) generation() structs.Generation { return v.Status.Generation }
func (v volumeRow) failure() *structs.Failure      { return v.Status.Failure }
func (volumeRow) held(*Core) bool                  { return false }

func (v volumeRow) lanes() lanes {
	l := lanes{volumeLane(v.Key())}
	if v.Status.ExternalID != "" {
		l[1] = diskLane(v.Spec.Plugin, v.Status.ExternalID, v.home(nil).node)
	} else if original := v.Spec.Source.Volume; original != "" {
		l[1] = volumeLane(structs.VolumeKey{Namespace: v.Spec.Namespace, ID: original})
	}
	return l
}

func (v volumeRow) home(*Core) instance {
	if v.Status.NodeLocal {
		return instance{v.Spec.Plugin, v.Status.Node}
	}
	return instance{plugin: v.Spec.Plugin}
}

func (v volumeRow) review(c *Core, to route) (structs.Command, bool) {
	switch op := v.op(); {
	case to.wait != "" && (op == OpValidate || v.Status.State == structs.VolumePending):
		return nil, false // A volume may well be registered before its plugin starts.
	case op == OpValidate && to.node == "":
		return &structs.FinishValidate{Volume: v.Ref(), Capabilities: v.Spec.Capabilities}, false
	case op == OpValidate:
		return nil, true
	case op == OpExpand:
		return v.reviewExpand(c, to)
	case op == OpDelete:
		if instead, call := reviewDoubt(c, v, v.Status.Unsure, v.Status.UnsureAt); !call {
			return instead, false
		}
		return reviewNeed(c, v, to, structs.FeatureCreate, cannot+"delete volumes")
	case v.deleting():
	case v.Spec.Source.Snapshot != "" || v.Spec.Source.ExternalSnapshot != "":
		return reviewNeed(c, v, to, structs.FeatureCreate|structs.FeatureSnapshot, cannot+"create volumes from snapshots")
	case v.Spec.Source != structs.ContentSource{}:
		return reviewNeed(c, v, to, structs.FeatureCreate|structs.FeatureClone, cannot+"clone volumes")
	}
	return reviewNeed(c, v, to, structs.FeatureCreate, cannot+"create volumes; register one that exists, with its external ID")
}

func (v volumeRow) reviewExpand(c *Core, to route) (structs.Command, bool) {
	features := c.state.Plugin(v.Spec.Plugin).Features
	if to.wait == "" && !features.Has(structs.FeatureExpand) && features.Has(structs.FeatureNodeExpand) {
		return &structs.FinishExpand{Volume: v.Ref(), CapacityBytes: v.Status.ExpandTo.MinBytes, OnNodes: true}, false
	}
	if to.features.Has(structs.FeatureExpand | structs.FeatureExpandOffline) {
		for a := range c.state.AttachmentsOfVolume(v.Key()) {
			if a.State != structs.AttachmentWanted {
				return explain(c, v, "the plugin expands only volumes that aren't in use; stop the workloads that hold it"), false
			}
		}
	}
	return reviewNeed(c, v, to, structs.FeatureExpand, cannot+"expand volumes")
}

func (v volumeRow) intent() structs.Command {
	if v.op() == OpCreate && !v.deleting() {
		return &structs.BeginCreate{Volume: v.Ref()}
	}
	return barrier()
}

func (v volumeRow) reread(c *Core) row {
	if current := c.state.Volume(v.Key()); current != nil && current.Status.Generation == v.Status.Generation {
		return volumeRow{current}
	}
	return nil
}

func (v volumeRow) call(c *Core) *Call {
	call := &Call{ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets}
	switch v.op() {
	case OpCreate:
		call.Capabilities, call.Mount, call.Parameters = v.Spec.Capabilities, v.Spec.Mount, v.Spec.Parameters
		call.Name, call.Capacity, call.Source = v.Status.CreateName, v.Spec.Capacity, v.Status.Source
		call.Topologies, call.Preferred = v.places(c)
	case OpValidate:
		call.Capabilities, call.Mount, call.Parameters = v.Spec.Capabilities, v.Spec.Mount, v.Spec.Parameters
		call.Context = v.Status.Context
		if limits.CheckPart(call.Parameters) != nil {
			call.Parameters = nil // CSI lets a validation go without them, and no other call needs them.
		}
	case OpExpand:
		call.Capabilities, call.Mount, call.Capacity = v.Spec.Capabilities[:1], v.Spec.Mount, v.Status.ExpandTo
		// The plugin goes by the way that the volume is used: a device has no file system to grow.
		for a := range c.state.AttachmentsOfVolume(v.Key()) {
			call.Capabilities, call.Mount = []structs.Capability{a.Capability}, a.Mount
			break
		}
	}
	return call
}

// places returns where the volume must and should be made. CSI wants each preferred
// place among the required ones.
func (v volumeRow) places(c *Core) (required, preferred []structs.Topology) {
	required = v.Status.Topologies
	if node := c.state.Node(v.Status.Node); node != nil && len(required) == 0 {
		if report := node.Node().Plugin(v.Spec.Plugin); report != nil && len(report.Topology) > 0 {
			required = []structs.Topology{report.Topology}
		}
	}
	if len(required) == 0 {
		return nil, v.Spec.PreferredTopologies
	}
	return required, firstMatches(v.Spec.PreferredTopologies, required)
}

func (v volumeRow) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	c.survey.stale = c.survey.stale || v.op().Changes() && failure == nil
	switch op := v.op(); {
	case op == OpCreate:
		return v.created(c, reply, failure)
	case op == OpValidate && (failure == nil || failure.Final):
		return &structs.FinishValidate{Volume: v.Ref(), Capabilities: v.Spec.Capabilities, Rejection: failure}
	case failure != nil:
		return v.fail(c, *failure)
	case op == OpDelete:
		return &structs.FinishDelete{Volume: v.Ref()}
	case reply.Bytes != 0 && reply.Bytes < v.Status.ExpandTo.MinBytes:
		return v.fail(c, *c.failureOf(v, Reply{Outcome: Retry, Message: "the plugin reported success, but a size below the one asked for"}))
	}
	return &structs.FinishExpand{Volume: v.Ref(), CapacityBytes: cmp.Or(reply.Bytes, v.Status.ExpandTo.MinBytes), OnNodes: reply.OnNodes}
}

// created takes a refusal as proof that there is no disk, unless an earlier call
// may still make one.
func (v volumeRow) created(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if reply.Outcome == Unknown {
		c.doubt(v.generation())
	}
	doubted := c.doubted(v.generation())
	switch {
	case v.deleting() && reply.ExternalID != "":
		// The ID is all that the delete needs, even if the rest of the answer can't be stored.
		return &structs.FinishCreate{Volume: v.Ref(), Node: v.Status.Node, ExternalID: reply.ExternalID, Unsure: doubted}
	case failure == nil:
		return &structs.FinishCreate{
			Volume: v.Ref(), Node: v.Status.Node, ExternalID: reply.ExternalID,
			Context: reply.Context, Topologies: reply.Topologies, CapacityBytes: reply.Bytes, Unsure: doubted,
		}
	case v.deleting() && reply.Outcome.madeNothing() && doubted:
		failure.Final, failure.RetryAt = false, structs.TimestampOf(c.retryAt(failure.Attempts))
	case v.deleting() && reply.Outcome.madeNothing():
		return &structs.FinishDelete{Volume: v.Ref()}
	case reply.Outcome == NoRoom && !doubted:
		return &structs.FailVolume{Volume: v.Ref(), State: v.Status.State, Failure: *failure, NoRoomOn: v.Status.Node}
	}
	return v.fail(c, *failure)
}

func (v volumeRow) fail(_ *Core, failure structs.Failure) structs.Command {
	return &structs.FailVolume{Volume: v.Ref(), State: v.Status.State, Failure: failure}
}

// retrySites opens the full places again for a volume that no scheduler has found
// another place for within the longest backoff.
func (c *Core) retrySites(v volumeRow) {
	key := holdKey{OpCapacity, v.generation()}
	if c.reached(c.holdFor(key, c.cfg.MaxBackoff).until) && c.free(v.lanes()) {
		delete(c.holds, key)
		c.record(c.start(v, instance{}), &structs.RetrySites{Volume: v.Ref()})
	}
}
