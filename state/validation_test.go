package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func (c *cluster) deny(id structs.VolumeID) {
	c.t.Helper()
	v := c.volume(id)
	c.do(&structs.FinishValidate{Volume: v.Ref(), Capabilities: v.Spec.Capabilities, Rejection: new(broken("unsupported", true))})
}

func overriding(spec structs.VolumeSpec) structs.VolumeSpec {
	return with(spec, func(s *structs.VolumeSpec) { s.OverrideDenial = true })
}

func TestDenialCanBeOverriddenAndTheOverrideWithdrawn(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.deny("data")
	c.refuses(reserve("a", "n1", "data"), structs.CodeCapabilityUnsupported)

	c.do(register(overriding(shared("data"))))
	c.deny("data")
	status := c.volume("data").Status
	equal(t, []any{status.Validation, status.Denial, status.Failure == nil}, []any{structs.ValidationOverridden, "unsupported", true})
	c.do(reserve("a", "n1", "data"), release("a"))
	c.settle()

	c.do(register(shared("data")))
	c.deny("data")
	equal(t, c.volume("data").Status.Denial, "")
	c.refuses(reserve("a", "n1", "data"), structs.CodeCapabilityUnsupported)
}

func TestDenialBetweenTwoJobsTreatsThemAlikeFromLevel2(t *testing.T) {
	start := func(level structs.Level) *cluster {
		c := newClusterAt(t, level, shared("data"))
		c.do(reserve("a", "n1", "data"))
		c.deny("data")
		return c
	}
	start(1).refuses(reserve("b", "n2", "data"), structs.CodeCapabilityUnsupported)
	c := start(2)
	c.do(reserve("b", "n2", "data"))
	equal(t, c.volume("data").Status.Denial, "unsupported")
}

func TestDiskOrTheVolumeThatBindsItMayOverrideADenial(t *testing.T) {
	asking := with(newDisk("data"), func(s *structs.VolumeSpec) { s.Plugin, s.Match = "", &structs.DiskMatch{Disk: "d"} })
	for _, pair := range [][2]structs.VolumeSpec{{overriding(disk("d")), asking}, {disk("d"), overriding(asking)}} {
		c := newCluster(t)
		c.do(&structs.RegisterDisks{Disks: []structs.DiskSpec{{ID: "d", Volume: pair[0]}}}, register(pair[1]))
		c.deny("data")
		equal(t, c.volume("data").Status.Validation, structs.ValidationOverridden)
	}
}
