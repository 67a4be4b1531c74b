package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func driver(d structs.Driver) *structs.RegisterDrivers {
	d.Plugin = "disk"
	return &structs.RegisterDrivers{Drivers: []structs.Driver{d}}
}

func TestDriverThatSkipsTheAttachStillHasEarlierOnesDetached(t *testing.T) {
	c := newCluster(t, disk("before"), disk("after"))
	c.do(reserve("old", "n1", "before"))
	ref := c.attachment("before", "n1").Ref()
	c.do(&structs.BeginAttach{Attachment: ref}, &structs.FinishAttach{Attachment: ref})

	c.do(driver(structs.Driver{SkipAttach: true}), reserve("new", "n1", "after"))
	equal(t, c.attachment("after", "n1").State, structs.AttachmentAttached)
	c.do(release("old"), release("new"))
	equal(t, c.attachment("before", "n1").State, structs.AttachmentDetaching)
	equal(t, c.attachment("after", "n1"), nil)
}

func TestDriverIsReplacedWholeAndAnEmptyOneIsRemoved(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("db", "n1", "data"), driver(structs.Driver{SkipAttach: true}), driver(structs.Driver{PodInfo: true}))
	equal(t, c.Snapshot().NodeView("n1").Drivers, []*structs.Driver{{Plugin: "disk", PodInfo: true}})
	c.fails(driver(structs.Driver{FSGroupPolicy: "File"}), structs.ErrInvalid, "group policy")
	c.do(driver(structs.Driver{}))
	equal(t, c.Snapshot().Driver("disk"), nil)
}
