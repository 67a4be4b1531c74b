package state

import (
	"cmp"
	"math"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// victims returns who must be released for a valid request to fit on its node.
func (s *Snapshot) victims(request *structs.Request, early bool, cost func(structs.Owner) (float64, bool)) ([]structs.OwnerID, error) {
	node := s.node(request.Node)
	if node == nil {
		return nil, refuse(request.Owner, structs.CodePluginMissing, "node "+quote(request.Node)+" has not reported", "start its agent")
	}
	s, request, err := s.afterDrops(s.onNode(request, node.ID))
	if err != nil {
		return nil, err
	}
	if !s.mustWait(request, early) {
		return nil, nil
	}
	e := &eviction{
		txn: s.withoutHoldOf(request.Owner.ID).afterReleases(request, node), request: request, early: early, at: node,
		byOwner: make(map[structs.OwnerID]*candidate), attachments: make(map[structs.AttachmentKey]*sharedAttachment),
	}
	if e.fits() {
		return nil, nil
	}
	e.findCandidates()
	if err := e.price(cost); err != nil {
		return nil, err
	}
	e.evictAll()
	if _, err := e.admitLaterOn(request, early, node); err != nil {
		return nil, err
	}
	var victims []structs.OwnerID
	for _, c := range e.cheapestSet() {
		victims = append(victims, c.owner.ID)
	}
	slices.Sort(victims)
	return victims, nil
}

// afterDrops turns an update into a request for its new claims, in a state in which those that
// it drops are being released. Their slots then cost no victim.
func (s *Snapshot) afterDrops(request *structs.Request) (*Snapshot, *structs.Request, error) {
	if !isUpdate(request, s.Allocation(request.Owner.ID)) {
		return s, request, nil
	}
	d, t := s.differenceTo(request), s.begin()
	t.dryRun = true
	for _, c := range d.dropped {
		if stays(c) {
			t.releaseClaim(c)
		}
	}
	added, err := t.onPresentInline(&d.added)
	return t.commit(), added, err
}

// eviction is a trial in which owners are taken away and put back. Each such step costs only
// as much as the owner has claims, and admission then says whether the request fits.
type eviction struct {
	*txn
	request *structs.Request
	early   bool
	at      *structs.Node

	candidates  []*candidate
	byOwner     map[structs.OwnerID]*candidate
	attachments map[structs.AttachmentKey]*sharedAttachment
}

// candidate is an owner with those of its claims that may be in the way, and its hold if that may.
type candidate struct {
	owner   structs.Owner
	cost    float64
	claims  []*structs.Claim
	hold    *structs.Hold
	evicted bool
}

// sharedAttachment goes with the last of its claims.
type sharedAttachment struct {
	volumeNodePair
	row    *structs.Attachment
	claims int
	// cost is what it takes to evict them all.
	cost float64
}

func (e *eviction) fits() bool {
	admission, err := e.admitLater(e.request, e.early)
	return err == nil && admission.Check(e.factsOf(e.at)).Fits()
}

// findCandidates leaves out the volumes that take the request as they are, and the plugins
// that have slots to spare, since their owners would only widen the search.
func (e *eviction) findCandidates() {
	asked, plugins := e.concerns(e.request, e.at)
	node, seen := e.factsOf(e.at), make(map[*structs.Claim]bool)
	addClaim := func(c *structs.Claim) {
		if !stays(c) || seen[c] {
			return
		}
		seen[c] = true
		k := structs.AttachmentKey{Volume: c.Volume, Node: c.Node}
		if e.attachments[k] == nil {
			e.attachments[k] = &sharedAttachment{volumeNodePair: e.pairOf(c.Volume, c.Node), row: e.Attachment(k)}
		}
		e.attachments[k].claims++
		holder := e.candidateFor(e.Allocation(c.Owner).Owner)
		holder.claims = append(holder.claims, c)
	}
	for _, v := range asked {
		if e.shares(v) {
			continue
		}
		for c := range e.claimsFrom(v, false) {
			addClaim(c)
		}
		for h := range e.holdsOfVolume(v.Status.Generation, 0) {
			e.candidateFor(h.Owner).hold = h
		}
	}
	for _, plugin := range plugins {
		if len(e.slotsLater(node, plugin))+len(asked) <= e.at.Plugin(plugin).MaxVolumes {
			continue
		}
		for c := range e.claimsInSlots(node, plugin) {
			addClaim(c)
		}
		for _, h := range e.holdsOn(e.at.Generation, plugin) {
			e.candidateFor(h.Owner).hold = h
		}
	}
}

// shares reports whether a volume's holders leave room for the request's claims on it.
func (e *eviction) shares(v *structs.Volume) bool {
	part := structs.Request{Owner: e.request.Owner, Exact: e.request.Exact, Adopt: e.request.Adopt}
	for _, asked := range e.request.Volumes {
		if e.firstName(e.Volume(asked.VolumeKey(part.Owner))) == v {
			part.Volumes = append(part.Volumes, asked)
		}
	}
	admission, err := e.admitLater(&part, e.early)
	if err != nil {
		return false
	}
	// An attach limit is checked after the volume's claims, but before its holds.
	verdict := admission.Check(e.factsOf(e.at))
	return verdict.Fits() || verdict.Code() == structs.CodeAttachLimit && e.storedOutlook(v.Status.Generation) == nil
}

func (e *eviction) candidateFor(owner structs.Owner) *candidate {
	if e.byOwner[owner.ID] == nil {
		e.byOwner[owner.ID] = &candidate{owner: owner}
		e.candidates = append(e.candidates, e.byOwner[owner.ID])
	}
	return e.byOwner[owner.ID]
}

// price asks the host once about each candidate, and drops those that must stay. The release of a
// foreign claim would free its slot and leave its mount.
func (e *eviction) price(cost func(structs.Owner) (float64, bool)) error {
	for _, c := range e.candidates {
		evictable := c.owner.ID != e.request.Owner.ID && !slices.ContainsFunc(c.claims, isForeign)
		if c.cost = 1; evictable && cost != nil {
			c.cost, evictable = cost(c.owner)
		}
		if !evictable {
			c.cost = math.Inf(1)
		} else if !(c.cost >= 0) || math.IsInf(c.cost, 1) {
			return structs.Errorf(structs.ErrInvalid, "the cost of evicting %s is %v, and must be finite and not negative", c.owner, c.cost)
		}
		for _, claim := range c.claims {
			e.attachmentOf(claim).cost += c.cost
		}
	}
	e.candidates = slices.DeleteFunc(e.candidates, func(c *candidate) bool { return math.IsInf(c.cost, 1) })
	// Of equals, the first by name are evicted.
	slices.SortFunc(e.candidates, func(a, b *candidate) int { return cmp.Or(cmp.Compare(b.cost, a.cost), b.owner.Compare(a.owner)) })
	return nil
}

func (e *eviction) attachmentOf(c *structs.Claim) *sharedAttachment {
	return e.attachments[structs.AttachmentKey{Volume: c.Volume, Node: c.Node}]
}

func (e *eviction) evict(c *candidate) {
	c.evicted = true
	for _, claim := range c.claims {
		a := e.attachmentOf(claim)
		e.indexClaim(a.volumeNodePair, claim, nil)
		if a.claims--; a.claims == 0 {
			e.indexAttachment(a.volumeNodePair, a.row, nil)
		}
	}
	if c.hold != nil {
		e.indexHold(c.hold, -1)
	}
}

func (e *eviction) putBack(c *candidate) {
	c.evicted = false
	for _, claim := range c.claims {
		a := e.attachmentOf(claim)
		if a.claims++; a.claims == 1 {
			e.indexAttachment(a.volumeNodePair, nil, a.row)
		}
		e.indexClaim(a.volumeNodePair, nil, claim)
	}
	if c.hold != nil {
		e.indexHold(c.hold, 1)
	}
}

func (e *eviction) evictAll() {
	for _, c := range e.candidates {
		if !c.evicted {
			e.evict(c)
		}
	}
}

// spare puts an evicted candidate back if the request still fits then.
func (e *eviction) spare(c *candidate) bool {
	if e.putBack(c); !e.fits() {
		e.evict(c)
	}
	return !c.evicted
}
