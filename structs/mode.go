package structs

import "strings"

// AccessMode says how a volume may be shared.
type AccessMode string

// The access modes of CSI.
const (
	SingleNodeReaderOnly   AccessMode = "single-node-reader-only"
	SingleNodeWriter       AccessMode = "single-node-writer"
	SingleNodeSingleWriter AccessMode = "single-node-single-writer"
	SingleNodeMultiWriter  AccessMode = "single-node-multi-writer"
	MultiNodeReaderOnly    AccessMode = "multi-node-reader-only"
	MultiNodeSingleWriter  AccessMode = "multi-node-single-writer"
	MultiNodeMultiWriter   AccessMode = "multi-node-multi-writer"
)

// AccessModes lists the modes in the order in which they are displayed.
func AccessModes() []AccessMode {
	modes := make([]AccessMode, len(modeRules))
	for i := range modeRules {
		modes[i] = modeRules[i].mode
	}
	return modes
}

// row returns m's position in modeRules, or -1.
func (m AccessMode) row() int {
	for i := range modeRules {
		if modeRules[i].mode == m {
			return i
		}
	}
	return -1
}

// ReaderOnly reports whether the mode admits no writer.
func (m AccessMode) ReaderOnly() bool {
	row := m.row()
	return row >= 0 && modeRules[row].writers == none
}

// AttachmentMode says whether a workload gets a directory or a device.
type AttachmentMode string

// The attachment modes of CSI.
const (
	FileSystem  AttachmentMode = "file-system"
	BlockDevice AttachmentMode = "block-device"
)

// Capability is one way to use a volume.
type Capability struct {
	AccessMode     AccessMode     `json:"access_mode,omitempty"`
	AttachmentMode AttachmentMode `json:"attachment_mode,omitempty"`
}

func (c Capability) String() string {
	return strings.TrimSpace(string(c.AccessMode) + " " + string(c.AttachmentMode))
}

// validate lets either half be absent, as it may be in a request.
func (c Capability) validate() error {
	if c.AccessMode != "" && c.AccessMode.row() < 0 {
		return Errorf(ErrInvalid, "access mode %q is not one of %q", c.AccessMode, AccessModes())
	}
	return checkOneOf("attachment mode", c.AttachmentMode, FileSystem, BlockDevice)
}

// covers reports whether c is among the capabilities that asked describes.
func (c Capability) covers(asked Capability) bool {
	return (asked.AccessMode == "" || asked.AccessMode == c.AccessMode) &&
		(asked.AttachmentMode == "" || asked.AttachmentMode == c.AttachmentMode)
}
