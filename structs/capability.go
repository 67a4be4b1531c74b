package structs

import "slices"

// chooseCapability picks the declared capability that a claim will hold.
func chooseCapability(declared []Capability, v *VolumeRequest) (Capability, cause) {
	var best Capability
	matches, oneAttachmentMode := 0, true
	for _, c := range declared {
		if !serves(c, v.Capability) {
			continue
		}
		oneAttachmentMode = oneAttachmentMode && (matches == 0 || c.AttachmentMode == best.AttachmentMode)
		if matches++; matches == 1 || preference(c, v.Intent) > preference(best, v.Intent) {
			best = c
		}
	}
	switch {
	case matches == 0:
		return best, undeclared
	case matches == 1, v.Widest, v.Capability.AccessMode == MultiNodeReaderOnly && oneAttachmentMode:
		return best, fits
	}
	return best, ambiguous
}

// serves lets a multi-node reader join under a wider mode. Held as asked, its
// mode would lock every writer out of a volume that is meant to have one.
func serves(declared, asked Capability) bool {
	if asked.AccessMode == MultiNodeReaderOnly &&
		(declared.AccessMode == MultiNodeMultiWriter || declared.AccessMode == MultiNodeSingleWriter) {
		asked.AccessMode = declared.AccessMode
	}
	return declared.covers(asked)
}

// preference scores a capability, and the highest is chosen. What counts most is whether
// the mode serves the intent, then that a directory comes before a device, and last how
// much sharing the mode allows.
func preference(c Capability, intent Intent) int {
	rank := modeRules[c.AccessMode.row()].width
	if c.AttachmentMode == FileSystem {
		rank += 1 << 4
	}
	if intent == IntentRead || !c.AccessMode.ReaderOnly() {
		rank += 1 << 5
	}
	return rank
}

// chooseCapability keeps Widest among the modes that a bound volume has asked for. Its disk
// may have more, but a volume for one writer must not get a second through them.
func (d *requestedVolume) chooseCapability(v *VolumeRequest) (Capability, cause) {
	spec := &d.Volume.Spec
	if d.request != nil && v.Widest && v.Capability.AccessMode == "" {
		wish := *v
		if spec.ReadOnly && v.Intent == "" {
			wish.Intent = IntentRead
		}
		if c, objection := chooseCapability(d.request.Capabilities, &wish); objection == fits && slices.Contains(spec.Capabilities, c) {
			return c, fits
		}
	}
	return chooseCapability(spec.Capabilities, v)
}
