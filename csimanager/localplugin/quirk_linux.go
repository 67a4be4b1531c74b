package localplugin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const kubernetesPrefix = "csi.storage.k8s.io/"

func (p *plugin) has(q Quirk) bool { return slices.Contains(p.Quirks, q) }

// actOut applies the quirks that refuse or alter a call before the plugin looks at it.
func (p *plugin) actOut(ctx context.Context, method, volumeID string, req any) error {
	if r, ok := req.(interface{ GetSecrets() map[string]string }); ok && p.has(NeedsSecrets) && len(r.GetSecrets()) == 0 {
		return missing("a secret")
	}
	switch r := req.(type) {
	case *csi.CreateVolumeRequest:
		if p.has(IgnoresSource) {
			r.VolumeContentSource = nil
		}
		if err := p.failFirstTry(method, r.GetName()); err != nil || !p.has(SlowCopies) || r.GetVolumeContentSource() == nil {
			return err
		}
		select {
		case <-time.After(time.Second):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	case *csi.NodeStageVolumeRequest:
		if err := p.checkFSType(r.GetVolumeCapability()); err != nil {
			return err
		}
	case *csi.NodePublishVolumeRequest:
		if err := p.checkFSType(r.GetVolumeCapability()); err != nil {
			return err
		}
		for _, key := range []string{"pod.name", "pod.namespace", "pod.uid"} {
			if p.has(NeedsPod) && r.GetVolumeContext()[kubernetesPrefix+key] == "" {
				return missing(kubernetesPrefix + key + " in volume_context")
			}
		}
		r.Readonly = r.GetReadonly() && !p.has(IgnoresReadOnly)
	case *csi.ControllerPublishVolumeRequest, *csi.ControllerUnpublishVolumeRequest, *csi.DeleteVolumeRequest,
		*csi.NodeUnstageVolumeRequest, *csi.NodeUnpublishVolumeRequest:
	default:
		return nil
	}
	return p.failFirstTry(method, volumeID)
}

func (p *plugin) failFirstTry(method, volume string) error {
	if !p.has(PassingErrors) {
		return nil
	}
	if _, again := p.tried.LoadOrStore([2]string{method, volume}, true); again {
		return nil
	}
	return status.Error(codes.InvalidArgument, "the storage is not ready for this yet")
}

func (p *plugin) checkFSType(c *csi.VolumeCapability) error {
	if p.has(NeedsFSType) && c.GetMount() != nil && c.GetMount().GetFsType() == "" {
		return missing("fs_type")
	}
	return nil
}

// newVolumeID follows from the request, so it needs no index, which a crash could leave out of step.
func (p *plugin) newVolumeID(req *csi.CreateVolumeRequest) string {
	id := req.GetParameters()["subDir"]
	if id == "" || !p.has(SubDirectory) {
		return createdPrefix + digest(req.GetName())
	}
	for template, key := range map[string]string{
		"${pvc.metadata.name}": "pvc/name", "${pvc.metadata.namespace}": "pvc/namespace", "${pv.metadata.name}": "pv/name",
	} {
		if value, sent := req.GetParameters()[kubernetesPrefix+key]; sent {
			id = strings.ReplaceAll(id, template, value)
		}
	}
	return createdPrefix + id
}

// arrange applies the quirks about topology to the places where v may be made, and returns those that are left.
func (p *plugin) arrange(v *volume, places []topology, sourceAt topology) ([]topology, error) {
	if p.has(IgnoresPreference) {
		slices.Reverse(places)
	}
	if p.has(ZonalSources) && !sourceAt.contains(places[0]) {
		return nil, status.Errorf(codes.InvalidArgument, "the source is in topology %q, and can't be copied to %q", sourceAt, places[0])
	}
	if p.has(Regional) {
		if len(places) < 2 {
			return nil, status.Errorf(codes.InvalidArgument, "a regional volume needs 2 topologies, and %d was offered", len(places))
		}
		v.Replica = places[1]
		return places[:1], nil
	}
	return places, nil
}
