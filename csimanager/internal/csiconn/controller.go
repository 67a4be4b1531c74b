package csiconn

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Control makes a controller call to the plugin that info describes. The op must be known.
func (c *Conn) Control(ctx context.Context, info Info, call *control.Call, secrets map[string]string) control.Reply {
	r := control.Request{Call: call, Service: csi.NewControllerClient(c.grpc), CSISecrets: secrets, TakesTopology: info.takesTopology}
	r.Groups = csi.NewGroupControllerClient(c.grpc)
	// The mount group is left out, since only the node service advertises it.
	mount := structs.MountOptions{FSType: call.Mount.FSType, Flags: call.Mount.Flags}
	for _, wanted := range call.Capabilities {
		r.CSICapabilities = append(r.CSICapabilities, capability(wanted, mount, info.Report.Features.Has(structs.FeatureControllerMultiWriter)))
	}
	ctx = context.WithValue(ctx, nodeKey{}, call.Node)
	reply, err := r.Send(ctx)
	if isUnsendable(err) && call.Op.Undoes() {
		r.CSISecrets = sendableSecrets(secrets)
		reply, err = r.Send(ctx)
	}
	// A question about health carries no mount flags, and ControllerGetVolume no secrets either.
	// The answer may still quote those of an earlier call.
	safe := func(message string) string { return message }
	if call.Op == control.OpHealth || call.Op == control.OpGet {
		safe = func(message string) string {
			return Scrub(message, slices.Collect(maps.Values(secrets)), call.Mount.Flags)
		}
	}
	if err != nil {
		return control.Reply{Outcome: OutcomeOf(err), Message: safe(err.Error()), Refused: isRefusal(err)}
	}
	for i, s := range reply.Symptoms {
		reply.Symptoms[i] = structs.Internal(private.Access{}).PrintableSymptom(structs.Symptom{Kind: s.Kind, Message: safe(s.Message)})
	}
	reply.Outcome = cmp.Or(reply.Outcome, control.Done)
	return storable(reply)
}
