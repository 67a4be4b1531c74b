//go:build linux

package localplugin

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// performance holds a volume's mutable parameters. They are recorded, and have no effect.
type performance map[string]uint64

// parsePerformance leaves out, for a stand-in, what it would otherwise refuse.
func (p *plugin) parsePerformance(parameters map[string]string) (performance, error) {
	if len(parameters) > 0 && !p.offers(Modification) && !p.StandIn {
		return nil, status.Error(codes.InvalidArgument, "mutable_parameters are disabled")
	}
	parsed := performance{}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		switch value, err := strconv.ParseUint(parameters[key], 10, 64); {
		case err == nil && (key == "iops" || key == "throughput"):
			parsed[key] = value
		case !p.StandIn:
			return nil, status.Errorf(codes.InvalidArgument, "mutable parameter %q is not iops or throughput with a whole number", key)
		}
	}
	return parsed, nil
}

func (p *plugin) ControllerModifyVolume(_ context.Context, req *csi.ControllerModifyVolumeRequest) (*csi.ControllerModifyVolumeResponse, error) {
	if len(req.GetMutableParameters()) == 0 {
		return nil, missing("mutable_parameters")
	}
	release, err := p.store.acquire(controllerCall(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	defer release()
	v, err := p.useVolume(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	changed, err := p.parsePerformance(req.GetMutableParameters())
	if err != nil {
		return nil, err
	}
	if v.Performance == nil {
		v.Performance = performance{}
	}
	maps.Copy(v.Performance, changed) // A key that the call leaves out keeps its value.
	return &csi.ControllerModifyVolumeResponse{}, p.store.saveVolume(v)
}
