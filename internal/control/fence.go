package control

import "github.com/volclaim/volclaim/structs"

// fenceSilentNodes looks at the nodes only when one of them can have run out of time.
func (c *Core) fenceSilentNodes() {
	if c.cfg.FenceAfter == 0 || !c.reached(c.fenceAt) {
		return
	}
	c.fenceAt = c.now.Add(c.cfg.FenceAfter)
	for facts := range c.state.Nodes() {
		node := facts.Node()
		if node.Fence != "" || node.Awaited || facts.Allocations() == 0 {
			continue
		}
		// What a node told the last leader is unknown, so each gets the whole time anew.
		heard := c.cfg.LastHeard(node.ID)
		if heard.Before(c.began) {
			heard = c.began
		}
		if deadline := heard.Add(c.cfg.FenceAfter); !c.now.Before(deadline) {
			c.fence(node.ID)
		} else if deadline.Before(c.fenceAt) {
			c.fenceAt = deadline
		}
	}
	c.reached(c.fenceAt)
}

func (c *Core) fence(node structs.NodeID) {
	c.propose(&structs.FenceNode{Node: node, Reason: structs.FenceTimeout}, func(err error) {
		if err != nil {
			c.fenceAt = c.now
		}
	})
}
