package control

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/structs"
)

// OpFindSnapshot is ListSnapshots for one ID.
const OpFindSnapshot Op = "find-snapshot"

func init() {
	registerKind(kind{
		op: OpFindSnapshot, send: sendFindSnapshot, secret: structs.SecretForSnapshot, readOnly: true, timedAs: OpSnapshot,
		features: featureMap{csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS: structs.FeatureListSnapshots},
	})
}

// findSnapshot asks the plugin about an imported volume snapshot until that is ready for use.
type findSnapshot struct{ snapshotRow }

func (findSnapshot) op() Op { return OpFindSnapshot }

// plan takes the user's word if the plugin can't list snapshots, as Kubernetes does.
func (s findSnapshot) plan(c *Core, to route) (structs.Command, bool) {
	if to.features.Has(structs.FeatureSnapshot) && !to.features.Has(structs.FeatureListSnapshots) {
		return &structs.FinishSnapshot{Snapshot: s.Ref(), ExternalID: s.ExternalID, Ready: true}, false
	}
	if to.nodeUnknown {
		return c.refuse(s, "the plugin is node-local, and the snapshot names no node; import it again with its node")
	}
	return c.requireFeatures(s, to, structs.FeatureListSnapshots, "use snapshots")
}

func (s findSnapshot) call(*Core) *Call { return &Call{ExternalID: s.ExternalID, Secrets: s.Secrets} }

// sendFindSnapshot takes a lone entry whatever its ID, since plugins may spell an ID in
// several ways, and doesn't count on the plugin to filter a longer list.
func sendFindSnapshot(ctx context.Context, r Request) (Reply, error) {
	page, err := r.Service.ListSnapshots(ctx, &csi.ListSnapshotsRequest{SnapshotId: string(r.ExternalID), Secrets: r.CSISecrets})
	if status.Code(err) == codes.Unimplemented {
		return Reply{ExternalID: r.ExternalID, Ready: true}, nil
	}
	for _, entry := range page.GetEntries() {
		if found := entry.GetSnapshot(); found.GetSnapshotId() == string(r.ExternalID) || len(page.GetEntries()) == 1 && found.GetSnapshotId() != "" {
			return Reply{ExternalID: r.ExternalID, Bytes: found.GetSizeBytes(), Ready: found.GetReadyToUse()}, nil
		}
	}
	return Reply{}, err
}

func (s findSnapshot) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if failure == nil && reply.ExternalID == "" {
		failure = c.failureOf(s, Reply{Outcome: Final, Message: "the plugin has no snapshot with this external ID"})
	}
	if failure != nil {
		return s.fail(c, *failure)
	}
	c.backOff(timerKey{OpFindSnapshot, s.Generation})
	return &structs.FinishSnapshot{Snapshot: s.Ref(), ExternalID: s.ExternalID, SizeBytes: reply.Bytes, Ready: reply.Ready}
}
