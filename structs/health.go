package structs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ConditionKind says what is wrong with a volume. Later releases may add kinds.
type ConditionKind string

// The kinds of condition. Only a node sees the last four.
const (
	// ConditionDegraded means that the volume works, but not as well as it should.
	ConditionDegraded ConditionKind = "degraded"
	// ConditionInaccessible means that the node can't reach the volume, or that none can.
	ConditionInaccessible ConditionKind = "inaccessible"
	// ConditionDataLoss means that the plugin knows or suspects that data is lost for good.
	ConditionDataLoss ConditionKind = "data-loss"
	// ConditionMissing means that the plugin doesn't find the volume.
	ConditionMissing ConditionKind = "missing"
	// ConditionUnknown stands for a status from a later version of CSI, which may be shown
	// but not interpreted.
	ConditionUnknown ConditionKind = "unknown"

	ConditionNearlyFull        ConditionKind = "nearly-full"
	ConditionNearlyOutOfInodes ConditionKind = "nearly-out-of-inodes"
	// ConditionStorageDegraded and ConditionStorageUnreachable are about all of a plugin's
	// storage as one node sees it, and have no volume.
	ConditionStorageDegraded    ConditionKind = "storage-degraded"
	ConditionStorageUnreachable ConditionKind = "storage-unreachable"
)

// Condition is something that is wrong with a volume that exists, or with a node's way to
// the storage, for as long as it lasts. It never keeps a claim from being admitted.
type Condition struct {
	// Volume is empty, and Plugin is set instead, for a condition of the storage as a whole.
	Volume VolumeKey `json:"volume,omitempty,omitzero"`
	Plugin PluginID  `json:"plugin,omitempty"`
	// Node is the node that sees the condition. It is empty if the plugin's controller does.
	Node NodeID        `json:"node,omitempty"`
	Kind ConditionKind `json:"kind"`
	// Message is printable text, and holds no secret. It dates from when the condition began.
	Message string    `json:"message"`
	Since   Timestamp `json:"since,omitempty"`
}

// conditionWording has for each kind the end of a sentence about the volume or the
// storage, and the remedy.
var conditionWording = map[ConditionKind]struct {
	problem      ProblemKind
	says, remedy string
}{
	ConditionDegraded:           {ProblemVolumeUnhealthy, "is degraded", "repair it in the storage system before it fails"},
	ConditionInaccessible:       {ProblemVolumeUnhealthy, "is inaccessible", "check the storage system and the way to it"},
	ConditionDataLoss:           {ProblemVolumeUnhealthy, "has lost data", "stop its workloads, and restore it from a snapshot or a backup"},
	ConditionMissing:            {ProblemVolumeUnhealthy, "is not found by its plugin", "bring its disk back, or stop its workloads and deregister it"},
	ConditionUnknown:            {ProblemVolumeUnhealthy, "has a status that this build doesn't know", "look it up in the plugin's manual"},
	ConditionNearlyFull:         {ProblemVolumeNearlyFull, "is nearly full", "expand it, or delete data"},
	ConditionNearlyOutOfInodes:  {ProblemVolumeNearlyFull, "is nearly out of inodes", "delete files, or expand it"},
	ConditionStorageDegraded:    {ProblemStorageUnhealthy, "is degraded", "check the node's paths to the storage"},
	ConditionStorageUnreachable: {ProblemStorageUnhealthy, "is unreachable", "mend the node's connection to the storage, or drain the node"},
}

// Problem words the condition for an operator. The message ends in [Condition.Remedy].
func (c *Condition) Problem() Problem {
	words, ok := conditionWording[c.Kind]
	if !ok {
		words = conditionWording[ConditionUnknown]
	}
	text := "volume " + c.Volume.String() + " " + words.says
	if c.Plugin != "" {
		text, words.problem = fmt.Sprintf("the storage of plugin %q %s", c.Plugin, words.says), ProblemStorageUnhealthy
	}
	if c.Node != "" {
		text += fmt.Sprintf(" on node %q", c.Node)
	}
	if c.Message != "" {
		text += ": " + c.Message
	}
	return Problem{Kind: words.problem, Node: c.Node, Volume: c.Volume, Message: text + "; " + c.Remedy()}
}

// Remedy says what to do about the condition.
func (c *Condition) Remedy() string {
	return cmp.Or(conditionWording[c.Kind].remedy, conditionWording[ConditionUnknown].remedy)
}

// HealthReport lists all that is wrong with one volume, or with one plugin's storage.
type HealthReport struct {
	Volume VolumeKey `json:"volume,omitempty,omitzero" level:"2"`
	// Generation is that of the node's attachment, or for the controller that of the volume.
	Generation Generation `json:"generation,omitempty" level:"2"`
	// Plugin is set instead of those two when a node reports on the storage as a whole.
	Plugin PluginID `json:"plugin,omitempty" level:"2"`
	// Symptoms has each kind at most once. It is empty for what is healthy.
	Symptoms []Symptom `json:"symptoms,omitempty" level:"2"`
}

func (r *HealthReport) validateFor(node NodeID) error {
	kinds := []ConditionKind{ConditionUnknown, ConditionStorageDegraded, ConditionStorageUnreachable}
	err := cmp.Or(checkText("the plugin's ID", r.Plugin),
		require(node != "" && r.Volume == VolumeKey{}, "a report on a plugin's storage must have a node and no volume"))
	if r.Plugin == "" {
		kinds = []ConditionKind{ConditionUnknown, ConditionDegraded, ConditionInaccessible, ConditionDataLoss, ConditionMissing}
		if err = checkID("the volume's ID", r.Volume.ID); node != "" {
			kinds = append(kinds, ConditionNearlyFull, ConditionNearlyOutOfInodes)
		}
	}
	for i, s := range r.Symptoms {
		repeated := slices.ContainsFunc(r.Symptoms[:i], func(earlier Symptom) bool { return earlier.Kind == s.Kind })
		err = cmp.Or(err, checkID("the condition's kind", s.Kind), checkOneOf("the condition's kind", s.Kind, kinds...),
			require(!repeated, "a report has one kind of condition twice"))
		if err != nil {
			break
		}
	}
	return err
}

// Symptom is a condition as a node or a controller reports it.
type Symptom struct {
	Kind ConditionKind `json:"kind" level:"2"`
	// Message must hold no secret.
	Message string `json:"message,omitempty" level:"2"`
}

// A whole plugin's volumes may fall sick at once, so this is less than for a failure.
const maxSymptomBytes = 256

// printable returns a copy whose message is bounded and safe to show, whatever a plugin
// has put in it.
func (s Symptom) printable() Symptom {
	if len(s.Message) > maxSymptomBytes {
		s.Message = strings.ToValidUTF8(s.Message[:maxSymptomBytes-len("…")], "") + "…"
	}
	s.Message = Failure{Message: s.Message}.Printable().Message
	return s
}
