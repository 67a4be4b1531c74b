package structs

// Creation is what volclaim adds to a volume's spec in each of its CreateVolume calls.
type Creation struct {
	// Metadata says that the parameters name the volume; see [VolumeSpec.SendMetadata].
	Metadata bool `json:"metadata,omitempty"`
	// Offered lists the places where the plugin may make the disk, best first, until it
	// has. If there are none, the volume's own topologies are sent.
	Offered []Topology `json:"offered,omitempty"`
}

// CreateCalls counts a volume's CreateVolume calls, from level 2 on. With it, any leader
// can tell whether a disk may exist, and until when one may yet appear.
type CreateCalls struct {
	// Begun is the number of the last call that was allowed to begin, and Answered that of the
	// last one that is known to have ended.
	Begun    int `json:"begun,omitempty"`
	Answered int `json:"answered,omitempty"`
	// Refused says that the calls up to this number have all made nothing.
	Refused int `json:"refused,omitempty"`
	// LostAt is no earlier than the start of any unanswered call but the last.
	LostAt Timestamp `json:"lost_at,omitempty"`
	// Empty says that some call's answer was [CreateAnswer.Empty].
	Empty bool `json:"empty,omitempty"`
}

// lacksContent reports whether the volume is to be a copy, and its plugin has made a disk that
// may be empty. No later reply can be trusted, since a repeated call finds that disk by its name.
func (v *Volume) lacksContent() bool { return v.Status.Calls.Empty && v.Spec.Source != ContentSource{} }

// CreateAnswer says how a CreateVolume call has failed, if it has surely ended.
type CreateAnswer struct {
	// Call is [CreateCalls.Begun] as it was for that call.
	Call int `json:"call,omitempty" level:"2"`
	// Refused means that the call made nothing.
	Refused bool `json:"refused,omitempty" level:"2"`
	// Empty means that the call was to copy a source, and made a disk without saying that it had.
	Empty bool `json:"empty,omitempty" level:"2"`
}
