package state

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestCheckInvariantsCatchesEachCountThatDrifts(t *testing.T) {
	store, owner := NewStore(), structs.Owner{ID: "a", Job: "web"}
	for _, command := range []structs.Command{
		&structs.ReportNodes{Nodes: []structs.NodeReport{{
			ID: "n1", Plugins: []structs.PluginReport{{ID: "disk", Healthy: true, Features: structs.FeatureAttach}},
		}}},
		&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
			ID: "data", Plugin: "disk", ExternalID: "vol-1",
			Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
		}}},
		&structs.Reserve{Requests: []structs.Request{{Owner: owner, Node: "n1", Volumes: []structs.VolumeRequest{{Source: "data"}}}}},
	} {
		if _, err := store.Propose(t.Context(), command); err != nil {
			t.Fatal(err)
		}
	}
	s := store.Snapshot()
	p := s.pairOf(structs.VolumeKey{ID: "data"}, "n1")
	for part, drift := range map[string]func(*txn){
		"usage of volumes":      func(t *txn) { t.changeUsage(p.volume, func(u *structs.Usage) { u.Writers-- }) },
		"counts on nodes":       func(t *txn) { t.replaceFacts(s.Node("n1"), s.Node("n1").WithAllocations(1)) },
		"counts of plugins":     func(t *txn) { t.countPlugins(p.node, 1) },
		"claims by node":        func(t *txn) { t.editContents(p.node.Generation).claims = sorted[claimEntry]{} },
		"allocations by node":   func(t *txn) { t.editContents(p.node.Generation).allocations = sorted[*structs.Allocation]{} },
		"nodes of volumes":      func(t *txn) { t.uses.edit(t.txnID, hashOf(p.volume.Status.Generation), nil).only++ },
		"unsettled attachments": func(t *txn) { editTree(&t.unsettledAttachments, t.txnID).PopMin() },
		"ranking of nodes":      func(t *txn) { t.ranking = newRanking(t.seed) },
	} {
		tx := s.begin()
		drift(tx)
		if err := tx.commit().CheckInvariants(); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("a drift in the %s gave %v", part, err)
		}
	}
	if err := s.CheckInvariants(); err != nil {
		t.Error(err)
	}
}
