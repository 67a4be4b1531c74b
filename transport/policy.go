package transport

import (
	"slices"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// operatorMay lists an operator's commands. It leaves out those that report what
// a plugin or a node has done, since a false one frees a slot and leaves no event.
func operatorMay(command structs.Command) bool {
	switch command.(type) {
	case *structs.RegisterVolumes, *structs.DeregisterVolume, *structs.DeleteVolume, *structs.ExpandVolume,
		*structs.PauseVolume, *structs.RegisterClass, *structs.DeregisterClass, *structs.RegisterDrivers,
		*structs.CreateSnapshot, *structs.DeleteSnapshot, *structs.RegisterSnapshots, *structs.ModifyVolume,
		*structs.RegisterDisks, *structs.DeregisterDisk, *structs.ReuseDisk, *structs.SetQuotas, *structs.Revoke,
		*structs.Reserve, *structs.Commit, *structs.SelectNode, *structs.Release, *structs.ReleaseOrphans, *structs.CancelAdopt,
		*structs.ReportNodes, *structs.DrainNode, *structs.RemoveNode, *structs.FenceNode,
		*structs.ForgetClaim, *structs.ForgetAttachment, *structs.ForgetVolume, *structs.ForgetSnapshot:
		return true
	}
	return false
}

// nodesOf lists a node's commands, and returns the nodes that one concerns. That
// is none if it names a generation that the snapshot doesn't have.
func nodesOf(snapshot *state.Snapshot, command structs.Command) (nodes []structs.NodeID, listed bool) {
	ofClaim := func(ref structs.ClaimRef) []structs.NodeID {
		if c := snapshot.Claim(ref.Key); c != nil && c.Generation == ref.Generation {
			return []structs.NodeID{c.Node}
		}
		return nil
	}
	switch c := command.(type) {
	case *structs.ReportNodes:
		for _, report := range c.Nodes {
			nodes = append(nodes, report.ID)
		}
		return nodes, true
	case *structs.ReportSteps:
		for i := range c.Steps {
			if step := c.Steps[i].Command(); step != nil {
				of, listed := nodesOf(snapshot, step)
				if !listed {
					return nil, false
				}
				nodes = append(nodes, of...)
			}
		}
		return nodes, true
	case *structs.Rejoin:
		return []structs.NodeID{c.Node}, true
	case *structs.ReportHealth:
		// Without a node it is the controller's, and no caller has the empty name.
		return []structs.NodeID{c.Node}, true
	// The state refuses these for a claim on any other node than they name.
	case *structs.BeginAdopt:
		return []structs.NodeID{c.Of.Node}, true
	case *structs.FinishAdopt:
		return []structs.NodeID{c.Of.Node}, true
	case *structs.HandBack:
		return []structs.NodeID{c.Of.Node}, true
	case *structs.BeginPublish:
		return ofClaim(c.Claim), true
	case *structs.FinishPublish:
		return ofClaim(c.Claim), true
	case *structs.FailClaim:
		return ofClaim(c.Claim), true
	case *structs.FinishUnpublish:
		return ofClaim(c.Claim), true
	case *structs.FinishUnstage:
		return []structs.NodeID{c.Attachment.Key.Node}, true
	case *structs.FailAttachment:
		// In any other state, the failure would be the controller's to report.
		return []structs.NodeID{c.Attachment.Key.Node}, c.State == structs.AttachmentAttached
	case *structs.FinishNodeExpand:
		return []structs.NodeID{c.Attachment.Key.Node}, true
	}
	return nil, false
}

// authorize fails with ErrDenied unless the caller may give the command. A claim
// never changes its node, so the answer holds until the command is applied.
//
// A node's command about a claim that the snapshot lacks is void. It must stay out
// of the log, where it could meet another node's claim by a guessed generation. For
// a ReportSteps, void says that one of its steps is.
func authorize(caller Identity, snapshot *state.Snapshot, command structs.Command) (void bool, err error) {
	switch nodes, listed := nodesOf(snapshot, command); {
	case caller.Role == RoleServer, caller.Role == RoleOperator && operatorMay(command):
		return false, nil
	case caller.Role != RoleNode || !listed:
		return false, structs.Errorf(structs.ErrDenied, "%s may not give the command %s", caller, wire.NameOf(command))
	case slices.ContainsFunc(nodes, func(id structs.NodeID) bool { return string(id) != caller.Name }):
		return false, structs.Errorf(structs.ErrDenied, "%s may not act for another node", caller)
	default:
		return len(nodes) == 0 || len(nodes) < stepsIn(command), nil
	}
}

// stepsIn counts the commands in a ReportSteps. Each concerns one node, unless it is void.
func stepsIn(command structs.Command) (count int) {
	if c, ok := command.(*structs.ReportSteps); ok {
		for i := range c.Steps {
			if c.Steps[i].Command() != nil {
				count++
			}
		}
	}
	return count
}

// mayActAs fails with ErrDenied unless the caller is the node, or a server.
func mayActAs(caller Identity, node structs.NodeID) error {
	if caller.Role == RoleServer || caller == (Identity{RoleNode, string(node)}) {
		return nil
	}
	return structs.Errorf(structs.ErrDenied, "%s may not act as node %q", caller, node)
}
