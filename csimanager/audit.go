package csimanager

import "github.com/volclaim/volclaim/structs"

// JournalEntry is a volume that a node's journal says may be staged or mounted
// there, with the claims that may be published.
type JournalEntry struct {
	Attachment structs.AttachmentRef `json:"attachment"`
	Claims     []structs.ClaimRef    `json:"claims,omitempty"`
}
