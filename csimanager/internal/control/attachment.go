package control

import "github.com/volclaim/volclaim/structs"

// attachmentRow is an attachment that is to be attached or detached.
type attachmentRow struct{ *structs.Attachment }

func (a attachmentRow) op() Op {
	switch a.State {
	case structs.AttachmentWanted, structs.AttachmentAttaching:
		return OpAttach
	case structs.AttachmentDetaching:
		return OpDetach
	}
	return ""
}

func (a attachmentRow) generation() structs.Generation { return a.Generation }
func (a attachmentRow) failure() *structs.Failure      { return a.Failure }
func (attachmentRow) held(*Core) bool                  { return false }

func (a attachmentRow) lanes() lanes {
	l := lanes{volumeLane(a.Volume), diskLane(a.Plugin, a.ExternalID, a.localNode())}
	if a.op() == OpAttach {
		l[2] = attachLane(a.Plugin, a.Node)
	}
	return l
}

func (a attachmentRow) localNode() structs.NodeID {
	if a.Features.Has(structs.FeatureNodeLocal) {
		return a.Node
	}
	return ""
}

func (a attachmentRow) home(c *Core) instance {
	if v := c.state.Volume(a.Volume); v != nil && v.Status.NodeLocal || c.state.Plugin(a.Plugin).Features.Has(structs.FeatureNodeLocal) {
		return instance{a.Plugin, a.Node}
	}
	return instance{a.Plugin, a.localNode()}
}

func (a attachmentRow) review(c *Core, to route) (structs.Command, bool) {
	switch {
	case to.wait != "":
		return explain(c, a, to.wait), false
	case to.node == "":
		return explain(c, a, waitForController), false
	}
	return nil, true
}

func (a attachmentRow) intent() structs.Command {
	if a.op() == OpAttach {
		return &structs.BeginAttach{Attachment: a.Ref()}
	}
	return barrier()
}

func (a attachmentRow) reread(c *Core) row {
	if current := c.state.Attachment(a.Key()); current != nil && current.Generation == a.Generation {
		return attachmentRow{current}
	}
	return nil
}

func (a attachmentRow) call(c *Core) *Call {
	if a.op() == OpAttach {
		return a.attachCall()
	}
	call := &Call{ExternalID: a.ExternalID, Node: a.Node, CSINode: a.CSINode, Secrets: a.Secrets}
	// A node that has rejoined is running, and has cleaned up after all.
	if node := c.state.Node(a.Node); node == nil || node.Node().Fence != "" {
		call.Fence = a.Fence
	}
	return call
}

func (a attachmentRow) attachCall() *Call {
	return &Call{
		ExternalID: a.ExternalID, Node: a.Node, CSINode: a.CSINode, Secrets: a.Secrets,
		Capabilities: []structs.Capability{a.Capability}, Mount: a.Mount, Context: a.Context,
		ReadOnly: a.ReadOnly && a.Features.Has(structs.FeatureAttachReadOnly),
	}
}

func (a attachmentRow) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	unsure := reply.Outcome == Unknown || c.doubted(a.Generation)
	switch {
	case failure != nil:
		return &structs.FailAttachment{Attachment: a.Ref(), State: a.State, Failure: *failure, Unsure: unsure}
	case a.op() == OpAttach:
		return &structs.FinishAttach{Attachment: a.Ref(), PublishContext: reply.Context, Unsure: unsure}
	}
	return &structs.FinishDetach{Attachment: a.Ref(), Unsure: unsure}
}

func (a attachmentRow) fail(c *Core, failure structs.Failure) structs.Command {
	return &structs.FailAttachment{Attachment: a.Ref(), State: a.State, Failure: failure, Unsure: c.doubted(a.Generation)}
}
