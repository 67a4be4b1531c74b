package structs

import "cmp"

// Driver says how a plugin wants to be called, beyond what CSI lets it report. It is
// Kubernetes' CSIDriver. A plugin needs none: the zero value is how it is then called.
type Driver struct {
	Plugin PluginID `json:"plugin" level:"2"`
	// SkipAttach leaves out ControllerPublishVolume, even if the plugin offers it.
	SkipAttach bool `json:"skip_attach,omitempty" level:"2"`
	// PodInfo gives each claim [PublishOptions.PodInfo].
	PodInfo bool `json:"pod_info,omitempty" level:"2"`
	// FSGroupPolicy is the policy of each [FSGroup] that has none.
	FSGroupPolicy FSGroupPolicy `json:"fs_group_policy,omitempty" level:"2"`
	// Lifecycle is the only kind of volume that the plugin says it serves, if set. The
	// state refuses nothing for it, and the file reader warns.
	Lifecycle Lifecycle `json:"lifecycle,omitempty" level:"2"`
}

// Lifecycle tells [VolumeSpec.Inline] volumes from the others.
type Lifecycle string

// The lifecycles. Kubernetes calls them Persistent and Ephemeral.
const (
	LifecyclePersistent Lifecycle = "persistent"
	LifecycleInline     Lifecycle = "inline"
)

// Validate returns an [ErrInvalid] if no state could accept the driver.
func (d *Driver) Validate() error {
	if err := checkID("the driver's plugin", d.Plugin); err != nil {
		return err
	}
	err := cmp.Or(d.FSGroupPolicy.Validate(), checkOneOf("the lifecycle", d.Lifecycle, LifecyclePersistent, LifecycleInline))
	if err != nil {
		return Errorf(ErrInvalid, "driver %q: %v", d.Plugin, err)
	}
	return nil
}
