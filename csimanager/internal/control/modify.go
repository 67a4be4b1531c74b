package control

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// OpModify is ControllerModifyVolume.
const OpModify Op = "modify"

func init() {
	registerKind(kind{
		op: OpModify, send: sendModify, secret: structs.SecretForModify,
		forVolume: func(v volumeRow) task { return when(v.updatable() && v.Status.Modification != nil, modifyVolume{v}) },
		features:  featureMap{csi.ControllerServiceCapability_RPC_MODIFY_VOLUME: structs.FeatureModify},
	})
}

// modifyVolume has the plugin change a volume's parameters. The volume may be in use.
type modifyVolume struct{ volumeRow }

func (modifyVolume) op() Op { return OpModify }

func (v modifyVolume) plan(c *Core, to route) (structs.Command, bool) {
	return c.requireFeatures(v, to, structs.FeatureModify, "modify the parameters of volumes")
}

func (v modifyVolume) call(*Core) *Call {
	return &Call{ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets, MutableParameters: v.Status.Modification.Parameters}
}

func sendModify(ctx context.Context, r Request) (Reply, error) {
	_, err := r.Service.ControllerModifyVolume(ctx, &csi.ControllerModifyVolumeRequest{
		VolumeId: string(r.ExternalID), Secrets: r.CSISecrets, MutableParameters: r.MutableParameters,
	})
	return Reply{}, err
}

func (v modifyVolume) result(c *Core, _ Reply, failure *structs.Failure) structs.Command {
	if failure != nil {
		return v.fail(c, *failure)
	}
	return &structs.FinishModify{Volume: v.Ref(), Parameters: v.Status.Modification.Parameters}
}
