package structs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/wording"
)

// This file lists every way in which admission can refuse a request. To add one, give
// it a cause, a row in the table of causes and, unless an existing one fits, a Code.
// Then return the cause from the check that finds it, in admit.go or check.go.

// Code is the stable name of a reason for a refusal.
type Code string

// The codes. CodeMountNotVisible comes only from mounting. CodePluginError comes from
// any failed call to a plugin, and from admission if a volume's creation has failed for good.
// CodeFiltered comes only from a scheduler, for the nodes that its host has ruled out.
const (
	CodeVolumeNotFound        Code = "volume-not-found"
	CodeQuotaExceeded         Code = "quota-exceeded"
	CodeVolumeNotReady        Code = "volume-not-ready"
	CodeCapabilityUnsupported Code = "capability-unsupported"
	CodeReadOnlyVolume        Code = "read-only-volume"
	CodeWritersExhausted      Code = "writers-exhausted"
	CodeReadersExhausted      Code = "readers-exhausted"
	CodeModeConflict          Code = "mode-conflict"
	CodeOtherNode             Code = "other-node"
	CodeAttachmentConflict    Code = "attachment-conflict"
	CodePluginMissing         Code = "plugin-missing"
	CodePluginUnhealthy       Code = "plugin-unhealthy"
	CodeTopologyMismatch      Code = "topology-mismatch"
	CodeAttachLimit           Code = "attach-limit"
	CodeNodeDraining          Code = "node-draining"
	CodeNodeOutdated          Code = "node-outdated"
	CodeFiltered              Code = "filtered"
	CodePluginError           Code = "plugin-error"
	CodeMountNotVisible       Code = "mount-not-visible"
)

// codeOrder is the order in which a refusal lists its reasons. Each code must be in it.
var codeOrder = [...]Code{
	CodeVolumeNotFound, CodeQuotaExceeded, CodeVolumeNotReady, CodeCapabilityUnsupported, CodeReadOnlyVolume, CodeWritersExhausted,
	CodeReadersExhausted, CodeModeConflict, CodeOtherNode, CodeAttachmentConflict, CodePluginMissing,
	CodePluginUnhealthy, CodeTopologyMismatch, CodeAttachLimit, CodeNodeDraining, CodeNodeOutdated,
	CodePluginError, CodeMountNotVisible, CodeFiltered,
}

// Compare orders codes as a [Refusal] lists them.
func (c Code) Compare(other Code) int {
	return slices.Index(codeOrder[:], c) - slices.Index(codeOrder[:], other)
}

// cause is one way to be refused. Several causes may share a [Code]. It is a small
// number so that a check can return it for free, and is worded only on demand.
//
// Where a node has several causes against it, the first in this list is reported. The
// list follows the order of the codes except for createFailed, which comes as early as
// the other reasons why a volume isn't ready, and notOnNode, which leaves nothing else to
// judge. The values are never stored.
type cause uint8

const (
	fits cause = iota
	notOnNode
	notFound
	overQuota
	unavailable
	noDisk
	classMissing
	noDefaultClass
	sourceMissing
	noCreator
	beingCreated
	beingDeleted
	createFailed
	paused
	restored
	ownedByOther
	inlineDiffers
	ownerReleasing
	undeclared
	ambiguous
	rejectedByPlugin
	readOnlyVolume
	writersExhausted
	readersExhausted
	modeConflict
	otherNode
	settingsDiffer
	attachedReadOnly
	writableElsewhere
	pluginMissing
	controllerMissing
	pluginUnhealthy
	controllerUnhealthy
	outOfReach
	diskOutOfReach
	livesElsewhere
	noRoom
	roomTaken
	attachLimit
	nodeClosed
	nodeOutdated
)

// or returns whichever of two causes is reported first. Any cause comes before fits.
func (c cause) or(other cause) cause {
	if c == fits || other != fits && other < c {
		return other
	}
	return c
}

// blamesController reports whether a cause is the lack of a healthy controller.
func (c cause) blamesController() bool {
	return c == noCreator || c == controllerMissing || c == controllerUnhealthy
}

// causeScope says what a cause depends on.
type causeScope uint8

const (
	// ofVolume is a cause that concerns one of the request's volumes.
	ofVolume causeScope = iota
	// ofAttachment concerns a volume too, but may not apply on a node where that volume
	// is attached already. The search for a node then looks at such nodes one by one.
	ofAttachment
	// ofNode concerns the node alone, so its reason names no volume.
	ofNode
)

// causes holds the code, the scope, the fix and the message of each cause. A message
// function may also fill in the reason's other fields, and replaces the fix where it
// tells several cases apart.
//
// A refused [Reserve] is remembered in the state with these words, so changing them
// changes what an old log replays to.
var causes = [...]struct {
	code    Code
	scope   causeScope
	fix     string
	message func(e *explanation) string
}{
	notOnNode: {CodeTopologyMismatch, ofVolume, "register that host volume for the node",
		func(e *explanation) string { return fmt.Sprintf("node %q has no host volume %s", e.node.ID, e.Volume) }},
	notFound: {CodeVolumeNotFound, ofVolume, "register it, or correct the name", func(e *explanation) string {
		if nearest := e.facts.Nearest(e.Volume); nearest != "" {
			return e.volumef("doesn't exist (the nearest name is %q)", nearest)
		}
		return e.volumef("doesn't exist")
	}},
	overQuota: {CodeQuotaExceeded, ofVolume, "", (*explanation).overQuota},
	unavailable: {CodeVolumeNotReady, ofVolume, "register it again together with what it lacks",
		func(e *explanation) string { return e.volumef("isn't available: %s", e.spec.Unavailable) }},
	noDisk: {CodeVolumeNotReady, ofVolume, "register a disk that matches, or reuse a released one", (*explanation).noDisk},
	classMissing: {CodeVolumeNotReady, ofVolume, "register that class",
		func(e *explanation) string { return e.volumef("waits for class %s", e.spec.Class) }},
	noDefaultClass: {CodeVolumeNotReady, ofVolume, "register a default class, or name one", volumeSays("names no class, and there is no default class")},
	sourceMissing: {CodeVolumeNotReady, ofVolume, "make that source first", func(e *explanation) string {
		return e.volumef("waits for its source %q", cmp.Or(string(e.spec.Source.Snapshot), string(e.spec.Source.Volume)))
	}},
	noCreator: {CodeVolumeNotReady, ofVolume, "start the plugin's controller", (*explanation).noCreator},
	beingCreated: {CodeVolumeNotReady, ofVolume, "wait for it", func(e *explanation) string {
		if e.Passing = true; e.status.Failure != nil {
			return e.volumef("is being created (last error: %s)", e.status.Failure.Message)
		}
		return e.volumef("is being created")
	}},
	beingDeleted: {CodeVolumeNotReady, ofVolume, "register it again once it is gone", func(e *explanation) string {
		e.Passing = true
		return e.volumef("is being deleted")
	}},
	createFailed: {CodePluginError, ofVolume, "correct it and register it again",
		func(e *explanation) string { return e.volumef("can't be created: %s", e.status.Failure.Message) }},
	paused: {CodeVolumeNotReady, ofVolume, "resume it", volumeSays("is paused")},
	restored: {CodeVolumeNotReady, ofVolume, "start or fence those nodes", func(e *explanation) string {
		return e.volumef("admits nothing until %s of plugin %q rejoined after the restore", wording.Plural(e.requested.Plugin.Awaited, "more node"), e.spec.Plugin)
	}},
	ownedByOther: {CodeVolumeNotReady, ofVolume, "claim another volume",
		func(e *explanation) string {
			return e.volumef("is ephemeral, and belongs to allocation %q", e.spec.Owner)
		}},
	inlineDiffers: {CodeVolumeNotReady, ofVolume, "rename the inline volume", volumeSays("exists already, and is not the inline volume asked for")},
	ownerReleasing: {CodeVolumeNotReady, ofVolume, "wait until it has let go", func(e *explanation) string {
		e.Passing = true
		return fmt.Sprintf("an earlier allocation %s is still being released", e.owner)
	}},

	// The message spells out the block to add, since real files often lack just that.
	undeclared: {CodeCapabilityUnsupported, ofVolume, "ask for a capability that it declares, or add that one to the volume", func(e *explanation) string {
		asked, first := e.requested.asked, e.spec.Capabilities[0]
		return e.volumef("declares %s, and lacks capability { access_mode = %q attachment_mode = %q }",
			listOf(e.spec.Capabilities), cmp.Or(asked.AccessMode, first.AccessMode), cmp.Or(asked.AttachmentMode, first.AttachmentMode))
	}},
	ambiguous: {CodeCapabilityUnsupported, ofVolume, "name its access mode and attachment mode in the request", func(e *explanation) string {
		return e.volumef("declares several capabilities (%s), and the request doesn't say which", listOf(e.spec.Capabilities))
	}},
	rejectedByPlugin: {CodeCapabilityUnsupported, ofVolume, "correct its capabilities and register it again",
		func(e *explanation) string {
			return e.volumef("was rejected by plugin %q: %s", e.spec.Plugin, e.status.Failure.Message)
		}},
	readOnlyVolume: {CodeReadOnlyVolume, ofVolume, "ask to read, or name a mode that allows writing",
		volumeSays("is read-only as requested, and the request asks to write")},

	writersExhausted: {CodeWritersExhausted, ofVolume, "stop a holder, or raise max_writers",
		func(e *explanation) string {
			return e.noSlot("writer", IntentWrite, e.requested.Usage.Writers, e.spec.MaxWriters)
		}},
	readersExhausted: {CodeReadersExhausted, ofVolume, "stop a holder, or raise max_readers",
		func(e *explanation) string {
			return e.noSlot("reader", IntentRead, e.requested.Usage.Readers, e.spec.MaxReaders)
		}},
	modeConflict: {CodeModeConflict, ofAttachment, "stop them, or ask for the same mode", func(e *explanation) string {
		mode := cmp.Or(e.requested.asked.AccessMode, e.requested.attachment.Capability.AccessMode)
		return e.volumef("can't be claimed as %s beside the modes held by %s", mode, e.holders(HolderFilter{}))
	}},
	otherNode: {CodeOtherNode, ofAttachment, "place the allocation on that node, or stop them",
		func(e *explanation) string {
			return e.volumef("allows one node, and is held by %s", e.holders(HolderFilter{}))
		}},
	settingsDiffer: {CodeAttachmentConflict, ofAttachment, "ask for the same modes and mount options, or use another node", func(e *explanation) string {
		return e.volumef("is attached with other modes or mount options for %s", e.holders(HolderFilter{Node: e.node.ID}))
	}},
	attachedReadOnly: {CodeAttachmentConflict, ofAttachment, "stop those readers, or use another node",
		func(e *explanation) string {
			return e.volumef("is attached read-only for %s", e.holders(HolderFilter{Node: e.node.ID}))
		}},
	writableElsewhere: {CodeAttachmentConflict, ofAttachment, "place the writer on that node, or stop those readers", func(e *explanation) string {
		return e.volumef("allows one read-write node, and that is held by %s", e.holders(HolderFilter{Writable: true}))
	}},

	pluginMissing: {CodePluginMissing, ofVolume, "run the plugin on a node", (*explanation).pluginMissing},
	controllerMissing: {CodePluginMissing, ofVolume, "start the plugin's controller",
		func(e *explanation) string {
			return e.volumef("needs a controller of plugin %q, and none runs", e.spec.Plugin)
		}},
	pluginUnhealthy: {CodePluginUnhealthy, ofVolume, "repair the plugin", func(e *explanation) string {
		message := e.volumef("needs plugin %q, which is unhealthy on node %q", e.spec.Plugin, e.node.ID)
		if why := e.node.Plugin(e.spec.Plugin).Message; why != "" {
			message += ": " + why
		}
		return message
	}},
	controllerUnhealthy: {CodePluginUnhealthy, ofVolume, "repair the plugin's controller",
		func(e *explanation) string {
			return e.volumef("needs a controller of plugin %q, and none is healthy", e.spec.Plugin)
		}},
	outOfReach: {CodeTopologyMismatch, ofVolume, "add a node in the volume's topology", func(e *explanation) string {
		return e.volumef("needs a node in %s, and node %q is in %s", listOf(e.status.Topologies), e.node.ID, e.node.Plugin(e.spec.Plugin).Topology)
	}},
	diskOutOfReach: {CodeTopologyMismatch, ofVolume, "register a matching disk there, or add a node that reaches one",
		func(e *explanation) string { return e.volumef("matches no free disk that node %q reaches", e.node.ID) }},
	livesElsewhere: {CodeTopologyMismatch, ofVolume, "make that node available",
		func(e *explanation) string { return e.volumef("is local to node %q", e.requested.onlyNode) }},
	noRoom: {CodeTopologyMismatch, ofVolume, "free or add storage, or ask for less", func(e *explanation) string {
		return e.volumef("needs %d bytes, and plugin %q has no such room for node %q", e.spec.Capacity.MinBytes, e.spec.Plugin, e.node.ID)
	}},
	roomTaken: {CodeTopologyMismatch, ofVolume, "free or add storage, or ask for less", (*explanation).roomTaken},
	attachLimit: {CodeAttachLimit, ofAttachment, "add a node, or raise the limit", func(e *explanation) string {
		e.Limit, e.Used = AtMost(e.node.Plugin(e.spec.Plugin).MaxVolumes), e.nodeFacts.Attached(e.spec.Plugin)
		message := e.volumef("would pass the limit of %s of plugin %q on node %q, which has %d", wording.Plural(e.Limit.Max, "volume"), e.spec.Plugin, e.node.ID, e.Used)
		// At level 1 the state names nobody.
		if names := e.holders(HolderFilter{Node: e.node.ID, Plugin: e.spec.Plugin}); len(e.Holders) > 0 {
			message += "; its slots are held by " + names
		}
		return message
	}},

	nodeClosed: {CodeNodeDraining, ofNode, "end the drain, or add a node", func(e *explanation) string {
		condition := "is draining"
		if e.node.Fence != "" {
			condition, e.Fix = "is fenced", "start its agent, which cleans up and rejoins"
		} else if e.node.Awaited {
			condition, e.Fix = "has yet to rejoin after the restore", "start its agent"
		}
		return fmt.Sprintf("node %q %s", e.node.ID, condition)
	}},
	nodeOutdated: {CodeNodeOutdated, ofNode, "upgrade its agent", func(e *explanation) string {
		return fmt.Sprintf("node %q runs an agent of level %d, and the request needs level %d", e.node.ID, max(e.node.Level, 1), max(e.nodeLevel, e.agentLevel))
	}},
}

// noSlot words an exhausted slot. The row's fix holds if the volume's own maximum is
// what has been reached. Otherwise the limit is that of an access mode.
func (e *explanation) noSlot(noun string, intent Intent, used int, limit Limit) string {
	if limit.Allows(used + 1) {
		if used == 0 {
			noun, intent, used = "claim", "", e.requested.Usage.claims()
		}
		limit, e.Fix = AtMost(used), "stop the holder, or use a mode that allows more"
	}
	if e.Limit, e.Used = limit, used; used == 0 {
		return e.volumef("allows %s", wording.Plural(limit.Max, noun))
	}
	return e.volumef("allows %s, held by %s", wording.Plural(limit.Max, noun), e.holders(HolderFilter{Intent: intent}))
}

// noDisk words the wait for a registered disk.
func (e *explanation) noDisk() string {
	name, disk := e.spec.Match.Disk, e.requested.namedDisk
	switch {
	case name == "" && len(e.spec.Match.Selector) > 0:
		return e.volumef("waits for a free disk that matches its selector")
	case name == "" && e.spec.Class != "":
		return e.volumef("waits for a free disk of class %s that matches it", e.spec.Class)
	case name == "":
		return e.volumef("waits for a free disk without a class that matches it")
	case disk == nil:
		e.Fix = "register that disk"
		return e.volumef("waits for disk %s, which isn't registered", name)
	case disk.State == DiskReleased:
		e.Fix = "erase the disk if its data is another's, and reuse it"
		return e.volumef("waits for disk %s, which is released and may hold data", name)
	}
	e.Fix = "name another disk"
	return e.volumef("waits for disk %s, which belongs to volume %s", name, cmp.Or(disk.Spec.ReservedFor, disk.Volume))
}
