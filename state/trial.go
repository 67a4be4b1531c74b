package state

import (
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// A trial is a copy of a snapshot whose counts and orders are changed while its rows aren't.
// Admission reads claims, attachments and holds only through those, so a trial answers
// "would this fit without that?" by the usual rules, and at a fraction of a command's cost.
// Nothing but admission may read a trial, and its original must not change meanwhile.

// trialFlags say what a trial has taken away.
type trialFlags struct {
	withoutOwnHold bool
	// released says that the claims that are being released count as gone.
	released bool
}

func (s *Snapshot) beginTrial() *txn {
	next := *s
	next.txnID++
	return &txn{Snapshot: &next, dryRun: true}
}

// withoutHoldOf returns the snapshot in which to judge an owner's own request.
func (s *Snapshot) withoutHoldOf(owner structs.OwnerID) *Snapshot {
	h := s.Hold(owner)
	if h == nil {
		return s
	}
	t := s.beginTrial()
	t.indexHold(h, -1)
	t.trial.withoutOwnHold = true
	return t.Snapshot
}

// afterReleases returns a trial in which the claims that are being released are gone, as
// far as a request on the node can tell.
func (s *Snapshot) afterReleases(request *structs.Request, node *structs.Node) *txn {
	t := s.beginTrial()
	t.trial.released = true
	asked, plugins := s.concerns(request, node)
	var staying []*outlook
	for _, v := range asked {
		staying = append(staying, t.outlookOf(v))
	}
	// detach drops an attachment from the node's facts if all its claims are being released.
	detached := make(map[structs.Generation]bool)
	detach := func(volume structs.Generation) {
		if c := firstOf(s.claimsOn(volume, node.Generation)); c != nil && !detached[volume] && !s.staysOn(volume, node.Generation) {
			detached[volume] = true
			facts, a := t.factsOf(node), s.Attachment(structs.AttachmentKey{Volume: c.Volume, Node: node.ID})
			t.replaceFacts(facts, facts.WithAttachment(a, volume, -1))
		}
	}
	for _, o := range staying {
		detach(o.volume)
		t.setUsage(o.volume, o.staying)
	}
	for _, plugin := range plugins {
		for volume := range structs.Internal(private.Access{}).Slots(s.factsOf(node), plugin) {
			detach(volume)
		}
	}
	return t
}

// concerns returns the volumes that a request would claim, by the names that hold their
// claims, and the plugins whose attach limits on the node may stand in its way.
func (s *Snapshot) concerns(request *structs.Request, node *structs.Node) (asked []*structs.Volume, limited []structs.PluginID) {
	seen, plugins := make(map[*structs.Volume]bool), make(map[structs.PluginID]bool)
	for _, k := range volumesOf(request) {
		if v := s.firstName(s.Volume(k)); v != nil && !seen[v] {
			// A volume that has yet to choose among free disks may get one of any plugin.
			seen[v], plugins[v.Spec.Plugin], plugins[""] = true, true, plugins[""] || v.Spec.Plugin == "" || s.mayBind(v)
			asked = append(asked, v)
		}
	}
	for _, report := range node.Plugins {
		if report.MaxVolumes > 0 && (plugins[report.ID] || plugins[""]) {
			limited = append(limited, report.ID)
		}
	}
	return asked, limited
}

// admitLater judges a request in a trial that afterReleases has made.
func (t *txn) admitLater(request *structs.Request, early bool) (*structs.Admission, error) {
	placed := t.Allocation(request.Owner.ID)
	if placed != nil && placed.Releasing {
		placed = nil
	}
	return t.admit(request, placed, early)
}

// admitLaterOn is like admitLater, and fails with a refusal unless the request fits the node.
func (t *txn) admitLaterOn(request *structs.Request, early bool, node *structs.Node) (*structs.Admission, error) {
	admission, err := t.admitLater(request, early)
	if facts := t.factsOf(node); err == nil && !admission.Check(facts).Fits() {
		return nil, admission.Refuse(func(yield func(*structs.NodeFacts, int) bool) { yield(facts, 1) })
	}
	return admission, err
}
