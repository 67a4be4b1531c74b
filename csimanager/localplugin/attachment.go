//go:build linux

package localplugin

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A node is what a server recorded of itself when it last started.
type node struct {
	ID         string   `json:"id"`
	Topology   topology `json:"topology,omitempty"`
	MaxVolumes int      `json:"max_volumes,omitempty"`
}

func (v *volume) attachedNodes() []string { return slices.Sorted(maps.Keys(v.Attachments)) }

func (p *plugin) ControllerPublishVolume(_ context.Context, req *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	if req.GetNodeId() == "" {
		return nil, missing("node_id")
	}
	a, err := p.parseAccess(req.GetVolumeCapability())
	if err != nil {
		return nil, err
	}
	if req.GetReadonly() && !p.offers(ReadOnlyAttach) {
		return nil, status.Error(codes.InvalidArgument, "read-only attachments are disabled")
	}
	a.ReadOnly = a.ReadOnly || req.GetReadonly()

	release, err := p.store.acquire(controllerCall(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	defer release()
	n, err := load[node](p.store.path(nodeRecords, req.GetNodeId()))
	if err != nil {
		return nil, err
	}
	if n == nil {
		return nil, status.Errorf(codes.NotFound, "node %q does not exist", req.GetNodeId())
	}
	v, err := p.useVolume(req.GetVolumeId())
	if err != nil {
		return nil, err
	}

	switch old, attached := v.Attachments[n.ID]; {
	case !attached:
		err = p.attach(v, n, a)
	case old != a:
		err = status.Errorf(codes.AlreadyExists, "volume %q is attached to %q with another capability or readonly value", v.ID, n.ID)
	}
	return &csi.ControllerPublishVolumeResponse{PublishContext: map[string]string{"node": n.ID}}, err
}

func (p *plugin) attach(v *volume, n *node, a access) error {
	if err := p.checkKind(v, a, codes.InvalidArgument); err != nil {
		return err
	}
	if err := v.checkReach(n.ID, n.Topology); err != nil {
		return err
	}
	for _, holder := range v.attachedNodes() {
		if held := v.Attachments[holder]; p.excludes(held, a) || p.excludes(a, held) {
			return status.Errorf(codes.FailedPrecondition, "volume %q is attached to node %q as %v", v.ID, holder, held.Mode)
		}
	}
	if n.MaxVolumes > 0 {
		release, err := p.store.acquire(slotsOf(n.ID))
		if err != nil {
			return err
		}
		defer release()
		if err := p.store.checkFreeSlot(n); err != nil {
			return err
		}
	}

	// The slot comes first and goes last, so a crash can leave one too many but never one too few.
	if err := os.MkdirAll(p.store.path(slotIndex, n.ID), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(p.store.path(slotIndex, n.ID, v.ID), nil, 0o600); err != nil {
		return err
	}
	if v.Attachments == nil {
		v.Attachments = map[string]access{}
	}
	v.Attachments[n.ID] = a
	return p.store.saveVolume(v)
}

func (v *volume) checkReach(nodeID string, at topology) error {
	if !v.Topology.contains(at) && (v.Replica == nil || !v.Replica.contains(at)) {
		return status.Errorf(codes.FailedPrecondition, "volume %q is in topology %q, and node %q is not", v.ID, v.Topology, nodeID)
	}
	return nil
}

// excludes reports whether the mode of one node's attachment forbids another node's.
func (p *plugin) excludes(one, other access) bool {
	if one.Mode == multiNodeSingleWriter {
		// Without read-only attachments, readers and the writer look alike here.
		return p.offers(ReadOnlyAttach) && !one.ReadOnly && !other.ReadOnly
	}
	return !one.multiNode()
}

// checkFreeSlot trusts the index while it shows room, and else asks the volumes, which hold the truth.
func (s store) checkFreeSlot(n *node) error {
	names, err := list(s.path(slotIndex, n.ID))
	if err != nil || len(names) < n.MaxVolumes {
		return err
	}
	used := 0
	for _, name := range names {
		v, err := load[volume](filepath.Join(s.path(volumeRecords), name))
		if err != nil {
			return err
		}
		if v != nil && slices.Contains(v.attachedNodes(), n.ID) {
			used++
		}
	}
	if used >= n.MaxVolumes {
		return status.Errorf(codes.ResourceExhausted, "node %q is at its limit of %d attached volumes", n.ID, n.MaxVolumes)
	}
	return nil
}

// ControllerUnpublishVolume doesn't ask whether the node has unmounted, as a cloud's forced detach doesn't.
func (p *plugin) ControllerUnpublishVolume(_ context.Context, req *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	release, err := p.store.acquire(controllerCall(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	defer release()
	v, err := p.store.loadVolume(req.GetVolumeId())
	if v == nil {
		return &csi.ControllerUnpublishVolumeResponse{}, err
	}
	for _, nodeID := range v.attachedNodes() {
		if req.GetNodeId() != "" && req.GetNodeId() != nodeID {
			continue
		}
		delete(v.Attachments, nodeID)
		if err := p.store.saveVolume(v); err != nil {
			return nil, err
		}
		_ = os.Remove(p.store.path(slotIndex, nodeID, v.ID)) // checkFreeSlot sees through one that stays.
	}
	return &csi.ControllerUnpublishVolumeResponse{}, nil
}
