package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

var secondKey = structs.VolumeKey{Namespace: "other", ID: "films"}

// secondNameOf declares a volume's disk under secondKey.
func secondNameOf(spec structs.VolumeSpec) structs.VolumeSpec {
	spec.Namespace, spec.ID = secondKey.Namespace, secondKey.ID
	return spec
}

func reserveSecondName(owner structs.OwnerID, node structs.NodeID) *structs.Reserve {
	command := reserve(owner, node, secondKey.ID)
	command.Requests[0].Owner.Namespace = secondKey.Namespace
	return command
}

func TestNamesOfAShareCountAgainstTheStrictestLimit(t *testing.T) {
	first := shared("media")
	c := newCluster(t, first, with(secondNameOf(first), func(v *structs.VolumeSpec) { v.MaxWriters = structs.AtMost(2) }))
	c.do(reserve("a", "n1", "media"), reserveSecondName("b", "n2"))
	equal(t, c.refuses(reserve("c", "n1", "media"), structs.CodeWritersExhausted).Volume, key("media"))
	equal(t, c.refuses(reserveSecondName("c", "n1"), structs.CodeWritersExhausted).Volume, secondKey)
	c.fails(register(with(first, func(v *structs.VolumeSpec) { v.MaxWriters = structs.AtMost(1) })), structs.ErrInUse, "lower its maximum")
	c.do(release("b"), reserve("c", "n1", "media"))
}

func TestReleaseUnderOneNameDetachesNothingUnderTheOther(t *testing.T) {
	c := newCluster(t, shared("media"), secondNameOf(shared("media")))
	c.do(reserve("a", "n1", "media"), reserveSecondName("b", "n1"))
	c.settle()
	before := c.attachment("media", "n1")
	c.do(release("a"))
	c.settle()
	c.holds("b=published media@n1=attached")
	equal(t, c.attachment("media", "n1").Staging, before.Staging)
	equal(t, c.claim("b", "films").Source(), secondKey)
}

func TestEndOfOneNameLeavesTheOtherItsClaimsAndDisk(t *testing.T) {
	for name, end := range map[string]structs.Command{
		"delete": deleteVolume("media"), "deregister": &structs.DeregisterVolume{Volume: key("media")}, "forget": &structs.ForgetVolume{Volume: key("media")},
	} {
		t.Run(name, func(t *testing.T) {
			// The first name made the disk, so deleting it alone would delete that.
			c := newCluster(t, with(shared("media"), func(v *structs.VolumeSpec) { v.ExternalID = "" }))
			c.settle()
			second := with(secondNameOf(shared("media")), func(v *structs.VolumeSpec) { v.ExternalID = c.volume("media").Status.ExternalID })
			c.do(register(second), reserveSecondName("b", "n1"))
			c.settle()
			c.fails(&structs.DeleteVolume{Volume: key("media"), Destroy: true}, structs.ErrInUse, "same disk")
			c.fails(&structs.DeleteVolume{Volume: secondKey}, structs.ErrInUse, "claimed by b")

			c.do(end)
			c.settle()
			c.holds("b=published media@n1=attached")
			c.refuses(reserve("a", "n1", "media"), structs.CodeVolumeNotReady)

			c.do(release("b"))
			c.settle()
			equal(t, c.volume("media"), nil)
			c.do(reserveSecondName("c", "n2"))
			c.settle()
			c.holds("c=published films@n2=attached")
		})
	}
}

func TestOnlyAShareWithTheSameSecretsGetsASecondName(t *testing.T) {
	locked := with(shared("media"), func(v *structs.VolumeSpec) { v.Secrets = password("ours") })
	c := newCluster(t, disk("data"), locked)
	c.fails(register(secondNameOf(disk("data"))), structs.ErrConflict, "is the same disk as")
	c.fails(register(with(locked, func(v *structs.VolumeSpec) { v.ID = "again" })), structs.ErrConflict, "is the same disk as")
	c.fails(register(secondNameOf(shared("media"))), structs.ErrConflict, "their secrets can't differ")
	c.do(register(secondNameOf(locked)))
}

func TestShareGrowsUnderEitherName(t *testing.T) {
	c := newCluster(t, shared("media"), secondNameOf(shared("media")))
	c.settle()
	c.do(&structs.ExpandVolume{Volume: secondKey, Capacity: structs.CapacityRange{MinBytes: 20}})
	c.settle()
	equal(t, c.volume("media").Status.CapacityBytes, 20)
	equal(t, c.Snapshot().Volume(secondKey).Status.CapacityBytes, 20)
}

func TestNameThatOutlivesTheFirstTakesOverOnlyAnExpansionBeyondItsSize(t *testing.T) {
	for size, want := range map[int64]int64{10: 20, 30: 0} {
		c := newCluster(t, shared("media"), with(secondNameOf(shared("media")), func(v *structs.VolumeSpec) { v.Capacity.MinBytes = size }))
		c.settle()
		c.do(&structs.ExpandVolume{Volume: key("media"), Capacity: structs.CapacityRange{MinBytes: 20}}, &structs.DeleteVolume{Volume: key("media")})
		equal(t, c.Snapshot().Volume(secondKey).Status.ExpandTo.MinBytes, want)
	}
}
