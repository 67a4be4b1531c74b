package structs

// Modification is a change of a disk's parameters that is under way.
type Modification struct {
	// Parameters are the arguments of ControllerModifyVolume.
	Parameters map[string]string `json:"parameters"`
	// Before holds all parameters that the disk is known to have. Going back to them
	// withdraws a change that the plugin has refused.
	Before map[string]string `json:"before,omitempty"`
}

// Tuning is the part of a [VolumeSpec] that [ExpandVolume] and [ModifyVolume] can change.
type Tuning struct {
	Capacity          CapacityRange     `json:"capacity,omitempty"`
	MutableParameters map[string]string `json:"mutable_parameters,omitempty"`
	AttributesClass   ClassID           `json:"attributes_class,omitempty"`
}
