package structs

import (
	"cmp"
	"strconv"
)

// Owner is the allocation that holds claims. Only ID is needed: Job, Group and
// Index name it in messages, and spread a group over nodes.
type Owner struct {
	ID OwnerID `json:"id"`
	// Namespace is where the owner's volumes are looked up.
	Namespace Namespace `json:"namespace,omitempty"`
	Job       string    `json:"job,omitempty"`
	Group     string    `json:"group,omitempty"`
	Index     int       `json:"index,omitempty"`
}

// String returns job.group[index], or the ID if there is no job.
func (o Owner) String() string {
	if o.Job == "" {
		return string(o.ID)
	}
	if o.Group == "" {
		return o.Job + "[" + strconv.Itoa(o.Index) + "]"
	}
	return o.Job + "." + o.Group + "[" + strconv.Itoa(o.Index) + "]"
}

// Compare orders owners by namespace, job, group, index and ID.
func (o Owner) Compare(other Owner) int {
	return cmp.Or(cmp.Compare(o.Namespace.OrDefault(), other.Namespace.OrDefault()), cmp.Compare(o.Job, other.Job),
		cmp.Compare(o.Group, other.Group), cmp.Compare(o.Index, other.Index), cmp.Compare(o.ID, other.ID))
}

// Request asks for a node for one allocation, and for all its volumes or none.
type Request struct {
	Owner   Owner           `json:"owner"`
	Volumes []VolumeRequest `json:"volumes,omitempty"`
	// Node is the only node to consider, if set. [Reserve] needs it.
	Node NodeID `json:"node,omitempty"`

	// Replaces names the allocation that this one succeeds. While it waits, the
	// request goes before all others for the slots that Replaces lets go.
	Replaces OwnerID `json:"replaces,omitempty"`
	// Canary says that Replaces keeps running until this allocation does. If it
	// holds the slot, waiting would deadlock, so the request is refused at once.
	Canary bool `json:"canary,omitempty"`

	// NodeLevel keeps the allocation off nodes whose agents support only a lower
	// [Level]. At 2, for instance, it goes only to agents that a clone can't stand in
	// for. It needs level 2. [PublishOptions] and inline volumes imply it.
	NodeLevel Level `json:"node_level,omitempty" level:"2"`

	// Adopt says that the workload already runs on Node, on mounts that another system made.
	// Its claims are admitted like any others, and are [Claim.Foreign] until csimanager's
	// Node.Adopt takes them over. It needs level 2.
	Adopt bool `json:"adopt,omitempty" level:"2"`

	// Exact makes the claims of an owner that is placed already exactly these. Those that
	// are as asked keep their mounts, and the others are released. If the new claims can't
	// be had even then, nothing changes. A new claim that needs the name or the slot of a
	// released one is kept as the owner's hold, and is reserved as soon as that has gone.
	// It needs level 2.
	Exact bool `json:"exact,omitempty" level:"2"`
	// IfVersion makes the request conditional on [Allocation.Version]; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// Intent says what a workload means to do with a volume. By default it writes
// if its access mode allows that.
type Intent string

// The intents.
const (
	IntentRead Intent = "read"
	// IntentWrite is refused where the claim could only be read-only.
	IntentWrite Intent = "write"
)

// VolumeRequest asks for one claim.
type VolumeRequest struct {
	// Name is unique within the request. It defaults to Source.
	Name   ClaimName `json:"name,omitempty"`
	Source VolumeID  `json:"source"`
	// PerAlloc makes the owner with index i claim the volume "Source[i]".
	PerAlloc bool `json:"per_alloc,omitempty"`

	// Host makes Source the name of a host volume that several nodes may each have. On a
	// node, the claim is for the volume that [VolumeID.On] gives, or else for a host volume
	// whose ID is the name itself. A node that has neither doesn't fit.
	Host bool `json:"host,omitempty" level:"2"`
	// Sticky has the volume that Host chooses remember the owner's job, group and index, or
	// its ID if it has no job. That owner's later sticky requests get the same volume.
	Sticky bool `json:"sticky,omitempty" level:"2"`

	// Capability may leave out either half, as long as that leaves one of the
	// volume's capabilities. With Widest it may leave several, and the one that
	// allows the most sharing and serves the intent is taken.
	Capability Capability `json:"capability,omitempty"`
	Widest     bool       `json:"widest,omitempty"`
	Intent     Intent     `json:"intent,omitempty"`
	// Mount overrides the volume's options field by field.
	Mount MountOptions `json:"mount,omitempty"`
	Root  *RootAccess  `json:"root,omitempty"`
	// Publish adds context or a group to this claim's mount.
	Publish *PublishOptions `json:"publish,omitempty" level:"2"`

	// Template is registered under the volume's key if there is no such volume.
	// Its own namespace and ID are ignored.
	Template *VolumeSpec `json:"template,omitempty"`
	// Ephemeral makes the template's volume end with the allocation.
	Ephemeral bool `json:"ephemeral,omitempty"`
}

// ClaimName returns the name of the claim that v asks for.
func (v *VolumeRequest) ClaimName() ClaimName { return cmp.Or(v.Name, ClaimName(v.Source)) }

// VolumeKey returns the volume that v means for the owner. With Host, that is only its name.
func (v *VolumeRequest) VolumeKey(owner Owner) VolumeKey {
	id := v.Source
	if v.PerAlloc {
		id += VolumeID("[" + strconv.Itoa(owner.Index) + "]")
	}
	return VolumeKey{owner.Namespace.OrDefault(), id}
}

// TemplateVolumes returns the volumes that the request's templates describe.
//
// Hosts don't need this.
func (r *Request) TemplateVolumes() []VolumeSpec {
	var specs []VolumeSpec
	for i := range r.Volumes {
		v := &r.Volumes[i]
		if v.Template == nil {
			continue
		}
		spec, key := *v.Template, v.VolumeKey(r.Owner)
		spec.Namespace, spec.ID = key.Namespace, key.ID
		if v.Ephemeral {
			spec.Owner = r.Owner.ID
		}
		specs = append(specs, spec)
	}
	return specs
}

// maxRequestVolumes bounds the work of admitting one request, which compares
// its volumes in pairs.
const maxRequestVolumes = 1024

// Validate returns an [ErrInvalid] if no state could accept the request.
func (r *Request) Validate() error {
	if err := checkID("the owner's ID", r.Owner.ID); err != nil {
		return err
	}
	err := cmp.Or(checkText("the namespace", r.Owner.Namespace), checkText("the job", r.Owner.Job),
		checkText("the group", r.Owner.Group), require(r.Owner.Index >= 0, "the index is negative"),
		checkText("the node", r.Node), checkText("the replaced owner", r.Replaces),
		require(r.Replaces != r.Owner.ID, "it can't replace itself"),
		require(!r.Canary || r.Replaces != "", "a canary must name the allocation that it replaces"),
		require(!r.Adopt || !r.Exact, "an adoption can't be exact"),
		require(!r.Adopt || r.Node != "", "an adoption must name the node that has the mounts"),
		require(!r.Adopt || len(r.TemplateVolumes()) == 0, "an adoption can't have templates; register its volumes first"),
		require(len(r.Volumes) <= maxRequestVolumes, "it asks for more than 1024 volumes"))
	for i := 0; i < len(r.Volumes) && err == nil; i++ {
		err = r.Volumes[i].validate(r.Volumes[:i])
	}
	for _, spec := range r.TemplateVolumes() {
		err = cmp.Or(err, spec.Validate())
	}
	if err != nil {
		return Errorf(ErrInvalid, "allocation %q: %v", r.Owner, err)
	}
	return nil
}

func (v *VolumeRequest) validate(earlier []VolumeRequest) error {
	for i := range earlier {
		if earlier[i].ClaimName() == v.ClaimName() {
			return Errorf(ErrInvalid, "two of its volumes have the name %q", v.ClaimName())
		}
	}
	return cmp.Or(checkID("a volume's source", v.Source), checkText("a volume's name", v.Name),
		v.Capability.validate(), checkOneOf("the intent", v.Intent, IntentRead, IntentWrite), v.Mount.validate(),
		v.Publish.validate(), require(!v.Host || v.Template == nil, "a host volume that is asked for by name can't have a template"),
		require(!v.Sticky || v.Host, "only a host volume can be sticky"),
		require(!v.Ephemeral || v.Template != nil, "an ephemeral volume needs a template"))
}
