package structs

// ReportNodes adds nodes, or replaces their reports.
//
// A report from another agent than the node's fails with [ErrConflict] while the node
// may have a volume mounted. A report on a plugin that contradicts other nodes' is
// stored as unhealthy; see [Node.Conflicts].
type ReportNodes struct {
	Nodes []NodeReport `json:"nodes"`
}

// BeginPublish lets a node stage and publish a claim. It needs an attached
// attachment, and succeeds again while the claim is publishing or published.
type BeginPublish struct {
	Claim ClaimRef `json:"claim"`
	// Agent, if set, must be the node's agent. It needs level 2.
	Agent AgentID `json:"agent,omitempty" level:"2"`
}

// FinishPublish records a verified mount. It fails with [ErrStale] if the claim
// was released meanwhile, and then the mount must not be handed out.
type FinishPublish struct {
	Claim ClaimRef `json:"claim"`
}

// FailClaim records why a claim's mount or unmount failed, or that its mount
// was lost. The claim keeps its slot until it is released. A reserved claim has
// had no call, and is left alone.
type FailClaim struct {
	Claim   ClaimRef `json:"claim"`
	Failure Failure  `json:"failure"`
}

// FinishUnpublish records that a releasing claim is no longer mounted.
type FinishUnpublish struct {
	Claim ClaimRef `json:"claim"`
}

// FinishUnstage records that the node has let go of the volume. It is due, with
// or without a staging step, when an attachment's Staging isn't zero and each of
// its claims is unmounted or merely reserved.
type FinishUnstage struct {
	Attachment AttachmentRef `json:"attachment"`
	// Staging is the attachment's value from before the node unstaged.
	Staging Generation `json:"staging"`
}

// FinishNodeExpand records that the node has grown the file system to Bytes.
type FinishNodeExpand struct {
	Attachment AttachmentRef `json:"attachment"`
	Bytes      int64         `json:"bytes"`
}

// Rejoin lifts a fence, or ends the wait for a node after a restore.
type Rejoin struct {
	Node NodeID `json:"node"`
	// Challenge is the node's value from before it cleaned up.
	Challenge Generation `json:"challenge"`
}

func (c *ReportNodes) validate() error    { return validateEach(c.Nodes, (*NodeReport).Validate) }
func (*BeginPublish) validate() error     { return nil }
func (*FinishPublish) validate() error    { return nil }
func (c *FailClaim) validate() error      { return c.Failure.validate() }
func (*FinishUnpublish) validate() error  { return nil }
func (*FinishUnstage) validate() error    { return nil }
func (*FinishNodeExpand) validate() error { return nil }
func (*Rejoin) validate() error           { return nil }
