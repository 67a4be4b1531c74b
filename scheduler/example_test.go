package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// The rules alone: a store in memory is its own log, and no storage is touched.
func Example() {
	ctx := context.Background()
	store := state.NewStore()
	disk := []structs.PluginReport{{ID: "disk", Healthy: true}}
	for _, command := range []structs.Command{
		&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "node-1", Plugins: disk}, {ID: "node-2", Plugins: disk}}},
		&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
			ID: "db-disk", Plugin: "disk", ExternalID: "vol-1",
			Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
		}}},
	} {
		if _, err := store.Propose(ctx, command); err != nil {
			log.Fatal(err)
		}
	}

	placer := scheduler.NewPlacer(store, store)
	place := func(owner structs.OwnerID) {
		request := structs.Request{Owner: structs.Owner{ID: owner}, Volumes: []structs.VolumeRequest{{Source: "db-disk"}}}
		placement, err := placer.Place(ctx, request, scheduler.Options{})
		if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
			fmt.Println(owner, "is blocked:", refusal)
		} else if err != nil {
			log.Fatal(err)
		} else {
			fmt.Println(owner, "runs on", placement.Node)
		}
	}
	place("db-a")
	place("db-b")
	if _, err := store.Propose(ctx, &structs.Release{Owners: []structs.OwnerID{"db-a"}}); err != nil {
		log.Fatal(err)
	}
	place("db-b")
	// Output:
	// db-a runs on node-1
	// db-b is blocked: volume "db-disk" allows 1 writer, held by db-a on node-1
	// db-b runs on node-1
}
