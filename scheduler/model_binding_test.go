package scheduler_test

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/model"
	"github.com/volclaim/volclaim/structs"
)

// askForDisks has some of the shared volumes ask for any disk, and in most histories
// the replicas' own too, all in one way.
func (w *twins) askForDisks(t *rapid.T) {
	own := len(w.specs) - maxReplicas + 1
	for i := range own {
		if rapid.Bool().Draw(t, "matches") {
			w.specs[i] = w.drawWish(t)(w.specs[i])
		}
	}
	if wish := w.drawWish(t); !rarely(t, "own disks exist") {
		for i := own; i < len(w.specs); i++ {
			w.specs[i] = wish(w.specs[i])
		}
	}
}

func (w *twins) drawWish(t *rapid.T) func(structs.VolumeSpec) structs.VolumeSpec {
	match, binding, size := &structs.DiskMatch{}, structs.BindOnFirstUse, oneOf[int64](t, "size", 0, 2)
	if rarely(t, "has a selector") {
		values := oneOf(t, "tiers", []string{"gold"}, nil, []string{"gold", "iron"})
		match.Selector = []structs.LabelRule{{Key: "tier", Values: values, Not: rarely(t, "not")}}
	}
	var plugin structs.PluginID
	if w.creates && rapid.Bool().Draw(t, "or create") {
		plugin, match.OrCreate = "disk", true
	} else if rarely(t, "binds at once") {
		binding = structs.BindImmediately
	}
	return func(spec structs.VolumeSpec) structs.VolumeSpec {
		spec.Plugin, spec.ExternalID, spec.Node, spec.Topologies = plugin, "", "", nil
		spec.Match, spec.Binding, spec.Capacity.MinBytes = match, binding, size
		return spec
	}
}

func (w *twins) offerDisks(t *rapid.T) {
	for range oneOf(t, "disks", 1, 6, 3) {
		id := structs.DiskID(fmt.Sprint("disk-", len(w.model.Disks)))
		spec := structs.DiskSpec{ID: id, Volume: drawVolume(t, structs.VolumeID(id)), Reusable: rarely(t, "reusable")}
		spec.Labels = oneOf(t, "labels", nil, map[string]string{"tier": "gold"}, map[string]string{"tier": "iron"})
		disk := &spec.Volume
		for _, c := range oneOf(t, "suits", w.specs[0], w.specs[len(w.specs)-1], oneOf(t, "volume", w.specs...)).Capabilities {
			if !slices.Contains(disk.Capabilities, c) {
				disk.Capabilities = append(disk.Capabilities, c)
			}
		}
		disk.MaxWriters, disk.MaxReaders, disk.Capacity.MinBytes = structs.Limit{}, structs.Limit{}, oneOf[int64](t, "size", 2, 1, 3)
		if disk.Node == "" && rapid.Bool().Draw(t, "in one place") {
			node := string(w.drawModelNode(t).ID)
			disk.Topologies = oneOf(t, "place", []structs.Topology{{"host": node}}, []structs.Topology{{"zone": "a"}}, []structs.Topology{{"zone": "b"}})
		}
		w.do(&structs.RegisterDisks{Disks: []structs.DiskSpec{spec}})
		w.model.Offer(spec)
	}
}

func (w *twins) reuseDisk(t *rapid.T) {
	if len(w.model.Disks) == 0 {
		t.Skip("there is no disk")
	}
	d := w.model.Disks[rapid.IntRange(0, len(w.model.Disks)-1).Draw(t, "disk")]
	w.expect(t, &structs.ReuseDisk{Disk: d.ID}, w.model.Reuse(d))
}

// mayCreate reports whether a disk may yet be made for some volume.
func (w *twins) mayCreate() bool {
	return slices.ContainsFunc(w.uncreated(), func(v *model.Volume) bool { return v.Match == nil || v.Match.OrCreate })
}
