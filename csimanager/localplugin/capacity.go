//go:build linux

package localplugin

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// unlimited is the largest volume, and the free space where there is no limit. A caller can add up a few of it.
const unlimited = 1 << 60

func checkRange(r *csi.CapacityRange) error {
	switch required, limit := r.GetRequiredBytes(), r.GetLimitBytes(); {
	case required < 0 || limit < 0:
		return status.Error(codes.InvalidArgument, "capacity_range is negative")
	case limit > 0 && required > limit:
		return status.Errorf(codes.InvalidArgument, "required_bytes %d is above limit_bytes %d", required, limit)
	case required > unlimited:
		return status.Errorf(codes.OutOfRange, "a volume can't have %d bytes", required)
	}
	return nil
}

// chooseSize returns the smallest size in the range that holds what exists already.
func chooseSize(r *csi.CapacityRange, existing int64) (int64, error) {
	limit := cmp.Or(r.GetLimitBytes(), unlimited)
	if existing > limit {
		return 0, status.Errorf(codes.OutOfRange, "the content has %d bytes, which is above limit_bytes %d", existing, limit)
	}
	return cmp.Or(max(r.GetRequiredBytes(), existing), min(defaultSize, limit)), nil
}

// reserve saves v in the first of the places that has room for its size.
func (p *plugin) reserve(v *volume, places []topology) error {
	if p.CapacityBytes > 0 {
		release, err := p.store.acquire(freeSpace())
		if err != nil {
			return err
		}
		defer release()
	}
	var most int64
	for _, place := range places {
		free, err := p.room(place, v.ID)
		if err != nil {
			return err
		}
		if v.Size <= free {
			v.Topology = place
			return p.store.saveVolume(v)
		}
		most = max(most, free)
	}
	return status.Errorf(codes.ResourceExhausted, "there is room for %d bytes, not %d", most, v.Size)
}

// room returns the free bytes in a place, were one volume not there.
func (p *plugin) room(place topology, exceptID string) (int64, error) {
	if p.CapacityBytes == 0 {
		return unlimited, nil
	}
	volumes, err := loadAll[volume](p.store.path(volumeRecords))
	free := p.CapacityBytes
	for _, v := range volumes {
		if v.ID != exceptID && v.Topology.overlaps(place) {
			free = max(free-v.Size, 0)
		}
	}
	return free, err
}

func (p *plugin) GetCapacity(_ context.Context, req *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	for _, c := range req.GetVolumeCapabilities() {
		if _, err := p.parseAccess(c); err != nil {
			return &csi.GetCapacityResponse{}, nil
		}
	}
	var wanted csi.TopologyRequirement
	if t := req.GetAccessibleTopology(); t != nil {
		wanted.Requisite = []*csi.Topology{t}
	}
	places, err := p.places(&wanted)
	if status.Code(err) == codes.ResourceExhausted {
		return &csi.GetCapacityResponse{}, nil
	}
	if err != nil {
		return nil, err
	}
	free, err := p.room(places[0], "")
	return &csi.GetCapacityResponse{AvailableCapacity: free}, err
}

func (p *plugin) ControllerExpandVolume(_ context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	if req.GetCapacityRange().GetRequiredBytes() == 0 && req.GetCapacityRange().GetLimitBytes() == 0 {
		return nil, missing("capacity_range")
	}
	if err := checkRange(req.GetCapacityRange()); err != nil {
		return nil, err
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

	grown := *v
	if grown.Size, err = chooseSize(req.GetCapacityRange(), v.Size); err != nil {
		return nil, err
	}
	if grown.Size > v.Size {
		if err := p.reserve(&grown, []topology{v.Topology}); err != nil {
			return nil, err
		}
	}
	// Also when the record has the size already: a crash may have come between the two.
	if p.store.volumeContent(v.ID).hasDisk() {
		if err := p.growDisk(&grown); err != nil {
			return nil, cmp.Or(p.store.saveVolume(v), err)
		}
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: grown.Size, NodeExpansionRequired: true}, nil
}
