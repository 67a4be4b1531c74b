package structs

// SnapshotState is a stage in a volume snapshot's life.
type SnapshotState string

// The states of a volume snapshot.
const (
	// SnapshotPending means that a declared snapshot waits for its class or its volumes.
	SnapshotPending  SnapshotState = "pending"
	SnapshotCreating SnapshotState = "creating"
	SnapshotReady    SnapshotState = "ready"
	SnapshotDeleting SnapshotState = "deleting"
)

// VolumeSnapshot is a plugin's copy of a volume at one moment. It carries all
// that is needed to delete it, so it can outlive its volume.
type VolumeSnapshot struct {
	Key        SnapshotKey   `json:"key"`
	Generation Generation    `json:"generation"`
	State      SnapshotState `json:"state"`
	Since      Timestamp     `json:"since,omitempty"`

	Volume           VolumeID   `json:"volume"`
	VolumeExternalID ExternalID `json:"volume_external_id"`
	Plugin           PluginID   `json:"plugin"`
	// Node is where the snapshot of a node-local volume lives.
	Node       NodeID            `json:"node,omitempty"`
	Topologies []Topology        `json:"topologies,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Secrets    Secrets           `json:"secrets,omitempty"`
	// Metadata says that the create call names the snapshot in its parameters, under
	// Kubernetes' keys. Its class asks for that, or a template in a parameter does.
	Metadata bool `json:"metadata,omitempty"`
	// SecretOrigin says where Secrets came from.
	SecretOrigin SecretOrigin  `json:"secret_origin,omitempty"`
	Class        ClassID       `json:"class,omitempty"`
	Reclaim      ReclaimPolicy `json:"reclaim,omitempty"`
	// Imported means that the snapshot was registered by its external ID. It has no volume,
	// and is creating until the plugin has confirmed it.
	Imported bool `json:"imported,omitempty"`

	// Members makes this row a group snapshot, which has no volume itself. It names the
	// snapshots of the group's volumes, whose Group names this row.
	Members []SnapshotID `json:"members,omitempty"`
	Group   SnapshotID   `json:"group,omitempty"`

	// CreateName is the idempotency key of CreateSnapshot.
	CreateName string `json:"create_name"`
	// Term is the term in which the snapshot was asked for.
	Term Term `json:"term,omitempty"`
	// Taken means that the plugin has reported it ready, so no leader asks again.
	Taken bool `json:"taken,omitempty"`
	// Unsure and UnsureAt are like those of [VolumeStatus].
	Unsure   bool      `json:"unsure,omitempty"`
	UnsureAt Timestamp `json:"unsure_at,omitempty"`
	// ExternalID is empty until the plugin has answered.
	ExternalID ExternalID `json:"external_id,omitempty"`
	SizeBytes  int64      `json:"size_bytes,omitempty"`
	Failure    *Failure   `json:"failure,omitempty"`
}

// TakenMember is the snapshot that a plugin has taken of one disk of a group.
type TakenMember struct {
	Disk       ExternalID `json:"disk"`
	ExternalID ExternalID `json:"external_id"`
	SizeBytes  int64      `json:"size_bytes,omitempty"`
}

// SecretOrigin says whose new secrets a volume snapshot takes. The default is its volume's.
type SecretOrigin string

// The origins of a volume snapshot's secrets, besides its volume.
const (
	SecretsFromSpec  SecretOrigin = "spec"
	SecretsFromClass SecretOrigin = "class"
)

// Ref returns a reference to this generation of the snapshot.
func (s *VolumeSnapshot) Ref() SnapshotRef { return SnapshotRef{s.Key, s.Generation} }

// SnapshotRef names one generation of a volume snapshot.
type SnapshotRef struct {
	Key        SnapshotKey `json:"key"`
	Generation Generation  `json:"generation"`
}
