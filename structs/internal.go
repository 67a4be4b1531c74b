package structs

import (
	"iter"

	"github.com/volclaim/volclaim/internal/private"
)

// Internal returns the rules that only volclaim's own packages use. A host can't call it.
func Internal(private.Access) internalRules { return internalRules{} }

// internalRules only forwards. Each rule is described where it is defined.
type internalRules struct{}

// Admission.

func (internalRules) ChoosesDisks(a *Admission) bool              { return a.choosesDisks() }
func (internalRules) On(a *Admission, node *NodeFacts) *Admission { return a.on(node) }
func (internalRules) Hold(a *Admission, node NodeID) *Hold        { return a.hold(node) }

func (internalRules) RefusedByQuota(a *Admission, reason Reason) *Admission {
	return a.refusedByQuota(reason)
}

func (internalRules) Refuse(a *Admission, ofController func(*Reason), nodes iter.Seq2[*NodeFacts, int]) *Refusal {
	return a.refuse(ofController, nodes)
}

func (internalRules) CountCopies(a *Admission, request *Request, nodes []*NodeFacts, quota *Quota, used QuotaUsage) (Limit, Reason) {
	return a.countCopies(request, nodes, quota, used)
}

func (internalRules) SetForHold(o *AdmitOptions, forHold bool)       { o.forHold = forHold }
func (internalRules) SetAfterDrops(o *AdmitOptions, node *NodeFacts) { o.afterDrops = node }

// Facts.

func (internalRules) SetRequest(v *VolumeFacts, request *VolumeSpec) { v.request = request }
func (internalRules) SetOverQuota(v *VolumeFacts, reason *Reason)    { v.overQuota = reason }
func (internalRules) SetPools(v *VolumeFacts, pools roomFacts)       { v.pools = pools }

func (internalRules) SetDisks(v *VolumeFacts, named *Disk, free bool) {
	v.namedDisk, v.diskFree = named, free
}

func (internalRules) Slots(n *NodeFacts, plugin PluginID) iter.Seq[Generation] {
	return n.slots(plugin)
}

func (internalRules) WithOwners(n *NodeFacts, owners ownerIndex) *NodeFacts {
	return n.withOwners(owners)
}

func (internalRules) SegmentKey(key string) string { return toLower(key) }

func (internalRules) WithRareSegments(n *NodeFacts, node *Node, rare rareSegments) *NodeFacts {
	return n.withRareSegments(node, rare)
}

// Room and quotas.

func (internalRules) PoolOf(n *NodeFacts, plugin Plugin, class ClassID) roomPool {
	return n.poolOf(plugin, class)
}

func (internalRules) HasRoomFor(n *NodeFacts, v VolumeFacts) bool { return n.hasRoomFor(v) }
func (internalRules) Reservation(v *Volume) (roomPool, int64)     { return v.reservation() }

func (internalRules) CheckQuota(q *Quota, volume VolumeKey, used, more QuotaUsage) *Reason {
	return q.check(volume, used, more)
}

// Creation.

func (internalRules) WantsMetadata(s *VolumeSpec) bool                { return s.wantsMetadata() }
func (internalRules) CreateParameters(v *Volume) map[string]string    { return v.createParameters() }
func (internalRules) LacksContent(v *Volume) bool                     { return v.lacksContent() }
func (internalRules) NewTopologySet(list []Topology) *topologySet     { return newTopologySet(list) }
func (internalRules) Intersect(a, b Topology) (Topology, bool)        { return a.intersect(b) }
func (internalRules) NormalizedSnapshot(s *SnapshotSpec) SnapshotSpec { return s.normalized() }

// Claims and updates.

func (internalRules) AgentLevel(c *Claim, a *Attachment) Level { return c.agentLevel(a) }
func (internalRules) SameClaims(h, other *Hold) bool           { return h.sameClaims(other) }
func (internalRules) Stored(r *Request) Request                { return r.stored() }

func (internalRules) MountsAs(c *Claim, v *VolumeRequest, spec *VolumeSpec, a *Attachment) bool {
	return c.mountsAs(v, spec, a)
}

func (internalRules) AllowsFSGroup(p FSGroupPolicy, mode AccessMode, fsType string) bool {
	return p.allows(mode, fsType)
}

// Reports.

func (internalRules) StepOf(command Command) (ReportedStep, bool) { return stepOf(command) }
func (internalRules) WithoutController(f Features) Features       { return f.withoutController() }
func (internalRules) PrintableSymptom(s Symptom) Symptom          { return s.printable() }

func (internalRules) Continues(id ClusterID, epoch Epoch, known ClusterID, knownEpoch Epoch) bool {
	return id.continues(epoch, known, knownEpoch)
}
