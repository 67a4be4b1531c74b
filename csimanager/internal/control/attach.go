package control

import (
	"cmp"
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// The calls about attachments.
const (
	OpAttach Op = "attach" // ControllerPublishVolume
	OpDetach Op = "detach" // ControllerUnpublishVolume
)

func init() {
	registerKind(kind{
		op: OpAttach, send: sendAttach, secret: structs.SecretForAttach,
		features: featureMap{
			csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME: structs.FeatureAttach,
			csi.ControllerServiceCapability_RPC_PUBLISH_READONLY:         structs.FeatureAttachReadOnly,
			csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER: structs.FeatureControllerMultiWriter,
		},
	})
	registerKind(kind{op: OpDetach, send: sendDetach, secret: structs.SecretForAttach, undoes: true})
}

// attachmentRow is the part that the tasks about an attachment share.
type attachmentRow struct{ *structs.Attachment }

// attachmentTask returns the next task for an attachment, or nil if it needs none.
func attachmentTask(a *structs.Attachment) task {
	if a.State == structs.AttachmentDetaching {
		return detach{attachmentRow{a}}
	}
	// A foreign attachment gets its call only once its node has begun an adoption.
	return when(a.State == structs.AttachmentWanted && a.Foreign == 0 || a.State == structs.AttachmentAttaching, attach{attachmentRow{a}})
}

func (a attachmentRow) failure() *structs.Failure  { return a.Failure }
func (attachmentRow) intent(*Core) structs.Command { return barrier() }

func (a attachmentRow) locks() lockSet {
	return lockSet{volumeLock(a.Volume), diskLock(a.Plugin, a.ExternalID, a.localNode())}
}

// localNode returns the node if the attachment was made for a node-local plugin.
func (a attachmentRow) localNode() structs.NodeID {
	if a.Features.Has(structs.FeatureNodeLocal) {
		return a.Node
	}
	return ""
}

func (a attachmentRow) controller(c *Core) instance {
	c.dependsOn(change.OfVolume(a.Volume))
	if v := c.state.Volume(a.Volume); v != nil && v.Status.NodeLocal || c.state.Plugin(a.Plugin).Features.Has(structs.FeatureNodeLocal) {
		return instance{a.Plugin, a.Node}
	}
	return instance{a.Plugin, a.localNode()}
}

func (a attachmentRow) plan(c *Core, to route) (structs.Command, bool) {
	if to.node == "" {
		return c.postpone(a, cmp.Or(to.wait, waitForController))
	}
	return nil, true
}

func (a attachmentRow) reread(c *Core) task {
	if current := c.state.Attachment(a.Key()); current != nil && current.Generation == a.Generation {
		return attachmentTask(current)
	}
	return nil
}

func (a attachmentRow) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	unsure := reply.Outcome == Unknown || c.unsure(a.Generation)
	switch {
	case failure != nil:
		return &structs.FailAttachment{Attachment: a.Ref(), State: a.State, Failure: *failure, Unsure: unsure}
	case a.State == structs.AttachmentDetaching:
		return &structs.FinishDetach{Attachment: a.Ref(), Unsure: unsure}
	}
	return &structs.FinishAttach{Attachment: a.Ref(), PublishContext: reply.Context, Unsure: unsure}
}

func (a attachmentRow) fail(c *Core, failure structs.Failure) structs.Command {
	return &structs.FailAttachment{Attachment: a.Ref(), State: a.State, Failure: failure, Unsure: c.unsure(a.Generation)}
}

// attach has the plugin make a volume available to a node.
type attach struct{ attachmentRow }

func (attach) op() Op                         { return OpAttach }
func (a attach) intent(*Core) structs.Command { return &structs.BeginAttach{Attachment: a.Ref()} }

func (a attach) locks() lockSet {
	l := a.attachmentRow.locks()
	l[2] = attachLock(a.Plugin, a.Node)
	return l
}

func (a attach) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if reply.Outcome == Unknown {
		a.markUnsure(c)
	}
	return a.attachmentRow.result(c, reply, failure)
}

func (a attach) markUnsure(c *Core) {
	c.attachUnsureUntil[a.diskOnMachine()] = c.now.Add(a.settleTime(c))
}

// diskOnMachine is what a late attach restores, whichever attachment has taken the place of its own.
type diskOnMachine struct {
	plugin  structs.PluginID
	disk    structs.ExternalID
	machine structs.CSINodeID
}

func (a attachmentRow) diskOnMachine() diskOnMachine {
	return diskOnMachine{a.Plugin, a.ExternalID, a.CSINode}
}

func (a attach) call(*Core) *Call {
	return &Call{
		ExternalID: a.ExternalID, Node: a.Node, CSINode: a.CSINode, Secrets: a.Secrets,
		Capabilities: []structs.Capability{a.Capability}, Mount: a.Mount, Context: a.Context,
		ReadOnly: a.ReadOnly && a.Features.Has(structs.FeatureAttachReadOnly),
		Adopts:   a.Foreign != 0 && a.State == structs.AttachmentAttaching && a.Features.Has(structs.FeatureListPublished),
	}
}

func sendAttach(ctx context.Context, r Request) (Reply, error) {
	if r.Adopts {
		if reply, err := sendCheckAttached(ctx, r); err != nil || reply.Outcome != "" {
			return reply, err
		}
	}
	reply, err := r.Service.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: string(r.ExternalID), NodeId: string(r.CSINode), VolumeCapability: first(r.CSICapabilities),
		Readonly: r.ReadOnly, Secrets: r.CSISecrets, VolumeContext: r.Context,
	})
	return Reply{Context: reply.GetPublishContext()}, err
}

// detach has the plugin take a volume away from a node.
type detach struct{ attachmentRow }

func (detach) op() Op { return OpDetach }

const waitForAttach = "the detach waits for the settle time, since an earlier attach got no answer and could yet give the " +
	"fenced node its disk back; turn the machine off and fence it as off to end the wait"

// plan holds back the detach that is to cut a running node off, for as long as an attach may land
// after it. That node would have the disk again, with its mounts in place, beside the next writer.
func (a detach) plan(c *Core, to route) (structs.Command, bool) {
	if a.Fence != "" {
		c.dependsOn(change.OfNode(a.Node))
	}
	if fence := a.call(c).Fence; fence != "" && fence != structs.FenceOff && !c.reached(c.attachUnsureUntil[a.diskOnMachine()]) {
		return c.postpone(a, waitForAttach)
	}
	return a.attachmentRow.plan(c, to)
}

func (a detach) call(c *Core) *Call {
	call := &Call{ExternalID: a.ExternalID, Node: a.Node, CSINode: a.CSINode, Secrets: a.Secrets}
	if node := c.state.Node(a.Node); node == nil || !a.cleanedUpBy(node.Node()) {
		call.Fence = a.Fence
	}
	return call
}

// cleanedUpBy reports whether a node that was fenced has unmounted the volume after all.
// Its rejoin says so, unless that came from another machine than the one that had it.
func (a detach) cleanedUpBy(node *structs.Node) bool {
	return node.Fence == "" && a.Generation > node.AgentSince && !slices.Contains(node.FormerIDs[a.Plugin], a.CSINode)
}

func sendDetach(ctx context.Context, r Request) (Reply, error) {
	if r.CSINode == "" {
		return Reply{}, structs.Errorf(structs.ErrInvalid, "the detach names no node, and would detach the volume from all")
	}
	reason := csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT
	switch r.Fence {
	case "":
		reason = csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED
	case structs.FenceOff:
		reason = csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE
	}
	_, err := r.Service.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{
		VolumeId: string(r.ExternalID), NodeId: string(r.CSINode), Secrets: r.CSISecrets, Reason: reason,
	})
	return Reply{}, err
}
