package control

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// OpDelete is DeleteVolume.
const OpDelete Op = "delete"

func init() {
	registerKind(kind{
		op: OpDelete, send: sendDelete, undoes: true,
		forVolume: func(v volumeRow) task { return when(v.created() && v.deleting(), deleteVolume{v}) },
	})
}

// deleteVolume has the plugin destroy a volume.
type deleteVolume struct{ volumeRow }

func (deleteVolume) op() Op { return OpDelete }

func (v deleteVolume) plan(c *Core, to route) (structs.Command, bool) {
	if !c.createSettled(v.Status.Generation, v.settleTime(c), v.Status.Unsure, v.Status.UnsureAt) {
		return c.postpone(v, waitForCreate)
	}
	return c.requireFeatures(v, to, structs.FeatureCreate, "delete volumes")
}

func (v deleteVolume) call(*Core) *Call {
	return &Call{ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets}
}

func sendDelete(ctx context.Context, r Request) (Reply, error) {
	_, err := r.Service.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: string(r.ExternalID), Secrets: r.CSISecrets})
	return Reply{}, err
}

func (v deleteVolume) result(c *Core, _ Reply, failure *structs.Failure) structs.Command {
	if failure != nil {
		return v.fail(c, *failure)
	}
	c.poller.stale = true
	return &structs.FinishDelete{Volume: v.Ref()}
}
