package structs

import "reflect"

// diskChoice is what an admission keeps if the node decides which disk a volume gets. Each
// node is then judged by an admission of its own, in which the volumes have their disks.
type diskChoice struct {
	facts   diskFacts
	unbound []VolumeKey
	request Request
	options AdmitOptions
	// hosts is nil unless the node also decides which host volume a name means.
	hosts *hostChoice
}

// choosesDisks reports whether the node decides which disk one of the volumes gets, or which
// host volume a name means.
func (a *Admission) choosesDisks() bool { return a.choice != nil }

// on returns the admission as it is once each volume that binds on first use has the disk
// that it would get for the node. That is a itself if there is no such volume.
func (a *Admission) on(node *NodeFacts) *Admission {
	if a.choice == nil || node == nil {
		return a
	}
	request := &a.choice.request
	if hosts := a.choice.hosts; hosts != nil {
		request = hosts.facts.OnNode(request, node.node.ID)
	}
	return Admit(a.choice.facts.BoundFor(a.choice.unbound, node.node), request, a.choice.options)
}

// choosesAlike reports whether two admissions of as many volumes ask the same of
// the same free disks. The replicas of a group do, so the search for the next one can pass
// over the nodes that had no disk for the last.
func (a *Admission) choosesAlike(other *Admission) bool {
	x, y := a.choice, other.choice
	if x == nil || y == nil {
		return x == y
	}
	if x.hosts != nil || y.hosts != nil {
		return x.options == y.options && len(x.unbound)+len(y.unbound) == 0 && x.hosts.alike(y.hosts)
	}
	if x.options != y.options || len(x.request.Volumes) != len(a.volumes) || len(y.request.Volumes) != len(a.volumes) {
		return false
	}
	for i := range a.volumes {
		d, e := &a.volumes[i], &other.volumes[i]
		if d.diskFree != e.diskFree || d.diskFree && !reflect.DeepEqual(x.wish(i, d.Volume), y.wish(i, e.Volume)) {
			return false
		}
	}
	return true
}

// diskWish is all that admission reads of a volume that awaits a disk, and of its claim.
type diskWish struct {
	spec                            VolumeSpec
	claim                           VolumeRequest
	noRoom                          []Site
	hasClass, paused                bool
	owned, ownedByOther, hasOptions bool
}

func (c *diskChoice) wish(i int, v *Volume) diskWish {
	owned, claim := v.Spec.Owner != "", &c.request.Volumes[i]
	w := diskWish{
		spec: v.Spec, claim: *claim, noRoom: v.Status.NoRoom, hasClass: v.Status.Class != nil, paused: v.Status.Paused,
		owned: owned, ownedByOther: owned && v.Spec.Owner != c.request.Owner.ID, hasOptions: claim.Publish != nil,
	}
	w.spec.ID, w.spec.Name, w.spec.Owner = "", "", ""
	w.claim.Name, w.claim.Source, w.claim.Template, w.claim.Publish = "", "", nil, nil
	return w
}
