package mounter

import (
	"cmp"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// owner is one of the host's workloads.
type owner struct {
	id     structs.OwnerID
	claims []*claim

	// running says that the view has the owner, and not as released. updating says that an
	// update has yet to reserve some of its claims.
	running, updating bool

	wanted   bool
	stopping bool
	stops    retry
	// handingBack is for the command that hands its claims back, and keptFor is why that was refused.
	handingBack proposer
	keptFor     error
}

func (m *Mounter) ownerOf(id structs.OwnerID) *owner {
	o := m.owners[id]
	if o == nil {
		o = &owner{id: id}
		m.owners[id] = o
	}
	return o
}

func (m *Mounter) pruneOwner(o *owner) {
	if len(o.claims) == 0 && !o.wanted {
		delete(m.owners, o.id)
	}
}

// Want has an owner's claims mounted, until Unwant. Mounts that exist are probed
// first, lost ones are replaced, and those that failed for good are tried again.
func (m *Mounter) Want(id structs.OwnerID) {
	o := m.ownerOf(id)
	for _, c := range o.claims {
		c.recheck()
		if c.refusal != nil && !o.wanted {
			c.refusal, c.attempts = nil, 0
		}
	}
	o.wanted = true
}

// Unwant ends the attempts to mount for an owner. It undoes nothing: that
// follows the release.
func (m *Mounter) Unwant(id structs.OwnerID) {
	if o := m.owners[id]; o != nil {
		o.wanted = false
		for _, c := range o.claims {
			c.confirmed = false
		}
		m.pruneOwner(o)
	}
}

// State says whether an owner's mounts can be handed out.
type State uint8

const (
	// Pending means not yet.
	Pending State = iota
	// Ready means that all are mounted and checked.
	Ready
	// Failed means that one has failed for good.
	Failed
	// Unplaced means that the view has no such owner, or has it released.
	Unplaced
)

// Mount is a claim's place on the node.
type Mount struct {
	Disk   Disk
	Target Target
	// Warning is [Result.Warning], unless the mount was adopted.
	Warning string
	// Volume is the disk's volume as the claim names it.
	Volume structs.VolumeKey
}

// Status is how far an owner's mounts have come.
type Status struct {
	State State
	// Mounts is set if Ready, in the order of the claims' names.
	Mounts []Mount
	// Claim and Volume say what has failed or is pending, if that is known, and
	// Failure is its last error, if it has had one.
	Claim   structs.ClaimName
	Volume  structs.VolumeKey
	Failure *structs.Failure
}

// Status returns an owner's status. Before a server has been heard, it is Ready
// only for an owner whose mounts were all adopted from the journal.
func (m *Mounter) Status(id structs.OwnerID) Status {
	o := m.asViewed(id)
	if m.view != nil && !o.running {
		return Status{State: Unplaced}
	}
	// A dropped claim counts until the host has let go of it, since that may stop the workload.
	claims, gone := o.claims, func(c *claim) bool { return c.dropped() && !c.mustStop() && !c.dropping }
	if slices.ContainsFunc(claims, gone) {
		claims = slices.DeleteFunc(slices.Clone(claims), gone)
	}
	var worst Status
	complete := !o.updating && (m.view != nil || len(claims) > 0)
	if o.updating {
		worst = o.updateStatus()
	}
	for _, c := range claims {
		if m.view == nil && c.target.OwnerClaims > len(claims) {
			complete = false
		}
		if c.usable() {
			continue
		}
		status := c.status()
		if status.State == Failed {
			return status
		}
		if complete = false; worst.Failure == nil {
			worst = status
		}
	}
	if !complete && m.shutOut() && m.view.Node != nil && m.view.Node.Agent != "" {
		worst.Failure = &structs.Failure{Code: structs.CodePluginError, Message: "the node belongs to another agent"}
	}
	if !complete {
		return worst
	}
	mounts := make([]Mount, len(claims))
	for i, c := range claims {
		mounts[i] = Mount{c.volume.disk, c.target, c.warning, c.source()}
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return cmp.Compare(a.Target.Claim.Key.Name, b.Target.Claim.Key.Name) })
	return Status{State: Ready, Mounts: mounts}
}

// asViewed returns an owner with what the view says of it, even if the node had no cause to
// keep it when the view came.
func (m *Mounter) asViewed(id structs.OwnerID) *owner {
	if o := m.owners[id]; o != nil && len(o.claims) > 0 {
		return o
	}
	o := &owner{id: id}
	if m.view != nil {
		if at := slices.IndexFunc(m.view.Allocations, func(a *structs.Allocation) bool { return a.Owner.ID == id }); at >= 0 {
			o.running, o.updating = !m.view.Allocations[at].Releasing, m.view.Allocations[at].Updating
		}
	}
	return o
}

// Mounted returns a claim's mount, if it is one that has been handed out.
func (m *Mounter) Mounted(key structs.ClaimKey) (Mount, bool) {
	if o := m.owners[key.Owner]; o != nil {
		for _, c := range o.claims {
			if c.ref.Key == key && c.phase == ready && !c.leaving() {
				return Mount{c.volume.disk, c.target, c.warning, c.source()}, true
			}
		}
	}
	return Mount{}, false
}

// source is the share's first name until a view has said which was claimed.
func (c *claim) source() structs.VolumeKey {
	if c.row != nil {
		return c.row.Source()
	}
	return c.volume.disk.Volume
}

func (c *claim) usable() bool {
	return c.phase == ready && !c.leaving() && !c.lost() && !c.unchecked && !c.checking && c.target.Transfer == ""
}

// status is that of a claim that isn't usable.
func (c *claim) status() Status {
	s := Status{Claim: c.ref.Key.Name, Volume: c.source(), Failure: cmp.Or(c.refusal, c.failure)}
	if a := c.volume.row; c.row != nil && a.State != structs.AttachmentAttached {
		s.Failure = a.Failure
	}
	if c.row != nil && (c.awaitsAdoption() || c.target.Transfer == outgoing) {
		s.Failure = c.foreignFailure()
	}
	if c.row != nil && !c.dropped() && s.Failure != nil && s.Failure.Final {
		s.State = Failed
	}
	return s
}

func (c *claim) mustStop() bool {
	return c.leaving() && c.target.Handed && !c.stopped && c.target.Leaving != disowned
}

func (m *Mounter) planStop(c *claim) {
	switch o := c.owner; {
	case !c.mustStop():
	case c.target.Leaving == Updated:
		m.planDrop(c)
	case !o.stopping && m.due(&o.stops):
		o.stopping = true
		m.start(Stop, c.volume, c)
	}
}

// stopped covers mounts that began to leave during the stop too: nothing was
// handed to the owner meanwhile, since one of its mounts was leaving already.
func (m *Mounter) stopped(o *owner, err error) {
	o.stopping = false
	ok := m.settle(&o.stops, err)
	for _, c := range o.claims {
		if c.mustStop() && !ok {
			c.fail(hostFailure("stop the workload", err, &o.stops))
		}
		c.stopped = c.stopped || ok && c.leaving()
	}
}

func hostFailure(task string, err error, r *retry) *structs.Failure {
	failure := structs.Failure{Code: structs.CodePluginError, Message: "the host has yet to " + task + ": " + err.Error()}
	failure.Attempts, failure.RetryAt = r.attempts, structs.TimestampOf(r.at)
	return failure.Printable()
}
