//go:build linux

package csimanager_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/structs"
)

func wantFindings(t *testing.T, findings []csimanager.Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprintf("%s %s@%s", f.Kind, f.Volume.ID, f.Node))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %v, want %q", findings, want)
	}
}

func TestAuditFindsWhereTheStorageDiffersFromARestoredBackup(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{})
	r.addHost("b", localplugin.Config{})
	stop := r.lead(impatient())
	r.register(diskSpec("moved", structs.SingleNodeWriter), diskSpec("deleted", structs.SingleNodeWriter), diskSpec("same", structs.SingleNodeWriter))
	r.reserve("old", "moved", "a")
	r.reserve("steady", "same", "a")
	backup := r.settle()
	r.wantNoDrift()

	r.release("old")
	r.do(&structs.DeleteVolume{Volume: diskKey("deleted")})
	r.settle()
	r.reserve("new", "moved", "b")
	r.settle()
	stop()
	r.store.Restore(backup)
	wantFindings(t, r.audit(), "missing-attachment moved@a", "missing-volume deleted@", "stray-attachment moved@b")
}

func TestAuditComparesClaimsWithJournals(t *testing.T) {
	r := newControlRig(t)
	for _, node := range []structs.NodeID{"a", "forgetful", "silent"} {
		r.addHost(node, localplugin.Config{})
	}
	r.lead(impatient())
	r.register(diskSpec("data", structs.MultiNodeMultiWriter))
	r.reserve("web", "data", "a")
	r.reserve("lost", "data", "forgetful")
	r.reserve("ending", "data", "a")
	held, ending := r.publish("web").Ref(), r.publish("ending").Ref()
	r.publish("lost")
	on := func(id structs.VolumeID) structs.AttachmentRef {
		return structs.AttachmentRef{Key: structs.AttachmentKey{Volume: diskKey(id), Node: "a"}}
	}
	findings, err := csimanager.Audit(t.Context(), csimanager.AuditConfig{
		Store: r.store,
		Journal: func(ctx context.Context, node structs.NodeID) ([]csimanager.JournalEntry, error) {
			switch node {
			case "silent":
				return nil, errors.New("no answer")
			case "forgetful":
				return nil, nil
			}
			// A claim that ends while the node is asked is no finding.
			_, released := r.Propose(ctx, &structs.Release{Owners: []structs.OwnerID{"ending"}})
			_, unmounted := r.Propose(ctx, &structs.FinishUnpublish{Claim: ending})
			predecessor := structs.ClaimRef{Key: held.Key, Generation: held.Generation - 1}
			return []csimanager.JournalEntry{
				{Attachment: on("data"), Claims: []structs.ClaimRef{held, predecessor}}, {Attachment: on("staged")},
			}, errors.Join(released, unmounted)
		},
	})
	r.must(err)
	wantFindings(t, findings, "missing-mount data@forgetful", "stray-mount data@a", "stray-mount staged@a", "unchecked @silent")
}

func TestAuditReadsAllPagesAndStartsAgainAfterAborted(t *testing.T) {
	r := newControlRig(t)
	host := r.addHost("a", localplugin.Config{})
	var specs []structs.VolumeSpec
	for i := range 3 {
		specs = append(specs, diskSpec(structs.VolumeID(fmt.Sprint(i)), structs.SingleNodeWriter))
	}
	r.lead(impatient())
	r.register(specs...)
	r.settle()
	host.OnCall(func(c csifault.Call) csifault.Fault {
		if list, ok := c.Request.(*csi.ListVolumesRequest); ok {
			list.MaxEntries = 2 // A plugin may send less than it was asked for.
		}
		return nil
	})
	host.On("ListVolumes", 2, csifault.Fail(codes.Aborted))
	r.wantNoDrift()
	var firstPages []bool
	for _, c := range r.calls.Calls("ListVolumes") {
		firstPages = append(firstPages, c.Request.(*csi.ListVolumesRequest).GetStartingToken() == "")
	}
	if !slices.Equal(firstPages, []bool{true, false, true, false}) {
		t.Errorf("the calls asked for the first page: %v", firstPages)
	}
}

func TestAuditSaysWhenAPluginCannotBeChecked(t *testing.T) {
	r := newControlRig(t)
	r.addHost("a", localplugin.Config{Disable: localplugin.Listing})
	r.must(os.Mkdir(filepath.Join(r.dir, "root", "volumes", "data"), 0o700))
	data := diskSpec("data", structs.SingleNodeWriter)
	data.ExternalID = "data"
	r.register(data)
	wantFindings(t, r.audit(), "unchecked @")

	r.addHost("b", localplugin.Config{})
	endless := gatesFunc(func(context.Context, structs.NodeID, *csimanager.GateCall) (csimanager.GateReply, error) {
		return csimanager.GateReplyOf(control.Reply{Outcome: control.Done, PageToken: "again"}), nil
	})
	findings, err := csimanager.Audit(t.Context(), csimanager.AuditConfig{Store: r.store, Gates: endless})
	r.must(err)
	wantFindings(t, findings, "unchecked @")
}
