package structs

import "cmp"

// Grant is the rows that an admitted request adds for one volume, less the
// generations and times that the state gives them.
//
// Hosts don't need this.
type Grant struct {
	Volume *Volume
	// AwaitsNode says that the volume has yet to be made for the node.
	AwaitsNode bool
	Claims     []Claim
	// Attachment is nil if the node has one already.
	Attachment *Attachment
}

// Hopeless reports whether every node is refused for one and the same reason.
func (a *Admission) Hopeless() bool { return !a.onAllNodes.Fits() }

// AwaitingNode lists the volumes that need a [SelectNode] before the request
// can be reserved.
func (a *Admission) AwaitingNode() []VolumeKey {
	var keys []VolumeKey
	for i := range a.volumes {
		if a.volumes[i].uncreated {
			keys = append(keys, a.volumes[i].key)
		}
	}
	return keys
}

// Grants returns what the request adds on a node, or nil if it doesn't fit there.
func (a *Admission) Grants(node *NodeFacts) []Grant {
	if a = a.on(node); !a.Check(node).Fits() {
		return nil
	}
	grants := make([]Grant, len(a.volumes))
	for i := range a.volumes {
		d := &a.volumes[i]
		grant := Grant{Volume: d.Volume, AwaitsNode: d.uncreated, Claims: make([]Claim, len(d.claims))}
		for j, claim := range d.claims {
			claim.Node = node.node.ID
			grant.Claims[j] = claim
		}
		if node.attached.find(d.generation) == nil {
			attachment, report := d.attachment, node.node.Plugin(d.attachment.Plugin)
			attachment.Node, attachment.State = node.node.ID, AttachmentWanted
			attachment.CSINode = cmp.Or(report.CSINode, CSINodeID(node.node.ID))
			attachment.Features |= report.Features &^ controllerFeatures
			if d.inline {
				attachment.Features &^= FeatureNeedsController | FeatureNodeLocal | FeatureStage | FeatureNodeExpand
			}
			grant.Attachment = &attachment
		}
		grants[i] = grant
	}
	return grants
}

// Owner returns the owner of the request.
func (a *Admission) Owner() Owner { return a.owner }

// Empty reports whether the request adds no claim and waits for nothing.
func (a *Admission) Empty() bool {
	return len(a.volumes) == 0 && a.choice == nil && !a.Hopeless() && a.agentLevel == 0
}
