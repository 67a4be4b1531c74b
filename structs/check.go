package structs

// Check judges one node. It allocates nothing unless it must choose a disk or count the
// attach slots that holds keep there, and ignores [Request.Node].
// A nil node is one that has not reported, and never fits.
func (a *Admission) Check(node *NodeFacts) Verdict {
	if !a.onAllNodes.Fits() {
		return a.onAllNodes
	}
	if node == nil {
		return Verdict{cause: pluginMissing}
	}
	if a.choice != nil {
		return a.on(node).Check(node)
	}
	node = a.asUpdated(node)
	var verdict Verdict
	avoid := false
	for i := range a.volumes {
		d := &a.volumes[i]
		existing := node.attached.find(d.generation)
		objection := d.checkAttachment(existing)
		if objection == fits {
			objection = a.checkPlugin(i, node, existing != nil)
		}
		verdict.addObjection(objection, i)
		avoid = avoid || d.createsBesideFreeDisk || d.avoidsWriter && existing != nil && existing.countsAsWritable ||
			d.earlierBytes > 0 && d.mayLackRoom(node)
	}
	if node.closed {
		verdict.addObjection(nodeClosed, 0)
	}
	if node.level < a.nodeLevel || node.level < a.agentLevel && !node.onlyDescribed {
		verdict.addObjection(nodeOutdated, 0)
	}
	if a.holds != nil && verdict.Fits() {
		verdict = a.checkHolds(node)
	}
	verdict.avoid = avoid && verdict.Fits()
	return verdict
}

// checkPlugin judges whether the node's plugin can serve the i-th volume: it must run and
// be healthy, reach the volume or have room to create it, and have an attach slot.
func (a *Admission) checkPlugin(i int, node *NodeFacts, attached bool) cause {
	d := &a.volumes[i]
	p := node.plugin(d.plugin)
	if p == nil || !p.reported {
		return pluginMissing
	}
	var objection cause
	if !p.healthy {
		objection = pluginUnhealthy
	}
	if p.features.Has(FeatureNeedsController) {
		objection = objection.or(d.controller)
	}
	switch {
	case objection != fits:
		return objection
	case len(d.places.list) > 0 && !p.reachesAll && !d.places.include(p.topology):
		return outOfReach
	case d.onlyNode != "" && d.onlyNode != node.node.ID:
		return livesElsewhere
	case d.uncreated && d.foundFull(node, p):
		return noRoom
	case d.uncreated && d.checkRoom(node) != fits:
		return d.checkRoom(node)
	case !attached && !d.inline && p.limit > 0 && p.used+d.earlierOnPlugin >= p.limit && p.used+a.slotsTakenBefore(i, node) >= p.limit:
		// Adding earlierOnPlugin gives a cheap upper bound, which spares most nodes the
		// exact count.
		return attachLimit
	}
	return fits
}

// foundFull reports whether creating the volume for the node has failed for lack of room.
func (d *requestedVolume) foundFull(node *NodeFacts, p *pluginFacts) bool {
	for i, place := range d.Volume.Status.NoRoom {
		if place.Node == node.node.ID || place.Node == "" && d.fullTopologies[i].within(p.topology) {
			return true
		}
	}
	return false
}

// slotsTakenBefore counts the slots of the i-th volume's plugin that the request's
// earlier volumes take on the node.
func (a *Admission) slotsTakenBefore(i int, node *NodeFacts) int {
	count := 0
	for j := range a.volumes[:i] {
		if d := &a.volumes[j]; d.plugin == a.volumes[i].plugin && !d.inline && node.attached.find(d.generation) == nil {
			count++
		}
	}
	return count
}
