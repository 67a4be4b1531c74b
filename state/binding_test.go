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

func onFirstUse(v *structs.VolumeSpec) { v.Binding = structs.BindOnFirstUse }
func orCreate(v *structs.VolumeSpec)   { v.Plugin, v.Match.OrCreate = "disk", true }
func reusable(d *structs.DiskSpec)     { d.Reusable = true }

func selecting(rules ...structs.LabelRule) func(*structs.VolumeSpec) {
	return func(v *structs.VolumeSpec) { v.Match.Selector = rules }
}

func tierIn(names ...string) structs.LabelRule { return structs.LabelRule{Key: "tier", Values: names} }

func ofTier(name string) func(*structs.DiskSpec) {
	return func(d *structs.DiskSpec) { d.Labels = tier(name) }
}

func diskInZone(name string) func(*structs.DiskSpec) {
	return func(d *structs.DiskSpec) { d.Volume.Topologies = zone(name) }
}

func reservedFor(id structs.VolumeID, uid string) func(*structs.DiskSpec) {
	return func(d *structs.DiskSpec) { d.ReservedFor, d.ReservedUID = key(id), uid }
}

func deleteVolume(id structs.VolumeID) *structs.DeleteVolume {
	return &structs.DeleteVolume{Volume: key(id)}
}

func (c *cluster) diskIs(id structs.DiskID, want structs.DiskState) {
	c.t.Helper()
	equal(c.t, c.Snapshot().Disk(id).State, want)
}

func TestVolumeTakesNoDiskThatDiffersFromWhatItAsks(t *testing.T) {
	for name, change := range map[string]func(*structs.DiskSpec){
		"too small":     func(d *structs.DiskSpec) { d.Volume.Capacity.MinBytes = 9 },
		"too large":     func(d *structs.DiskSpec) { d.Volume.Capacity.MinBytes = 21 },
		"other class":   func(d *structs.DiskSpec) { d.Volume.Class = "slow" },
		"other plugin":  func(d *structs.DiskSpec) { d.Volume.Plugin = "nfs" },
		"block device":  func(d *structs.DiskSpec) { d.Volume.Capabilities[0].AttachmentMode = structs.BlockDevice },
		"other's":       reservedFor("other", ""),
		"a predecessor": reservedFor("data", "earlier"),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, anyDisk("data", 10, func(v *structs.VolumeSpec) { v.Plugin, v.Capacity.MaxBytes, v.Match.UID = "disk", 20, "now" }))
			c.do(offer(freeDisk("wrong", 10, change)))
			c.bound("data", "")
			c.do(offer(freeDisk("right", 20)))
			c.bound("data", "right")
		})
	}
}

func TestSelectorChoosesByLabelsInEitherOrder(t *testing.T) {
	not := func(rule structs.LabelRule) structs.LabelRule { rule.Not = true; return rule }
	disks := offer(freeDisk("iron", 1, ofTier("iron")), freeDisk("bare", 2), freeDisk("gold", 3, ofTier("gold")), freeDisk("tin", 4, ofTier("tin")))
	for _, test := range []struct {
		rules []structs.LabelRule
		want  structs.DiskID
	}{
		{[]structs.LabelRule{tierIn("gold")}, "gold"},
		{[]structs.LabelRule{tierIn("tin", "gold")}, "gold"},
		{[]structs.LabelRule{tierIn()}, "iron"},
		{[]structs.LabelRule{not(tierIn())}, "bare"},
		{[]structs.LabelRule{not(tierIn("iron"))}, "bare"},
		{[]structs.LabelRule{tierIn(), not(tierIn("iron", "gold"))}, "tin"},
		{[]structs.LabelRule{tierIn("gold"), tierIn("tin")}, ""},
	} {
		volumes := register(anyDisk("data", 0, selecting(test.rules...)))
		for _, commands := range [][]structs.Command{{disks, volumes}, {volumes, disks}} {
			c := newCluster(t)
			c.do(commands...)
			c.bound("data", test.want)
		}
	}
}

func TestSelectorThatMatchesNothingWaitsAndCreatesNothing(t *testing.T) {
	c := newCluster(t, anyDisk("data", 0, selecting(tierIn("gold")), func(v *structs.VolumeSpec) { v.Plugin = "disk" }))
	c.do(offer(freeDisk("spare", 10, ofTier("iron"))))
	equal(t, c.Snapshot().Creatable(c.volume("data")), false)
	equal(t, c.refuses(reserve("db", "n1", "data"), structs.CodeVolumeNotReady).Message, `volume "data" waits for a free disk that matches its selector`)
	c.do(offer(freeDisk("spare", 10, ofTier("gold"))), reserve("db", "n1", "data"))
	c.bound("data", "spare")
}

func TestOldestWaitingVolumeGetsANewDisk(t *testing.T) {
	c := newCluster(t, anyDisk("z", 0, selecting(tierIn("gold"))), anyDisk("y", 0), anyDisk("x", 0, selecting(tierIn("gold"))))
	c.do(offer(freeDisk("first", 1, ofTier("gold"))), offer(freeDisk("second", 1, ofTier("gold"))))
	c.bound("z", "first")
	c.bound("y", "second")
	c.bound("x", "")
}

func TestDiskThatIsMeantForAVolumeGoesToNoOlderOne(t *testing.T) {
	c := newCluster(t, anyDisk("older", 0), anyDisk("naming", 0, namingDisk("named")), anyDisk("data", 50))
	c.do(offer(freeDisk("named", 10), freeDisk("reserved", 10, reservedFor("data", ""))))
	c.bound("older", "")
	c.bound("naming", "named")
	c.bound("data", "reserved")
}

func TestVolumeIsCreatedOnlyIfNoDiskMatchesAndThenTakesNone(t *testing.T) {
	c := newCluster(t)
	c.do(offer(freeDisk("first", 10)), register(anyDisk("a", 10, orCreate), anyDisk("b", 10, orCreate)))
	c.do(&structs.BeginCreate{Volume: c.volume("b").Ref()}, offer(freeDisk("late", 10)))
	c.settle()
	c.bound("a", "first")
	c.bound("b", "")
	equal(t, c.volume("b").Status.State, structs.VolumeReady)
}

func TestNoChangeMovesABoundVolume(t *testing.T) {
	c := newCluster(t, anyDisk("data", 5))
	c.do(offer(freeDisk("large", 30)), offer(freeDisk("better", 5, ofTier("gold"))))
	c.ignores(register(anyDisk("data", 5)))
	c.fails(register(anyDisk("data", 5, namingDisk("better"))), structs.ErrConflict, `can't move to disk "better"`)
	c.fails(register(anyDisk("data", 5, selecting(tierIn("gold")))), structs.ErrConflict, "a selector that the disk doesn't match")
	c.fails(register(disk("data")), structs.ErrConflict, "can't name another")
	c.fails(offer(freeDisk("large", 30, func(d *structs.DiskSpec) { d.Volume.ExternalID = "other" })), structs.ErrInUse, "can't change its plugin, external ID")
	c.fails(offer(freeDisk("large", 30, reservedFor("other", ""))), structs.ErrInUse, "reserved for")
	c.fails(&structs.DeregisterDisk{Disk: "large"}, structs.ErrInUse, "is bound")
	c.fails(&structs.ReuseDisk{Disk: "large"}, structs.ErrInUse, "is bound")
	c.bound("data", "large")
}

func TestFirstUseVolumeBindsWithItsClaimToADiskInReach(t *testing.T) {
	c := newCluster(t, anyDisk("a", 0, onFirstUse), anyDisk("b", 0, onFirstUse))
	c.do(offer(freeDisk("in-a", 1, diskInZone("a")), freeDisk("in-b", 2, diskInZone("b"))))
	c.bound("a", "")
	// One of the two would get a disk. The refusal leaves both without.
	c.refuses(reserve("db", "n2", "a", "b"), structs.CodeTopologyMismatch)
	c.do(reserve("db", "n2", "a"))
	c.bound("a", "in-b")
	c.refuses(reserve("web", "n2", "b"), structs.CodeTopologyMismatch)

	c.do(release("db"))
	c.bound("a", "in-b")
	c.refuses(reserve("db", "n1", "a"), structs.CodeTopologyMismatch)
}

func TestReleasedDiskGoesToNobodyNewUntilItIsReused(t *testing.T) {
	c := newCluster(t, anyDisk("old", 0))
	c.do(offer(freeDisk("d", 10)), deleteVolume("old"))
	c.diskIs("d", structs.DiskReleased)

	alias := freeDisk("d", 10)
	alias.ID = "alias"
	c.do(offer(freeDisk("d", 10), alias), register(anyDisk("naming", 0, namingDisk("d")), anyDisk("new", 0), anyDisk("old", 0)))
	for _, id := range []structs.VolumeID{"naming", "new", "old"} {
		c.bound(id, "")
	}
	c.diskIs("alias", structs.DiskReleased)
	c.do(&structs.DeregisterDisk{Disk: "alias"}, &structs.ReuseDisk{Disk: "d"})
	c.bound("naming", "d")
}

func TestReleasedDiskGoesBackToTheVolumeThatHadItAndNamesIt(t *testing.T) {
	named := func(uid string) structs.VolumeSpec {
		return anyDisk("data", 0, namingDisk("d"), func(v *structs.VolumeSpec) { v.Match.UID = uid })
	}
	c := newCluster(t, named("one"))
	c.do(offer(freeDisk("d", 10)), deleteVolume("data"), register(named("two")))
	c.bound("data", "")
	c.do(register(named("one")))
	c.bound("data", "d")
}

func TestRestoreReleasesTheDisksThatMayHaveBeenUsedSince(t *testing.T) {
	c := newCluster(t)
	c.do(offer(freeDisk("private", 10), freeDisk("scratch", 10, reusable)), &structs.MarkRestored{Epoch: 1})
	c.diskIs("private", structs.DiskReleased)
	c.diskIs("scratch", structs.DiskAvailable)
}

func TestRetainOfADiskOutlastsItsVolumesSpec(t *testing.T) {
	c := newCluster(t, anyDisk("data", 10, orCreate))
	c.settle()
	c.do(offer(freeDisk("kept", 10, func(d *structs.DiskSpec) {
		d.Volume.ExternalID, d.Volume.Reclaim = c.volume("data").Status.ExternalID, structs.ReclaimRetain
	})))
	c.do(register(anyDisk("data", 10, orCreate)), deleteVolume("data"))
	equal(t, c.volume("data"), nil)
	c.diskIs("kept", structs.DiskReleased)
}

func TestDestroyedDiskIsOfferedNoMore(t *testing.T) {
	c := newCluster(t, anyDisk("data", 0))
	c.do(offer(freeDisk("d", 10, reusable)), &structs.DeleteVolume{Volume: key("data"), Destroy: true})
	c.settle()
	equal(t, c.Snapshot().Disk("d"), nil)
}

func TestLevelOneStoresNoDiskAndItsVolumesKeepTheirsAfterwards(t *testing.T) {
	c := newClusterAt(t, 1, disk("data"))
	c.fails(offer(freeDisk("data", 10)), structs.ErrOutdated, "level 2")
	c.fails(register(anyDisk("logs", 0)), structs.ErrOutdated, "level 2")
	c.do(&structs.RaiseLevel{To: 2}, register(anyDisk("logs", 0)), offer(freeDisk("data", 10)))
	c.bound("data", "data")
	c.bound("logs", "")
}
