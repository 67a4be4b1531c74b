package control

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// OpExpand is ControllerExpandVolume.
const OpExpand Op = "expand"

func init() {
	registerKind(kind{
		op: OpExpand, send: sendExpand, secret: structs.SecretForExpand,
		forVolume: func(v volumeRow) task {
			return when(v.updatable() && v.Status.ExpandTo != structs.CapacityRange{}, expandVolume{v})
		},
		features: featureMap{csi.ControllerServiceCapability_RPC_EXPAND_VOLUME: structs.FeatureExpand},
	})
}

// expandVolume has the plugin grow a volume. Its nodes may have to grow the file system afterwards.
type expandVolume struct{ volumeRow }

func (expandVolume) op() Op { return OpExpand }

func (v expandVolume) plan(c *Core, to route) (structs.Command, bool) {
	// Some plugins expand on the node alone.
	features := c.state.Plugin(v.Spec.Plugin).Features
	if to.wait == "" && !features.Has(structs.FeatureExpand) && features.Has(structs.FeatureNodeExpand) {
		return &structs.FinishExpand{Volume: v.Ref(), CapacityBytes: v.Status.ExpandTo.MinBytes, OnNodes: true}, false
	}
	if to.features.Has(structs.FeatureExpand | structs.FeatureExpandOffline) {
		c.dependsOn(change.OfUse(v.Status.ExternalID))
		for a := range c.state.AttachmentsOfVolume(v.Key()) {
			if a.State != structs.AttachmentWanted {
				return c.postpone(v, "the plugin expands only volumes that aren't in use; stop the workloads that hold it")
			}
		}
	}
	return c.requireFeatures(v, to, structs.FeatureExpand, "expand volumes")
}

func (v expandVolume) call(c *Core) *Call {
	call := &Call{
		ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets, Capacity: v.Status.ExpandTo,
		Capabilities: v.Spec.Capabilities[:1], Mount: v.Spec.Mount,
	}
	// The plugin goes by the way that the volume is used: a device has no file system to grow.
	for a := range c.state.AttachmentsOfVolume(v.Key()) {
		call.Capabilities, call.Mount = []structs.Capability{a.Capability}, a.Mount
		break
	}
	return call
}

func sendExpand(ctx context.Context, r Request) (Reply, error) {
	reply, err := r.Service.ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{
		VolumeId: string(r.ExternalID), CapacityRange: r.capacityRange(), Secrets: r.CSISecrets, VolumeCapability: first(r.CSICapabilities),
	})
	return Reply{Bytes: reply.GetCapacityBytes(), OnNodes: reply.GetNodeExpansionRequired()}, err
}

func (v expandVolume) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if failure != nil {
		return v.fail(c, *failure)
	}
	c.poller.stale = true
	if reply.Bytes != 0 && reply.Bytes < v.Status.ExpandTo.MinBytes {
		return v.fail(c, *c.failureOf(v, Reply{Outcome: Retry, Message: "the plugin reported success, but a size below the one asked for"}))
	}
	return &structs.FinishExpand{Volume: v.Ref(), CapacityBytes: cmp.Or(reply.Bytes, v.Status.ExpandTo.MinBytes), OnNodes: reply.OnNodes}
}
