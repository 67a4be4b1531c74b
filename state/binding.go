package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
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
		if openTo(d, v) && (d.Spec.ReservedFor.ID != "" || isFree(d) && s.matches(v, d)) {
			return d
		}
	}
	return nil
}

// openTo reports whether a disk is free of every other volume's reservation and data.
func openTo(d *structs.Disk, v *structs.Volume) bool {
	is := func(k structs.VolumeKey, uid string) bool {
		return k == v.Key() && (uid == "" || v.Spec.Match.UID == "" || uid == v.Spec.Match.UID)
	}
	formerUID := ""
	if d.Request != nil {
		formerUID = d.Request.Match.UID
	}
	return (d.Spec.ReservedFor.ID == "" || is(d.Spec.ReservedFor, d.Spec.ReservedUID)) &&
		(d.State == structs.DiskAvailable || d.State == structs.DiskReleased && is(d.Volume, formerUID))
}

// matches reports whether a disk is one that the volume asks for, and could have.
func (s *Snapshot) matches(v *structs.Volume, d *structs.Disk) bool {
	asked, offered := &v.Spec, &d.Spec.Volume
	if !oneOf(askedPlugin(v), "", offered.Plugin) || asked.Class != offered.Class || asked.Source != (structs.ContentSource{}) ||
		!fitsSize(offered.Capacity.MinBytes, asked.Capacity) || !hasCapabilities(offered, asked) || !keepsSelector(d, asked.Match) {
		return false
	}
	if cmp.Or(asked.AttributesClass, offered.AttributesClass) != "" && s.fillAttributes(new(boundSpec(d, asked))) != nil {
		return false
	}
	return firstOf(s.volumesOnDisk(storageKey(offered))) == nil || s.checkOneDisk(s.boundTo(v, d)) == nil
}

// askedPlugin leaves out a class's plugin, which is only the one that would create the volume.
func askedPlugin(v *structs.Volume) structs.PluginID {
	if v.Status.Class != nil {
		return ""
	}
	return v.Spec.Plugin
}

func fitsSize(bytes int64, asked structs.CapacityRange) bool {
	return bytes >= asked.MinBytes && (asked.MaxBytes == 0 || bytes <= asked.MaxBytes)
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
	spec.OverrideDenial = spec.OverrideDenial || request.OverrideDenial
	onlyReads := len(request.Capabilities) == 1 && request.Capabilities[0].AccessMode.ReaderOnly()
	spec.ReadOnly = spec.ReadOnly || request.ReadOnly || onlyReads
	if spec.Reclaim == "" && request.Reclaim == structs.ReclaimRetain {
		spec.Reclaim = structs.ReclaimRetain
	}
	if request.AttributesClass != "" || len(request.MutableParameters) > 0 {
		// A stored request has the parameters that its class had then, which may have changed.
		spec.AttributesClass, spec.MutableParameters = request.AttributesClass, tuningOf(request).MutableParameters
	}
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
	if err := cmp.Or(t.checkOneDisk(next), t.fillAttributes(&next.Spec)); err != nil {
		return err
	}
	if next.Status.Since = t.entry.Time; len(next.Spec.MutableParameters) > 0 {
		next.Status.Modification = &structs.Modification{Parameters: next.Spec.MutableParameters}
	}
	t.putVolume(next)
	// A volume comes back only to the last disk that it had.
	for former := range disks.scan(t.tx, byMeantFor, volumeKey(v.Key())) {
		if isFree(former) && former != d {
			t.putDisk(former, &structs.Disk{Spec: former.Spec, State: structs.DiskAvailable})
		}
	}
	t.putDisk(d, &structs.Disk{Spec: d.Spec, State: structs.DiskBound, Volume: v.Key(), Request: &v.Spec})
	t.emit(structs.Event{Kind: structs.EventBound, Volume: v.Key(), Detail: "disk " + d.Spec.ID.String()})
	return nil
}

// bindOwnDisks binds those of the volumes for which a disk is meant.
func (t *txn) bindOwnDisks(keys ...structs.VolumeKey) error {
	for _, k := range keys {
		if v := t.Volume(k); v != nil && t.mayBind(v) {
			if d := t.ownDisk(v); d != nil && t.waitsForQuota(v) == nil {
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
		t.bindToMatch(t.Volume(k))
	}
	return nil
}

// bindToMatch returns the disk that it has given the volume, if any. It leaves the choice
// for a first-use volume to whoever claims it.
func (t *txn) bindToMatch(v *structs.Volume) *structs.Disk {
	if !t.mayBind(v) || v.Spec.Binding == structs.BindOnFirstUse {
		return nil
	}
	if d := t.freeDisk(v); d != nil && t.bind(v, d) == nil {
		return d
	}
	return nil
}

// disksFor chooses, for each of the volumes that waits for its first use, a free disk that
// the node reaches. No two get the same. Those with a selector choose first, since the
// others can do with what is left.
func (s *Snapshot) disksFor(keys []structs.VolumeKey, node *structs.Node) (bound []*structs.Volume, chosen []*structs.Disk) {
	var waiting []*structs.Volume
	for _, k := range keys {
		if v := s.Volume(k); v != nil && s.mayBind(v) && !slices.Contains(waiting, v) {
			waiting = append(waiting, v)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *structs.Volume) int { return len(b.Spec.Match.Selector) - len(a.Spec.Match.Selector) })
	var taken takenStorage
	if len(waiting) > 1 {
		taken = takenStorage{}
	}
	var grown int64
	for _, v := range waiting {
		if d := s.freeDiskUpTo(s.largestDiskFor(v, grown), v, node, taken); d != nil {
			grown += d.Spec.Volume.Capacity.MinBytes - v.QuotaUsage().Bytes
			if bound, chosen = append(bound, v), append(chosen, d); taken != nil {
				taken.add(d)
			}
		}
	}
	return bound, chosen
}

// bindFor makes that choice last.
func (t *txn) bindFor(keys []structs.VolumeKey, node *structs.Node) error {
	waiting, chosen := t.disksFor(keys, node)
	for i, v := range waiting {
		if err := t.bind(v, t.Disk(chosen[i].Spec.ID)); err != nil {
			return err
		}
	}
	return nil
}

// BoundFor lets admission judge a node by the disks that bindFor would choose.
func (f facts) BoundFor(keys []structs.VolumeKey, node *structs.Node) structs.Facts {
	bound := boundFacts{factsWithHolds: f, s: f.s}
	waiting, chosen := f.s.disksFor(keys, node)
	for i, v := range waiting {
		bound.volumes = append(bound.volumes, f.s.boundTo(v, chosen[i]))
	}
	return bound
}

// boundFacts shows a snapshot to admission as if some volumes had been bound.
type boundFacts struct {
	factsWithHolds
	s       *Snapshot
	volumes []*structs.Volume
}

func (f boundFacts) Volume(k structs.VolumeKey) structs.VolumeFacts {
	if at := slices.IndexFunc(f.volumes, func(v *structs.Volume) bool { return v.Key() == k }); at >= 0 {
		found := f.s.factsOfVolume(f.volumes[at])
		structs.Internal(private.Access{}).SetRequest(&found, &f.s.Volume(k).Spec)
		return found
	}
	return f.factsWithHolds.Volume(k)
}

// Holders finds those of the share that a volume would become a second name for.
func (f boundFacts) Holders(k structs.VolumeKey, filter structs.HolderFilter) []structs.Holder {
	if v := f.Volume(k).Volume; v != nil {
		k = v.Key()
	}
	return f.factsWithHolds.Holders(k, filter)
}
