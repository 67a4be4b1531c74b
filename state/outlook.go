package state

import (
	"cmp"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// outlook is what a volume's usage comes to later: without the claims that are being
// released, and with its holds. Admission needs that for each request on a held volume,
// and to count it anew would cost as much as the volume has claims. So it is counted once,
// at the volume's first hold, and follows each change until the last hold ends. Other
// volumes have none, and pay nothing.
type outlook struct {
	volume structs.Generation
	holds  int
	// staying counts the claims that aren't being released, and their attachments. later
	// adds the holds.
	staying, later structs.Usage
	nodes          tree[nodeOutlook]
}

// nodeOutlook is the part of an outlook that concerns one node.
type nodeOutlook struct {
	node structs.Generation
	// claims counts those that stay. attachment is the present one, whether or not any do.
	claims, holds int
	attachment    *structs.Attachment
	// held is the attachment that the holds would make. They all agree on it.
	held *structs.Attachment
}

func (n *nodeOutlook) staying() *structs.Attachment {
	if n.claims == 0 {
		return nil
	}
	return n.attachment
}

func stays(c *structs.Claim) bool { return c != nil && c.State != structs.ClaimReleasing }

func (d *derived) storedOutlook(volume structs.Generation) *outlook {
	if readTree(d.outlooks).Len() == 0 {
		return nil
	}
	found, _ := readTree(d.outlooks).Get(outlookEntry{volume: volume})
	return found.outlook
}

// outlookOf returns a copy of a volume's outlook that the transaction may change.
func (t *txn) outlookOf(v *structs.Volume) *outlook {
	if o := t.storedOutlook(v.Status.Generation); o != nil {
		return new(*o)
	}
	o := &outlook{volume: v.Status.Generation, nodes: newTree(func(a, b nodeOutlook) bool { return a.node < b.node })}
	for a := range t.AttachmentsOfVolume(v.Key()) {
		node := t.node(a.Node).Generation
		o.changeNode(t.txnID, node, func(n *nodeOutlook) {
			n.attachment = a
			for c := range t.claimsOn(o.volume, node) {
				if stays(c) {
					n.claims++
					o.staying.CountClaim(c, 1)
					o.later.CountClaim(c, 1)
				}
			}
		})
	}
	return o
}

// putOutlook keeps the outlook in a search for victims, which may put the last hold back.
func (t *txn) putOutlook(o *outlook) {
	keepIf(o.holds > 0 || t.trial.released, &t.outlooks, t.txnID, outlookEntry{o.volume, o})
}

// changeNode keeps the counts of attachments in step with a change to one node's part.
func (o *outlook) changeNode(e txnID, node structs.Generation, change func(*nodeOutlook)) {
	n, _ := readTree(o.nodes).Get(nodeOutlook{node: node})
	count := func(delta int) {
		if a := n.staying(); a != nil {
			o.staying.CountAttachment(a, delta)
		}
		if a := cmp.Or(n.staying(), n.held); a != nil {
			o.later.CountAttachment(a, delta)
		}
	}
	count(-1)
	n.node = node
	change(&n)
	count(1)
	keepIf(n != nodeOutlook{node: node}, &o.nodes, e, n)
}

// foreseeClaim follows a change to a claim. One that stops staying frees a later slot, which
// may be all that a waiting request lacks.
func (t *txn) foreseeClaim(p volumeNodePair, old, next *structs.Claim) {
	if stays(old) == stays(next) {
		return
	}
	delta := 1
	if stays(old) {
		delta = -1
		if t.hasHolds() && t.holdsSlotOn(p.node.Generation, p.volume.Spec.Plugin) {
			t.wake(AttachSlotTopic(p.volume.Spec.Plugin))
		}
	}
	if t.storedOutlook(p.volume.Status.Generation) == nil {
		return
	}
	o := t.outlookOf(p.volume)
	o.staying.CountClaim(cmp.Or(next, old), delta)
	o.later.CountClaim(cmp.Or(next, old), delta)
	o.changeNode(t.txnID, p.node.Generation, func(n *nodeOutlook) { n.claims += delta })
	if t.putOutlook(o); delta < 0 {
		t.wake(VolumeOpenedTopic(p.volume.Key()))
	}
}

// foreseeAttachment follows a change to an attachment.
func (t *txn) foreseeAttachment(p volumeNodePair, next *structs.Attachment) {
	if t.storedOutlook(p.volume.Status.Generation) != nil {
		o := t.outlookOf(p.volume)
		o.changeNode(t.txnID, p.node.Generation, func(n *nodeOutlook) { n.attachment = next })
		t.putOutlook(o)
	}
}

// foreseeHold counts a hold in the outlooks of its volumes, or with delta = -1 takes it out.
func (t *txn) foreseeHold(h *structs.Hold, node *structs.Node, delta int) {
	changing := make(map[structs.VolumeKey]*outlook, len(h.Attachments))
	for i := range h.Attachments {
		a := &h.Attachments[i]
		o := t.outlookOf(t.Volume(a.Volume))
		changing[a.Volume] = o
		o.holds += delta
		o.changeNode(t.txnID, node.Generation, func(n *nodeOutlook) {
			if n.holds += delta; n.holds == 0 {
				n.held = nil
			} else if n.held == nil {
				n.held = a
			}
		})
	}
	for i := range h.Claims {
		changing[h.Claims[i].Volume].later.CountClaim(&h.Claims[i], delta)
	}
	for _, a := range h.Attachments {
		t.putOutlook(changing[a.Volume])
	}
}

type outlookEntry struct {
	volume  structs.Generation
	outlook *outlook
}

func sameOutlook(a, b outlookEntry) bool {
	x, y := a.outlook, b.outlook
	return x.volume == y.volume && x.holds == y.holds && x.staying == y.staying && x.later == y.later &&
		equalTrees(x.nodes, y.nodes, func(m, n nodeOutlook) bool {

			m.held, n.held = nil, nil
			return m == n
		})

}

// staysOn reports whether a volume has a claim on the node that isn't being released.
func (d *derived) staysOn(volume, node structs.Generation) bool {
	if o := d.storedOutlook(volume); o != nil {
		n, _ := readTree(o.nodes).Get(nodeOutlook{node: node})
		return n.claims > 0
	}
	for c := range d.claimsOn(volume, node) {
		if stays(c) {
			return true
		}
	}
	return false
}

// factsWithHolds show outlooks to admission. Package structs says what each method is for.
type factsWithHolds interface {
	structs.Facts
	placeFacts
	HasHolds() (others, own bool)
	UsageLater(volume structs.Generation) *structs.Usage
	AttachmentsLater(volume, node structs.Generation) (staying, held *structs.Attachment)
	SlotsLater(node *structs.NodeFacts, plugin structs.PluginID) map[structs.Generation]bool
}

func (f facts) HasHolds() (others, own bool) { return f.s.hasHolds(), f.s.trial.withoutOwnHold }

func (f facts) UsageLater(volume structs.Generation) *structs.Usage {
	if o := f.s.storedOutlook(volume); o != nil {
		return &o.later
	}
	return nil
}

func (f facts) AttachmentsLater(volume, node structs.Generation) (staying, held *structs.Attachment) {
	n, _ := readTree(f.s.storedOutlook(volume).nodes).Get(nodeOutlook{node: node})
	return n.staying(), n.held
}

func (f facts) SlotsLater(node *structs.NodeFacts, plugin structs.PluginID) map[structs.Generation]bool {
	at := node.Node().Generation
	if !f.s.holdsSlotOn(at, plugin) {
		return nil
	}
	return f.s.slotsLater(node, plugin)
}

func (s *Snapshot) slotsLater(node *structs.NodeFacts, plugin structs.PluginID) map[structs.Generation]bool {
	at, taken := node.Node().Generation, make(map[structs.Generation]bool)
	for e := range s.heldSlotsOn(at, plugin) {
		taken[e.volume] = true
	}
	for volume := range structs.Internal(private.Access{}).Slots(node, plugin) {
		if s.staysOn(volume, at) {
			taken[volume] = true
		}
	}
	return taken
}
