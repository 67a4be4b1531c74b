package raftfsm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// hostLog stands for the host's replicated log: etcd's raft, or a table.
type hostLog struct {
	mu       sync.Mutex
	last     structs.Index
	replicas []*raftfsm.FSM
}

func (l *hostLog) Append(_ context.Context, data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	// Once the entry is durable, each replica hands it to volclaim.
	for _, fsm := range l.replicas {
		if _, err := fsm.Apply(raftfsm.Entry{Index: l.last, Term: 1, Data: data}); err != nil {
			return err
		}
	}
	return nil
}

func reserve(owner structs.OwnerID) structs.Command {
	return &structs.Reserve{Requests: []structs.Request{{
		Owner: structs.Owner{ID: owner}, Node: "node-1", Volumes: []structs.VolumeRequest{{Source: "db-disk"}},
	}}}
}

// A host keeps volclaim's state in its own log and its own snapshots.
func Example_ownLog() {
	ctx := context.Background()
	fsm := raftfsm.New(state.NewStore())
	host := &hostLog{replicas: []*raftfsm.FSM{fsm}}
	proposer := fsm.Proposer(host.Append)

	for _, command := range []structs.Command{
		&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "node-1", Plugins: []structs.PluginReport{{ID: "disk", Healthy: true}}}}},
		&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{{
			ID: "db-disk", Plugin: "disk", ExternalID: "vol-1",
			Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
		}}},
		reserve("db-1"),
	} {
		if _, err := proposer.Propose(ctx, command); err != nil {
			log.Fatal(err)
		}
	}

	// Our section goes anywhere in the host's snapshot.
	var file bytes.Buffer
	snapshot, err := fsm.Snapshot()
	if err != nil {
		log.Fatal(err)
	}
	if err := raftfsm.WriteSnapshot(&file, snapshot); err != nil {
		log.Fatal(err)
	}
	file.WriteString("the host's own section")

	// A new replica starts from it, and follows the log from there.
	replica := raftfsm.New(state.NewStore())
	if err := replica.Restore(&file); err != nil {
		log.Fatal(err)
	}
	fmt.Println("left to read:", file.String())
	host.replicas = append(host.replicas, replica)

	_, err = replica.Proposer(host.Append).Propose(ctx, reserve("db-2"))
	if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
		fmt.Println(refusal.Reasons[0].Code, "by", refusal.Reasons[0].Holders[0].Owner.ID)
	}
	// Output:
	// left to read: the host's own section
	// writers-exhausted by db-1
}

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "volclaim")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for range 2 {
		server, err := raftfsm.Open(ctx, raftfsm.Config{Dir: dir})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("knows node-1:", server.Store().Snapshot().Node("node-1") != nil)
		_, err = server.Propose(ctx, &structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "node-1"}}})
		if err := errors.Join(err, server.Close()); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// knows node-1: false
	// knows node-1: true
}
