package structs

// AgentID tells apart the machines that use one [NodeID], such as a machine and its
// clone. An agent keeps its ID across restarts and reboots.
type AgentID string

// ClusterID tells one cluster's state from another's. The state gets it on reaching
// level 2, and a backup keeps it. It is the zero value before that, and in a store
// that has no log. IDs compare with ==.
type ClusterID struct {
	// Random is the part that is unique.
	Random string `json:"random,omitempty"`
	// Epoch is the epoch in which the ID was given.
	Epoch Epoch `json:"epoch,omitempty"`
}

func (id ClusterID) String() string {
	if id.Random == "" {
		return "without an ID"
	}
	return id.Random
}

// continues reports whether a state that has this ID and the given epoch carries on
// from the one that a node knew. A backup from before a cluster had its ID gets a new
// ID when it is restored, so one that was given after a later restore counts too.
func (id ClusterID) continues(epoch Epoch, known ClusterID, knownEpoch Epoch) bool {
	return known.Random == "" || id == known || epoch > knownEpoch && (id.Random == "" || id.Epoch > knownEpoch)
}
