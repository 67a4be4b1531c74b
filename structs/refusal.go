package structs

import (
	"slices"
	"strconv"
	"strings"
)

// Code is the stable name of a reason for a refusal.
type Code string

// The codes, in their order of precedence. The last two come from mounting
// rather than from admission.
const (
	CodeVolumeNotFound        Code = "volume-not-found"
	CodeVolumeNotReady        Code = "volume-not-ready"
	CodeCapabilityUnsupported Code = "capability-unsupported"
	CodeReadOnlyVolume        Code = "read-only-volume"
	CodeWritersExhausted      Code = "writers-exhausted"
	CodeReadersExhausted      Code = "readers-exhausted"
	CodeModeConflict          Code = "mode-conflict"
	CodeOtherNode             Code = "other-node"
	CodeAttachmentConflict    Code = "attachment-conflict"
	CodePluginMissing         Code = "plugin-missing"
	CodePluginUnhealthy       Code = "plugin-unhealthy"
	CodeTopologyMismatch      Code = "topology-mismatch"
	CodeAttachLimit           Code = "attach-limit"
	CodeNodeDraining          Code = "node-draining"
	CodeNodeOutdated          Code = "node-outdated"
	CodePluginError           Code = "plugin-error"
	CodeMountNotVisible       Code = "mount-not-visible"
)

var codeOrder = [...]Code{
	CodeVolumeNotFound, CodeVolumeNotReady, CodeCapabilityUnsupported, CodeReadOnlyVolume, CodeWritersExhausted,
	CodeReadersExhausted, CodeModeConflict, CodeOtherNode, CodeAttachmentConflict, CodePluginMissing,
	CodePluginUnhealthy, CodeTopologyMismatch, CodeAttachLimit, CodeNodeDraining, CodeNodeOutdated,
	CodePluginError, CodeMountNotVisible,
}

// Compare orders codes by precedence.
func (c Code) Compare(other Code) int {
	return slices.Index(codeOrder[:], c) - slices.Index(codeOrder[:], other)
}

// Refusal says why an allocation can't be placed.
type Refusal struct {
	Owner Owner `json:"owner"`
	// Reasons has one entry for each code and volume, in that order.
	Reasons []Reason `json:"reasons"`
}

// Error joins the reasons' messages.
func (r *Refusal) Error() string {
	messages := make([]string, len(r.Reasons))
	for i, reason := range r.Reasons {
		messages[i] = reason.Message
	}
	return strings.Join(messages, "; ")
}

// Reason is what keeps an allocation off some nodes.
type Reason struct {
	Code Code `json:"code"`
	// Volume is empty if the reason concerns the node alone.
	Volume VolumeKey `json:"volume,omitempty"`
	// Nodes counts the nodes whose first objection this is.
	Nodes int `json:"nodes"`
	// Limit and Used are the numbers behind an exhausted slot or attach limit.
	Limit Limit `json:"limit,omitempty"`
	Used  int   `json:"used,omitempty"`
	// Holders names who stands in the way, by owner: at most [MaxHolders].
	Holders []Holder `json:"holders,omitempty"`
	// Passing means that the system is at work on the cause, such as a volume
	// that is being created, so waiting is all that is needed.
	Passing bool `json:"passing,omitempty"`
	// Message states the cause, and Fix what would remove it.
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// MaxHolders bounds [Reason.Holders], so that a refusal costs the same however
// many claims a volume has.
const MaxHolders = 100

// Holder is an allocation that holds a slot.
type Holder struct {
	Owner Owner  `json:"owner"`
	Node  NodeID `json:"node"`
	// Releasing means that the slot is free as soon as the node has let go.
	Releasing bool `json:"releasing,omitempty"`
}

func (h Holder) String() string {
	s := h.Owner.String() + " on " + string(h.Node)
	if h.Releasing {
		s += " (letting go)"
	}
	return s
}

// listHolders names the first few holders.
func listHolders(holders []Holder) string {
	const shown = 3
	var names []string
	for _, h := range holders[:min(len(holders), shown)] {
		names = append(names, h.String())
	}
	list := strings.Join(names, ", ")
	switch {
	case len(holders) == 0:
		return "this allocation's other claims"
	case len(holders) == MaxHolders:
		return list + " and many more"
	case len(holders) > shown:
		return list + " and " + strconv.Itoa(len(holders)-shown) + " more"
	}
	return list
}
