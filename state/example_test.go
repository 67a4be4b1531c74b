package state_test

import (
	"context"
	"fmt"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// A store admits each claim again as it commits, so two plans that were made from
// one snapshot can't both get the last slot.
func ExampleStore() {
	store, plugins := state.NewStore(), []structs.PluginReport{{ID: "disk", Healthy: true}}
	claim := func(owner structs.OwnerID, node structs.NodeID) structs.Command {
		return &structs.Reserve{Requests: []structs.Request{{
			Owner: structs.Owner{ID: owner}, Node: node, Volumes: []structs.VolumeRequest{{Source: "db-disk"}},
		}}}
	}
	for _, command := range []structs.Command{
		&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "node-1", Plugins: plugins}, {ID: "node-2", Plugins: plugins}}},
		&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
			ID: "db-disk", Plugin: "disk", ExternalID: "vol-1",
			Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
		}}},
		claim("primary", "node-1"),
		claim("standby", "node-2"),
		&structs.Release{Owners: []structs.OwnerID{"primary"}},
		claim("standby", "node-2"),
	} {
		if _, err := store.Propose(context.Background(), command); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println("standby runs on", store.Snapshot().Placement("standby").Node)
	// Output:
	// volume "db-disk" allows 1 writer, held by primary on node-1
	// standby runs on node-2
}
