package structs

// Features is a set of things that a plugin can do.
type Features uint32

// The values are stored, so a new feature goes at the end.
const (
	// FeatureNeedsController means that the node plugin is of no use unless a
	// healthy controller runs somewhere.
	FeatureNeedsController Features = 1 << iota
	// FeatureController means that this instance serves controller calls.
	FeatureController
	// FeatureControllerOnly means that this instance serves no node calls.
	FeatureControllerOnly
	// FeatureNodeLocal means that each node's instance is the controller of
	// that node's own volumes, as with LVM. CSI doesn't tell; the operator does.
	FeatureNodeLocal

	FeatureCreate
	FeatureAttach
	FeatureAttachReadOnly
	FeatureClone
	FeatureSnapshot
	FeatureExpand
	// FeatureExpandOffline means that only a detached volume can be expanded.
	FeatureExpandOffline
	FeatureCapacity
	FeatureListPublished
	FeatureControllerMultiWriter

	FeatureStage
	FeatureStats
	FeatureNodeExpand
	FeatureMountGroup
	FeatureNodeMultiWriter

	// FeatureModify means that the controller takes mutable parameters.
	FeatureModify
	// FeatureListSnapshots means that the controller can confirm an imported snapshot.
	FeatureListSnapshots
	// FeatureGroupSnapshot means that the controller can snapshot several volumes at one moment.
	FeatureGroupSnapshot

	// FeatureStrictTopology means that a first-use volume is offered only its node's
	// topology. CSI doesn't tell; the operator does.
	FeatureStrictTopology

	// FeatureHealth and FeatureListHealth mean that the controller tells of the health of one
	// volume, and of all. FeatureGetVolume means that it tells whether one exists.
	FeatureHealth
	FeatureListHealth
	FeatureGetVolume
)

const controllerFeatures = FeatureCreate | FeatureAttach | FeatureAttachReadOnly | FeatureClone | FeatureSnapshot |
	FeatureExpand | FeatureExpandOffline | FeatureCapacity | FeatureListPublished | FeatureControllerMultiWriter |
	FeatureModify | FeatureListSnapshots | FeatureGroupSnapshot | FeatureHealth | FeatureListHealth | FeatureGetVolume

// Has reports whether f holds all of want.
func (f Features) Has(want Features) bool { return f&want == want }

// withoutController returns the features of an instance that may not serve controller
// calls. If its volumes must be attached, another instance has to do that.
func (f Features) withoutController() Features {
	if f.Has(FeatureAttach) {
		f |= FeatureNeedsController
	}
	return f &^ (FeatureController | controllerFeatures)
}

// PluginReport is what one node says about one plugin that it runs.
type PluginReport struct {
	ID      PluginID `json:"id"`
	Healthy bool     `json:"healthy,omitempty"`
	// Message says why the plugin is unhealthy.
	Message  string   `json:"message,omitempty"`
	Features Features `json:"features,omitempty"`
	// CSINode defaults to the node's ID.
	CSINode CSINodeID `json:"csi_node,omitempty"`
	// MaxVolumes is the most volumes that the node can attach; 0 is no limit.
	MaxVolumes int      `json:"max_volumes,omitempty"`
	Topology   Topology `json:"topology,omitempty"`
	// ReachesAll lets the node reach a volume whatever its topology.
	ReachesAll bool `json:"reaches_all,omitempty"`
}

// Plugin sums up the reports of all nodes on one plugin.
type Plugin struct {
	ID PluginID `json:"id"`
	// Features holds each feature that any instance has.
	Features           Features `json:"features,omitempty"`
	Instances          int      `json:"instances,omitempty"`
	Controllers        int      `json:"controllers,omitempty"`
	HealthyControllers int      `json:"healthy_controllers,omitempty"`
	// Awaited counts the nodes that have yet to rejoin after a restore.
	Awaited int `json:"awaited,omitempty"`
}
