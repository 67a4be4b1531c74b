package query

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// This file follows a step that is under way to whoever must take it: a node or a controller.

// claim follows a claim that is unsettled, and always finds a remedy.
func (e *explainer) claim(c *structs.Claim) Remedy {
	a, n := e.state.Attachment(structs.AttachmentKey{Volume: c.Volume, Node: c.Node}), e.node(c.Node)
	releasing := c.State == structs.ClaimReleasing
	// A release waits for the node until it has unmounted, and a mount for the controller until it has attached.
	if a.State == structs.AttachmentDetaching || a.State != structs.AttachmentAttached && !releasing {
		return e.attachment(a)
	}
	step := "mount"
	if releasing {
		step = "unmount"
	}
	return firstRemedy(
		func() Remedy { return e.silentNode(n) },
		func() Remedy { return e.awaitedNodes(a.Plugin) },
		func() Remedy { return e.pluginOn(n, a.Plugin) },
		func() Remedy { return e.failedOnNode(a, c, step) },
		func() Remedy {
			switch {
			case releasing && a.Foreign != 0:
				e.because(0, nil, "another system may have the volume mounted on node %q", n.ID)
				return Remedy{Action: ActionOther, Text: "adopt or release the foreign claims on it", Volume: a.Volume, Node: n.ID}
			case releasing:
				e.because(0, nil, "node %q has yet to stop the workload and unmount", n.ID)
			case c.State == structs.ClaimReserved:
				e.because(0, nil, "node %q has yet to begin the mount", n.ID)
			default:
				e.because(0, nil, "plugin %q is mounting it", a.Plugin)
			}
			return Remedy{Action: ActionWait, Text: fmt.Sprintf("wait for node %q", n.ID), Node: n.ID}
		})
}

// failedOnNode follows the failure of a node's call, if the claim or the attachment has one. The claim may be nil.
func (e *explainer) failedOnNode(a *structs.Attachment, c *structs.Claim, step string) Remedy {
	failure, remedy := a.Failure, Remedy{Volume: a.Volume, Node: a.Node, Plugin: a.Plugin}
	if c != nil {
		failure, remedy.Owner = cmp.Or(c.Failure, failure), &e.state.Allocation(c.Owner).Owner
	}
	if failure == nil {
		return Remedy{}
	}
	e.because(0, failure, "the %s by plugin %q on node %q is failing", step, a.Plugin, a.Node)
	// Generations jump to the epoch at a restore, so a lower one is from the backup.
	fromBackup := a.Generation <= structs.Generation(e.state.Epoch())
	switch {
	case failure.Code == structs.CodeMountNotVisible && c != nil && c.State != structs.ClaimPublished:
		remedy.Action = ActionShareMounts
		remedy.Text = fmt.Sprintf("correct the mount propagation or path mapping of plugin %q on node %q, then stop %s and place it again",
			a.Plugin, a.Node, remedy.Owner)
	case step == "mount" && fromBackup && a.Features.Has(structs.FeatureAttach):
		e.because(0, nil, "the attachment is from before the restore, and the disk may have been detached since the backup")
		remedy.Action, remedy.Text = ActionMend, "let the audit attach the volume again"
	case failure.Final && c != nil && step == "mount", c != nil && c.State == structs.ClaimPublished:
		remedy.Action = ActionRepairPlugin
		remedy.Text = fmt.Sprintf("put that right, then stop %s and place it again", remedy.Owner)
	default:
		remedy.Action = ActionRepairPlugin
		remedy.Text = fmt.Sprintf("repair plugin %q on node %q; restarting it triggers a retry", a.Plugin, a.Node)
	}
	return remedy
}

func (e *explainer) attachment(a *structs.Attachment) Remedy {
	if a.State == structs.AttachmentAttached {
		e.because(0, nil, "volume %s is attached to node %q", a.Volume, a.Node)
		return firstRemedy(
			func() Remedy { return e.silentNode(e.node(a.Node)) },
			func() Remedy { return e.failedOnNode(a, nil, "last call") })
	}
	v, step := e.state.Volume(a.Volume), "attach"
	if a.State == structs.AttachmentDetaching {
		step = "detach"
		e.because(a.Since, nil, "volume %s has been detaching from node %q", a.Volume, a.Node)
	} else {
		e.because(a.Since, nil, "volume %s has been waiting to be attached to node %q", a.Volume, a.Node)
	}
	return firstRemedy(
		func() Remedy {
			if a.ExternalID != "" || a.State == structs.AttachmentDetaching {
				return Remedy{}
			}
			return e.volume(v)
		},
		func() Remedy { return e.controllerOf(v) },
		func() Remedy { return e.failedInController(a.Failure, step, a.Plugin, a) },
		func() Remedy { return waitFor(fmt.Sprintf("plugin %q to %s it", a.Plugin, step)) })
}

// failedInController follows the failure of a controller's call, which may be nil. So may the attachment.
func (e *explainer) failedInController(failure *structs.Failure, step string, plugin structs.PluginID, a *structs.Attachment) Remedy {
	if failure == nil {
		return Remedy{}
	}
	// The controller gives the reason for a wait as the failure of no attempt.
	if failure.Attempts == 0 && !failure.Final {
		e.because(0, nil, "%s", failure.Message)
		return waitFor("that to end")
	}
	e.because(0, failure, "the %s by plugin %q is failing", step, plugin)
	if step == "detach" && failure.NotFound {
		return Remedy{Action: ActionForgetAttachment, Volume: a.Volume, Node: a.Node, Plugin: plugin, Text: fmt.Sprintf(
			"if the disk or the machine of node %q has really been deleted, forget the attachment; otherwise it could get a second writer", a.Node)}
	}
	return Remedy{Action: ActionRepairPlugin, Plugin: plugin,
		Text: fmt.Sprintf("put that right in plugin %q, its storage or its credentials; the call is tried again", plugin)}
}

// volume follows what keeps a volume from taking claims, or from being as it was asked to be.
func (e *explainer) volume(v *structs.Volume) Remedy {
	status, step := &v.Status, ""
	switch {
	case status.Paused:
		e.because(0, nil, "volume %s is paused", v.Key())
		return Remedy{Action: ActionResume, Text: fmt.Sprintf("resume volume %s", v.Key()), Volume: v.Key()}
	case status.State == structs.VolumePending && !e.state.Creatable(v):
		return e.uncreatable(v)
	case status.State == structs.VolumeDeleting:
		step = "deletion"
	case status.State != structs.VolumeReady:
		step = "creation"
	case status.ExpandTo != structs.CapacityRange{}:
		step = "expansion"
	case status.Modification != nil:
		step = "modification"
	case status.Failure != nil:
		step = "validation"
	default:
		return firstRemedy(func() Remedy { return e.awaitedNodes(v.Spec.Plugin) }, func() Remedy { return e.condition(e.firstName(v).Key(), "") })
	}
	e.because(status.Since, nil, "volume %s has been waiting for its %s", v.Key(), step)
	return firstRemedy(
		func() Remedy { return e.controllerOf(v) },
		func() Remedy {
			if f := status.Failure; f == nil || !f.Final {
				return e.failedInController(f, step, v.Spec.Plugin, nil)
			}
			e.because(0, status.Failure, "plugin %q has refused the %s", v.Spec.Plugin, step)
			return Remedy{Action: ActionOther, Text: fmt.Sprintf("correct volume %s, and register it again", v.Key()), Volume: v.Key()}
		},
		func() Remedy { return waitFor(fmt.Sprintf("the %s by plugin %q", step, v.Spec.Plugin)) })
}

// uncreatable asks admission what a pending volume lacks, such as its class, source or disk.
func (e *explainer) uncreatable(v *structs.Volume) Remedy {
	request := structs.Request{
		Owner:   structs.Owner{ID: cmp.Or(v.Spec.Owner, "a new allocation"), Namespace: v.Spec.Namespace},
		Volumes: []structs.VolumeRequest{{Source: v.Spec.ID, Capability: v.Spec.Capabilities[0]}},
	}
	p, err := scheduler.NewPlan(e.state, scheduler.PlanOptions{Early: true}).Prepare(request)
	if err == nil && p.Best(nil) == nil {
		if reason := mainReason(p.Explain(nil)); reason.Code == structs.CodeVolumeNotReady || reason.Code == structs.CodeQuotaExceeded {
			return e.asWorded(reason)
		}
	}
	// A volume that only waits for its first workload is not held up.
	before := len(e.causes)
	e.because(v.Status.Since, nil, "volume %s has been waiting for its creation", v.Key())
	remedy := e.controllerOf(v)
	if remedy.Action == "" {
		e.causes = e.causes[:before]
	}
	return remedy
}

// condition follows the first thing that is wrong with a volume's health, as seen by its
// controller or by a node. An empty node is any.
func (e *explainer) condition(volume structs.VolumeKey, node structs.NodeID) Remedy {
	for c := range e.state.Conditions(volume) {
		if c.Node == "" || allows(node, c.Node) {
			e.because(0, nil, "%s", strings.TrimSuffix(c.Problem().Message, "; "+c.Remedy()))
			return Remedy{Action: ActionOther, Text: c.Remedy(), Volume: volume, Node: c.Node}
		}
	}
	return Remedy{}
}
