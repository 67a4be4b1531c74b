package state_test

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

// reports checks what the commands would leave unapplied, and then applies them.
func (c *cluster) reports(saying string, commands ...structs.Command) {
	c.t.Helper()
	var texts []string
	for _, u := range c.Snapshot().Unapplied(commands...) {
		texts = append(texts, u.Text)
	}
	if got := strings.Join(texts, "\n"); (got == "") != (saying == "") || len(texts) > 1 || !strings.Contains(got, saying) {
		c.t.Fatalf("got the reports %q, want %q", texts, saying)
	}
	c.do(commands...)
}

func (c *cluster) failVolume(id structs.VolumeID, final bool) {
	c.t.Helper()
	v, failure := c.volume(id), broken("no", final)
	failure.Attempts = 1
	c.do(&structs.FailVolume{Volume: v.Ref(), State: v.Status.State, Failure: failure})
}

func withPassword(spec structs.VolumeSpec, text string) structs.VolumeSpec {
	return with(spec, func(s *structs.VolumeSpec) { s.Secrets = password(text) })
}

func in(spec structs.VolumeSpec, places ...structs.Topology) structs.VolumeSpec {
	return with(spec, func(s *structs.VolumeSpec) { s.Topologies = places })
}

func TestCreatedVolumeMovesOnlyIfItsDiskIsNamed(t *testing.T) {
	a, b := zone("a")[0], zone("b")[0]
	c := newCluster(t, in(newDisk("data"), a))
	c.settle()
	c.fails(register(in(newDisk("data"), b)), structs.ErrConflict, "can't change its topology")
	c.do(register(in(newDisk("data"), a, b)))
	c.refuses(reserve("a", "n2", "data"), structs.CodeTopologyMismatch)

	moved := with(in(newDisk("data"), b), func(s *structs.VolumeSpec) { s.ExternalID = c.volume("data").Status.ExternalID })
	c.do(register(moved), reserve("a", "n2", "data"))
}

func TestFirstLevelReportsWhatTheSecondRefuses(t *testing.T) {
	c := newClusterAt(t, 1, in(newDisk("data"), zone("a")...))
	c.settle()
	c.reports("can't change its topology", register(in(newDisk("data"), zone("b")...)))
}

func TestVolumeThatCouldNotBeMadeTakesItsCorrectedClass(t *testing.T) {
	c, corrected := newCluster(t, ofClass("data", "fast")), class("fast", false)
	corrected.Class.Parameters = tier("corrected")
	c.do(class("fast", false), &structs.BeginCreate{Volume: c.volume("data").Ref()})
	c.failVolume("data", true)
	c.reports("", corrected, register(ofClass("data", "fast")))
	equal(t, c.volume("data").Spec.Parameters, tier("corrected"))
	equal(t, c.volume("data").Status.Failure, nil)

	c.settle()
	c.reports(`changes its parameters for new volumes only; those that have taken it, such as "data"`, class("fast", false), register(ofClass("data", "fast")))
	equal(t, c.volume("data").Spec.Parameters, tier("corrected"))
	c.do(class("slow", false))
	c.fails(register(ofClass("data", "slow")), structs.ErrConflict, "was created by plugin")
}

func TestMistypedSizeIsLoweredByCommandOrBySpec(t *testing.T) {
	for _, corrected := range []structs.Command{expand(20), register(sized(20))} {
		c := newCluster(t, sized(10))
		c.settle()
		c.do(register(sized(2000)))
		c.failVolume("data", false)
		c.reports("", corrected)
		equal(t, c.volume("data").Status.ExpandTo.MinBytes, 20)
		equal(t, c.volume("data").Status.Failure, nil)
	}
}

func TestUnchangedSpecUndoesNoExpansion(t *testing.T) {
	c := newCluster(t, sized(10))
	c.do(expand(30))
	c.reports("", register(sized(10)))
	c.settle()
	equal(t, c.volume("data").Status.CapacityBytes, 30)
	c.reports("keeps its size of 30 bytes", register(sized(5)))
}

func TestNewSecretsReachAVolumeThatIsBeingDeleted(t *testing.T) {
	classWith := func(text string) structs.Command {
		command := class("fast", false)
		command.Class.Secrets = password(text)
		return command
	}
	for name, story := range map[string]struct {
		spec    structs.VolumeSpec
		secrets func(string) structs.Command
	}{
		"own":   {withPassword(newDisk("data"), "old"), func(text string) structs.Command { return register(withPassword(newDisk("data"), text)) }},
		"class": {ofClass("data", "fast"), classWith},
		"disk": {anyDisk("data", 10), func(text string) structs.Command {
			return offer(freeDisk("first", 10, func(d *structs.DiskSpec) { d.Volume.Secrets = password(text) }))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.do(story.secrets("old"), register(story.spec))
			c.settle()
			c.do(&structs.DeleteVolume{Volume: key("data"), Destroy: true})
			c.failVolume("data", true)
			c.fails(register(with(withPassword(story.spec, "new"), func(s *structs.VolumeSpec) { s.ReadOnly = true })), structs.ErrInUse, "is being deleted")
			c.do(story.secrets("new"))
			v := c.volume("data")
			equal(t, v.Spec.Secrets, password("new"))
			equal(t, v.Status.State, structs.VolumeDeleting)
			equal(t, v.Status.Failure, nil)
		})
	}
}

func TestClassKeepsNewSecretsFromVolumesOnOtherStorage(t *testing.T) {
	c, first, second := newCluster(t), class("fast", false), class("fast", false)
	first.Class.Secrets, second.Class.Secrets, second.Class.Parameters = password("first"), password("second"), tier("elsewhere")
	c.do(first, register(ofClass("data", "fast")))
	c.settle()
	c.reports("changes its parameters, secrets for new volumes only", second)
	equal(t, c.volume("data").Spec.Secrets, password("first"))
}

func TestSnapshotFollowsTheSecretsOfItsOwnDiskAlone(t *testing.T) {
	c := newCluster(t, withPassword(disk("data"), "old"))
	c.do(&structs.CreateSnapshot{Volume: key("data"), ID: "monday"}, declare(structs.SnapshotSpec{ID: "own", Volume: "data", Secrets: password("own")}))
	c.settle()
	c.do(register(withPassword(disk("data"), "new")))
	equal(t, c.snapshot("monday").Secrets, password("new"))
	equal(t, c.snapshot("own").Secrets, password("own"))

	successor := with(withPassword(disk("data"), "another's"), func(s *structs.VolumeSpec) { s.ExternalID = "another" })
	c.do(&structs.DeregisterVolume{Volume: key("data")}, register(successor))
	equal(t, c.snapshot("monday").Secrets, password("new"))
	c.do(declare(structs.SnapshotSpec{ID: "monday", Volume: "data", Secrets: password("newest")}))
	equal(t, c.snapshot("monday").Secrets, password("newest"))
}

func TestRaisingTheLevelBringsSnapshotsSecretsUpToDate(t *testing.T) {
	c := newClusterAt(t, 1, withPassword(disk("data"), "old"))
	c.do(&structs.CreateSnapshot{Volume: key("data"), ID: "monday"}, register(withPassword(disk("data"), "new")))
	equal(t, c.snapshot("monday").Secrets, password("old"))
	c.do(&structs.RaiseLevel{To: 2})
	equal(t, c.snapshot("monday").Secrets, password("new"))
}

func TestClassThatOnlyGainsMetadataIsNoChangeToAVolumeFromLevel1(t *testing.T) {
	c := newClusterAt(t, 1)
	c.do(class("fast", false), register(ofClass("data", "fast")))
	c.settle()
	c.do(&structs.RaiseLevel{To: 2})
	again := class("fast", false)
	again.Class.SendMetadata = true
	c.reports("", again)
	again.Class.Reclaim = structs.ReclaimRetain
	c.reports("reclaim", again)
}

func TestNewMountOptionsWaitForTheNodesHolders(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"), register(with(shared("data"), func(s *structs.VolumeSpec) { s.Mount.FSType = "xfs" })), reserve("b", "n2", "data"))
	equal(t, []string{c.attachment("data", "n1").Mount.FSType, c.attachment("data", "n2").Mount.FSType}, []string{"", "xfs"})
	c.refuses(reserve("c", "n1", "data"), structs.CodeAttachmentConflict)
	c.do(release("a"), reserve("c", "n1", "data"))
}
