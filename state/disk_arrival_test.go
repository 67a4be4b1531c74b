package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func namingDisk(id structs.DiskID) func(*structs.VolumeSpec) {
	return func(v *structs.VolumeSpec) { v.Match.Disk = id }
}

func TestDiskThatArrivesReleasedWaitsForAReuse(t *testing.T) {
	released := func(d *structs.DiskSpec) { d.Released = true }
	c := newCluster(t)
	c.do(offer(freeDisk("named", 10, released), freeDisk("spare", 10, released)), register(anyDisk("a", 10, namingDisk("named")), anyDisk("b", 10)))
	c.bound("a", "")
	c.bound("b", "")
	c.do(&structs.ReuseDisk{Disk: "named"})
	c.bound("a", "named")

	c.do(&structs.DeleteVolume{Volume: c.volume("b").Key()}, &structs.ReuseDisk{Disk: "spare"})
	c.ignores(offer(freeDisk("spare", 10, released)))
}

func TestDiskThatAnotherNamespaceWaitsForIsNotTakenForTheFirstName(t *testing.T) {
	first, second := shared("share"), anyDisk("share", 10, namingDisk("share"))
	second.Namespace = "other"
	c := newCluster(t, first)
	c.do(register(second), offer(freeDisk("share", 10)))
	c.bound("share", "")
	equal(t, c.Snapshot().Disk("share").Volume, second.Key())
}

func TestDiskDescribesACreatedVolumeWithPartOfItsContext(t *testing.T) {
	c := newCluster(t, newDisk("data"))
	ref, described := c.volume("data").Ref(), freeDisk("data", 10)
	described.Volume.Context = map[string]string{"server": "files"}
	c.do(&structs.BeginCreate{Volume: ref}, &structs.FinishCreate{
		Volume: ref, ExternalID: described.Volume.ExternalID, CapacityBytes: 10, Context: map[string]string{"server": "files", "made": "today"},
	}, offer(described))
	c.bound("data", "data")

	// Its claim may grow in the very call that first asks for a match.
	c.do(register(anyDisk("data", 20)))
	equal(t, c.volume("data").Status.ExpandTo.MinBytes, 20)
}

func TestRegisteredVolumeThatAsksForAMatchKeepsItsExternalID(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(offer(freeDisk("spare", 10)), register(anyDisk("data", 0, func(v *structs.VolumeSpec) { v.Plugin = "disk" })))
	equal(t, c.volume("data").Spec.Validate(), nil)
	equal(t, c.volume("data").Status.ExternalID, "ext-data")
}
