//go:build linux

package csimanager_test

import (
	"context"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// newZonedRig has a leader, and the nodes a and b in zones of those names.
func newZonedRig(t *testing.T, quirks ...localplugin.Quirk) *controlRig {
	r := newControlRig(t)
	r.do(&structs.RaiseLevel{To: structs.NewestLevel()})
	for _, zone := range []string{"a", "b"} {
		r.addHost(structs.NodeID(zone), localplugin.Config{Topology: map[string]string{"zone": zone}, Quirks: quirks})
	}
	r.lead(impatient())
	return r
}

func firstUseSpec(id structs.VolumeID) structs.VolumeSpec {
	spec := diskSpec(id, structs.SingleNodeWriter)
	spec.Binding = structs.BindOnFirstUse
	return spec
}

// placeAndAttach returns the node of a workload that uses the volume.
func (r *controlRig) placeAndAttach(id structs.VolumeID, node structs.NodeID) structs.NodeID {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	placement, err := scheduler.NewPlacer(r.store, r).Place(ctx, diskRequest("on-"+structs.OwnerID(id), id, node), scheduler.Options{Wait: scheduler.WaitWhilePassing})
	r.must(err)
	r.awaitAttachment(id, placement.Node, isAttached)
	return placement.Node
}

func TestRegionalDiskGetsItsTwoZones(t *testing.T) {
	r := newZonedRig(t, localplugin.Regional)
	r.register(firstUseSpec("data"))
	r.placeAndAttach("data", "b")
	if places := r.settle().Volume(diskKey("data")).Status.Topologies; len(places) != 2 || places[0]["zone"] != "b" {
		t.Errorf("the disk is in %v", places)
	}
}

func TestWorkloadFollowsADiskThatIsMadeInAnotherZone(t *testing.T) {
	r := newZonedRig(t, localplugin.IgnoresPreference)
	r.register(firstUseSpec("data"))
	node := r.placeAndAttach("data", "")
	if status := r.settle().Volume(diskKey("data")).Status; node == status.Node || status.Topologies[0]["zone"] != string(node) {
		t.Errorf("the workload is on %s, and its disk was asked for on %s and is in %v", node, status.Node, status.Topologies)
	}
}

func TestCloneAndItsWorkloadGoToTheSourcesZone(t *testing.T) {
	r := newZonedRig(t, localplugin.ZonalSources)
	origin, clone := diskSpec("origin", structs.SingleNodeWriter), firstUseSpec("clone")
	origin.Topologies, clone.Source.Volume = []structs.Topology{{"zone": "b"}}, "origin"
	r.register(origin, clone)
	if node := r.placeAndAttach("clone", ""); node != "b" {
		t.Errorf("the workload is on %s", node)
	}
}

func TestCopyThatThePluginLeftEmptyIsNeverReadyAndCanBeDeleted(t *testing.T) {
	r := newZonedRig(t, localplugin.IgnoresSource)
	r.register(diskSpec("origin", structs.SingleNodeWriter))
	r.settle()
	r.do(&structs.CreateSnapshot{Volume: diskKey("origin"), ID: "monday"})
	for _, source := range []structs.ContentSource{{Volume: "origin"}, {Snapshot: "monday"}} {
		spec := diskSpec("copy", structs.SingleNodeWriter)
		spec.Source = source
		r.register(spec)
		if failure := r.awaitVolumeFailure("copy"); !failure.Final || !strings.Contains(failure.Message, "may be empty") {
			t.Errorf("the failure is %v", failure)
		}
		if _, err := r.Propose(t.Context(), &structs.Reserve{Requests: []structs.Request{diskRequest("web", "copy", "a")}}); err == nil {
			t.Fatal("a workload got the copy")
		}
		r.do(&structs.DeleteVolume{Volume: diskKey("copy")})
		r.settle()
		r.wantStored(1, 1)
	}
}

func TestTemplatedVolumesGetDirectoriesOfTheirOwn(t *testing.T) {
	r := newZonedRig(t, localplugin.SubDirectory)
	for _, id := range []structs.VolumeID{"photos", "music"} {
		spec := diskSpec(id, structs.SingleNodeWriter)
		spec.Parameters = map[string]string{"subDir": "${pvc.metadata.namespace}-${pvc.metadata.name}"}
		r.register(spec)
	}
	r.settle()
	r.do(&structs.DeleteVolume{Volume: diskKey("photos")})
	r.settle()
	if left := r.stored("volumes"); len(left) != 1 || !strings.HasSuffix(left[0].Name(), "default-music") {
		t.Errorf("the storage has %v", left)
	}
}
