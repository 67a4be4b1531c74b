package sim

import (
	"fmt"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// operator declares volumes and changes them, with no regard for what is going on.
type operator struct {
	*world
	volumes, secondNames []*structs.VolumeSpec
}

// volumeParameter tells the storage which volume a disk is made for.
const volumeParameter = "volume"

const firstSize = 100

func newOperator(w *world) *operator {
	o := &operator{world: w}
	for i := range 2 + w.random.IntN(3) {
		o.volumes = append(o.volumes, o.newVolume(structs.VolumeID(fmt.Sprintf("v%d", i+1))))
	}
	return o
}

func (*operator) String() string  { return "operator" }
func (*operator) alive() bool     { return true }
func (*operator) connected() bool { return true }

func (o *operator) newVolume(id structs.VolumeID) *structs.VolumeSpec {
	p := pick(o.world, o.storage.plugins...)
	spec := &structs.VolumeSpec{ID: id, Plugin: p.id, Capacity: structs.CapacityRange{MinBytes: firstSize}}
	for range pick(o.world, 1, 1, 2) {
		spec.Capabilities = including(spec.Capabilities, structs.Capability{
			AccessMode:     pick(o.world, append(structs.AccessModes(), structs.MultiNodeSingleWriter)...),
			AttachmentMode: pick(o.world, structs.FileSystem, structs.FileSystem, structs.BlockDevice),
		})
	}
	if o.oneIn(4) {
		spec.MaxWriters = structs.AtMost(1 + o.random.IntN(2))
	}
	if p.has(structs.FeatureCreate) && !o.oneIn(3) {
		spec.Parameters = map[string]string{volumeParameter: string(id)}
		spec.Binding = pick(o.world, structs.BindImmediately, structs.BindOnFirstUse)
		return spec
	}
	o.existingDisk(p, spec)
	return spec
}

// existingDisk adds a disk that was there before, and says in spec where it is.
func (o *operator) existingDisk(p *plugin, spec *structs.VolumeSpec) *disk {
	d, near := o.storage.add(&disk{plugin: p, volume: spec.ID, bytes: firstSize}), pick(o.world, o.machines...)
	switch spec.Plugin, spec.ExternalID = p.id, d.id; {
	case p.local():
		d.home, spec.Node = near.id, near.id
	case p.zoned:
		d.zone, spec.Topologies = near.zone, []structs.Topology{near.zone}
	}
	return d
}

func (o *operator) declared(id structs.VolumeID) *structs.VolumeSpec {
	return find(o.volumes, func(spec *structs.VolumeSpec) bool { return spec.ID == id })
}

func (o *operator) do(command structs.Command) {
	o.log.propose(o, command, linkTimeout, func(structs.Index, error) {})
}

// doNow is for a command that rests on what the operator sees at this moment.
func (o *operator) doNow(command structs.Command) bool {
	return o.log.leader != nil && o.log.replicate(o.log.leader) && o.log.commit(o, o.log.proposal(command)).Err() == nil
}

func (o *operator) register(spec structs.VolumeSpec) {
	o.do(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}})
}

func (o *operator) begin() {
	for _, p := range o.storage.plugins {
		if p.has(structs.FeatureCapacity) && o.oneIn(2) {
			o.do(&structs.RegisterClass{Class: structs.Class{ID: structs.ClassID(p.id), Plugin: p.id}})
		}
	}
	for _, spec := range o.volumes {
		o.register(*spec)
	}
	o.nameShares()
	o.every(o.about(4*time.Second), func() bool {
		if !o.calm {
			o.act(pick(o.world, o.volumes...))
		}
		return !o.calm
	})
}

func (o *operator) act(spec *structs.VolumeSpec) {
	s := o.log.state()
	v, snapshot := s.Volume(spec.Key()), structs.SnapshotKey{Namespace: spec.Key().Namespace, ID: pick[structs.SnapshotID](o.world, "s1", "s2")}
	managed := o.machines[0].instance(spec.Plugin).controls
	switch choice := o.random.IntN(8); {
	case v == nil || v.Status.Unnamed:
		o.register(o.withSource(*spec, snapshot))
	case choice < 2:
		o.do(&structs.DeleteVolume{Volume: spec.Key()})
		o.after(o.between(0, 5*time.Second), func() {
			if !o.calm {
				o.register(o.withSource(*spec, snapshot))
			}
		})
	case choice == 2:
		o.register(v.Spec)
	case !managed:
	case choice == 3:
		o.do(&structs.ExpandVolume{Volume: spec.Key(), Capacity: structs.CapacityRange{MinBytes: v.Spec.Capacity.MinBytes + firstSize}})
	case choice < 6 && s.VolumeSnapshot(snapshot) == nil:
		o.do(&structs.CreateSnapshot{Volume: spec.Key(), ID: snapshot.ID})
	case choice < 6:
		o.do(&structs.DeleteSnapshot{Snapshot: snapshot})
	}
}

// withSource may have a new volume start as a copy of something that exists.
func (o *operator) withSource(spec structs.VolumeSpec, from structs.SnapshotKey) structs.VolumeSpec {
	s := o.log.state()
	snapshot, original := s.VolumeSnapshot(from), s.Volume(pick(o.world, o.volumes...).Key())
	switch {
	case spec.ExternalID != "" || o.oneIn(2):
	case snapshot != nil && snapshot.Plugin == spec.Plugin:
		spec.Source.Snapshot = from.ID
	case original != nil && original.Spec.Plugin == spec.Plugin && original.Spec.ID < spec.ID:
		spec.Source.Volume = original.Spec.ID
	}
	return spec
}
