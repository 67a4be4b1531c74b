package structs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// explanation is a Reason in the making.
type explanation struct {
	Reason
	facts Facts
	d     *volumeDemand
	node  *NodeFacts
}

func (e *explanation) say(fix, format string, args ...any) {
	e.Message, e.Fix = fmt.Sprintf(format, args...), fix
}

// sayOfVolume is like say, with the volume as the sentence's subject.
func (e *explanation) sayOfVolume(fix, format string, args ...any) {
	e.say(fix, "volume %s %s", e.Volume, fmt.Sprintf(format, args...))
}

func (e *explanation) aboutVolume(c cause) {
	if c == notFound {
		e.sayOfVolume("register it, or correct the name", "doesn't exist")
		if nearest := e.facts.Nearest(e.Volume); nearest != "" {
			e.Message += fmt.Sprintf(" (the nearest name is %q)", nearest)
		}
		return
	}
	spec, status := &e.d.Volume.Spec, &e.d.Volume.Status
	switch c {
	case unavailable:
		e.sayOfVolume("register it again together with what it lacks", "isn't available: %s", spec.Unavailable)
	case classMissing:
		if spec.Class == "" {
			e.sayOfVolume("register a default class, or name one", "names no class, and there is no default class")
		} else {
			e.sayOfVolume("register that class", "waits for class %s", spec.Class)
		}
	case sourceMissing:
		e.sayOfVolume("make that source first", "waits for its source %q",
			cmp.Or(string(spec.Source.Snapshot), string(spec.Source.Volume)))
	case beingCreated:
		e.aboutCreation()
	case beingDeleted:
		e.Passing = true
		e.sayOfVolume("register it again once it is gone", "is being deleted")
	case createFailed:
		e.sayOfVolume("correct it and register it again", "can't be created: %s", status.Failure.Message)
	case paused:
		e.sayOfVolume("resume it", "is paused")
	case restored:
		e.sayOfVolume("start or fence those nodes", "admits nothing until %s of plugin %q rejoined after the restore",
			plural(e.d.Plugin.Awaited, "more node"), spec.Plugin)
	case ownedByOther:
		e.sayOfVolume("claim another volume", "is ephemeral, and belongs to allocation %q", spec.Owner)
	case undeclared:
		e.aboutUndeclared()
	case ambiguous:
		e.sayOfVolume("name its access mode and attachment mode in the request",
			"declares several capabilities (%s), and the request doesn't say which", listOf(spec.Capabilities))
	case rejectedByPlugin:
		e.sayOfVolume("correct its capabilities and register it again", "was rejected by plugin %q: %s",
			spec.Plugin, status.Failure.Message)
	case readOnlyVolume:
		e.sayOfVolume("ask to read, or name a mode that allows writing", "is read-only as requested, and the request asks to write")
	}
}

func (e *explanation) aboutCreation() {
	if e.d.Plugin.HealthyControllers == 0 {
		e.sayOfVolume("start the plugin's controller", "waits to be created, and plugin %q has no healthy controller", e.d.Volume.Spec.Plugin)
		return
	}
	e.Passing = true
	e.sayOfVolume("wait for it", "is being created")
	if failure := e.d.Volume.Status.Failure; failure != nil {
		e.Message += " (last error: " + failure.Message + ")"
	}
}

func (e *explanation) aboutUndeclared() {
	declared := e.d.Volume.Spec.Capabilities
	add := Capability{
		cmp.Or(e.d.asked.AccessMode, declared[0].AccessMode), cmp.Or(e.d.asked.AttachmentMode, declared[0].AttachmentMode),
	}
	// The block to add stands in the message, since real files often lack just that.
	e.sayOfVolume("ask for a capability that it declares, or add that one to the volume",
		"declares %s, and lacks capability { access_mode = %q attachment_mode = %q }", listOf(declared), add.AccessMode, add.AttachmentMode)
}

func (e *explanation) aboutHolders(c cause) {
	spec, usage := &e.d.Volume.Spec, e.d.Usage
	switch c {
	case writersExhausted:
		e.aboutSlots("writer", IntentWrite, usage.Writers, spec.MaxWriters)
	case readersExhausted:
		e.aboutSlots("reader", IntentRead, usage.Readers, spec.MaxReaders)
	case modeConflict:
		e.sayOfVolume("stop them, or ask for the same mode", "can't be claimed as %s beside the modes held by %s",
			cmp.Or(e.d.asked.AccessMode, e.d.attachment.Capability.AccessMode), e.holders(HolderFilter{}))
	case otherNode:
		e.sayOfVolume("place the allocation on that node, or stop them", "allows one node, and is held by %s", e.holders(HolderFilter{}))
	case settingsDiffer:
		e.sayOfVolume("ask for the same modes and mount options, or use another node",
			"is attached with other modes or mount options for %s", e.holders(HolderFilter{Node: e.node.node.ID}))
	case attachedReadOnly:
		e.sayOfVolume("stop those readers, or use another node", "is attached read-only for %s", e.holders(HolderFilter{Node: e.node.node.ID}))
	case writableElsewhere:
		e.sayOfVolume("place the writer on that node, or stop those readers",
			"allows one read-write node, and that is held by %s", e.holders(HolderFilter{Writable: true}))
	}
}

func (e *explanation) aboutSlots(noun string, intent Intent, used int, bySpec Limit) {
	if !bySpec.Allows(used + 1) {
		e.Limit, e.Used = bySpec, used
		e.sayOfVolume("stop a holder, or raise max_"+noun+"s", "allows %s", plural(bySpec.Max, noun))
		if used > 0 {
			e.Message += ", held by " + e.holders(HolderFilter{Intent: intent})
		}
		return
	}
	if used == 0 {
		noun, intent, used = "claim", "", e.d.Usage.claims()
	}
	e.Limit, e.Used = AtMost(used), used
	e.sayOfVolume("stop the holder, or use a mode that allows more", "allows %s, held by %s",
		plural(used, noun), e.holders(HolderFilter{Intent: intent}))
}

// holders records who stands in the way, and lists them.
func (e *explanation) holders(filter HolderFilter) string {
	e.Holders = sortHolders(e.facts.Holders(e.Volume, filter))
	e.Passing = len(e.Holders) > 0 && !slices.ContainsFunc(e.Holders, func(h Holder) bool { return !h.Releasing })
	return listHolders(e.Holders)
}

func (e *explanation) aboutNode(c cause) {
	node := e.node.node
	if c == nodeClosed {
		switch {
		case node.Fence != "":
			e.say("start its agent, which cleans up and rejoins", "node %q is fenced", node.ID)
		case node.Awaited:
			e.say("start its agent", "node %q has yet to rejoin after the restore", node.ID)
		default:
			e.say("end the drain, or add a node", "node %q is draining", node.ID)
		}
		return
	}
	plugin := e.d.Volume.Spec.Plugin
	switch c {
	case pluginMissing:
		e.sayOfVolume("run the plugin on a node", "needs plugin %q, which node %q doesn't run", plugin, node.ID)
	case controllerMissing:
		e.sayOfVolume("start the plugin's controller", "needs a controller of plugin %q, and none runs", plugin)
	case pluginUnhealthy:
		e.sayOfVolume("repair the plugin", "needs plugin %q, which is unhealthy on node %q", plugin, node.ID)
		if message := node.Plugin(plugin).Message; message != "" {
			e.Message += ": " + message
		}
	case controllerUnhealthy:
		e.sayOfVolume("repair the plugin's controller", "needs a controller of plugin %q, and none is healthy", plugin)
	case outOfReach:
		e.sayOfVolume("add a node in the volume's topology", "needs a node in %s, and node %q is in %s",
			listOf(e.d.Volume.Status.Topologies), node.ID, node.Plugin(plugin).Topology)
	case livesElsewhere:
		e.sayOfVolume("make that node available", "is local to node %q", e.d.onlyNode)
	case noRoom:
		e.sayOfVolume("free or add storage, or ask for less", "needs %d bytes, and plugin %q has no such room for node %q",
			e.d.Volume.Spec.Capacity.MinBytes, plugin, node.ID)
	case attachLimit:
		e.Limit, e.Used = AtMost(node.Plugin(plugin).MaxVolumes), e.node.Attached(plugin)
		e.sayOfVolume("add a node, or raise the limit", "would pass the limit of %s of plugin %q on node %q, which has %d",
			plural(e.Limit.Max, "volume"), plugin, node.ID, e.Used)
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func listOf[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, " or ")
}
