package structs

// EventKind says what happened. Later releases may add kinds.
type EventKind string

// The kinds of event.
const (
	EventClaimed   EventKind = "claimed"
	EventAttached  EventKind = "attached"
	EventPublished EventKind = "published"
	// EventReleased means that the claim's slot is free.
	EventReleased EventKind = "released"
	EventDetached EventKind = "detached"
	// EventFailed marks the first failure of a step, and a final one.
	EventFailed    EventKind = "failed"
	EventCreated   EventKind = "created"
	EventExpanded  EventKind = "expanded"
	EventModified  EventKind = "modified"
	EventDeleted   EventKind = "deleted"
	EventFenced    EventKind = "fenced"
	EventForgotten EventKind = "forgotten"
	// EventBound means that a volume has got the disk that Detail names.
	EventBound EventKind = "bound"
	// EventHeld means that Owner has got a [Hold] on Node, or has renewed it.
	EventHeld EventKind = "held"
	// EventHoldEnded has the Detail "used", "cancelled", "expired" or "unusable".
	EventHoldEnded EventKind = "hold-ended"
	// EventAdopted and EventHandedBack mean that a claim has ceased or begun to be [Claim.Foreign].
	EventAdopted    EventKind = "adopted"
	EventHandedBack EventKind = "handed-back"
	// EventConditionBegan and EventConditionEnded have a Detail that begins with the [ConditionKind].
	EventConditionBegan EventKind = "condition-began"
	EventConditionEnded EventKind = "condition-ended"
	// EventMending and EventMended mark the beginning and the end of a [BeginSweep]. Detail is its [MendAction].
	EventMending EventKind = "mending"
	EventMended  EventKind = "mended"
)

// Event is one thing that a command brought about. Fields that don't apply are
// empty, and the events of one command share an index.
type Event struct {
	Index  Index     `json:"index"`
	Time   Timestamp `json:"time,omitempty"`
	Kind   EventKind `json:"kind"`
	Volume VolumeKey `json:"volume,omitempty"`
	Node   NodeID    `json:"node,omitempty"`
	Owner  OwnerID   `json:"owner,omitempty"`
	Claim  ClaimName `json:"claim,omitempty"`
	Detail string    `json:"detail,omitempty"`
}
