package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// reporter is what tests, benchmarks and properties have in common.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster is a store with a placer. It plays the nodes and the controller by command.
type cluster struct {
	t reporter
	*state.Store
	*scheduler.Placer
}

func newCluster(t reporter, nodes ...structs.NodeReport) *cluster {
	store := state.NewStore()
	c := &cluster{t, store, scheduler.NewPlacer(store, store)}
	c.do(&structs.ReportNodes{Nodes: nodes})
	return c
}

const cloudDisk = structs.FeatureController | structs.FeatureCreate | structs.FeatureAttach | structs.FeatureAttachReadOnly

func node(id structs.NodeID, zone string, limit int) structs.NodeReport {
	return structs.NodeReport{ID: id, Plugins: []structs.PluginReport{{
		ID: "disk", Healthy: true, Features: cloudDisk, MaxVolumes: limit, Topology: structs.Topology{"zone": zone},
	}}}
}

func nodeID(i int) structs.NodeID { return structs.NodeID(fmt.Sprintf("node-%d", i+1)) }

func nodes(count int) []structs.NodeReport {
	reports := make([]structs.NodeReport, count)
	for i := range reports {
		reports[i] = node(nodeID(i), "a", 0)
	}
	return reports
}

func files(mode structs.AccessMode) structs.Capability {
	return structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem}
}

func volume(id structs.VolumeID, modes ...structs.AccessMode) structs.VolumeSpec {
	spec := structs.VolumeSpec{ID: id, Plugin: "disk", ExternalID: structs.ExternalID(id)}
	for _, mode := range modes {
		spec.Capabilities = append(spec.Capabilities, files(mode))
	}
	return spec
}

// replica asks for volumes in their only mode. Its owner's ID is job-index.
func replica(job string, index int, sources ...structs.VolumeID) structs.Request {
	request := structs.Request{Owner: structs.Owner{ID: structs.OwnerID(fmt.Sprintf("%s-%d", job, index)), Job: job, Group: job, Index: index}}
	for _, source := range sources {
		request.Volumes = append(request.Volumes, structs.VolumeRequest{Source: source})
	}
	return request
}

func replicas(job string, count int, sources ...structs.VolumeID) []structs.Request {
	requests := make([]structs.Request, count)
	for i := range requests {
		requests[i] = replica(job, i, sources...)
	}
	return requests
}

func on(node structs.NodeID, request structs.Request) structs.Request {
	request.Node = node
	return request
}

func reading(request structs.Request) structs.Request {
	request.Volumes[0].Intent = structs.IntentRead
	return request
}

func (c *cluster) do(commands ...structs.Command) {
	c.t.Helper()
	for _, command := range commands {
		if _, err := c.Propose(context.Background(), command); err != nil {
			c.t.Fatalf("%T: %v", command, err)
		}
	}
}

func (c *cluster) register(specs ...structs.VolumeSpec) {
	c.t.Helper()
	c.do(&structs.RegisterVolumes{Volumes: specs})
}

func (c *cluster) report(reports ...structs.NodeReport) {
	c.t.Helper()
	c.do(&structs.ReportNodes{Nodes: reports})
}

func (c *cluster) place(request structs.Request) *structs.Placement {
	c.t.Helper()
	placement, err := c.Place(context.Background(), request, scheduler.Options{})
	if err != nil {
		c.t.Fatalf("placing %s: %v", request.Owner, err)
	}
	return placement
}

func (c *cluster) placeAll(requests []structs.Request, options scheduler.Options) []scheduler.Outcome {
	c.t.Helper()
	outcomes, err := c.PlaceAll(context.Background(), requests, options)
	if err != nil {
		c.t.Fatalf("placing %d requests: %v", len(requests), err)
	}
	return outcomes
}

// refused returns the first reason, which must have the code.
func (c *cluster) refused(request structs.Request, code structs.Code) structs.Reason {
	c.t.Helper()
	_, err := c.Place(context.Background(), request, scheduler.Options{})
	refusal, ok := errors.AsType[*structs.Refusal](err)
	if !ok || refusal.Reasons[0].Code != code {
		c.t.Fatalf("placing %s gave %#v, want %s", request.Owner, err, code)
	}
	return refusal.Reasons[0]
}

func (c *cluster) claimsOf(owner structs.OwnerID) []*structs.Claim {
	if placement := c.Snapshot().Placement(owner); placement != nil {
		return placement.Claims
	}
	return nil
}

func (c *cluster) attachmentOf(claim *structs.Claim) *structs.Attachment {
	return c.Snapshot().Attachment(structs.AttachmentKey{Volume: claim.Volume, Node: claim.Node})
}

// mount attaches and publishes an owner's claims, except where a detach is under way.
func (c *cluster) mount(owner structs.OwnerID) {
	for _, claim := range c.claimsOf(owner) {
		a := c.attachmentOf(claim)
		if claim.State != structs.ClaimReserved || a.State == structs.AttachmentDetaching {
			continue
		}
		if a.State == structs.AttachmentWanted {
			c.do(&structs.BeginAttach{Attachment: a.Ref()}, &structs.FinishAttach{Attachment: a.Ref()})
		}
		c.do(&structs.BeginPublish{Claim: claim.Ref()}, &structs.FinishPublish{Claim: claim.Ref()})
	}
}

func (c *cluster) release(owners ...structs.OwnerID) { c.do(&structs.Release{Owners: owners}) }

// unmount confirms a released owner's unmounts, and the unstages that are due then.
func (c *cluster) unmount(owner structs.OwnerID) {
	for _, claim := range c.claimsOf(owner) {
		a := c.attachmentOf(claim)
		c.do(&structs.FinishUnpublish{Claim: claim.Ref()}, &structs.FinishUnstage{Attachment: a.Ref(), Staging: a.Staging})
	}
}

func (c *cluster) detach(owner structs.OwnerID) {
	for _, claim := range c.claimsOf(owner) {
		c.do(&structs.FinishDetach{Attachment: c.attachmentOf(claim).Ref()})
	}
}

// stop takes an owner all the way out.
func (c *cluster) stop(owner structs.OwnerID) {
	c.release(owner)
	c.unmount(owner)
	c.detach(owner)
}

// create makes each volume that can be made, and returns how many those were.
func (c *cluster) create() int {
	made := 0
	for _, v := range slices.Collect(c.Snapshot().UnsettledVolumes()) {
		if c.Snapshot().Creatable(v) {
			c.createOne(v)
			made++
		}
	}
	return made
}

func (c *cluster) createOne(v *structs.Volume) {
	c.do(&structs.BeginCreate{Volume: v.Ref()}, &structs.FinishCreate{
		Volume: v.Ref(), Node: v.Status.Node, ExternalID: structs.ExternalID(v.Status.CreateName), Topologies: v.Status.Topologies,
	})
}

func (c *cluster) checkInvariants() {
	c.t.Helper()
	if err := c.Snapshot().CheckInvariants(); err != nil {
		c.t.Fatalf("%v", err)
	}
}
