package csiconn

import (
	"context"
	"errors"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/structs"
)

// pageSize keeps a page of a list well within a transport's limit on messages.
const pageSize = 500

// request is a controller call on its way to one plugin.
type request struct {
	*control.Call
	info    Info
	secrets map[string]string
	service csi.ControllerClient
}

// Control makes a controller call to the plugin that info describes.
func (c *Conn) Control(ctx context.Context, info Info, call *control.Call, secrets map[string]string) control.Reply {
	ctx = ForNode(ctx, call.Node)
	r := request{call, info, secrets, csi.NewControllerClient(c.grpc)}
	reply, err := r.send(ctx)
	if isUnsendable(err) && Undoes(call.Op) {
		r.secrets = sendableSecrets(secrets)
		reply, err = r.send(ctx)
	}
	if err != nil {
		return control.Reply{Outcome: outcomeOf(err), Message: err.Error()}
	}
	reply.Outcome = control.Done
	return storable(reply)
}

func outcomeOf(err error) control.Outcome {
	switch code, class := status.Code(err), Classify(err); {
	case code == codes.NotFound:
		return control.NotFound
	case code == codes.ResourceExhausted:
		return control.NoRoom
	case code == codes.AlreadyExists:
		return control.Conflict
	case class == Final || errors.Is(err, structs.ErrInvalid):
		return control.Final
	case class == Unknown:
		return control.Unknown
	}
	return control.Retry
}

func (r request) send(ctx context.Context) (reply control.Reply, err error) {
	switch r.Op {
	case control.OpAttach:
		return r.attach(ctx)
	case control.OpDetach:
		err = r.detach(ctx)
	case control.OpCreate:
		return r.create(ctx)
	case control.OpDelete:
		_, err = r.service.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: string(r.ExternalID), Secrets: r.secrets})
	case control.OpValidate:
		err = r.validate(ctx)
	case control.OpExpand:
		return r.expand(ctx)
	case control.OpSnapshot:
		return r.snapshot(ctx)
	case control.OpDeleteSnapshot:
		_, err = r.service.DeleteSnapshot(ctx, &csi.DeleteSnapshotRequest{SnapshotId: string(r.ExternalID), Secrets: r.secrets})
	case control.OpCapacity:
		return r.capacity(ctx)
	case control.OpList:
		return r.list(ctx)
	default:
		err = structs.Errorf(structs.ErrNotFound, "this build doesn't know the call %q", r.Op)
	}
	return reply, err
}

func (r request) attach(ctx context.Context) (control.Reply, error) {
	reply, err := r.service.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: string(r.ExternalID), NodeId: string(r.CSINode), VolumeCapability: first(r.capabilities()),
		Readonly: r.ReadOnly, Secrets: r.secrets, VolumeContext: r.Context,
	})
	return control.Reply{Context: reply.GetPublishContext()}, err
}

func (r request) detach(ctx context.Context) error {
	if r.CSINode == "" {
		return structs.Errorf(structs.ErrInvalid, "the detach names no node, and would detach the volume from all")
	}
	reason := csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT
	switch r.Fence {
	case "":
		reason = csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED
	case structs.FenceOff:
		reason = csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE
	}
	_, err := r.service.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{
		VolumeId: string(r.ExternalID), NodeId: string(r.CSINode), Secrets: r.secrets, Reason: reason,
	})
	return err
}

func (r request) create(ctx context.Context) (control.Reply, error) {
	create := &csi.CreateVolumeRequest{
		Name: r.Name, CapacityRange: capacityRange(r.Capacity), VolumeCapabilities: r.capabilities(),
		Parameters: r.Parameters, Secrets: r.secrets, VolumeContentSource: contentSource(r.Source),
	}
	if required, preferred := r.topologies(r.Topologies), r.topologies(r.Preferred); len(required)+len(preferred) > 0 {
		create.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: required, Preferred: preferred}
	}
	response, err := r.service.CreateVolume(ctx, create)
	volume := response.GetVolume()
	reply := control.Reply{ExternalID: structs.ExternalID(volume.GetVolumeId()), Context: volume.GetVolumeContext(), Bytes: volume.GetCapacityBytes()}
	for _, topology := range volume.GetAccessibleTopology() {
		reply.Topologies = append(reply.Topologies, topology.GetSegments())
	}
	return reply, err
}

// validate succeeds if the plugin can't tell. Many that don't check send an empty
// reply, so only one that gives a reason rejects.
func (r request) validate(ctx context.Context) error {
	validate := &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId: string(r.ExternalID), VolumeContext: r.Context, VolumeCapabilities: r.capabilities(),
		Parameters: r.Parameters, Secrets: r.secrets,
	}
	reply, err := r.service.ValidateVolumeCapabilities(ctx, validate)
	if err == nil && reply.GetConfirmed() == nil && reply.GetMessage() != "" {
		return structs.Errorf(structs.ErrInvalid, "the plugin rejects the volume's capabilities: %s",
			structs.Failure{Message: scrub(reply.GetMessage(), validate)}.Printable().Message)
	}
	return unlessUnimplemented(err)
}

func (r request) expand(ctx context.Context) (control.Reply, error) {
	reply, err := r.service.ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{
		VolumeId: string(r.ExternalID), CapacityRange: capacityRange(r.Capacity), Secrets: r.secrets, VolumeCapability: first(r.capabilities()),
	})
	return control.Reply{Bytes: reply.GetCapacityBytes(), OnNodes: reply.GetNodeExpansionRequired()}, err
}

func (r request) snapshot(ctx context.Context) (control.Reply, error) {
	reply, err := r.service.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{
		SourceVolumeId: string(r.ExternalID), Name: r.Name, Secrets: r.secrets, Parameters: r.Parameters,
	})
	snapshot := reply.GetSnapshot()
	return control.Reply{ExternalID: structs.ExternalID(snapshot.GetSnapshotId()), Bytes: snapshot.GetSizeBytes(), Ready: snapshot.GetReadyToUse()}, err
}

func (r request) capacity(ctx context.Context) (control.Reply, error) {
	reply, err := r.service.GetCapacity(ctx, &csi.GetCapacityRequest{Parameters: r.Parameters, AccessibleTopology: first(r.topologies(r.Topologies))})
	bytes := reply.GetAvailableCapacity()
	if largest := reply.GetMaximumVolumeSize(); largest != nil {
		bytes = largest.GetValue()
	}
	return control.Reply{Bytes: bytes}, err
}

func (r request) list(ctx context.Context) (control.Reply, error) {
	page, err := r.service.ListVolumes(ctx, &csi.ListVolumesRequest{MaxEntries: pageSize, StartingToken: r.PageToken})
	reply := control.Reply{PageToken: page.GetNextToken()}
	for _, entry := range page.GetEntries() {
		volume := control.Published{ExternalID: structs.ExternalID(entry.GetVolume().GetVolumeId())}
		for _, node := range entry.GetStatus().GetPublishedNodeIds() {
			volume.Nodes = append(volume.Nodes, structs.CSINodeID(node))
		}
		reply.Volumes = append(reply.Volumes, volume)
	}
	return reply, err
}

// capabilities leaves the mount group out: only the node service advertises it.
func (r request) capabilities() []*csi.VolumeCapability {
	mount := structs.MountOptions{FSType: r.Mount.FSType, Flags: r.Mount.Flags}
	var converted []*csi.VolumeCapability
	for _, c := range r.Capabilities {
		converted = append(converted, capability(c, mount, r.info.Report.Features.Has(structs.FeatureControllerMultiWriter)))
	}
	return converted
}

func (r request) topologies(list []structs.Topology) []*csi.Topology {
	if !r.info.topological {
		return nil
	}
	var converted []*csi.Topology
	for _, t := range list {
		converted = append(converted, &csi.Topology{Segments: t})
	}
	return converted
}

func capacityRange(c structs.CapacityRange) *csi.CapacityRange {
	if c == (structs.CapacityRange{}) {
		return nil
	}
	return &csi.CapacityRange{RequiredBytes: c.MinBytes, LimitBytes: c.MaxBytes}
}

func contentSource(s structs.ContentSource) *csi.VolumeContentSource {
	switch {
	case s.ExternalSnapshot != "":
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{
			Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: string(s.ExternalSnapshot)},
		}}
	case s.ExternalVolume != "":
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{
			Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: string(s.ExternalVolume)},
		}}
	}
	return nil
}

func first[T any](list []*T) *T {
	if len(list) == 0 {
		return nil
	}
	return list[0]
}
