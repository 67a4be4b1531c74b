package hostbench

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// claimView finds a request's rows in a state, as the controller or a node must before it reports.
type claimView struct {
	state   *state.Snapshot
	request structs.Request
}

func (v claimView) claim() structs.ClaimRef {
	return v.state.Claim(structs.ClaimKey{Owner: v.request.Owner.ID, Name: claimName}).Ref()
}

func (v claimView) attachment() *structs.Attachment {
	return v.state.Attachment(structs.AttachmentKey{Volume: v.request.Volumes[0].VolumeKey(v.request.Owner), Node: v.request.Node})
}

// claimStep makes one command in the life of a claim that has its own attachment.
type claimStep func(claimView) structs.Command

var (
	mountSteps = []claimStep{
		func(v claimView) structs.Command { return &structs.Reserve{Requests: []structs.Request{v.request}} },
		func(v claimView) structs.Command { return &structs.BeginAttach{Attachment: v.attachment().Ref()} },
		func(v claimView) structs.Command { return &structs.FinishAttach{Attachment: v.attachment().Ref()} },
		func(v claimView) structs.Command { return &structs.BeginPublish{Claim: v.claim()} },
		func(v claimView) structs.Command { return &structs.FinishPublish{Claim: v.claim()} },
	}
	unmountSteps = []claimStep{
		func(v claimView) structs.Command {
			return &structs.Release{Owners: []structs.OwnerID{v.request.Owner.ID}}
		},
		func(v claimView) structs.Command { return &structs.FinishUnpublish{Claim: v.claim()} },
		func(v claimView) structs.Command {
			attachment := v.attachment()
			return &structs.FinishUnstage{Attachment: attachment.Ref(), Staging: attachment.Staging}
		},
		func(v claimView) structs.Command { return &structs.FinishDetach{Attachment: v.attachment().Ref()} },
	}
	wholeLife      = slices.Concat(mountSteps, unmountSteps)
	takeAndRelease = []claimStep{mountSteps[0], unmountSteps[0]}
)

type proposeFunc func(context.Context, structs.Command) (structs.Index, error)

// commitSteps commits each step by itself. The last must leave nothing of the request.
func commitSteps(ctx context.Context, propose proposeFunc, store *state.Store, request structs.Request, steps []claimStep) error {
	for _, step := range steps {
		if _, err := propose(ctx, step(claimView{store.Snapshot(), request})); err != nil {
			return err
		}
	}
	if store.Snapshot().Allocation(request.Owner.ID) != nil {
		return fmt.Errorf("the allocation %s has outlived its last step", request.Owner.ID)
	}
	return nil
}

// BenchmarkClaim takes and ends one claim, on a volume that has some others.
func BenchmarkClaim(b *testing.B) {
	collectSeldom(b)
	b.Run("take-release", func(b *testing.B) { benchmarkSteps(b, takeAndRelease) })
	b.Run("whole-life", func(b *testing.B) { benchmarkSteps(b, wholeLife) })
}

func benchmarkSteps(b *testing.B, steps []claimStep) {
	for _, volume := range []struct {
		id     structs.VolumeID
		claims int
	}{{unusedShares.at(0), 0}, {busyShares.at(0), largeFleet}} {
		b.Run(fmt.Sprint("beside=", volume.claims), func(b *testing.B) {
			store, request := storeAt(fleetOf(b, largeFleet).withSharers), writer("new", 0, volume.id, nodeAt(0))
			if got := store.Snapshot().Usage(request.Volumes[0].VolumeKey(request.Owner)).Writers; got != volume.claims {
				b.Fatalf("the volume has %d claims", got)
			}
			timeWarm(b, func() { noError(b, commitSteps(b.Context(), store.Propose, store, request, steps)) })
		})
	}
}
