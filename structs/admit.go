package structs

import (
	"slices"
	"unique"
)

// AdmitOptions adjust [Admit]. Hosts don't need this.
type AdmitOptions struct {
	// Early is [Reserve.Early].
	Early bool
	// Releasing says that an earlier allocation with the owner's ID has yet to
	// let go, so the request must wait.
	Releasing bool
	// forHold says that the request is judged for a [Hold], which can wait for a volume
	// that is being created.
	forHold bool
	// afterDrops is set for an update that drops claims. It is the owner's node without them.
	afterDrops *NodeFacts
}

// Admission is a request that has been judged as far as its volumes decide.
// It is safe for concurrent use, and holds for the facts that it was made from.
//
// Hosts don't need this. The scheduler's Prepared wraps it.
type Admission struct {
	facts   Facts
	owner   Owner
	volumes []requestedVolume
	// nodeLevel is the lowest level that a node may have, as the request asks. agentLevel is
	// what its claims need of whoever mounts them, so it spares a node that has no agent.
	nodeLevel, agentLevel Level
	// onAllNodes is an objection that no node can overcome.
	onAllNodes Verdict
	// choice is set if the node decides which disk a volume gets. See [Admission.on].
	choice *diskChoice
	// holds is set if others have holds, and ownsHold if the owner has one.
	holds             holdFacts
	forHold, ownsHold bool
	// updatedNode is [AdmitOptions.afterDrops].
	updatedNode *NodeFacts
}

// requestedVolume is all that a request asks of one volume, which it may claim under several
// names.
type requestedVolume struct {
	// Check reads these first fields for each node, so they lie together in memory.
	generation Generation
	comparablePart
	places places
	// A node must be in none of fullTopologies, where creating the volume has failed for lack of room.
	fullTopologies []segments

	key VolumeKey
	VolumeFacts
	// asked is the capability that was refused, for the message.
	asked Capability
	// claims and attachment are drafts of the rows to add, which lack only the node.
	claims     []Claim
	attachment Attachment
	// later is set if the volume has holds. It is the later usage with the request's claims.
	later *Usage
	// copySlots counts the attach slots that earlier copies take on the node, while copies are counted.
	copySlots int
}

// comparablePart is the part of a requestedVolume that compares with ==, which is how [Admission.Alike]
// compares it. A new field that Check reads belongs here, or in alike.
type comparablePart struct {
	plugin   unique.Handle[PluginID]
	settings unique.Handle[attachSettings]
	// ifUnattached and ifAttached are the objections on a node without and with an
	// attachment of the volume.
	ifUnattached, ifAttached cause
	// controller is the objection on a node whose plugin needs a controller.
	controller cause
	// writes says that one of the claims writes. For avoidsWriter, see [Verdict.Avoid].
	writes, avoidsWriter bool
	// uncreated says that the volume will be created for whichever node is chosen.
	uncreated bool
	// inline says that the volume needs no controller and no attach slot.
	inline bool
	// createsBesideFreeDisk says that another node would get a disk that exists instead.
	createsBesideFreeDisk bool
	// onlyNode is where a node-local volume, or the source of a new one, lives.
	onlyNode NodeID
	// earlierOnPlugin counts the request's earlier volumes of the same plugin, each of
	// which may take one of the node's attach slots.
	earlierOnPlugin int
	// earlierBytes is the size of the request's earlier volumes that take from the same
	// pool as an uncreated one.
	earlierBytes int64
}

// Admit is the one function that decides whether a valid request fits. The
// scheduler calls it to filter nodes, and the state calls it again at commit.
// It does the work that depends on the volumes, and leaves to [Admission.Check]
// the little that depends on the node.
//
// Hosts don't need this. They call the scheduler's Plan.Prepare.
func Admit(facts Facts, request *Request, options AdmitOptions) *Admission {
	a := &Admission{facts: facts, owner: request.Owner, volumes: make([]requestedVolume, 0, len(request.Volumes))}
	// Level 1 is stored as 0, and every agent supports it.
	if request.NodeLevel > 1 {
		a.nodeLevel = request.NodeLevel
	}
	a.afterDrops(options.afterDrops)
	disks, choosesDisks := facts.(diskFacts)
	var unbound []VolumeKey
	var hosts *hostChoice
	for i := range request.Volumes {
		v := &request.Volumes[i]
		key := v.VolumeKey(request.Owner)
		if v.Host {
			hosts = a.addHost(hosts, key, v)
			continue
		}
		at := slices.IndexFunc(a.volumes, func(d requestedVolume) bool { return d.key == key })
		if at < 0 {
			at = len(a.volumes)
			a.volumes = append(a.volumes, requestedVolume{key: key, VolumeFacts: facts.Volume(key)})
		}
		d := &a.volumes[at]
		if d.diskFree && choosesDisks {
			unbound = append(unbound, key)
			continue
		}
		objection := d.checkReady(request.Owner.ID, options)
		if objection == fits {
			objection = d.addClaim(request.Owner.ID, v)
		}
		a.onAllNodes.addObjection(objection, at)
	}
	if options.Releasing {
		a.onAllNodes.addObjection(ownerReleasing, 0)
	}
	a.countHolds(options)
	if a.onAllNodes.Fits() {
		for i := range a.volumes {
			d := &a.volumes[i]
			d.prepare(facts, a.volumes[:i])
			for j := range d.claims {
				d.claims[j].Foreign = request.Adopt
				a.agentLevel = max(a.agentLevel, d.claims[j].agentLevel(&d.attachment))
			}
		}
		if len(unbound) > 0 || hosts != nil {
			a.choice = &diskChoice{disks, unbound, *request, options, hosts}
		}
	}
	return a
}

// checkReady says why the volume takes no claim at all.
func (d *requestedVolume) checkReady(owner OwnerID, options AdmitOptions) cause {
	if d.Volume == nil {
		return notFound
	}
	spec, status := &d.Volume.Spec, &d.Volume.Status
	switch {
	case status.State == VolumeDeleting || status.Unnamed:
		return beingDeleted
	case d.overQuota != nil:
		return overQuota
	case spec.Unavailable != "":
		return unavailable
	case d.diskFree && (!spec.Match.OrCreate || spec.Plugin == ""):
		// Admit comes here only for a node that got none of the free disks.
		return diskOutOfReach
	case spec.Match != nil && !spec.Match.OrCreate && status.State == VolumePending:
		return noDisk
	case spec.Plugin == "" && spec.Class == "":
		return noDefaultClass
	case spec.Plugin == "":
		return classMissing
	case status.Paused:
		return paused
	case d.Plugin.Awaited > 0:
		return restored
	case spec.Owner != "" && spec.Owner != owner:
		return ownedByOther
	case status.Validation == ValidationRejected:
		return rejectedByPlugin
	case status.State == VolumeReady || options.Early:
		return fits
	case d.SourceMissing:
		return sourceMissing
	case status.Failure != nil && status.Failure.Final:
		return createFailed
	case d.Volume.AwaitsNode(d.Plugin) && !d.SourceBusy:
		return fits
	case d.Plugin.HealthyControllers == 0:
		return noCreator
	case options.forHold:
		return fits
	}
	return beingCreated
}

// addClaim counts one more claim against the volume's usage, which then
// includes the request's own earlier claims.
func (d *requestedVolume) addClaim(owner OwnerID, v *VolumeRequest) cause {
	spec := &d.Volume.Spec
	if !v.acceptsInline(spec) {
		return inlineDiffers
	}
	capability, objection := d.chooseCapability(v)
	if objection != fits {
		d.asked = v.Capability
		return objection
	}
	cannotWrite := spec.ReadOnly || capability.AccessMode.ReaderOnly() || v.Capability.AccessMode.ReaderOnly()
	if cannotWrite && v.Intent == IntentWrite {
		return readOnlyVolume
	}
	claim := Claim{
		Owner: owner, Name: v.ClaimName(), Volume: d.key, Capability: capability,
		ReadOnly: cannotWrite || v.Intent == IntentRead, Root: v.Root.clone(), Publish: v.Publish.clone(), State: ClaimReserved,
		OwnMount: !v.Mount.Equal(MountOptions{}),
	}
	if objection := d.Usage.checkClaim(spec, &claim); objection != fits {
		d.asked = capability
		return objection
	}

	var mount MountOptions
	if capability.AttachmentMode == FileSystem {
		mount = v.Mount.withDefaults(spec.Mount)
	}
	if len(d.claims) == 0 {
		d.attachment = Attachment{Volume: d.key, Capability: capability, Mount: mount, Plugin: spec.Plugin, Inline: spec.Inline}
	} else if d.attachment.Capability != capability || !d.attachment.Mount.Equal(mount) {
		d.ifUnattached, d.ifAttached = settingsDiffer, settingsDiffer
	}
	d.claims = append(d.claims, claim)
	d.writes = d.writes || !claim.ReadOnly
	d.Usage.CountClaim(&claim, 1)
	return fits
}

// prepare works out all that Check needs and the node doesn't change.
func (d *requestedVolume) prepare(facts Facts, earlier []requestedVolume) {
	status := &d.Volume.Status
	if d.inline = d.attachment.Inline; !d.inline {
		d.attachment.Features = d.Plugin.Features & controllerFeatures
	}
	d.attachment.ReadOnly = d.attachment.ReadOnlyFor(d.writes)
	d.generation, d.plugin, d.settings = status.Generation, unique.Make(d.attachment.Plugin), settingsOf(&d.attachment)
	d.avoidsWriter = !d.writes && d.attachment.Capability.AccessMode == MultiNodeSingleWriter
	d.prepareSharing()

	switch {
	case d.inline:
	case d.Plugin.Controllers == 0:
		d.controller = controllerMissing
	case d.Plugin.HealthyControllers == 0:
		d.controller = controllerUnhealthy
	}
	d.places = placesOf(facts, status.Topologies)
	if status.NodeLocal {
		d.onlyNode = status.Node
	}
	if d.uncreated = d.Volume.AwaitsNode(d.Plugin); d.uncreated {
		d.onlyNode, d.createsBesideFreeDisk = d.SourceNode, d.diskFree
		for _, place := range status.NoRoom {
			d.fullTopologies = append(d.fullTopologies, place.Topology.segments())
		}
	}
	for i := range earlier {
		if earlier[i].plugin == d.plugin {
			d.earlierOnPlugin++
			if e := &earlier[i]; d.uncreated && e.uncreated && e.Volume.Spec.Class == d.Volume.Spec.Class {
				d.earlierBytes = addBytes(e.earlierBytes, e.bytes())
			}
		}
	}
}
