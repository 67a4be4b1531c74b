package structs

import (
	"cmp"
	"maps"
	"math"
)

// PublishOptions are what one claim adds to its mount. They need level 2, and all but Pod
// keep the allocation off nodes whose agents are older.
type PublishOptions struct {
	// Context is added to the volume's context in NodePublishVolume. A key that the volume
	// has with another value fails the mount, since it could lead to another's data.
	Context map[string]string `json:"context,omitempty" level:"2"`
	// PodInfo also adds the pod's name, namespace, UID and service account, unless Context has
	// their keys, as Kubernetes does for a driver with podInfoOnMount.
	PodInfo bool `json:"pod_info,omitempty" level:"2"`
	// Pod is what the plugin is told if PodInfo, its [Driver] or its node asks for that.
	Pod Pod `json:"pod,omitempty" level:"2"`
	// FSGroup gives the volume's files to a group.
	FSGroup *FSGroup `json:"fs_group,omitempty" level:"2"`
}

// Equal reports whether both give the same mount. Either may be nil.
func (o *PublishOptions) Equal(other *PublishOptions) bool {
	if o == nil || other == nil {
		return o.isZero() && other.isZero()
	}
	return o.PodInfo == other.PodInfo && o.Pod == other.Pod && maps.Equal(o.Context, other.Context) &&
		(o.FSGroup == other.FSGroup || o.FSGroup != nil && other.FSGroup != nil && *o.FSGroup == *other.FSGroup)
}

func (o *PublishOptions) isZero() bool { return o == nil || o.asksNothing() && o.Pod == Pod{} }

// asksNothing reports whether a plugin without a [Driver] gets the same call as without the options.
func (o *PublishOptions) asksNothing() bool {
	return o == nil || len(o.Context) == 0 && !o.PodInfo && o.FSGroup == nil
}

// clone returns nil for options that ask for nothing.
func (o *PublishOptions) clone() *PublishOptions {
	if o.isZero() {
		return nil
	}
	return &PublishOptions{Context: maps.Clone(compactMap(o.Context)), PodInfo: o.PodInfo, Pod: o.Pod, FSGroup: clonePointer(o.FSGroup)}
}

func (o *PublishOptions) validate() error {
	if o == nil {
		return nil
	}
	_, unnamed := o.Context[""]
	return cmp.Or(require(!unnamed, "a key of a claim's context is empty"), o.FSGroup.validate(),
		checkText("the pod's name", o.Pod.Name), checkText("the pod's UID", o.Pod.UID), checkText("the service account", o.Pod.ServiceAccount))
}

// Pod describes an owner to a plugin that was written for Kubernetes.
type Pod struct {
	// Name defaults to the owner's job, its group if that differs, and its index, joined by hyphens.
	Name string `json:"name,omitempty" level:"2"`
	// UID defaults to a hash of the owner's ID.
	UID string `json:"uid,omitempty" level:"2"`
	// ServiceAccount defaults to "default".
	ServiceAccount string `json:"service_account,omitempty" level:"2"`
}

// FSGroup is Kubernetes' fsGroup: a group that may read and write all of a volume's files.
// A plugin with [FeatureMountGroup] is told the group. For another, the node changes the
// files, if the policy allows that and the claim writes to a file system.
type FSGroup struct {
	GID uint32 `json:"gid" level:"2"`
	// Policy defaults to that of the plugin's [Driver]. A policy in the configuration of the
	// node's plugin goes before both.
	Policy FSGroupPolicy `json:"policy,omitempty" level:"2"`
	// OnRootMismatch leaves a volume alone if its root directory has the group and its
	// permissions already. That spares a large volume the walk at each mount.
	OnRootMismatch bool `json:"on_root_mismatch,omitempty" level:"2"`
}

func (g *FSGroup) validate() error {
	if g == nil {
		return nil
	}
	return cmp.Or(require(g.GID <= math.MaxInt32, "the file system group is above 2147483647"), g.Policy.Validate())
}

// FSGroupPolicy says which of a plugin's volumes the node may give to an [FSGroup]. The
// default is [FSGroupSingleNode].
type FSGroupPolicy string

// The policies. Kubernetes calls them ReadWriteOnceWithFSType, File and None.
const (
	// FSGroupSingleNode allows it for a volume that has a file system type, and is claimed
	// in a single-node mode. That leaves out shares, whose files other machines use too.
	FSGroupSingleNode FSGroupPolicy = "single-node"
	FSGroupAlways     FSGroupPolicy = "always"
	FSGroupNever      FSGroupPolicy = "never"
)

// Validate returns an [ErrInvalid] for an unknown policy.
func (p FSGroupPolicy) Validate() error {
	return checkOneOf("the file system group policy", p, FSGroupSingleNode, FSGroupAlways, FSGroupNever)
}

// allows reports whether the policy lets the node change a volume's files.
func (p FSGroupPolicy) allows(mode AccessMode, fsType string) bool {
	if p == FSGroupAlways || p == FSGroupNever {
		return p == FSGroupAlways
	}
	row := mode.row()
	return fsType != "" && row >= 0 && modeRules[row].nodes.Bounded
}

// agentLevel returns the lowest level of an agent that mounts the claim on a as it is
// meant, or 0 if any does.
func (c *Claim) agentLevel(a *Attachment) Level {
	if !c.Publish.asksNothing() || a.Inline || c.Foreign {
		return 2
	}
	return 0
}

// onlyDescribed reports whether the node's report comes from a nodes file or a host that
// only plans, so that there is no agent to be too old. An agent of the first release says
// nothing of itself, but it passes on its plugins' IDs for the node. If it has none to
// pass on, it gets the claim, and [BeginPublish] is refused until it is upgraded.
func (n *Node) onlyDescribed() bool {
	for i := range n.Plugins {
		if n.Plugins[i].CSINode != "" {
			return false
		}
	}
	return true
}
