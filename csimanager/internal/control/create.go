package control

import (
	"context"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// OpCreate is CreateVolume.
const OpCreate Op = "create"

func init() {
	registerKind(kind{
		op: OpCreate, send: sendCreate,
		forVolume: func(v volumeRow) task { return when(!v.created(), createVolume{v}) },
		features: featureMap{
			csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME: structs.FeatureCreate,
			csi.ControllerServiceCapability_RPC_CLONE_VOLUME:         structs.FeatureClone,
		},
	})
}

// createVolume has the plugin make a volume. It also runs for a volume that is deleted
// before its ID is known, since only a repeat of the call can tell the ID to delete.
type createVolume struct{ volumeRow }

func (createVolume) op() Op { return OpCreate }

// creatable is state.Snapshot.Creatable, and notes what that and the plan of a pending volume read.
func (v createVolume) creatable(c *Core) bool {
	spec := &v.Spec
	c.dependsOnPlugin(spec.Plugin)
	if spec.AttributesClass != "" {
		c.dependsOn(change.OfClass(spec.AttributesClass))
	}
	if spec.Source.Volume != "" {
		c.dependsOn(change.OfVolume(structs.VolumeKey{Namespace: spec.Namespace, ID: spec.Source.Volume}))
	}
	if spec.Source.Snapshot != "" {
		c.dependsOn(change.OfSnapshot(structs.SnapshotKey{Namespace: spec.Namespace, ID: spec.Source.Snapshot}))
	}
	creatable := c.state.Creatable(v.Volume)
	// A quota counts only once nothing else is missing, and then by the disk that the volume could take.
	if plugin := c.state.Plugin(spec.Plugin); !creatable && plugin.Instances > 0 && !v.AwaitsNode(plugin) && c.state.Quota(spec.Namespace) != nil {
		c.dependsOn(change.OfQuota(spec.Namespace))
		if spec.Match != nil {
			c.dependsOn(change.Key{Kind: change.Disks})
		}
	}
	return creatable
}

func (v createVolume) plan(c *Core, to route) (structs.Command, bool) {
	if v.Status.State == structs.VolumePending {
		if why := v.Spec.WhyNotFilled(c.state.Level()); why != "" {
			return c.refuse(v, why)
		}
		// The volume may have got its plugin from a class that came after it.
		if class := c.state.ClassOfKind(structs.ClassForAttributes, v.Spec.AttributesClass); class != nil && class.Plugin != v.Spec.Plugin {
			return c.refuse(v, "its attributes class "+class.ID.String()+" is for another plugin")
		}
	}
	switch {
	case to.wait != "" && v.Status.State == structs.VolumePending:
		return nil, false // A volume may well be registered before its plugin starts.
	case v.deleting():
	case structs.Internal(private.Access{}).LacksContent(v.Volume):
		return c.refuse(v, "the plugin has made a disk that may be empty, since it named no content source; delete the volume")
	case len(v.Spec.MutableParameters) > 0 && !to.features.Has(structs.FeatureModify):
		return c.requireFeatures(v, to, structs.FeatureModify, "take mutable parameters or an attributes class")
	case v.Spec.Source.Snapshot != "" || v.Spec.Source.ExternalSnapshot != "":
		return c.requireFeatures(v, to, structs.FeatureCreate|structs.FeatureSnapshot, "create volumes from snapshots")
	case v.Spec.Source != structs.ContentSource{}:
		return c.requireFeatures(v, to, structs.FeatureCreate|structs.FeatureClone, "clone volumes")
	}
	return c.requireFeatures(v, to, structs.FeatureCreate, "create volumes; register one that exists, with its external ID")
}

func (v createVolume) intent(c *Core) structs.Command {
	counted := c.state.Level() >= level.Binding
	if v.deleting() && !counted {
		return barrier()
	}
	return &structs.BeginCreate{Volume: v.Ref(), NewCall: counted}
}

func (v createVolume) call(c *Core) *Call {
	call := &Call{
		Name: v.Status.CreateName, Secrets: v.Spec.Secrets, Capabilities: v.Spec.Capabilities, Mount: v.Spec.Mount,
		Parameters: structs.Internal(private.Access{}).CreateParameters(v.Volume), Capacity: v.Spec.Capacity, Source: v.Status.Source, MutableParameters: v.Spec.MutableParameters,
		Topologies: v.Status.Topologies, Preferred: v.Spec.PreferredTopologies,
	}
	if creation := v.Status.Creation; creation != nil && len(creation.Offered) > 0 {
		call.Topologies, call.Preferred = creation.Offered, creation.Offered
		return call
	}
	if node := c.state.Node(v.Status.Node); node != nil && len(call.Topologies) == 0 {
		if report := node.Node().Plugin(v.Spec.Plugin); report != nil && len(report.Topology) > 0 {
			call.Topologies = []structs.Topology{report.Topology}
		}
	}
	// CSI wants each preferred topology to be among the required ones.
	if len(call.Topologies) > 0 {
		call.Preferred = firstMatches(call.Preferred, call.Topologies)
	}
	if v.Status.Creation != nil && v.Status.Node != "" && len(call.Topologies) == 1 {
		call.Preferred = call.Topologies // Some plugins look only there.
	}
	return call
}

func sendCreate(ctx context.Context, r Request) (Reply, error) {
	create := &csi.CreateVolumeRequest{
		Name: r.Name, CapacityRange: r.capacityRange(), VolumeCapabilities: r.CSICapabilities,
		Parameters: r.Parameters, Secrets: r.CSISecrets, VolumeContentSource: contentSource(r.Source), MutableParameters: r.MutableParameters,
	}
	if required, preferred := r.topologies(r.Topologies), r.topologies(r.Preferred); len(required)+len(preferred) > 0 {
		create.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: required, Preferred: preferred}
	}
	response, err := r.Service.CreateVolume(ctx, create)
	volume := response.GetVolume()
	reply := Reply{ExternalID: structs.ExternalID(volume.GetVolumeId()), Context: volume.GetVolumeContext(), Bytes: volume.GetCapacityBytes()}
	for _, topology := range volume.GetAccessibleTopology() {
		reply.Topologies = append(reply.Topologies, topology.GetSegments())
	}
	// Only the presence counts, as in Kubernetes, since a plugin may spell the source's ID in its own way.
	if from := volume.GetContentSource(); reply.ExternalID != "" && create.VolumeContentSource != nil && from.GetType() == nil {
		return Reply{Outcome: Conflict, ExternalID: reply.ExternalID, Empty: true, Message: fmt.Sprintf(
			"CreateVolume: the plugin's reply names no content source, so its disk %.256q may be empty; delete the volume", reply.ExternalID)}, nil
	}
	return reply, err
}

func (r Request) capacityRange() *csi.CapacityRange {
	if r.Capacity == (structs.CapacityRange{}) {
		return nil
	}
	return &csi.CapacityRange{RequiredBytes: r.Capacity.MinBytes, LimitBytes: r.Capacity.MaxBytes}
}

func (r Request) topologies(list []structs.Topology) (converted []*csi.Topology) {
	if r.TakesTopology {
		for _, t := range list {
			converted = append(converted, &csi.Topology{Segments: t})
		}
	}
	return converted
}

func contentSource(s structs.ContentSource) *csi.VolumeContentSource {
	switch {
	case s.ExternalSnapshot != "":
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{
			Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: string(s.ExternalSnapshot)},
		}}
	case s.ExternalVolume != "":
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{
			Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: string(s.ExternalVolume)},
		}}
	}
	return nil
}

// result takes a refusal as proof that there is no disk, unless an earlier call of
// unknown result may still make one.
func (v createVolume) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	c.poller.stale = c.poller.stale || failure == nil
	unsure := c.noteCreateOutcome(v.Status.Generation, v.settleTime(c), reply.Outcome)
	switch {
	case v.deleting() && reply.ExternalID != "":
		// The ID is all that the delete needs, even if the rest of the answer can't be stored.
		return &structs.FinishCreate{Volume: v.Ref(), Node: v.Status.Node, ExternalID: reply.ExternalID, Unsure: unsure}
	case failure == nil:
		return &structs.FinishCreate{
			Volume: v.Ref(), Node: v.Status.Node, ExternalID: reply.ExternalID,
			Context: reply.Context, Topologies: reply.Topologies, CapacityBytes: reply.Bytes, Unsure: unsure,
		}
	case v.deleting() && reply.Outcome.madeNothing() && unsure:
		c.retryLater(failure)
	case v.deleting() && reply.Outcome.madeNothing():
		return &structs.FinishDelete{Volume: v.Ref()}
	case reply.Empty:
		failure.RetryAt = 0 // A repeat would find the same disk.
	}
	command := &structs.FailVolume{Volume: v.Ref(), State: v.Status.State, Failure: *failure}
	if reply.Outcome == NoRoom && !unsure {
		command.NoRoomOn = v.Status.Node
	}
	if begun := v.Status.Calls.Begun; begun > 0 && reply.Outcome != Unknown {
		command.Answer = structs.CreateAnswer{
			Call: begun, Refused: reply.Outcome.madeNothing() || reply.Outcome == Unsent || reply.Refused, Empty: reply.Empty,
		}
	}
	return command
}

// inheritDoubt notes until when an earlier leader's call may yet make the disk. Where the row
// counts the calls, that time is the same for each new leader, and doesn't begin anew.
func (v createVolume) inheritDoubt(c *Core) {
	switch calls, settle := v.Status.Calls, v.settleTime(c); {
	case calls.Begun == 0 || calls.Answered != calls.Begun:
		c.markUnsure(v.Status.Generation, settle)
	case calls.LostAt != 0:
		c.markUnsure(v.Status.Generation, settle-max(c.now.Sub(calls.LostAt.Time()), 0))
	}
}

// retryFullSites lets a volume be tried again where there was no room, if no scheduler
// has found it another place within the longest backoff.
func (c *Core) retryFullSites(v createVolume) {
	key := timerKey{OpCapacity, v.Status.Generation}
	if c.reached(c.timer(key, c.cfg.MaxBackoff).until) && c.unlocked(v.locks()) {
		c.subject.timers = nil
		c.record(c.start(v, instance{}), &structs.RetrySites{Volume: v.Ref()})
	}
}
