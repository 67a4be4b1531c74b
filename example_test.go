package volclaim_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/structs"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "volclaim")
	check(err)
	defer os.RemoveAll(dir)

	c, err := volclaim.Open(ctx, volclaim.Config{DataDir: dir})
	check(err)
	defer c.Close()

	check(c.ReportNode(ctx, structs.NodeReport{ID: "node-1", Plugins: []structs.PluginReport{{ID: "disk", Healthy: true}}}))
	check(c.RegisterVolume(ctx, structs.VolumeSpec{
		ID: "db-disk", Plugin: "disk", ExternalID: "vol-1",
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	}))

	place := func(owner structs.OwnerID) {
		placement, err := c.Place(ctx, structs.Request{
			Owner: structs.Owner{ID: owner}, Volumes: []structs.VolumeRequest{{Source: "db-disk"}},
		})
		if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
			fmt.Println(refusal)
			return
		}
		check(err)
		fmt.Println(owner, "runs on", placement.Node)
	}
	place("db-1")
	place("db-2")
	check(c.Release(ctx, "db-1"))
	place("db-2")

	// Output:
	// db-1 runs on node-1
	// volume "db-disk" allows 1 writer, held by db-1 on node-1
	// db-2 runs on node-1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
