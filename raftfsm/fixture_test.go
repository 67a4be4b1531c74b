package raftfsm

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const testFeatures = structs.FeatureNeedsController | structs.FeatureController | structs.FeatureCreate | structs.FeatureAttach |
	structs.FeatureStage | structs.FeatureSnapshot | structs.FeatureExpand | structs.FeatureNodeExpand

func nodeID(i int) structs.NodeID { return structs.NodeID(fmt.Sprintf("node-%d", i)) }

func reportNodes(count int) *structs.ReportNodes {
	c := &structs.ReportNodes{}
	for i := range count {
		c.Nodes = append(c.Nodes, structs.NodeReport{ID: nodeID(i), Plugins: []structs.PluginReport{{
			ID: "disk", Healthy: true, Features: testFeatures, CSINode: structs.CSINodeID(fmt.Sprintf("i-%d", i)),
			Topology: structs.Topology{"zone": fmt.Sprint(i % 2), "region": "north"},
		}}})
	}
	return c
}

func volumeSpec(id structs.VolumeID, mode structs.AccessMode) structs.VolumeSpec {
	return structs.VolumeSpec{
		ID: id, Plugin: "disk", ExternalID: structs.ExternalID("ext-" + id),
		Capabilities: []structs.Capability{{AccessMode: mode, AttachmentMode: structs.FileSystem}},
	}
}

func register(specs ...structs.VolumeSpec) *structs.RegisterVolumes {
	return &structs.RegisterVolumes{Volumes: specs}
}

func request(owner string, node int, volume structs.VolumeID) structs.Request {
	return structs.Request{
		Owner: structs.Owner{ID: structs.OwnerID(owner)}, Node: nodeID(node),
		Volumes: []structs.VolumeRequest{{Name: "data", Source: volume}},
	}
}

func reserve(owner string, node int, volume structs.VolumeID) *structs.Reserve {
	return &structs.Reserve{Requests: []structs.Request{request(owner, node, volume)}}
}

// setUp gives three nodes, the volume "solo" for one writer and "shared" for many.
func setUp() []structs.Command {
	return []structs.Command{
		reportNodes(3),
		register(volumeSpec("solo", structs.SingleNodeWriter), volumeSpec("shared", structs.MultiNodeMultiWriter)),
	}
}

type proposer interface {
	Propose(context.Context, structs.Command) (structs.Index, error)
}

// bounded ends a wait that would otherwise hang the whole test binary.
func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func check(t interface {
	Helper()
	Fatal(...any)
}, err error,
) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for calls whose failure is no finding of the test at hand.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func propose(t testing.TB, p proposer, commands ...structs.Command) (last structs.Index) {
	t.Helper()
	for _, command := range commands {
		var err error
		if last, err = p.Propose(bounded(t), command); err != nil {
			t.Fatalf("%T: %v", command, err)
		}
	}
	return last
}

// claimShared reserves a claim on "shared" for each of the owners numbered from up to to.
func claimShared(t testing.TB, p proposer, from, to int) (last structs.Index) {
	t.Helper()
	for i := from; i < to; i++ {
		last = propose(t, p, reserve(fmt.Sprint("owner-", i), i%3, "shared"))
	}
	return last
}

func countClaims(s *state.Snapshot) (n int) {
	for range s.Claims() {
		n++
	}
	return n
}

func bytesOf(s *state.Snapshot) []byte {
	var section bytes.Buffer
	if err := WriteSnapshot(&section, s); err != nil {
		panic(err)
	}
	return section.Bytes()
}

func entriesOf(commands ...structs.Command) []Entry {
	entries := make([]Entry, len(commands))
	for i, command := range commands {
		proposal := structs.Proposal{ID: structs.RequestID(fmt.Sprint("request-", i)), Command: command}
		entries[i] = Entry{Index: structs.Index(i + 1), Term: 1, Data: must(Encode(proposal))}
	}
	return entries
}

func openServer(t testing.TB, config Config) *Server {
	t.Helper()
	s, err := Open(bounded(t), config)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}
