package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

func (t *txn) registerVolumes(c *structs.RegisterVolumes) error {
	var waiting []structs.VolumeKey
	for i := range c.Volumes {
		spec := c.Volumes[i].Normalized()
		if err := t.withinQuota(spec.Key(), func() error { return t.registerVolume(&spec, c.KeepExisting) }); err != nil {
			return err
		}
		if spec.ExternalID == "" && awaitsDisk(t.Volume(spec.Key())) {
			waiting = append(waiting, spec.Key())
		}
	}
	return t.bindVolumes(waiting)
}

// registerVolume leaves in spec what it has registered.
func (t *txn) registerVolume(spec *structs.VolumeSpec, keepExisting bool) (err error) {
	switch old := t.Volume(spec.Key()); {
	case old == nil:
		err = t.addVolume(*spec, false)
	case t.replacesInline(old, spec):
		t.dropVolume(old)
		err = t.addVolume(*spec, false)
	case !keepExisting:
		if old.Status.Unnamed {
			old = t.rename(old, spec)
		}
		if *spec, err = t.keepDisk(old, *spec); err == nil {
			err = t.updateVolume(old, *spec)
		}
	}
	return err
}

// addVolume stores a new volume. With an external ID it names a disk that exists, and is
// ready at once; without one it is pending until its plugin has created it.
func (t *txn) addVolume(spec structs.VolumeSpec, paused bool) error {
	v := &structs.Volume{Spec: spec, Status: structs.VolumeStatus{
		State: structs.VolumePending, Generation: t.nextGeneration(), Index: t.entry.Index, Since: t.entry.Time,
		Paused: paused, Node: spec.Node, NodeLocal: spec.Node != "", Topologies: spec.Topologies,
	}}
	internWords(&v.Spec)
	if spec.Inline {
		// The plugin first hears of the volume when it is published, under an ID of ours.
		v.Status.State, v.Status.Context = structs.VolumeReady, spec.Context
		v.Status.ExternalID = structs.ExternalID(t.createName("inline", v.Status.Generation))
	} else if spec.ExternalID == "" {
		v.Status.CreateName = t.createName("volclaim", v.Status.Generation)
		if class := t.classFor(&spec); class != nil {
			t.applyClass(v, class)
		}
		if t.notesSourceSizes() {
			v.Status.SourceBytes = t.sourceOf(v).bytes
		}
	} else {
		t.markExisting(v)
		if err := t.adoptDisk(v); err != nil {
			return err
		}
	}
	if err := t.fillAttributes(&v.Spec); err != nil {
		return err
	}
	if spec.ExternalID != "" && len(v.Spec.MutableParameters) > 0 {
		v.Status.Modification = &structs.Modification{Parameters: v.Spec.MutableParameters}
	}
	if err := t.checkOneDisk(v); err != nil {
		return err
	}
	t.putVolume(v)
	return nil
}

// markExisting gives a volume the status that follows from its spec's external ID.
func (s *Snapshot) markExisting(v *structs.Volume) {
	spec, status := &v.Spec, &v.Status
	status.State, status.Validation = structs.VolumeReady, structs.ValidationDue
	status.Node, status.NodeLocal, status.Topologies = spec.Node, spec.Node != "", spec.Topologies
	status.ExternalID, status.Context, status.CapacityBytes = spec.ExternalID, spec.Context, spec.Capacity.MinBytes
	status.SameAs = s.firstNameFor(v)
}

// checkOneDisk refuses a second volume for one disk, which would double its writers,
// unless it is a second name in another namespace.
func (s *Snapshot) checkOneDisk(v *structs.Volume) error { return s.checkAgainst(v, s.rivalsOf(v)) }

func (s *Snapshot) checkAgainst(v *structs.Volume, twins []*structs.Volume) (err error) {
	for _, twin := range twins {
		if namesOfOneShare(v, twin) {
			err = s.checkName(v, twin)
		} else if sameShare(v, twin) {
			err = structs.Errorf(structs.ErrConflict, "volume %s is the same disk as volume %s: both are %q of plugin %q",
				v.Key(), twin.Key(), v.Status.ExternalID, v.Spec.Plugin)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sameShare reports whether nothing tells twins apart. NFS users tell the shares
// of one server apart by context alone.
func sameShare(a, b *structs.Volume) bool { return sameContext(a.Status.Context, b.Status.Context) }

func sameContext(a, b map[string]string) bool { return len(a) == 0 || len(b) == 0 || maps.Equal(a, b) }

// updateVolume registers a volume again. One that has no disk yet, or whose disk
// volclaim didn't create, is simply replaced while nobody uses it. Otherwise the spec
// must still mean the same disk. Registering an unchanged spec retries what has failed
// for good.
func (t *txn) updateVolume(old *structs.Volume, declared structs.VolumeSpec) error {
	if (old.Spec.Inline || declared.Inline) && !declared.Equal(&old.Spec) {
		return structs.Errorf(structs.ErrConflict, "volume %s can't be changed to or from an inline volume, or as one; release its allocation", old.Key())
	}
	if old.Status.Unnamed {
		return structs.Errorf(structs.ErrInUse, "volume %s has been deleted, and can name no other disk while its share is %s", old.Key(), t.describeUse(old))
	}
	old = t.withPresentClass(old)
	spec := withTakenClass(old, declared)
	if t.checksChanges() {
		if err := t.fillAttributes(&spec); err != nil {
			return err
		}
		old = t.keepTuning(old, &spec)
		keepOmitted(old, &declared, &spec)
	}
	unused := t.usageOf(old) == structs.Usage{} && !t.claimedByName(old)
	switch {
	case old.Status.State == structs.VolumeDeleting:
		if t.checksChanges() && t.rotateWhileDeleting(old, spec) {
			return nil
		}
		return structs.Errorf(structs.ErrInUse, "volume %s is being deleted", old.Key())
	case spec.Equal(&old.Spec) && !isFinal(old.Status.Failure):
		t.refreshAttachments(old)
		return nil
	case unused && old.Status.State == structs.VolumePending:
		return t.replaceVolume(old, declared)
	case comesWithoutItsDisk(old, &declared):
		return nil
	case sameDisk(old, &spec):
		return t.amendVolume(old, spec)
	case unused && old.Status.CreateName == "":
		return t.replaceVolume(old, declared)
	case unused:
		return structs.Errorf(structs.ErrConflict,
			"volume %s was created by plugin %q; delete or deregister it before it names another disk", old.Key(), old.Spec.Plugin)
	}
	return structs.Errorf(structs.ErrInUse, "volume %s can't change its plugin, class, node or external ID while it is %s",
		old.Key(), t.describeUse(old))
}

// comesWithoutItsDisk recognises a Kubernetes claim that comes again without the
// PersistentVolume that it is bound to.
func comesWithoutItsDisk(old *structs.Volume, declared *structs.VolumeSpec) bool {
	return declared.Plugin == "" && (declared.Unavailable != "" || old.Status.Class == nil)
}

func sameDisk(old *structs.Volume, spec *structs.VolumeSpec) bool {
	return spec.Plugin == old.Spec.Plugin && (spec.Node == old.Spec.Node || spec.Node == localNodeOf(old)) &&
		(spec.ExternalID == "" || spec.ExternalID == old.Status.ExternalID)
}

func (t *txn) replaceVolume(old *structs.Volume, spec structs.VolumeSpec) error {
	if t.checksChanges() && spec.Reclaim == "" && old.Spec.Reclaim == structs.ReclaimRetain && (spec.Class == "" || spec.Class == old.Spec.Class) {
		spec.Reclaim = structs.ReclaimRetain
	}
	t.dropVolume(old)
	return t.addVolume(spec, old.Status.Paused)
}

// amendVolume changes what is declared about a disk, and keeps what is known of it.
func (t *txn) amendVolume(old *structs.Volume, spec structs.VolumeSpec) error {
	v := &structs.Volume{Spec: spec, Status: old.Status}
	status := &v.Status
	failedForGood := isFinal(status.Failure)
	if status.State == structs.VolumeCreating && !failedForGood && !sameCreation(&old.Spec, &spec) {
		return structs.Errorf(structs.ErrInUse, "volume %s is being created; change it once it is ready", old.Key())
	}
	if t.checksChanges() {
		if err := t.checkCanChange(old, &spec); err != nil {
			return err
		}
	}
	resized, rotated := t.checksChanges() && spec.Capacity != old.Spec.Capacity && status.ExpandTo.MinBytes > 0, t.checksChanges() && !sameSecrets(spec.Secrets, old.Spec.Secrets)
	if failedForGood || resized || rotated {
		status.Failure = nil
	}
	if status.State == structs.VolumeCreating && spec.Source != old.Spec.Source {
		from := t.sourceOf(v)
		if from.missing || from.busy {
			return structs.Errorf(structs.ErrConflict, "the new source of volume %s is not ready", old.Key())
		}
		t.setSource(v, from)
		// A call that timed out there may have made a disk, which nothing would ever delete.
		if began := old.Status.Node; began != "" && status.Node != began && t.keepsBegunCreations() {
			return structs.Errorf(structs.ErrConflict,
				"the creation of volume %s began on node %q, and its new source is on node %q; delete the volume first", old.Key(), began, status.Node)
		}
	}
	if status.CreateName == "" {
		v.Spec.ExternalID, status.Topologies = status.ExternalID, spec.Topologies
		if len(spec.Context) > 0 {
			status.Context = spec.Context
		}
		if !slices.Equal(spec.Capabilities, old.Spec.Capabilities) {
			status.Validation = structs.ValidationDue
		}
	} else if status.ExternalID == "" && status.Node == "" {
		status.Topologies = spec.Topologies
	}
	if status.State == structs.VolumeCreating && !sameCreation(&old.Spec, &spec) {
		t.fixCreation(v)
	}
	if status.Validation == structs.ValidationRejected ||
		status.Validation == structs.ValidationOverridden && old.Spec.OverrideDenial && !spec.OverrideDenial {
		status.Validation = structs.ValidationDue
	}
	if status.State == structs.VolumeReady && spec.Capacity != old.Spec.Capacity {
		t.wantCapacity(status, spec.Capacity, failedForGood || resized)
	}
	if status.State == structs.VolumeReady && t.checksChanges() {
		t.followSpec(old, v)
	}
	if err := cmp.Or(t.checkOneDisk(v), t.checkClaimsSurvive(old, v)); err != nil {
		return err
	}
	t.putVolume(v)
	t.refreshAttachments(v)
	if rotated {
		t.passOnSecrets(v)
	}
	return nil
}

// sameCreation reports whether both specs give the same CreateVolume call, as
// a retry must.
func sameCreation(a, b *structs.VolumeSpec) bool {
	return slices.Equal(a.Capabilities, b.Capabilities) && a.Mount.Equal(b.Mount) && a.Capacity == b.Capacity &&
		maps.Equal(a.Parameters, b.Parameters) && a.Source == b.Source && a.SendMetadata == b.SendMetadata &&
		maps.Equal(a.MutableParameters, b.MutableParameters) &&
		sameTopologies(a.Topologies, b.Topologies) && sameTopologies(a.PreferredTopologies, b.PreferredTopologies)
}

// checkClaimsSurvive refuses a change under which a present claim would not have been
// admitted.
func (t *txn) checkClaimsSurvive(old, v *structs.Volume) error {
	// The claims under a share's other names count too, so only what changes is judged.
	first := t.firstName(old)
	usage := t.usageOf(first)
	invalidates := func(what string) error {
		return structs.Errorf(structs.ErrInUse, "volume %s can't %s while it is %s", v.Key(), what, t.describeUse(old))
	}
	switch {
	case !usage.Valid(&v.Spec):
		return invalidates("lower its maximum of writers or readers")
	case usage.Writers > 0 && v.Spec.ReadOnly && !old.Spec.ReadOnly:
		return invalidates("become read-only")
	case usage.Nodes > 0 && v.Spec.Owner != old.Spec.Owner:
		return invalidates("change its owner")
	}
	moved := !sameTopologies(old.Status.Topologies, v.Status.Topologies)
	for a := range t.AttachmentsOfVolume(first.Key()) {
		if !slices.Contains(v.Spec.Capabilities, a.Capability) && slices.Contains(old.Spec.Capabilities, a.Capability) {
			return invalidates("drop the capability " + a.Capability.String())
		}
		if moved && !reaches(t.node(a.Node).Plugin(a.Plugin), v.Status.Topologies) {
			return invalidates("move out of the reach of node " + quote(a.Node))
		}
	}
	return nil
}

func reaches(report *structs.PluginReport, topologies []structs.Topology) bool {
	return len(topologies) == 0 || report != nil &&
		(report.ReachesAll || slices.ContainsFunc(topologies, func(topology structs.Topology) bool { return topology.Within(report.Topology) }))
}

// refreshAttachments gives the disk to the attachments that wait for it, hands on
// rotated secrets, which a detach needs, and lets a call that failed for good be
// tried again.
func (t *txn) refreshAttachments(v *structs.Volume) {
	for a := range t.AttachmentsOfVolume(v.Key()) {
		failedForGood := isFinal(a.Failure)
		rotated := !sameSecrets(a.Secrets, v.Spec.Secrets)
		unbound := a.ExternalID == "" && v.Status.ExternalID != "" && v.Status.Validation != structs.ValidationRejected
		if !failedForGood && !rotated && !unbound {
			continue
		}
		next := changed(a, func(a *structs.Attachment) { a.Secrets, a.Failure = v.Spec.Secrets, nil })
		if unbound {
			t.bindToDisk(v, next)
		}
		t.putAttachment(volumeNodePair{v, t.node(a.Node)}, a, next)
	}
}
