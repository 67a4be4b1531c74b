package mounter

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// Observe takes the servers' state, and reports false if it is ignored for being
// [Mounter.Foreign], or older than what the node has acted on. The view must not be
// changed afterwards.
func (m *Mounter) Observe(view *structs.NodeView) bool {
	if m.Foreign(view) || m.behind(view.Epoch, view.Index) {
		return false
	}
	restored := view.Epoch != m.epoch
	m.view, m.epoch, m.index = view, view.Epoch, view.Index
	m.self.Home = Home{view.Cluster, view.Epoch}
	m.noteAgent()
	m.bindRows()
	m.bindOwners()
	for _, v := range m.volumes {
		if restored {
			v.told = attachmentTold{}
		}
		for _, c := range v.claims {
			if restored || m.challenged() || m.shutOut() {
				c.confirmed = false
			}
			if restored {
				c.told = claimTold{}
			}
			if c.followTransfer(view.Node); !c.granted() {
				c.leave(m.whyNotGranted(c))
			}
			m.followUpdate(c)
		}
		v.followForeign()
	}
	return true
}

// bindRows points each volume and claim at its row in the view, or at nil.
func (m *Mounter) bindRows() {
	byGeneration, byKey := m.byGeneration, m.byKey
	defer clear(byGeneration)
	defer clear(byKey)
	for _, v := range m.volumes {
		byGeneration[v.disk.Generation], v.row = v, nil
		for _, c := range v.claims {
			c.row = nil
		}
	}
	for _, row := range m.view.Attachments {
		v := byGeneration[row.Generation]
		if v == nil {
			v = &volume{disk: Disk{Volume: row.Volume, Generation: row.Generation}}
			m.volumes = append(m.volumes, v)
		}
		if v.expanding.final && row.ExpandBytes != v.expandTried {
			v.expanding = retry{}
		}
		v.row, byKey[row.Volume] = row, v
	}
	for _, row := range m.view.Claims {
		v := byKey[row.Volume]
		if v == nil {
			continue
		}
		claims := m.ownerOf(row.Owner).claims
		if i := slices.IndexFunc(claims, func(c *claim) bool { return c.volume == v && c.ref == row.Ref() }); i >= 0 {
			claims[i].row = row
		} else {
			m.addClaim(v, row.Ref()).row = row
		}
	}
}

// challenged reports whether the node must clean up and rejoin before it mounts.
func (m *Mounter) challenged() bool {
	return m.view != nil && m.view.Node != nil && m.view.Node.Challenge != 0
}

func (m *Mounter) whyNotGranted(c *claim) Reason {
	switch {
	case m.view.Node != nil && m.view.Node.Fence != "":
		return Fenced
	case c.row != nil && c.dropped():
		return Updated
	case c.row != nil && c.row.State == structs.ClaimReleasing:
		return Released
	}
	return Revoked
}
