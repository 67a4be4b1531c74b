package structs_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/structs"
)

func TestSpecsDifferOnlyInWhatTheyDeclare(t *testing.T) {
	plain := declaring(structs.SingleNodeWriter).Normalized()
	wordy := declaring(structs.SingleNodeWriter, structs.SingleNodeWriter)
	wordy.Namespace, wordy.Name, wordy.Context, wordy.Mount.Flags = "default", "data", map[string]string{}, []structs.Secret{}
	if !plain.Equal(new(wordy.Normalized())) {
		t.Error("defaults and empty lists made a difference")
	}
	if plain.Equal(new(secretSpec().Normalized())) || plain.Equal(nil) {
		t.Error("different specs are equal")
	}
	if diff := cmp.Diff(structs.VolumeRequest{}, structs.VolumeRequest{}); diff != "" {
		t.Error(diff)
	}
}

func TestClassFillsOnlyWhatASpecLeavesOut(t *testing.T) {
	type refs = map[structs.SecretUse]structs.SecretRef
	class := &structs.Class{
		ID: "fast", Plugin: "disk", Parameters: map[string]string{"type": "ssd", "iops": "100"},
		Mount: structs.MountOptions{FSType: "ext4", Group: "100"}, Topologies: []structs.Topology{{"zone": "a"}},
		Secrets: structs.Secrets{Refs: refs{structs.SecretForAll: {Namespace: "${pvc.namespace}", Name: "key-${pvc.name}"}}},
		Binding: structs.BindOnFirstUse, Reclaim: structs.ReclaimDelete,
	}
	before := class.Clone()
	got := class.Fill(structs.VolumeSpec{
		ID: "data", Parameters: map[string]string{"iops": "900"}, Mount: structs.MountOptions{FSType: "xfs"}, Reclaim: structs.ReclaimRetain,
	})
	want := structs.VolumeSpec{
		ID: "data", Class: "fast", Plugin: "disk", Parameters: map[string]string{"type": "ssd", "iops": "900"},
		Mount: structs.MountOptions{FSType: "xfs", Group: "100"}, Topologies: class.Topologies,
		Secrets: structs.Secrets{Refs: refs{structs.SecretForAll: {Namespace: "default", Name: "key-data"}}},
		Binding: structs.BindOnFirstUse, Reclaim: structs.ReclaimRetain,
	}
	if diff := cmp.Diff(want, got) + cmp.Diff(before, class); diff != "" {
		t.Error(diff)
	}
}

func TestTemplateGivesEachReplicaAVolumeOfItsOwn(t *testing.T) {
	template := &structs.VolumeSpec{Namespace: "ignored", ID: "ignored", Class: "fast"}
	request := structs.Request{Owner: structs.Owner{ID: "a", Namespace: "shop", Index: 2}, Volumes: []structs.VolumeRequest{
		{Source: "data", PerAlloc: true, Template: template}, {Source: "site"}, {Source: "scratch", Template: template, Ephemeral: true},
	}}
	want := []structs.VolumeSpec{{Namespace: "shop", ID: "data[2]", Class: "fast"}, {Namespace: "shop", ID: "scratch", Class: "fast", Owner: "a"}}
	if diff := cmp.Diff(want, request.TemplateVolumes()); diff != "" {
		t.Error(diff)
	}
}

func TestTopologyIsWithinAPlaceThatHasAllItsSegments(t *testing.T) {
	place := structs.Topology{"region": "eu", "Zone": "a"}
	for _, tc := range []struct {
		topology structs.Topology
		within   bool
	}{
		{nil, true}, {structs.Topology{"zone": "a"}, true},
		{structs.Topology{"zone": "A"}, false}, {structs.Topology{"zone": "a", "rack": ""}, false},
	} {
		if tc.topology.Within(place) != tc.within {
			t.Errorf("%s within %s: want %v", tc.topology, place, tc.within)
		}
	}
}
