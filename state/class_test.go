package state_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func class(id structs.ClassID, isDefault bool) *structs.RegisterClass {
	return &structs.RegisterClass{Class: structs.Class{
		ID: id, Default: isDefault, Plugin: "disk", Parameters: map[string]string{"tier": string(id)},
	}}
}

func ofClass(id structs.VolumeID, class structs.ClassID) structs.VolumeSpec {
	return with(newDisk(id), func(s *structs.VolumeSpec) { s.Plugin, s.Class = "", class })
}

func TestClassVolumeAndNodeMayComeInAnyOrder(t *testing.T) {
	for _, named := range []structs.ClassID{"fast", ""} {
		for _, order := range []string{"cvn", "cnv", "vcn", "vnc", "ncv", "nvc"} {
			t.Run(fmt.Sprintf("%s/%q", order, string(named)), func(t *testing.T) {
				c := &cluster{Store: state.NewStore(), t: t}
				commands := map[rune]structs.Command{
					'c': class("fast", named == ""), 'v': register(ofClass("data", named)), 'n': report("n1", diskPlugin()),
				}
				for _, step := range order {
					equal(t, c.eventsAfter(0), "")
					c.do(commands[step])
					c.settle()
				}
				c.ignores(commands['v'])
				c.do(reserve("a", "n1", "data"))
				equal(t, c.eventsAfter(0), "created claimed")
				equal(t, c.volume("data").Spec.Parameters["tier"], "fast")
			})
		}
	}
}

func TestVolumeWaitsForItsOwnClassAlone(t *testing.T) {
	c := newCluster(t, ofClass("named", "fast"), ofClass("plain", ""))
	c.do(class("fast-2", false))
	equal(t, c.refuses(reserve("a", "n1", "plain"), structs.CodeVolumeNotReady).Message,
		`volume "plain" names no class, and there is no default class`)
	c.do(class("slow", true))
	equal(t, c.refuses(reserve("a", "n1", "named"), structs.CodeVolumeNotReady).Message, `volume "named" waits for class "fast"`)
}

func TestLatestDefaultClassServesOnlyNewVolumes(t *testing.T) {
	c := newCluster(t)
	c.do(class("fast", true), register(ofClass("old", "")), class("slow", true), register(ofClass("old", ""), ofClass("new", "")))
	equal(t, c.Snapshot().Class("fast").Default, false)
	equal(t, []structs.ClassID{c.volume("old").Spec.Class, c.volume("new").Spec.Class}, []structs.ClassID{"fast", "slow"})
}

func TestVolumeKeepsItsCopyOfAClass(t *testing.T) {
	c := newCluster(t, ofClass("data", "fast"))
	changed := class("fast", false)
	changed.Class.Plugin = "nfs"
	c.do(class("fast", false), changed, &structs.DeregisterClass{Class: "fast"})
	c.ignores(register(ofClass("data", "fast")))
	equal(t, c.volume("data").Spec.Plugin, "disk")
	c.fails(&structs.DeregisterClass{Class: "fast"}, structs.ErrNotFound, `class "fast" doesn't exist`)
}

func TestWhateverAClassMakesOfAVolumeCanBeRestored(t *testing.T) {
	c, long := newCluster(t), class("fast", true)
	long.Class.Secrets.Refs = map[structs.SecretUse]structs.SecretRef{structs.SecretForAll: {Name: "key-of-${pvc.name}"}}
	c.do(long, register(ofClass(structs.VolumeID(strings.Repeat("v", 1024)), "")))
	if _, err := state.Build(rowsOf(c.Snapshot().Rows())); err != nil {
		t.Fatal(err)
	}
}
