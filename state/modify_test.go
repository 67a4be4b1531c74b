package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func modify(value string) *structs.ModifyVolume {
	return &structs.ModifyVolume{Volume: key("data"), Parameters: iops(value)}
}

func gold(spec structs.VolumeSpec) structs.VolumeSpec {
	return with(spec, func(s *structs.VolumeSpec) { s.AttributesClass = "gold" })
}

// modifies checks the arguments of the ControllerModifyVolume call that is due for "data".
func (c *cluster) modifies(want map[string]string) {
	c.t.Helper()
	var got map[string]string
	if m := c.volume("data").Status.Modification; m != nil {
		got = m.Parameters
	}
	equal(c.t, got, want)
}

func withParameters(parameters map[string]string) *structs.RegisterVolumes {
	return register(with(newDisk("data"), func(s *structs.VolumeSpec) { s.Parameters = parameters }))
}

func TestModificationLeavesClaimsAloneAndEndsWithTheLatestValue(t *testing.T) {
	c := newModifyingCluster(t, register(disk("data")), reserve("a", "n1", "data"))
	start := c.Snapshot().Index()
	c.do(modify("1"), modify("2"), &structs.FinishModify{Volume: c.volume("data").Ref(), Parameters: iops("1")})
	c.modifies(iops("2"))
	c.settle()
	c.modifies(nil)
	c.holds("a=published data@n1=attached")
	equal(t, c.eventsAfter(start), "modified")
}

func TestOnlyTheCreationParametersThatDifferAreSent(t *testing.T) {
	c := newModifyingCluster(t, withParameters(map[string]string{"type": "ssd", "iops": "1"}))
	c.fails(withParameters(iops("2")), structs.ErrConflict, `can't drop its parameter "type"`)
	c.do(withParameters(map[string]string{"type": "ssd", "iops": "2"}))
	c.modifies(iops("2"))
}

func TestGoingBackIsSentUnlessThePluginHasRefusedTheChange(t *testing.T) {
	for final, want := range map[bool]map[string]string{false: iops("1"), true: nil} {
		c := newModifyingCluster(t, withParameters(iops("1")))
		c.do(withParameters(iops("2")))
		c.failVolume("data", final)
		c.do(withParameters(iops("1")))
		c.modifies(want)
		equal(t, c.volume("data").Status.Failure, nil)
	}
}

func TestParametersAreFixedWhereThePluginCannotModify(t *testing.T) {
	c := newCluster(t)
	c.do(withParameters(iops("1")))
	c.settle()
	c.fails(withParameters(iops("2")), structs.ErrConflict, `can't change its parameter "iops"`)
}

func TestUnchangedSpecUndoesOnlyARefusedModification(t *testing.T) {
	spec := register(gold(newDisk("data")))
	c := newModifyingCluster(t, spec)
	c.do(modify("1"))
	c.reports("keeps the mutable parameters that it was modified to", spec)
	c.modifies(iops("1"))
	c.failVolume("data", true)
	c.reports("", spec)
	c.modifies(iops("9"))
}

func TestVolumeFollowsItsAttributesClass(t *testing.T) {
	for name, commands := range map[string][]structs.Command{
		"created":    {register(gold(newDisk("data")))},
		"registered": {register(gold(disk("data")))},
		"bound":      {register(gold(anyDisk("data", 10))), offer(freeDisk("first", 10))},
	} {
		t.Run(name, func(t *testing.T) {
			c := newModifyingCluster(t, commands...)
			equal(t, c.volume("data").Spec.MutableParameters, iops("9"))
			c.reports("", attributesClass("gold", iops("10")))
			c.modifies(iops("10"))
			c.settle()
			for i := range commands {
				c.reports("", commands[len(commands)-1-i])
			}
			c.modifies(nil)
			c.fails(&structs.DeregisterClass{Class: "gold", Kind: structs.ClassForAttributes}, structs.ErrInUse, `volume "data" names`)
		})
	}
}

func TestAttributesClassMustExistAndBeThePlugins(t *testing.T) {
	onNFS := func(s *structs.VolumeSpec) { s.Plugin = "nfs" }
	c := newModifyingCluster(t, register(disk("data")), offer(freeDisk("share", 10, func(d *structs.DiskSpec) { onNFS(&d.Volume) }), freeDisk("large", 20)))
	c.fails(&structs.ModifyVolume{Volume: key("data"), AttributesClass: "silver"}, structs.ErrNotFound, `attributes class "silver", which doesn't exist`)
	c.fails(register(with(gold(disk("logs")), onNFS)), structs.ErrConflict, `is for plugin "disk"`)
	c.do(register(gold(anyDisk("logs", 10))))
	equal(t, c.volume("logs").Status.Disk, "large")

	moved := attributesClass("gold", iops("9"))
	moved.Class.Plugin = "nfs"
	c.fails(moved, structs.ErrInUse, `can't change its plugin while volume "logs" names it`)
}
