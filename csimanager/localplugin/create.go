//go:build linux

package localplugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (p *plugin) CreateVolume(ctx context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	if err := checkName(req.GetName()); err != nil {
		return nil, err
	}
	accesses, err := p.parseAccesses(req.GetVolumeCapabilities())
	if err != nil {
		return nil, err
	}
	if err := checkRange(req.GetCapacityRange()); err != nil {
		return nil, err
	}
	v := &volume{ID: p.newVolumeID(req), Parameters: digest(fmt.Sprintf("%q", req.GetParameters()))}
	if v.Performance, err = p.parsePerformance(req.GetMutableParameters()); err != nil {
		return nil, err
	}
	if v.Source, err = p.parseSource(req.GetVolumeContentSource()); err != nil {
		return nil, err
	}

	release, err := p.store.acquire(append(v.Source.locks(), controllerCall(v.ID))...)
	if err != nil {
		return nil, err
	}
	defer release()
	old, err := p.store.loadVolume(v.ID)
	if err != nil {
		return nil, err
	}
	if old == nil || old.Partial {
		err = p.create(ctx, v, accesses, req)
		return &csi.CreateVolumeResponse{Volume: v.toCSI()}, err
	}
	if differs := p.difference(old, v, accesses, req); differs != "" {
		return nil, status.Errorf(codes.AlreadyExists, "a volume named %q exists with %s", req.GetName(), differs)
	}
	return &csi.CreateVolumeResponse{Volume: old.toCSI()}, nil
}

func (p *plugin) create(ctx context.Context, v *volume, accesses []access, req *csi.CreateVolumeRequest) error {
	from, err := p.openSource(v.Source)
	if err != nil {
		return err
	}
	for _, a := range accesses {
		if v.Source != (source{}) && !p.StandIn && !from.serves(a) {
			return status.Errorf(codes.InvalidArgument, "the source is not a %s volume", a.kind())
		}
	}
	if v.Size, err = chooseSize(req.GetCapacityRange(), from.size); err != nil {
		return err
	}
	places, err := p.places(req.GetAccessibilityRequirements())
	if err == nil {
		places, err = p.arrange(v, places, from.topology)
	}
	if err != nil {
		return err
	}
	v.Partial = true
	if err := p.reserve(v, places); err != nil {
		return err
	}

	err = p.store.volumeContent(v.ID).copyFrom(ctx, from.content)
	for _, a := range accesses {
		err = cmp.Or(err, p.makeContent(v, a))
	}
	if err != nil {
		// The caller learns no ID to delete. If this fails too, the next attempt clears what is left.
		_ = p.store.removeVolume(v.ID)
		return err
	}
	v.Partial = false
	return p.store.saveVolume(v)
}

// difference says why old doesn't answer a request for wanted, or nothing if it does.
func (p *plugin) difference(old, wanted *volume, accesses []access, req *csi.CreateVolumeRequest) string {
	size, requisite := req.GetCapacityRange(), req.GetAccessibilityRequirements().GetRequisite()
	lacks := func(a access) bool { return !p.store.volumeContent(old.ID).serves(a) }
	reaches := func(t *csi.Topology) bool { return old.Topology.overlaps(t.GetSegments()) }
	switch {
	case old.Size < size.GetRequiredBytes(), size.GetLimitBytes() > 0 && old.Size > size.GetLimitBytes():
		return fmt.Sprintf("%d bytes", old.Size)
	case old.Source != wanted.Source:
		return "another source"
	case old.Parameters != wanted.Parameters && !p.StandIn:
		return "other parameters"
	case slices.ContainsFunc(accesses, lacks):
		return "another access type"
	case len(requisite) > 0 && !slices.ContainsFunc(requisite, reaches):
		return "another topology"
	}
	return ""
}

func checkName(name string) error {
	switch {
	case name == "":
		return missing("name")
	case len(name) > 128:
		return status.Errorf(codes.InvalidArgument, "name has %d bytes, and the limit is 128", len(name))
	}
	return nil
}

func (p *plugin) parseSource(from *csi.VolumeContentSource) (source, error) {
	s := source{VolumeID: from.GetVolume().GetVolumeId(), SnapshotID: from.GetSnapshot().GetSnapshotId()}
	switch {
	case from != nil && s == source{}:
		return s, missing("an ID in volume_content_source")
	case s.VolumeID != "" && !p.offers(Cloning):
		return s, status.Error(codes.InvalidArgument, "cloning is disabled")
	case s.SnapshotID != "" && !p.offers(Snapshots):
		return s, status.Error(codes.InvalidArgument, "snapshots are disabled")
	}
	return s, nil
}

// locks keep a source from being deleted, and let any number of volumes be made from it at once.
func (s source) locks() []lock {
	switch {
	case s.VolumeID != "":
		return []lock{contentOf(s.VolumeID).forReading()}
	case s.SnapshotID != "":
		return []lock{snapshotCall(s.SnapshotID).forReading()}
	}
	return nil
}

// An original is what a new volume is filled from. The zero value is empty, and everywhere.
type original struct {
	content
	size     int64
	topology topology
}

func (p *plugin) openSource(s source) (original, error) {
	switch {
	case s.VolumeID != "":
		v, err := p.useVolume(s.VolumeID)
		if err != nil {
			return original{}, err
		}
		c := p.store.volumeContent(v.ID)
		if !c.hasFiles() && !c.hasDisk() {
			p.Logger.Warn("a stand-in doesn't have the volume to clone, so the new volume is empty", "volume", hclog.Quote(v.ID))
		}
		return original{c, v.Size, v.Topology}, nil
	case s.SnapshotID != "":
		snap, err := load[snapshot](p.store.path(snapshotRecords, s.SnapshotID))
		switch {
		case err != nil:
			return original{}, err
		case snap != nil:
			return original{p.store.snapshotContent(snap.ID), snap.Size, snap.Topology}, nil
		case !p.StandIn || isOwnSnapshotID(s.SnapshotID):
			// Even a stand-in doesn't pass off an empty volume as a snapshot that it took and deleted.
			return original{}, status.Errorf(codes.NotFound, "snapshot %q does not exist", s.SnapshotID)
		}
		p.Logger.Warn("a stand-in doesn't have the snapshot to restore, so the new volume is empty", "snapshot", hclog.Quote(s.SnapshotID))
	}
	return original{}, nil
}
