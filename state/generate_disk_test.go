package state_test

import (
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func (c chooser) diskID() structs.DiskID { return name[structs.DiskID](c, "d1", "d2", "d3") }

func (c chooser) diskSpec() structs.DiskSpec {
	spec := structs.DiskSpec{ID: c.diskID(), Volume: c.spec(), Labels: rarely(c, tier("gold"), tier("iron")), Reusable: c.oneIn(3)}
	volume := &spec.Volume
	volume.Plugin, volume.ExternalID, volume.Class = c.plugin(), c.disk(), rarely(c, c.class())
	volume.Match, volume.Source = nil, structs.ContentSource{}
	volume.Capabilities = append(volume.Capabilities, fileSystem(structs.MultiNodeMultiWriter))
	if old := c.now.Disk(spec.ID); old != nil && !c.oneIn(4) {
		volume.Plugin, volume.ExternalID, volume.Node = old.Spec.Volume.Plugin, old.Spec.Volume.ExternalID, old.Spec.Volume.Node
	}
	spec.ReservedFor, spec.ReservedUID = rarely(c, c.volume().Key(), key(c.volumeID())), rarely(c, "one")
	return spec
}

// askForDisk mostly stays within the state's level.
func (c chooser) askForDisk(spec *structs.VolumeSpec) {
	if c.now.Level() == 1 && !c.oneIn(20) {
		spec.ExternalID = c.disk()
		return
	}
	spec.Plugin, spec.Class = rarely(c, c.plugin()), rarely(c, c.class())
	spec.Binding, spec.Owner = pick(c, "", structs.BindOnFirstUse), rarely(c, c.owner())
	spec.Capabilities, spec.Capacity.MinBytes = []structs.Capability{fileSystem(structs.MultiNodeMultiWriter)}, rarely(c, c.size())
	spec.Match = &structs.DiskMatch{Disk: rarely(c, c.diskID()), DefaultClass: c.oneIn(6), UID: rarely(c, "one", "two")}
	if c.oneIn(4) {
		spec.Match.Selector = []structs.LabelRule{{Key: "tier", Values: pick(c, nil, []string{"gold"}), Not: c.oneIn(2)}}
	}
	if spec.Match.Disk == "" && c.oneIn(3) {
		spec.Match.OrCreate, spec.Plugin = true, pick(c, "", c.plugin())
	}
}

// secondName declares some volume's disk in the other namespace.
func (c chooser) secondName() structs.VolumeSpec {
	first := c.volume()
	spec := first.Spec
	spec.Namespace, spec.ID = "other", c.volumeID()
	if first.Spec.Namespace == "other" {
		spec.Namespace = ""
	}
	spec.ExternalID, spec.Match, spec.ReadOnly = first.Status.ExternalID, nil, c.oneIn(6)
	spec.Capabilities = pick(c, spec.Capabilities, spec.Capabilities, c.spec().Capabilities)
	return spec
}

// bindingCommand gives binding more turns than its share of the commands would.
func (c chooser) bindingCommand() structs.Command {
	spec := c.spec()
	spec.ExternalID, spec.Node, spec.Match = "", "", nil
	c.askForDisk(&spec)
	return pick[structs.Command](c, offer(c.diskSpec()), offer(c.diskSpec()), register(spec), register(spec), register(c.secondName()),
		&structs.DeleteVolume{Volume: c.volume().Key()})
}

func (c chooser) diskCommands() []func() structs.Command {
	stored := func() structs.DiskID { return row(c, (*state.Snapshot).Disks).Spec.ID }
	return []func() structs.Command{
		func() structs.Command { return offer(c.diskSpec(), c.diskSpec()) },
		func() structs.Command { return &structs.DeregisterDisk{Disk: stored()} },
		func() structs.Command { return &structs.ReuseDisk{Disk: stored()} },
		func() structs.Command { return register(c.secondName()) },
		func() structs.Command {
			return &structs.RegisterClass{Class: structs.Class{
				ID: c.class(), Default: c.oneIn(3), Static: true, Binding: pick(c, "", structs.BindOnFirstUse),
			}}
		},
	}
}
