package hostbench

import (
	"fmt"
	"hash/crc64"
	"math/rand/v2"

	"github.com/volclaim/volclaim/structs"
)

const (
	diskPlugin structs.PluginID  = "disk"
	claimName  structs.ClaimName = "data"
)

const disksPerNode = 10

var seriesTable = crc64.MakeTable(crc64.ISO)

// randomID returns the i-th ID of a series, in the form of a UUID and the same in every
// run. IDs such as node-1 and node-2 would flatter a tree: they share a prefix, and
// arrive in order.
func randomID[ID ~string](series string, i int) ID {
	source := rand.NewPCG(crc64.Checksum([]byte(series), seriesTable), uint64(i))
	digits := fmt.Sprintf("%016x%016x", source.Uint64(), source.Uint64())
	return ID(digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:])
}

func nodeAt(i int) structs.NodeID { return randomID[structs.NodeID]("node", i) }

// inZone puts the even nodes in zone a, and the odd ones in zone b.
func inZone(i int) structs.Topology { return structs.Topology{"zone": "ab"[i%2 : i%2+1]} }

// inZoneAndHost adds what real drivers report: a segment for each node that isn't its ID.
func inZoneAndHost(i int) structs.Topology {
	topology := inZone(i)
	topology["host"] = fmt.Sprint("host-", i)
	return topology
}

func reportNodes(count int, topologyOf func(i int) structs.Topology) *structs.ReportNodes {
	report := &structs.ReportNodes{}
	for i := range count {
		report.Nodes = append(report.Nodes, structs.NodeReport{ID: nodeAt(i), Plugins: []structs.PluginReport{{
			ID: diskPlugin, Healthy: true, MaxVolumes: 1000, Topology: topologyOf(i),
			Features: structs.FeatureController | structs.FeatureAttach | structs.FeatureStage,
		}}})
	}
	return report
}

// volumeSet is a series of volumes that differ only in their IDs.
type volumeSet struct {
	name       string
	mode       structs.AccessMode
	topologies []structs.Topology
}

var (
	ownDisks     = volumeSet{name: "own", mode: structs.SingleNodeWriter}
	spareDisks   = volumeSet{name: "spare", mode: structs.SingleNodeWriter}
	busyShares   = volumeSet{name: "busy", mode: structs.MultiNodeMultiWriter}
	unusedShares = volumeSet{name: "unused", mode: structs.MultiNodeMultiWriter}
	zoneAShares  = volumeSet{name: "zone-a", mode: structs.MultiNodeMultiWriter, topologies: []structs.Topology{{"zone": "a"}}}
)

func (s volumeSet) at(i int) structs.VolumeID { return randomID[structs.VolumeID]("volume/"+s.name, i) }

func (s volumeSet) register(count int) *structs.RegisterVolumes {
	register := &structs.RegisterVolumes{}
	for i := range count {
		register.Volumes = append(register.Volumes, structs.VolumeSpec{
			ID: s.at(i), Plugin: diskPlugin, ExternalID: randomID[structs.ExternalID]("external/"+s.name, i), Topologies: s.topologies,
			Capabilities: []structs.Capability{{AccessMode: s.mode, AttachmentMode: structs.FileSystem}},
		})
	}
	return register
}

// writer is a job's i-th replica, which writes to one volume. Without a node, it is yet to be placed.
func writer(job string, i int, volume structs.VolumeID, node structs.NodeID) structs.Request {
	return structs.Request{
		Owner:   structs.Owner{ID: randomID[structs.OwnerID]("owner/"+job, i), Job: job, Group: "app", Index: i},
		Node:    node,
		Volumes: []structs.VolumeRequest{{Name: claimName, Source: volume}},
	}
}

// diskWriters is a host's commonest work: jobs of one allocation, each with its own disk.
func diskWriters(nodes int) []structs.Request {
	requests := make([]structs.Request, nodes*disksPerNode)
	for i := range requests {
		requests[i] = writer(fmt.Sprint("job-", i), 0, ownDisks.at(i), nodeAt(i%nodes))
	}
	return requests
}

// shareWriters are replicas on the busy share, one for each node. They leave node 0 free,
// so that a claim there needs an attachment of its own.
func shareWriters(nodes int) []structs.Request {
	requests := make([]structs.Request, nodes)
	for i := range requests {
		requests[i] = writer("sharer", i, busyShares.at(0), nodeAt(max(i, 1)))
	}
	return requests
}
