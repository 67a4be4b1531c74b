package state_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestReserveIsAllOrNothing(t *testing.T) {
	c := newCluster(t, shared("free"), disk("data"))
	c.refuses(reserve("a", "n1", "free", "absent"), structs.CodeVolumeNotFound)
	c.refuses(&structs.Reserve{Requests: []structs.Request{request("a", "n1", "free", "data"), request("b", "n2", "data")}},
		structs.CodeWritersExhausted)
	c.refuses(reserve("a", "unheard-of", "free"), structs.CodePluginMissing)
}

func TestLargeReserveIsAllOrNothingToo(t *testing.T) {
	const slots = 2500
	c := newCluster(t, with(shared("data"), func(s *structs.VolumeSpec) { s.MaxWriters = structs.AtMost(slots) }))
	var requests []structs.Request
	for i := range slots + 1 {
		requests = append(requests, request(structs.OwnerID(fmt.Sprint(i)), "n1", "data"))
	}
	equal(t, c.refuses(&structs.Reserve{Requests: requests}, structs.CodeWritersExhausted).Used, slots)
	c.do(&structs.Reserve{Requests: requests[:slots]})
	equal(t, len(slices.Collect(c.Snapshot().Claims())), slots)
	c.do(&structs.ReleaseOrphans{AsOf: c.Snapshot().Index()})
	c.holds("")
}

func TestReservingAgainAddsOnlyWhatIsMissing(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	c.do(reserve("a", "n1", "logs", "data"))
	c.holds("a=published a=reserved data@n1=attached logs@n1=wanted")

	c.do(&structs.DrainNode{Node: "n1", Draining: true}, reserve("a", "n1", "data"))
	c.refuses(reserve("a", "n2", "data"), structs.CodeOtherNode)
}

func TestOwnerCannotChangeWhatItHolds(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"))
	reader, impostor := reserve("a", "n1", "data"), reserve("a", "n1", "data")
	reader.Requests[0].Volumes[0].Intent, impostor.Requests[0].Owner.Job = structs.IntentRead, "other"
	c.fails(reader, structs.ErrConflict, "release it first")
	c.fails(impostor, structs.ErrConflict, "belongs to a already")
}

func TestOwnerWaitsForItsOwnRelease(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	c.do(release("a"))
	equal(t, c.refuses(reserve("a", "n2", "data"), structs.CodeVolumeNotReady).Passing, true)
	c.settle()
	c.do(reserve("a", "n2", "data"))
}

func TestOrphansAreThoseNotAliveAndNotNewerThanTheHostsWord(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("alive", "n1", "data"), reserve("dead", "n1", "data"), reserve("renewed", "n1", "data"))
	c.settle()
	asOf := c.Snapshot().Index()
	c.do(reserve("new", "n1", "data"), reserve("renewed", "n1", "data"))
	c.do(&structs.ReleaseOrphans{Alive: []structs.OwnerID{"alive"}, AsOf: asOf})
	c.holds("alive=published dead=releasing new=reserved renewed=published data@n1=attached")
}

func ephemeral(id structs.VolumeID, owner structs.OwnerID) structs.VolumeSpec {
	return with(newDisk(id), func(s *structs.VolumeSpec) { s.Owner = owner })
}

func TestEphemeralVolumeServesItsOwnerAndEndsAfterIt(t *testing.T) {
	c := newCluster(t, ephemeral("scratch", "a"))
	c.settle()
	c.refuses(reserve("b", "n1", "scratch"), structs.CodeVolumeNotReady)
	c.do(reserve("a", "n1", "scratch"))
	c.settle()
	c.do(release("a"))
	for c.claim("a", "scratch") != nil {
		equal(t, c.volume("scratch").Status.State, structs.VolumeReady)
		c.do(dueSteps(c.Snapshot())[0])
	}
	equal(t, c.volume("scratch").Status.State, structs.VolumeDeleting)
}

func TestEphemeralVolumeOfAnOwnerThatWasNeverPlacedEndsToo(t *testing.T) {
	c := newCluster(t, ephemeral("released", "a"), ephemeral("orphaned", "b"), ephemeral("waiting", "c"))
	asOf := c.Snapshot().Index()
	c.do(register(ephemeral("young", "d")), release("a"))
	equal(t, c.volume("released"), nil)
	c.do(&structs.ReleaseOrphans{Alive: []structs.OwnerID{"c"}, AsOf: asOf})
	equal(t, volumeIDs(c.Snapshot().Volumes()), "waiting young")
}

func TestListsByVolumeNodeAllocationAndPluginAgree(t *testing.T) {
	c := newCluster(t, shared("data"), with(shared("site"), func(s *structs.VolumeSpec) { s.Plugin = "nfs" }))
	reader := reserve("a", "n1", "site", "data")
	reader.Requests[0].Volumes[1].Intent = structs.IntentRead
	c.do(reader, reserve("b", "n2", "data"), reserve("c", "n1"))
	s := c.Snapshot()

	equal(t, slices.Collect(s.ClaimsOfVolume(key("data"))), []*structs.Claim{c.claim("b", "data"), c.claim("a", "data")})
	equal(t, s.Placement("a").Claims, []*structs.Claim{c.claim("a", "data"), c.claim("a", "site")})
	equal(t, s.NodeView("n1"), &structs.NodeView{
		Index: s.Index(), Level: s.Level(), Node: s.Node("n1").Node(), Allocations: []*structs.Allocation{s.Allocation("a"), s.Allocation("c")},
		Claims: s.Placement("a").Claims, Attachments: []*structs.Attachment{c.attachment("data", "n1"), c.attachment("site", "n1")},
	})
	equal(t, volumeIDs(s.VolumesOfPlugin("nfs")), "site")
	equal(t, s.Plugin("disk"), structs.Plugin{ID: "disk", Features: diskPlugin().Features, Instances: 2, Controllers: 2, HealthyControllers: 2})
	equal(t, slices.Collect(s.Plugins()), []structs.Plugin{s.Plugin("disk"), s.Plugin("lvm"), s.Plugin("nfs")})
	usage := s.Usage(key("data"))
	equal(t, []int{usage.Writers, usage.Readers, usage.Nodes}, []int{1, 1, 2})
}
