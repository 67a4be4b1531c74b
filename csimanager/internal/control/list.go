package control

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/structs"
)

// OpList is ListVolumes. Only an audit asks for it, so it has no task.
const OpList Op = "list"

func init() {
	registerKind(kind{
		op: OpList, send: sendList, readOnly: true,
		features: featureMap{csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES: structs.FeatureListPublished},
	})
}

// pageSize keeps a page of a list well within a transport's limit on messages.
const pageSize = 500

func sendList(ctx context.Context, r Request) (Reply, error) {
	page, err := r.Service.ListVolumes(ctx, &csi.ListVolumesRequest{MaxEntries: pageSize, StartingToken: r.PageToken})
	reply := Reply{PageToken: page.GetNextToken()}
	for _, entry := range page.GetEntries() {
		volume := Published{ExternalID: structs.ExternalID(entry.GetVolume().GetVolumeId())}
		for _, node := range entry.GetStatus().GetPublishedNodeIds() {
			volume.Nodes = append(volume.Nodes, structs.CSINodeID(node))
		}
		reply.Volumes = append(reply.Volumes, volume)
	}
	return reply, err
}
