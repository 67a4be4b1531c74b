package structs

// Allocation records where an owner runs. It lasts until the owner is released
// and its last claim is gone.
type Allocation struct {
	Owner Owner  `json:"owner"`
	Node  NodeID `json:"node"`
	// Index is where in the log the allocation was last reserved.
	Index     Index `json:"index"`
	Releasing bool  `json:"releasing,omitempty"`
	// Updating says that an update has yet to reserve its new claims. If the owner has no
	// [Hold] any more, that takes another request with [Request.Exact].
	Updating bool `json:"updating,omitempty"`
	// Version moves when the owner is given other claims, or is released.
	Version Version `json:"version,omitempty"`
}

// ClaimState is a stage in a claim's life. A claim holds its slot in all of them.
type ClaimState string

// The states of a claim.
const (
	// ClaimReserved means that no node can have made a call for the claim.
	ClaimReserved   ClaimState = "reserved"
	ClaimPublishing ClaimState = "publishing"
	ClaimPublished  ClaimState = "published"
	ClaimReleasing  ClaimState = "releasing"
)

// ClaimKey identifies a claim.
type ClaimKey struct {
	Owner OwnerID   `json:"owner"`
	Name  ClaimName `json:"name"`
}

// ClaimRef names one generation of a claim, so that a late message can't touch
// a successor.
type ClaimRef struct {
	Key        ClaimKey   `json:"key"`
	Generation Generation `json:"generation"`
}

// Claim is one allocation's right to read or write one volume on one node. Its
// [Attachment] outlasts it, and holds what the plugin needs to undo both.
type Claim struct {
	Owner      OwnerID    `json:"owner"`
	Name       ClaimName  `json:"name"`
	Generation Generation `json:"generation"`
	Volume     VolumeKey  `json:"volume"`
	Node       NodeID     `json:"node"`
	// Alias is the name under which Volume was claimed, if that is a second name; see
	// [VolumeStatus.SameAs].
	Alias *VolumeKey `json:"alias,omitempty"`

	// Capability is the mode that the claim holds, which may be wider than the
	// one asked for. Every other claim on the volume must keep it.
	Capability Capability      `json:"capability"`
	ReadOnly   bool            `json:"read_only,omitempty"`
	Root       *RootAccess     `json:"root,omitempty"`
	Publish    *PublishOptions `json:"publish,omitempty"`
	// OwnMount says that the request had mount options of its own. It is unset at level 1.
	OwnMount bool `json:"own_mount,omitempty"`

	State ClaimState `json:"state"`
	// Unmounted marks a releasing claim that holds its slot until the detach: the
	// last that its node has let go of, or any on a node that was fenced.
	Unmounted bool `json:"unmounted,omitempty"`
	// Foreign marks a reserved claim whose mount another system manages: it has yet to be
	// adopted, or was handed back. It holds its slot, and no call is made for it, not even
	// after its release. Paths says where it was mounted when it was handed back.
	Foreign bool        `json:"foreign,omitempty"`
	Paths   *MountPaths `json:"paths,omitempty"`
	// Since is when the current step began.
	Since   Timestamp `json:"since,omitempty"`
	Failure *Failure  `json:"failure,omitempty"`
}

// Key returns the claim's key.
func (c *Claim) Key() ClaimKey { return ClaimKey{c.Owner, c.Name} }

// Ref returns a reference to this generation of the claim.
func (c *Claim) Ref() ClaimRef { return ClaimRef{c.Key(), c.Generation} }

// Source returns the volume as the claim's owner names it.
func (c *Claim) Source() VolumeKey {
	if c.Alias != nil {
		return *c.Alias
	}
	return c.Volume
}

// Placement is an allocation with its claims, in the order of their names. After an update
// those include the dropped ones while they are releasing, and lack the ones that wait for that.
type Placement struct {
	Owner  Owner    `json:"owner"`
	Node   NodeID   `json:"node"`
	Claims []*Claim `json:"claims,omitempty"`
	// Version is [Allocation.Version].
	Version Version `json:"version,omitempty"`
}

// Satisfies reports whether the claim is one that v could have become.
//
// Hosts don't need this.
func (c *Claim) Satisfies(owner Owner, v *VolumeRequest) bool {
	return !v.Host && c.Source() == v.VolumeKey(owner) && serves(c.Capability, v.Capability) &&
		(v.Intent == "" || c.ReadOnly == (v.Intent == IntentRead))
}
