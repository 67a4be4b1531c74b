package state

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/structs"
)

// All volumes and disks here are on one storage, so that each is a twin of the others.
func TestSearchesAmongTwinsAgreeWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]structs.Limit{{}, structs.AtMost(5), structs.AtMost(300), structs.AtMost(9)})
		spec := func() structs.VolumeSpec {
			return structs.VolumeSpec{
				Namespace: rapid.SampledFrom([]structs.Namespace{"a", "b", "c", "d", "e"}).Draw(t, "namespace"),
				ID:        rapid.SampledFrom([]structs.VolumeID{"x", "y"}).Draw(t, "ID"),
				Context:   rapid.SampledFrom([]map[string]string{{"share": "1"}, {"share": "1"}, {"share": "2"}, {"share": "2", "v": "4"}, nil}).Draw(t, "context"),
				Plugin:    "nfs", ExternalID: "server", MaxWriters: limit.Draw(t, "writers"), MaxReaders: limit.Draw(t, "readers"),
				Capabilities: []structs.Capability{{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem}},
			}
		}
		s, _ := emptySnapshot().With(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "n1", Plugins: []structs.PluginReport{{ID: "nfs", Healthy: true}}}}})
		for range 60 {
			v, owner := spec(), structs.OwnerID(rapid.StringMatching("[p-t]").Draw(t, "owner"))
			register := &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{v}}
			asked := structs.VolumeRequest{Source: v.ID, Intent: rapid.SampledFrom([]structs.Intent{structs.IntentRead, structs.IntentWrite}).Draw(t, "intent")}
			command := rapid.SampledFrom([]structs.Command{
				register, register, register, &structs.DeleteVolume{Volume: v.Key()}, &structs.Release{Owners: []structs.OwnerID{owner}},
				&structs.RegisterDisks{Disks: []structs.DiskSpec{{ID: structs.DiskID(owner), Volume: v}}},
				&structs.Reserve{Requests: []structs.Request{{Owner: structs.Owner{ID: owner, Namespace: v.Namespace}, Node: "n1", Volumes: []structs.VolumeRequest{asked}}}},
			}).Draw(t, "command")
			if next, err := s.With(command); err == nil {
				s = next
			}
			if err := s.CheckInvariants(); err != nil {
				t.Fatal(err)
			}
			newcomer := &structs.Volume{Spec: spec()}
			newcomer.Spec.ID, newcomer.Spec.Owner = "new", rapid.SampledFrom([]structs.OwnerID{"", "", "job"}).Draw(t, "its owner")
			s.markExisting(newcomer)
			compareWithScan(t, s, newcomer)
			for v := range s.Volumes() {
				compareNamesWithScan(t, s, v)
				compareWithScan(t, s, changed(v, func(v *structs.Volume) { v.Status.Context = newcomer.Status.Context }))
			}
		}
	})
}

// compareWithScan takes a volume that is about to be stored.
func compareWithScan(t *rapid.T, s *Snapshot, v *structs.Volume) {
	if got, want := s.checkOneDisk(v), s.checkAgainst(v, s.Twins(v)); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("the check of %s gives %v, want %v", v.Key(), got, want)
	}
	at := slices.IndexFunc(s.Twins(v), func(twin *structs.Volume) bool {
		return twin.Status.SameAs == nil && maps.Equal(v.Status.Context, twin.Status.Context) && mayShare(&v.Spec, &twin.Spec)
	})
	if got := s.firstNameFor(v); (got != nil) != (at >= 0) || got != nil && *got != s.Twins(v)[at].Key() {
		t.Fatalf("the first name for %s is %v, want twin %d", v.Key(), got, at)
	}
	disk := changed(&v.Spec, func(spec *structs.VolumeSpec) { spec.Context = v.Status.Context })
	sameItems(t, "volumes alike", s.volumesAlike(disk), slices.Collect(s.Volumes()),
		func(other *structs.Volume) bool { return sameContext(disk.Context, other.Status.Context) })
	sameItems(t, "disks alike", s.disksAlike(diskKey(v), disk.Context), slices.Collect(s.Disks()),
		func(d *structs.Disk) bool { return sameContext(disk.Context, d.Spec.Volume.Context) })
}

func compareNamesWithScan(t *rapid.T, s *Snapshot, v *structs.Volume) {
	first, admitted := s.firstName(v), s.asAdmitted(v).Spec
	var writers, readers structs.Limit
	var seconds []*structs.Volume
	for other := range s.Volumes() {
		if s.firstName(other) == first {
			writers, readers = stricter(writers, other.Spec.MaxWriters), stricter(readers, other.Spec.MaxReaders)
		}
		if other != v && s.firstName(other) == v {
			seconds = append(seconds, other)
		}
	}
	if admitted.MaxWriters != writers || admitted.MaxReaders != readers {
		t.Fatalf("%s is held to %v and %v, want %v and %v", v.Key(), admitted.MaxWriters, admitted.MaxReaders, writers, readers)
	}
	claims := slices.DeleteFunc(slices.Collect(s.claimsFrom(first, false)), func(c *structs.Claim) bool { return c.Source() != v.Key() })
	if !slices.Equal(s.secondNames(v), seconds) || !slices.Equal(slices.Collect(s.claimsByName(v)), claims) {
		t.Fatalf("the second names or the claims of %s differ from a scan", v.Key())
	}
}

// sameItems checks that a search has found all the wanted items, in order. It may find others too.
func sameItems[T comparable](t *rapid.T, what string, found, all []T, wanted func(T) bool) {
	unwanted := func(item T) bool { return !wanted(item) }
	if got, want := slices.DeleteFunc(found, unwanted), slices.DeleteFunc(all, unwanted); !slices.Equal(got, want) {
		t.Fatalf("the %s are %v, want %v", what, got, want)
	}
}
