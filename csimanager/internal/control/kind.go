package control

import (
	"cmp"
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// Op names a kind of call between a leader and a gate, which may run different
// releases. A name therefore never changes.
type Op string

// kind holds what the leader and the gate need to know about one [Op].
type kind struct {
	op Op
	// forVolume returns the task if the volume needs this call now, and otherwise nil. It
	// is unset for a call that a volume's own row doesn't ask for.
	forVolume func(volumeRow) task
	// features turns the capabilities by which a plugin advertises the call into features.
	features featureMap
	// secret selects the secret reference to resolve. The default is SecretForProvision.
	secret structs.SecretUse
	// readOnly marks a call that changes no storage, and so needs neither an intent nor a term.
	readOnly bool
	// undoes marks a call that removes what another call has made.
	undoes bool
	// capturesMoment marks a call that must not be tried again long after it has failed for
	// good, since it would then copy other data than was asked for.
	capturesMoment bool
	// timedAs is the op whose timeout the call shares, if it has none of its own.
	timedAs Op
	// send makes the gRPC call. The caller turns its error into the reply's outcome.
	send func(context.Context, Request) (Reply, error)
}

type featureMap map[csi.ControllerServiceCapability_RPC_Type]structs.Features

// kinds is filled while the package is initialised, and never changes afterwards. It is
// sorted by op, so that a volume which needs two calls always gets them in the same order.
var kinds []kind

func registerKind(k kind) {
	kinds = append(kinds, k)
	slices.SortFunc(kinds, func(a, b kind) int { return cmp.Compare(a.op, b.op) })
}

// kind returns the zero value for an op that this build doesn't know.
func (op Op) kind() kind {
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.op == op }); i >= 0 {
		return kinds[i]
	}
	return kind{}
}

// Known reports whether this build can make the call. A newer leader may ask for others.
func (op Op) Known() bool { return op.kind().op != "" }

// Changes reports whether the call can change the storage. An unknown one is assumed to.
func (op Op) Changes() bool { return !op.kind().readOnly }

// Undoes reports whether the call detaches or deletes. Such a call is made without any
// secret that can't be sent, or else a volume with such a secret could never be released.
// A plugin that needs the secret says so, and the task waits until it is corrected.
func (op Op) Undoes() bool { return op.kind().undoes }

// SecretUse says which of a volume's secret references the call needs.
func (op Op) SecretUse() structs.SecretUse {
	return cmp.Or(op.kind().secret, structs.SecretForProvision)
}

// FeaturesOf returns what a capability of a plugin's controller service stands for.
func FeaturesOf(capability csi.ControllerServiceCapability_RPC_Type) (features structs.Features) {
	for _, k := range kinds {
		features |= k.features[capability]
	}
	return features
}

// Request is a [Call] that has passed the gate, with all that is needed to send it.
type Request struct {
	*Call
	Service csi.ControllerClient
	Groups  csi.GroupControllerClient
	// CSISecrets and CSICapabilities are the call's, in the form that this plugin takes.
	CSISecrets      map[string]string
	CSICapabilities []*csi.VolumeCapability
	// TakesTopology is false for a plugin that must not be sent a topology.
	TakesTopology bool
}

// Send makes the call, whose op must be known and not [OpAnnounce].
func (r Request) Send(ctx context.Context) (Reply, error) { return r.Op.kind().send(ctx, r) }

// first returns nil for an empty list.
func first[T any](list []*T) *T { return cmp.Or(list...) }
