package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func tier(name string) map[string]string { return map[string]string{"tier": name} }

// freeDisk declares a disk of that size for one writer.
func freeDisk(id structs.DiskID, size int64, changes ...func(*structs.DiskSpec)) structs.DiskSpec {
	spec := structs.DiskSpec{ID: id, Volume: disk(structs.VolumeID(id))}
	spec.Volume.Capacity.MinBytes = size
	for _, change := range changes {
		change(&spec)
	}
	return spec
}

func offer(specs ...structs.DiskSpec) *structs.RegisterDisks {
	return &structs.RegisterDisks{Disks: specs}
}

// anyDisk declares a volume that takes any free disk of that size.
func anyDisk(id structs.VolumeID, size int64, changes ...func(*structs.VolumeSpec)) structs.VolumeSpec {
	spec := newDisk(id)
	spec.Plugin, spec.Match, spec.Capacity.MinBytes = "", &structs.DiskMatch{}, size
	for _, change := range changes {
		change(&spec)
	}
	return spec
}

// bound checks which disk a volume has, from both sides. An empty ID stands for none.
func (c *cluster) bound(id structs.VolumeID, want structs.DiskID) {
	c.t.Helper()
	v := c.volume(id)
	equal(c.t, v.Status.Disk, want)
	if want != "" {
		d := c.Snapshot().Disk(want)
		equal(c.t, d.Volume, v.Key())
		equal(c.t, v.Status.ExternalID, d.Spec.Volume.ExternalID)
	}
}

func TestDisksAndVolumesBindInEitherOrder(t *testing.T) {
	disks, volumes := offer(freeDisk("large", 30), freeDisk("small", 10), freeDisk("medium", 20)), register(anyDisk("data", 15), anyDisk("logs", 15))
	for _, commands := range [][]structs.Command{{disks, volumes}, {volumes, disks}} {
		c := newCluster(t)
		c.do(commands...)
		c.bound("data", "medium")
		c.bound("logs", "large")
		c.ignores(commands...)
	}
}
