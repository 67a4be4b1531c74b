package control

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

// OpValidate is ValidateVolumeCapabilities.
const OpValidate Op = "validate"

func init() {
	registerKind(kind{
		op: OpValidate, send: sendValidate, readOnly: true,
		forVolume: func(v volumeRow) task {
			return when(v.created() && !v.deleting() && v.Status.Validation == structs.ValidationDue, validateVolume{v})
		},
	})
}

// validateVolume asks the plugin whether a registered volume has the capabilities that
// were declared for it.
type validateVolume struct{ volumeRow }

func (validateVolume) op() Op { return OpValidate }

// plan waits without a stored failure, since a volume may well be registered before its
// plugin starts. If the plugin has no controller, there is nobody to ask.
func (v validateVolume) plan(_ *Core, to route) (structs.Command, bool) {
	if to.wait == "" && to.node == "" {
		return &structs.FinishValidate{Volume: v.Ref(), Capabilities: v.Spec.Capabilities}, false
	}
	return nil, to.wait == ""
}

func (v validateVolume) call(*Core) *Call {
	call := &Call{
		ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets, Capabilities: v.Spec.Capabilities, Mount: v.Spec.Mount,
		Context: v.Status.Context,
	}
	// CSI lets a validation go without parameters, so those that can't be sent don't block it.
	if limits.CheckPart(v.Spec.Parameters) == nil {
		call.Parameters = v.Spec.Parameters
	}
	return call
}

// sendValidate succeeds if the plugin can't tell. Many plugins that don't check send an
// empty reply, so only a reply that gives a reason counts as a rejection.
func sendValidate(ctx context.Context, r Request) (Reply, error) {
	reply, err := r.Service.ValidateVolumeCapabilities(ctx, &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId: string(r.ExternalID), VolumeContext: r.Context, VolumeCapabilities: r.CSICapabilities,
		Parameters: r.Parameters, Secrets: r.CSISecrets,
	})
	if status.Code(err) == codes.Unimplemented {
		err = nil
	} else if reply.GetConfirmed() == nil && reply.GetMessage() != "" {
		err = structs.Errorf(structs.ErrInvalid, "the plugin rejects the volume's capabilities: %s", reply.GetMessage())
	}
	return Reply{}, err
}

func (v validateVolume) result(c *Core, _ Reply, failure *structs.Failure) structs.Command {
	if failure != nil && !failure.Final {
		return v.fail(c, *failure)
	}
	return &structs.FinishValidate{Volume: v.Ref(), Capabilities: v.Spec.Capabilities, Rejection: failure}
}
