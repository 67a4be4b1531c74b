package model

import (
	"fmt"

	"github.com/volclaim/volclaim/structs"
)

func writers(claims []*Claim) int {
	return len(where(claims, func(c *Claim) bool { return !c.ReadOnly }))
}

func readerOnly(mode structs.AccessMode) bool {
	return mode == structs.SingleNodeReaderOnly || mode == structs.MultiNodeReaderOnly
}

func singleNode(mode structs.AccessMode) bool {
	return mode != structs.MultiNodeReaderOnly && mode != structs.MultiNodeSingleWriter && mode != structs.MultiNodeMultiWriter
}

// keepsCounts reports whether a volume's claims keep a mode's promise on writers and readers.
func keepsCounts(mode structs.AccessMode, claims []*Claim) bool {
	switch mode {
	case structs.SingleNodeReaderOnly:
		return len(claims) <= 1 && writers(claims) == 0
	case structs.SingleNodeWriter, structs.SingleNodeSingleWriter:
		return len(claims) <= 1
	case structs.MultiNodeReaderOnly:
		return writers(claims) == 0
	case structs.MultiNodeSingleWriter:
		return writers(claims) <= 1
	}
	return true
}

// keepsNodes reports whether a volume's attachments keep a mode's promise on nodes.
func keepsNodes(mode structs.AccessMode, attachments []*Attachment) bool {
	if mode == structs.MultiNodeSingleWriter {
		return len(where(attachments, (*Attachment).theWriters)) <= 1
	}
	return !singleNode(mode) || len(attachments) <= 1
}

// theWriters reports whether the attachment is read-write where it could have been read-only.
func (a *Attachment) theWriters() bool {
	return !a.ReadOnly && a.Features&structs.FeatureAttachReadOnly != 0
}

func attachesReadOnly(a *Attachment, firstClaims []*Claim) bool {
	if a.Capability.AccessMode == structs.MultiNodeSingleWriter {
		return writers(firstClaims) == 0 && a.Features&structs.FeatureAttachReadOnly != 0
	}
	return readerOnly(a.Capability.AccessMode)
}

func over(limit structs.Limit, n int) bool { return limit.Bounded && n > limit.Max }

// countObjection says why one more claim can't join a volume's holders, wherever it is.
func countObjection(holders []*Claim, claim *Claim) structs.Code {
	all, mode := append(holders[:len(holders):len(holders)], claim), claim.Capability.AccessMode
	exhausted, passed := structs.CodeWritersExhausted, over(claim.Volume.MaxWriters, writers(all))
	if claim.ReadOnly {
		exhausted, passed = structs.CodeReadersExhausted, over(claim.Volume.MaxReaders, len(all)-writers(all))
	}
	sameMode := first(holders, func(c *Claim) bool { return c.Capability.AccessMode == mode })
	switch {
	case passed, sameMode != nil && !keepsCounts(mode, all):
		return exhausted
	case first(all, func(c *Claim) bool { return !keepsCounts(c.Capability.AccessMode, all) }) != nil:
		return structs.CodeModeConflict
	}
	return ""
}

// nodeObjection says why a volume's claims can't have these attachments.
func nodeObjection(claims []*Claim, attachments []*Attachment) structs.Code {
	broken := first(claims, func(c *Claim) bool { return !keepsNodes(c.Capability.AccessMode, attachments) })
	switch {
	case broken == nil:
		return ""
	case first(claims, func(c *Claim) bool { return c.Capability.AccessMode != broken.Capability.AccessMode }) != nil:
		return structs.CodeModeConflict
	case singleNode(broken.Capability.AccessMode):
		return structs.CodeOtherNode
	}
	return structs.CodeAttachmentConflict
}

// Violation names a volume whose claims break a mode or a maximum, if there is one.
func (c *Cluster) Violation() error {
	for _, v := range c.Volumes {
		claims := where(c.Claims, func(claim *Claim) bool { return claim.Volume == v })
		attachments := where(c.Attachments, func(a *Attachment) bool { return a.Volume == v })
		if over(v.MaxWriters, writers(claims)) || over(v.MaxReaders, len(claims)-writers(claims)) {
			return fmt.Errorf("volume %q is over its maximum of writers or readers", v.ID)
		}
		for _, claim := range claims {
			if mode := claim.Capability.AccessMode; !keepsCounts(mode, claims) || !keepsNodes(mode, attachments) {
				return fmt.Errorf("volume %q breaks the mode %s of %q", v.ID, mode, claim.Owner)
			}
		}
	}
	return nil
}
