package structs

import (
	"math"
	"math/bits"
	"slices"
	"sort"
)

// Copies of a request that are all alike needn't be placed to be counted. What n of them take is
// n times what one takes, so Check can judge the next against counts that are raised by that
// much. Nothing that is refused fits again later, so a binary search finds the first refusal.

// maxCopies stands for no limit. It leaves room to multiply by the volumes of a request.
const maxCopies = math.MaxInt / (4 * maxRequestVolumes)

// copyCounter fills one node after another with copies of a request.
type copyCounter struct {
	request *Request
	// asks has the ask for each of the first copy's per-allocation volumes.
	asks  map[VolumeKey]*VolumeRequest
	quota *Quota
	used  QuotaUsage

	// first is the admission of the first copy on the node that is being judged, and next is made
	// over for each later one. perAlloc has the asks in the order of their volumes, and nil for a shared one.
	first    *Admission
	next     Admission
	perAlloc []*VolumeRequest

	// placed counts the copies on the nodes so far, which have taken shares of volumes and bytes of pools.
	placed int
	shares map[Generation]copyShare
	taken  map[roomPool]int64
	// unplaced counts the copies that are being tried on a node, and takes is what each of
	// them takes there.
	unplaced int
	takes    map[roomPool]int64
	pools    roomFacts
}

// copyShare is what copies have added to a volume that they share.
type copyShare struct{ copies, nodes int }

// countCopies returns how many copies of the admitted request fit on the nodes, itself included,
// and what the next is told on the last node that took one. Each copy has the next index. The
// request must fit on each node, its per-allocation volumes must be new and take no free disk there,
// and its others must await no node. The quota may be nil, and used includes the request's own volumes.
func (a *Admission) countCopies(request *Request, nodes []*NodeFacts, quota *Quota, used QuotaUsage) (Limit, Reason) {
	c := &copyCounter{
		request: request, asks: map[VolumeKey]*VolumeRequest{}, quota: quota, used: used,
		shares: map[Generation]copyShare{}, taken: map[roomPool]int64{}, takes: map[roomPool]int64{},
	}
	for i := range request.Volumes {
		if v := &request.Volumes[i]; v.PerAlloc {
			c.asks[v.VolumeKey(request.Owner)] = v
		}
	}
	var last *NodeFacts
	var onLast int
	for _, node := range nodes {
		c.use(a.on(node))
		if verdict, _ := c.judge(node, 0, 0); verdict.Fits() {
			if last, onLast = c.fill(node); c.placed == maxCopies {
				return Limit{}, Reason{}
			}
		}
	}
	c.use(a.on(last))
	verdict, node := c.judge(last, onLast, 0)
	for i := range c.next.volumes {
		d := &c.next.volumes[i]
		if d.key = c.keyOf(i); c.perAlloc[i] != nil {
			d.overQuota = c.overQuota(i, c.placed, d.key)
		}
	}
	return AtMost(c.placed), c.next.explain(verdict, node)
}

// use changes to the admission of a node. Most requests have the same for all.
func (c *copyCounter) use(first *Admission) {
	if first == c.first {
		return
	}
	c.first, c.next, c.perAlloc = first, *first, c.perAlloc[:0]
	c.next.volumes = slices.Clone(first.volumes)
	for i := range first.volumes {
		c.perAlloc = append(c.perAlloc, c.asks[first.volumes[i].key])
	}
}

// keyOf returns the key of the i-th volume of the next copy.
func (c *copyCounter) keyOf(i int) VolumeKey {
	if c.perAlloc[i] == nil {
		return c.first.volumes[i].key
	}
	owner := c.request.Owner
	owner.Index += c.placed
	return c.perAlloc[i].VolumeKey(owner)
}

// fill places all copies that fit on a node that takes at least one. It returns how many those
// are, and the node with their shared volumes attached.
func (c *copyCounter) fill(node *NodeFacts) (*NodeFacts, int) {
	clear(c.takes)
	for i := range c.first.volumes {
		switch d := &c.first.volumes[i]; {
		case c.perAlloc[i] == nil && node.attached.find(d.generation) == nil:
			node = node.WithAttachment(&d.attachment, d.generation, 1)
			c.addShare(d, 0, 1)
		case c.perAlloc[i] != nil:
			pool, bytes := d.Volume.reservation()
			if d.uncreated {
				pool, bytes = node.poolOf(d.Plugin, d.Volume.Spec.Class), d.bytes()
			}
			c.takes[pool] = addBytes(c.takes[pool], bytes)
		}
	}
	refusedAfter := func(copies int) bool {
		verdict, _ := c.judge(node, copies, copies)
		return !verdict.Fits()
	}
	most, bound := maxCopies-c.placed, 1
	for bound < most && !refusedAfter(bound) {
		bound *= 2
	}
	fitting := bound/2 + 1
	fitting += sort.Search(min(bound, most)-fitting, func(i int) bool { return refusedAfter(fitting + i) })

	c.placed += fitting
	for i := range c.first.volumes {
		c.addShare(&c.first.volumes[i], fitting, 0)
	}
	for pool, bytes := range c.takes {
		c.taken[pool] = addBytes(c.taken[pool], timesBytes(fitting, bytes))
	}
	return node, fitting
}

func (c *copyCounter) addShare(d *requestedVolume, copies, nodes int) {
	share := c.shares[d.generation]
	c.shares[d.generation] = copyShare{share.copies + copies, share.nodes + nodes}
}

// judge returns the verdict on a copy that follows onNode others on a node, and the node with those.
// Unplaced says how many of them aren't among the placed ones yet.
func (c *copyCounter) judge(node *NodeFacts, onNode, unplaced int) (Verdict, *NodeFacts) {
	earlier, with := c.placed+unplaced, node.packed()
	c.unplaced, c.next.onAllNodes = unplaced, Verdict{}
	copy(c.next.volumes, c.first.volumes)
	for i := range c.next.volumes {
		d := &c.next.volumes[i]
		if c.perAlloc[i] == nil {
			share := c.shares[d.generation]
			c.next.onAllNodes.addObjection(d.countCopies(share.copies+unplaced, share.nodes), i)
			continue
		}
		if !d.inline {
			with.countAttached(d.plugin, onNode)
		}
		if d.pools != nil {
			c.pools, d.pools = d.pools, c
		}
		if c.overQuota(i, earlier, d.key) != nil {
			c.next.onAllNodes.addObjection(overQuota, i)
		}
	}
	for i := range c.next.volumes {
		d := &c.next.volumes[i]
		d.copySlots = with.plugin(d.plugin).used - node.plugin(d.plugin).used
	}
	return c.next.Check(with), with
}

// countCopies makes a shared volume's usage that of a later copy, and judges that copy's claims.
func (d *requestedVolume) countCopies(earlier, newNodes int) cause {
	d.Usage.CountAttachment(&d.attachment, newNodes)
	if objection := d.claimAfter(&d.Usage, earlier); objection != fits {
		return objection
	}
	if d.prepareSharing(); d.later != nil {
		d.later = new(*d.later)
		return d.claimAfter(d.later, earlier)
	}
	return fits
}

// claimAfter puts the claims of earlier copies before the request's, which the usage includes.
// A refusal is worded from the usage that was in the way.
func (d *requestedVolume) claimAfter(usage *Usage, earlier int) cause {
	for i := range d.claims {
		usage.countMany(&d.claims[i], earlier-1)
	}
	for i := range d.claims {
		if objection := usage.checkClaim(&d.Volume.Spec, &d.claims[i]); objection != fits {
			d.Usage, d.asked = *usage, d.claims[i].Capability
			return objection
		}
		usage.CountClaim(&d.claims[i], 1)
	}
	return fits
}

// countMany is CountClaim for a number that may not fit the count by mode. That only tells which
// modes are held, so it can stop short.
func (u *Usage) countMany(c *Claim, n int) {
	row := c.Capability.AccessMode.row()
	held := int64(u.claimsByMode[row])
	u.CountClaim(c, n)
	u.claimsByMode[row] = int32(min(held+int64(n), math.MaxInt32/2))
}

// overQuota judges the registration of a copy's i-th volume. The first copy has been registered.
func (c *copyCounter) overQuota(i, earlier int, key VolumeKey) *Reason {
	if c.quota == nil || earlier == 0 {
		return nil
	}
	used := c.used
	for j := range c.first.volumes {
		if c.perAlloc[j] != nil {
			each, times := c.first.volumes[j].Volume.QuotaUsage(), earlier-1
			if j < i {
				times++
			}
			used.Volumes, used.Bytes = used.Volumes+times*each.Volumes, addBytes(used.Bytes, timesBytes(times, each.Bytes))
		}
	}
	return c.quota.check(key, used, c.first.volumes[i].Volume.QuotaUsage())
}

// Reserved adds the copies so far to what the state has reserved.
func (c *copyCounter) Reserved(pool roomPool) int64 {
	return addBytes(addBytes(c.pools.Reserved(pool), c.taken[pool]), timesBytes(c.unplaced, c.takes[pool]))
}

// timesBytes stops at the largest size, like addBytes.
func timesBytes(times int, bytes int64) int64 {
	if high, low := bits.Mul64(uint64(times), uint64(bytes)); high == 0 {
		return int64(min(low, math.MaxInt64))
	}
	return math.MaxInt64
}
