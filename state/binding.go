package state

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// This file gives registered disks to the volumes that ask for one. A volume gets, in this
// order: the disk that it names, one that is reserved for it, the reusable one that it had
// before, and the smallest that matches. Only that last choice waits for a first use.

// awaitsDisk reports whether a volume asks for a disk, and none can have been created for it.
func awaitsDisk(v *structs.Volume) bool {
	return v.Spec.Match != nil && v.Status.State == structs.VolumePending && v.Spec.Unavailable == "" &&
		v.Status.Node == "" && !v.Status.Unsure
}

// mayBind also leaves out a volume that a plan without storage has taken as created.
func (s *Snapshot) mayBind(v *structs.Volume) bool {
	return awaitsDisk(v) && s.usageOf(v) == structs.Usage{}
}

// waitingKey orders the volumes that await a disk by what they wait for, oldest first.
func waitingKey(v *structs.Volume) key {
	return append(waitingFor(v.Spec.Match.Disk, v.Spec.Class), generationKey(v.Status.Generation)...)
}

func waitingFor(disk structs.DiskID, class structs.ClassID) key {
	if disk != "" {
		class = ""
	}
	return keyOf(string(disk), string(class))
}

// meantForKey finds the disks that are reserved for a volume, or that it has had.
func meantForKey(d *structs.Disk) key {
	if k := cmp.Or(d.Spec.ReservedFor, d.Volume); k.ID != "" && d.State != structs.DiskBound {
		return volumeKey(k)
	}
	return nil
}

// ownDisk returns the disk that is meant for this very volume, if it can have that now.
func (s *Snapshot) ownDisk(v *structs.Volume) *structs.Disk {
	if name := v.Spec.Match.Disk; name != "" {
		if d := s.Disk(name); d != nil && openTo(d, v) {
			return d
		}
		return nil
	}
	for d := range disks.scan(s.tx, byMeantFor, volumeKey(v.Key())) {
		if openTo(d, v) && (d.Spec.ReservedFor.ID != "" || d.State == structs.DiskAvailable && s.matches(v, d)) {
			return d
		}
	}
	return nil
}

// openTo reports whether a disk is free of every other volume's reservation and data.
func openTo(d *structs.Disk, v *structs.Volume) bool {
	is := func(k structs.VolumeKey, uid string) bool {
		return k.ID == "" || k == v.Key() && (uid == "" || v.Spec.Match.UID == "" || uid == v.Spec.Match.UID)
	}
	if d.State == structs.DiskReleased && d.Spec.Released && d.Volume.ID == "" {
		return false
	}
	formerUID := ""
	if d.Request != nil {
		formerUID = d.Request.Match.UID
	}
	return is(d.Spec.ReservedFor, d.Spec.ReservedUID) &&
		(d.State == structs.DiskAvailable || d.State == structs.DiskReleased && is(d.Volume, formerUID))
}

// matches reports whether a disk is one that the volume asks for, and could have.
func (s *Snapshot) matches(v *structs.Volume, d *structs.Disk) bool {
	asked, offered := &v.Spec, &d.Spec.Volume
	// A class's plugin is the one that would create the volume. Its disks may have any.
	return (asked.Plugin == "" || v.Status.Class != nil || asked.Plugin == offered.Plugin) &&
		asked.Class == offered.Class && asked.Source == structs.ContentSource{} &&
		offered.Capacity.MinBytes >= asked.Capacity.MinBytes && hasCapabilities(offered, asked) &&
		keepsSelector(d, asked.Match) && s.checkOneDisk(s.boundTo(v, d)) == nil
}

func hasCapabilities(offered, asked *structs.VolumeSpec) bool {
	return !slices.ContainsFunc(asked.Capabilities, func(c structs.Capability) bool { return !slices.Contains(offered.Capabilities, c) })
}

func keepsSelector(d *structs.Disk, match *structs.DiskMatch) bool {
	return !slices.ContainsFunc(match.Selector, func(r structs.LabelRule) bool { return !r.Matches(d.Spec.Labels) })
}

// boundSpec returns the spec of a volume that has asked for a disk, and has got this one.
func boundSpec(d *structs.Disk, request *structs.VolumeSpec) structs.VolumeSpec {
	spec := d.Spec.Volume
	spec.Namespace, spec.ID, spec.Name, spec.Owner = request.Namespace, request.ID, request.Name, request.Owner
	spec.MaxWriters, spec.MaxReaders = stricter(spec.MaxWriters, request.MaxWriters), stricter(spec.MaxReaders, request.MaxReaders)
	onlyReads := len(request.Capabilities) == 1 && request.Capabilities[0].AccessMode.ReaderOnly()
	spec.ReadOnly = spec.ReadOnly || request.ReadOnly || onlyReads
	spec.Secrets.Refs = maps.Clone(spec.Secrets.Refs)
	for use, ref := range spec.Secrets.Refs {
		spec.Secrets.Refs[use] = structs.SecretRef{Namespace: cmp.Or(ref.Namespace, spec.Namespace), Name: ref.Name}
	}
	return spec
}

func stricter(a, b structs.Limit) structs.Limit {
	if b.Bounded && a.Allows(b.Max) {
		return b
	}
	return a
}

// requestOf returns what a bound volume has asked for. One that had the disk before it was
// registered has asked for nothing but to keep its name and limits.
func requestOf(d *structs.Disk, v *structs.Volume) *structs.VolumeSpec {
	return cmp.Or(d.Request, &structs.VolumeSpec{
		Namespace: v.Spec.Namespace, ID: v.Spec.ID, Name: v.Spec.Name, Owner: v.Spec.Owner,
		MaxWriters: v.Spec.MaxWriters, MaxReaders: v.Spec.MaxReaders, ReadOnly: v.Spec.ReadOnly,
	})
}

// boundTo returns a waiting volume as it would be with the disk, and stores nothing.
func (s *Snapshot) boundTo(v *structs.Volume, d *structs.Disk) *structs.Volume {
	next := &structs.Volume{Spec: boundSpec(d, &v.Spec), Status: structs.VolumeStatus{
		Generation: v.Status.Generation, Index: v.Status.Index, Paused: v.Status.Paused, Disk: d.Spec.ID,
	}}
	s.markExisting(next)
	return next
}

func (t *txn) bind(v *structs.Volume, d *structs.Disk) error {
	next := t.boundTo(v, d)
	if err := t.checkOneDisk(next); err != nil {
		return err
	}
	next.Status.Since = t.entry.Time
	t.putVolume(next)
	t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskBound, Volume: v.Key(), Request: &v.Spec})
	t.emit(structs.Event{Kind: structs.EventBound, Volume: v.Key(), Detail: "disk " + d.Spec.ID.String()})
	return nil
}

// bindOwnDisks binds those of the volumes for which a disk is meant.
func (t *txn) bindOwnDisks(keys ...structs.VolumeKey) error {
	for _, k := range keys {
		if v := t.Volume(k); v != nil && t.mayBind(v) {
			if d := t.ownDisk(v); d != nil {
				if err := t.bind(v, d); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// bindVolumes gives each of the volumes a disk, if it waits for one and can have one now.
// Their own come first, so that an earlier volume can't take one by merely matching.
func (t *txn) bindVolumes(keys []structs.VolumeKey) error {
	if err := t.bindOwnDisks(keys...); err != nil {
		return err
	}
	for _, k := range keys {
		if v := t.Volume(k); t.mayBind(v) {
			t.bindToMatch(v)
		}
	}
	return nil
}

// bindToMatch leaves the choice for a first-use volume to those who wait to claim it.
func (t *txn) bindToMatch(v *structs.Volume) {
	switch d := t.freeDisk(v, nil, nil); {
	case d == nil:
	case v.Spec.Binding == structs.BindOnFirstUse:
		t.wake(VolumeOpenedTopic(v.Key()))
	default:
		_ = t.bind(v, d) // A disk that matches has passed its check.
	}
}

// offerDisks finds volumes for disks that may have come free. It goes through the waiting
// volumes of each class once, however many disks there are.
func (t *txn) offerDisks(ids ...structs.DiskID) (conflict error) {
	var classes []structs.ClassID
	for _, id := range ids {
		d := t.Disk(id)
		if d == nil || d.State == structs.DiskBound {
			continue
		}
		var takers []structs.VolumeKey
		for v := range volumes.scan(t.tx, byWaiting, waitingFor(id, "")) {
			takers = append(takers, v.Key())
		}
		conflict = cmp.Or(conflict, t.bindOwnDisks(append(takers, cmp.Or(d.Spec.ReservedFor, d.Volume))...))
		classes = append(classes, d.Spec.Volume.Class)
	}
	slices.Sort(classes)
	for _, class := range slices.Compact(classes) {
		for v := range volumes.scan(t.tx, byWaiting, waitingFor("", class)) {
			if !t.hasFreeDisk(class) {
				break
			}
			if t.mayBind(v) {
				t.bindToMatch(v)
			}
		}
	}
	return conflict
}

// disksFor chooses, for each of the volumes that waits for its first use, a free disk that
// the node reaches. No two get the same.
func (s *Snapshot) disksFor(keys []structs.VolumeKey, node *structs.Node) (waiting []*structs.Volume, chosen []*structs.Disk) {
	for _, k := range keys {
		if v := s.Volume(k); v != nil && s.mayBind(v) && !slices.Contains(waiting, v) {
			if d := s.freeDisk(v, node, chosen); d != nil {
				waiting, chosen = append(waiting, v), append(chosen, d)
			}
		}
	}
	return waiting, chosen
}

// bindFor makes that choice last.
func (t *txn) bindFor(keys []structs.VolumeKey, node *structs.Node) error {
	waiting, chosen := t.disksFor(keys, node)
	for i, v := range waiting {
		if err := t.bind(v, chosen[i]); err != nil {
			return err
		}
	}
	return nil
}

// BoundFor lets admission judge a node by the disks that bindFor would choose.
func (f facts) BoundFor(keys []structs.VolumeKey, node *structs.Node) structs.Facts {
	bound := boundFacts{Facts: f, s: f.s}
	waiting, chosen := f.s.disksFor(keys, node)
	for i, v := range waiting {
		bound.volumes = append(bound.volumes, f.s.boundTo(v, chosen[i]))
	}
	return bound
}

// boundFacts shows a snapshot to admission as if some volumes had been bound.
type boundFacts struct {
	structs.Facts
	s       *Snapshot
	volumes []*structs.Volume
}

func (f boundFacts) Volume(k structs.VolumeKey) structs.VolumeFacts {
	if at := slices.IndexFunc(f.volumes, func(v *structs.Volume) bool { return v.Key() == k }); at >= 0 {
		found := f.s.factsOfVolume(f.volumes[at])
		found.Request = &f.s.Volume(k).Spec
		return found
	}
	return f.Facts.Volume(k)
}

// keepDisk turns what a volume asks for anew into a spec for the disk that it has. No
// change moves a volume to another disk: one that its own disk can't serve is refused.
func (t *txn) keepDisk(old *structs.Volume, request structs.VolumeSpec) (structs.VolumeSpec, error) {
	match, d := request.Match, t.Disk(old.Status.Disk)
	if match == nil || old.Status.State == structs.VolumePending {
		return request, nil
	}
	refuse := func(what string) (structs.VolumeSpec, error) {
		return request, structs.Errorf(structs.ErrConflict, "volume %s has its disk, and can't %s; delete it first", old.Key(), what)
	}
	if match.Disk != "" && match.Disk != old.Status.Disk && (d != nil || t.Disk(match.Disk) != nil) {
		return refuse("move to disk " + match.Disk.String())
	}
	if d == nil {
		if old.Spec.Match != nil && !reflect.DeepEqual(old.Spec.Match.Selector, match.Selector) {
			return refuse("change its selector")
		}
		if old.Status.CreateName == "" && request.Plugin != "" {
			request.Match = nil // The stored spec has the external ID instead.
		}
		return request, nil
	}
	// A volume has a disk that was meant for it even if the two don't match, so only what
	// has changed is held against it.
	former := cmp.Or(d.Request, &request)
	switch offered := &d.Spec.Volume; {
	case request.Class != "" && request.Class != former.Class && request.Class != offered.Class:
		return refuse("change its class")
	case !slices.Equal(request.Capabilities, former.Capabilities) && !hasCapabilities(offered, &request):
		return refuse("get a capability that the disk lacks")
	case !reflect.DeepEqual(match.Selector, former.Match.Selector) && !keepsSelector(d, match):
		return refuse("take a selector that the disk doesn't match")
	}
	spec := boundSpec(d, &request)
	switch asked := request.Capacity; {
	case asked == former.Capacity && (d.Request != nil || old.Status.CreateName == ""):
		spec.Capacity = old.Spec.Capacity
	case asked.MinBytes > spec.Capacity.MinBytes:
		spec.Capacity = asked
	}
	t.putDisk(d, changed(d, func(d *structs.Disk) { d.Request = &request }))
	return spec, nil
}
