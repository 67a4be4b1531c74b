package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// pool is the operator's work with free disks: it offers them, asks for them, and erases
// those that were released. A third of the histories have one.
type pool struct {
	*operator
	capability structs.Capability
	disks      []*pooledDisk
	volumes    []*structs.VolumeSpec
}

// pooledDisk is a disk that is no volume's at first. Its volume is whose data it holds.
type pooledDisk struct {
	*disk
	spec structs.DiskSpec
}

// retainParameter tells the storage that a disk must outlive its volume.
const retainParameter = "retain"

func newPool(o *operator) *pool {
	p := &pool{operator: o}
	if !o.oneIn(3) {
		return p
	}
	p.capability = structs.Capability{AccessMode: pick(o.world, structs.AccessModes()...), AttachmentMode: structs.FileSystem}
	for i := range 2 + o.random.IntN(4) {
		p.disks = append(p.disks, p.newDisk(structs.DiskID(fmt.Sprint("d", i+1))))
	}
	for i := range 2 + o.random.IntN(2) {
		p.volumes = append(p.volumes, p.newVolume(structs.VolumeID(fmt.Sprint("m", i+1))))
	}
	return p
}

func (p *pool) newDisk(id structs.DiskID) *pooledDisk {
	d := &pooledDisk{spec: structs.DiskSpec{ID: id, Volume: structs.VolumeSpec{
		Capabilities: []structs.Capability{p.capability}, Capacity: structs.CapacityRange{MinBytes: firstSize},
	}}}
	d.disk = p.existingDisk(pick(p.world, p.storage.plugins...), &d.spec.Volume)
	if p.oneIn(3) {
		d.spec.Labels, d.spec.Reusable = map[string]string{"group": "scratch"}, true
	}
	return d
}

func (p *pool) newVolume(id structs.VolumeID) *structs.VolumeSpec {
	spec := &structs.VolumeSpec{
		ID: id, Capabilities: []structs.Capability{p.capability}, Capacity: structs.CapacityRange{MinBytes: firstSize},
		Binding: pick(p.world, structs.BindImmediately, structs.BindOnFirstUse),
		Match:   &structs.DiskMatch{Selector: []structs.LabelRule{{Key: "group", Not: true}}},
	}
	if maker := pick(p.world, p.storage.plugins...); maker.has(structs.FeatureCreate) && p.oneIn(3) {
		spec.Plugin, spec.Match.OrCreate, spec.Reclaim = maker.id, true, structs.ReclaimRetain
		spec.Parameters = map[string]string{volumeParameter: string(id), retainParameter: "yes"}
	}
	return spec
}

func (p *pool) open() bool { return len(p.disks) > 0 && p.log.state().Level() >= level.Binding }

func (p *pool) begin() {
	if len(p.disks) == 0 {
		return
	}
	p.every(p.about(1500*time.Millisecond), func() bool {
		switch {
		case p.calm || !p.open():
		case p.oneIn(2):
			p.tendDisk(pick(p.world, p.disks...))
		default:
			p.tendVolume(*pick(p.world, p.volumes...))
		}
		return !p.calm
	})
}

// tendDisk rests on what is on the disk at this moment, so none of its commands may be late.
func (p *pool) tendDisk(d *pooledDisk) {
	stored, spec := p.log.state().Disk(d.spec.ID), d.spec
	switch {
	case stored == nil:
		// The state may have lost the disk in a restore, and can't know what is on it.
		if !spec.Reusable && (d.volume != "" || p.takenInBackup(spec.ID)) {
			p.erase(d)
		}
		p.doNow(&structs.RegisterDisks{Disks: []structs.DiskSpec{spec}})
	case stored.State == structs.DiskReleased && p.oneIn(3):
		p.erase(d)
		if p.doNow(&structs.ReuseDisk{Disk: spec.ID}) {
			p.note("released disk reused")
		}
	case p.oneIn(8):
		p.doNow(&structs.DeregisterDisk{Disk: spec.ID})
	case p.oneIn(4):
		p.doNow(&structs.RegisterDisks{Disks: []structs.DiskSpec{spec}})
	}
}

// takenInBackup reports whether a restore would give a disk back to a volume, whoever has used it since.
func (p *pool) takenInBackup(id structs.DiskID) bool {
	if p.log.backup == nil {
		return false
	}
	d := p.log.backup.Disk(id)
	return d != nil && d.Volume.ID != ""
}

// erase also discards the backup, in which the disk may still be its last volume's.
func (p *pool) erase(d *pooledDisk) {
	p.say(p, "erases %s", d.id)
	d.volume, p.log.backup = "", nil
}

func (p *pool) tendVolume(spec structs.VolumeSpec) {
	switch choice := p.random.IntN(8); {
	case p.log.state().Volume(spec.Key()) == nil || choice == 0:
		p.register(spec)
	case choice == 1:
		spec.Match = &structs.DiskMatch{Disk: pick(p.world, p.disks...).spec.ID}
		p.register(spec)
	case choice == 2:
		spec.Plugin = pick(p.world, p.storage.plugins...).id
		spec.Match, spec.Parameters = &structs.DiskMatch{}, nil
		p.register(spec)
	case choice < 5:
		p.do(&structs.DeleteVolume{Volume: spec.Key()})
	}
}

// ask makes v a request for one of the pool's volumes, or for any disk of the group.
func (p *pool) ask(v *structs.VolumeRequest) {
	v.Source, v.Capability = pick(p.world, p.volumes...).ID, p.capability
	if p.oneIn(3) {
		v.Source, v.Ephemeral = pick[structs.VolumeID](p.world, "g1", "g2", "g3"), true
		v.Template = &structs.VolumeSpec{
			Capabilities: []structs.Capability{p.capability}, Binding: structs.BindOnFirstUse,
			Match: &structs.DiskMatch{Selector: []structs.LabelRule{{Key: "group", Values: []string{"scratch"}}}},
		}
	}
}

func (p *pool) find(d *disk) *pooledDisk {
	return find(p.disks, func(pooled *pooledDisk) bool { return pooled.disk == d })
}

// handOut judges a workload's getting a disk for a volume, which then has its data there.
func (p *pool) handOut(w *workload, d *disk, volume structs.VolumeID) {
	pooled := p.find(d)
	// After a restore, a node hands out its old mounts until it hears of that.
	if pooled == nil || w.machine.agent.view == nil || w.machine.agent.view.Epoch != p.log.state().Epoch() {
		return
	}
	if held := p.log.state().Volume(structs.VolumeKey{ID: volume}); held == nil || held.Status.ExternalID != d.id {
		return
	}
	switch {
	case d.volume == "":
		p.note("workload gets a free disk")
	case d.volume == volume && pooled.spec.Reusable:
		p.note("replica comes back to its disk")
	case pooled.spec.Reusable:
		p.note("disk of a group changes hands")
	case d.volume != volume:
		p.fail(checkHandOut, "%v asked for %s, and got %s with the data of %s", w, volume, d.id, d.volume)
	}
	d.volume = volume
}

// judgeBindings runs after each commit. No command takes a volume from one disk to
// another, or leaves two volumes of a namespace on one.
func (p *pool) judgeBindings(before, after *state.Snapshot) {
	if len(p.disks) == 0 {
		return
	}
	var seen []*structs.Volume
	for v := range after.Volumes() {
		id := v.Status.ExternalID
		switch old := before.Volume(v.Key()); {
		case old != nil && old.Status.ExternalID != "" && old.Status.ExternalID != id:
			p.fail(checkDisk, "volume %s had %s, and now has %q", v.Key(), old.Status.ExternalID, id)
		case id == "":
			continue
		case old != nil && old.Status.ExternalID == "" && v.Status.Disk != "" && old.Spec.Binding == structs.BindOnFirstUse:
			p.note("volume bound on first use")
		}
		if slices.ContainsFunc(seen, func(o *structs.Volume) bool { return o.Status.ExternalID == id && o.Spec.Namespace == v.Spec.Namespace }) {
			p.fail(checkDisk, "volume %s has %s, which is another's", v.Key(), id)
		}
		seen = append(seen, v)
	}
}
