package structs

// Check judges one node. It allocates nothing, and ignores [Request.Node]. A nil
// node is one that has not reported, and never fits.
func (a *Admission) Check(node *NodeFacts) Verdict {
	if !a.everywhere.Fits() {
		return a.everywhere
	}
	if node == nil {
		return Verdict{cause: pluginMissing}
	}
	var verdict Verdict
	avoid := false
	for i := range a.demands {
		d := &a.demands[i]
		existing := node.attached.find(d.generation)
		objection := d.sharing(existing)
		if objection == fits {
			objection = a.reach(i, node, existing != nil)
		}
		verdict.object(objection, i)
		avoid = avoid || d.avoids && existing != nil && existing.exclusive
	}
	if node.closed {
		verdict.object(nodeClosed, 0)
	}
	if node.level < a.nodeLevel {
		verdict.object(nodeOutdated, 0)
	}
	verdict.avoid = avoid && verdict.Fits()
	return verdict
}

// sharing judges the claims beside the node's attachment, which may be nil. One
// that is detaching counts like any other: its successor takes the same terms.
func (d *demand) sharing(existing *attached) cause {
	switch {
	case existing == nil:
		return d.ifFresh
	case d.ifShared != fits:
		return d.ifShared
	case existing.terms != d.terms:
		return termsDiffer
	case existing.readOnly && d.writes:
		return attachedReadOnly
	}
	return fits
}

// reach judges whether the node's plugin can get at the i-th volume.
func (a *Admission) reach(i int, node *NodeFacts, attached bool) cause {
	d := &a.demands[i]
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
	case !p.reaches(d.places):
		return outOfReach
	case d.onlyNode != "" && d.onlyNode != node.node.ID:
		return livesElsewhere
	case d.uncreated && !d.hasRoom(node, p):
		return noRoom
	case !attached && p.limit > 0 && p.used+d.peers >= p.limit && p.used+a.newBefore(i, node) >= p.limit:
		return attachLimit
	}
	return fits
}

func (p *pluginFacts) reaches(places []segments) bool {
	for _, place := range places {
		if place.within(p.topology) {
			return true
		}
	}
	return len(places) == 0 || p.reachesAll
}

func (d *demand) hasRoom(node *NodeFacts, p *pluginFacts) bool {
	for i, site := range d.Volume.Status.NoRoom {
		if site.Node == node.node.ID || site.Node == "" && d.full[i].within(p.topology) {
			return false
		}
	}
	spec := &d.Volume.Spec
	for _, room := range node.node.Room {
		if room.Plugin == spec.Plugin && room.Class == spec.Class {
			return room.Bytes >= max(spec.Capacity.MinBytes, 1)
		}
	}
	return true
}

// newBefore counts the slots of the i-th volume's plugin that the request's
// earlier volumes take on the node.
func (a *Admission) newBefore(i int, node *NodeFacts) int {
	count := 0
	for j := range a.demands[:i] {
		if d := &a.demands[j]; d.plugin == a.demands[i].plugin && node.attached.find(d.generation) == nil {
			count++
		}
	}
	return count
}
