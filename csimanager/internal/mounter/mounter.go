package mounter

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// Mounter holds what one node knows and has under way.
type Mounter struct {
	// Locate says where a mount is. It must be set before one is handed back.
	Locate func(Disk, Target) structs.MountPaths

	self   Identity
	random *rand.PCG

	// hadNode means that the last view named this agent as the node's. yielded means that
	// another has taken its place since, when the node's challenge was yieldedAt.
	hadNode, yielded bool
	yieldedAt        structs.Generation

	// view is nil until a server has been heard.
	view *structs.NodeView
	// epoch and index are the latest position known, from a view or the journal.
	epoch structs.Epoch
	index structs.Index

	volumes []*volume
	owners  map[structs.OwnerID]*owner
	// adoptions are those under way, oldest first.
	adoptions []*Adoption
	// features has what each plugin could do when it last answered.
	features map[structs.PluginID]structs.Features

	proposer
	// rejoined is the last challenge that was answered.
	rejoined structs.Generation

	// These are empty outside bindRows, and kept for their memory.
	byGeneration map[structs.Generation]*volume
	byKey        map[structs.VolumeKey]*volume

	// These belong to the current call of Next or Done.
	now     time.Time
	wake    time.Time
	actions []*Action
}

// New returns a Mounter that carries on from the journal's records. The seed
// decides the jitter.
func New(self Identity, records []Record, seed uint64) *Mounter {
	m := &Mounter{
		self: self, random: rand.NewPCG(seed, 0),
		owners: make(map[structs.OwnerID]*owner), features: make(map[structs.PluginID]structs.Features),
		byGeneration: make(map[structs.Generation]*volume), byKey: make(map[structs.VolumeKey]*volume),
	}
	for _, r := range records {
		if !m.behind(r.Epoch, r.Index) {
			m.epoch, m.index = r.Epoch, r.Index
		}
		// The journal holds intents, so any call that it allows may have been made.
		v := &volume{disk: r.Disk, held: true, stageBegun: r.Disk.Staging != ""}
		m.volumes = append(m.volumes, v)
		for _, target := range r.Targets {
			c := m.addClaim(v, target.Claim)
			c.mount = mount{target: target, phase: intended, publishBegun: true}
			if target.Handed {
				c.phase, c.unchecked, c.adopting = ready, true, true
			}
			v.suspect = v.suspect || target.Leaving == Lost
		}
	}
	m.resumeHandBacks()
	return m
}

func (m *Mounter) behind(epoch structs.Epoch, index structs.Index) bool {
	return epoch < m.epoch || epoch == m.epoch && index < m.index
}

// Next returns the actions to start now, and the time at which to ask again if
// nothing else happens, which is zero for never.
func (m *Mounter) Next(now time.Time) ([]*Action, time.Time) {
	m.now, m.wake, m.actions = now, time.Time{}, nil
	m.planAdoptions()
	// What one volume drops here may be all that another waits for.
	for _, v := range m.volumes {
		m.retire(v)
	}
	for _, v := range m.volumes {
		m.intend(v)
		m.chooseStaging(v)
		for _, c := range v.claims {
			m.planCheck(c)
			m.planStop(c)
			m.planHandBack(c)
			m.planClaimCommand(c)
		}
		m.planAttachmentCommand(v)
		m.planWrite(v)
		m.planCall(v)
	}
	m.planRejoin()
	m.prune()
	return m.actions, m.wake
}

// Done takes the result of an action from Next.
func (m *Mounter) Done(a *Action, result Result, now time.Time) {
	m.now = now
	switch a.Kind {
	case Propose:
		switch {
		case a.adoption != nil:
			m.adoptionProposed(a, result)
		case a.owner != nil:
			m.handBackProposed(a.owner, result.Err)
		default:
			m.proposed(a, result)
		}
	case Save, Erase:
		m.written(a, result.Err)
	case Stage, Publish, Expand, Unpublish, Unstage, Disown:
		m.called(a, result)
	case Verify:
		m.verified(a.claim, result)
	case Probe:
		m.probed(a.claim, result.Err)
	case Stop:
		m.stopped(a.claim.owner, result.Err)
	case Drop:
		m.letGo(a.claim, result.Err)
	case Warn:
	}
}

// Recheck has every mount probed.
func (m *Mounter) Recheck() {
	for _, v := range m.volumes {
		for _, c := range v.claims {
			c.recheck()
		}
	}
}

// PluginRestarted has a plugin's mounts probed, since they may have died with it,
// and its failed calls tried again at once.
func (m *Mounter) PluginRestarted(id structs.PluginID) {
	for _, v := range m.volumes {
		if v.disk.Plugin != id {
			continue
		}
		v.mounting, v.unstaging, v.expanding = retry{}, retry{}, retry{}
		for _, c := range v.claims {
			c.unpublishing = retry{}
			c.recheck()
		}
	}
}

// Records returns what the node holds or may hold, oldest first.
func (m *Mounter) Records() []Record {
	var records []Record
	for _, v := range m.volumes {
		if v.held {
			records = append(records, *m.recordOf(v))
		}
	}
	return records
}

// Empty reports whether the node holds nothing, and the servers agree.
func (m *Mounter) Empty() bool {
	return m.view != nil && len(m.view.Attachments) == 0 && !slices.ContainsFunc(m.volumes, (*volume).inJournal)
}

// start adds an action about a volume, and about one of its claims unless c is nil.
func (m *Mounter) start(kind Kind, v *volume, c *claim) *Action {
	a := &Action{Kind: kind, volume: v, claim: c, epoch: m.epoch}
	if v != nil {
		a.Disk, a.Attachment, a.Features = v.disk, v.row, m.featuresOf(v)
		a.Driver = m.driverOf(v.disk.Plugin)
	}
	if c != nil {
		a.Target, a.Claim = c.target, c.row
	}
	m.actions = append(m.actions, a)
	return a
}

// prune drops what neither the view nor the journal has any more.
func (m *Mounter) prune() {
	m.volumes = slices.DeleteFunc(m.volumes, func(v *volume) bool {
		v.claims = slices.DeleteFunc(v.claims, func(c *claim) bool {
			gone := c.row == nil && c.phase == absent
			if gone {
				c.owner.claims = slices.DeleteFunc(c.owner.claims, func(other *claim) bool { return other == c })
				m.pruneOwner(c.owner)
			}
			return gone
		})
		return v.row == nil && !v.inJournal()
	})
}
