package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Conditions have a table of their own, so that the rows of volumes and attachments, which
// nearly every command copies, don't grow for something that is rare. Each belongs to a row,
// and ends with it: a volume, an attachment, or a node's report on a plugin.

// byObserver has the conditions that one node sees, or the controller.
const byObserver = "observer"

func conditionKey(c *structs.Condition) key { return append(subjectKey(c), keyOf(string(c.Kind))...) }

// subjectKey is the same for the conditions that one report replaces.
func subjectKey(c *structs.Condition) key {
	return append(volumeKey(c.Volume), keyOf(string(c.Node), string(c.Plugin))...)
}

func observerKey(c *structs.Condition) key { return keyOf(string(c.Node)) }

// Conditions yields what is wrong with a volume, under any name of its share: first what
// the controller sees, and then by node.
func (s *Snapshot) Conditions(k structs.VolumeKey) iter.Seq[*structs.Condition] {
	v := s.firstName(s.Volume(k))
	if v == nil {
		return slices.Values([]*structs.Condition(nil))
	}
	return conditions.scan(s.tx, byID, volumeKey(v.Key()))
}

// ConditionsSeenBy yields the conditions that a node has reported, both of volumes and of
// its plugins' storage. Without a node, it yields those of the controller.
func (s *Snapshot) ConditionsSeenBy(node structs.NodeID) iter.Seq[*structs.Condition] {
	return conditions.scan(s.tx, byObserver, keyOf(string(node)))
}

func (t *txn) reportHealth(c *structs.ReportHealth) {
	for _, report := range c.Reports {
		subject := structs.Condition{Volume: report.Volume, Plugin: report.Plugin, Node: c.Node}
		if report.Plugin == "" {
			subject.Volume.Namespace = subject.Volume.Namespace.OrDefault()
		}
		if generation, exists := t.rowBehind(&subject); exists && generation == report.Generation {
			t.setConditions(subject, report.Symptoms)
		}
	}
}

// rowBehind finds the row that a condition belongs to. A plugin's report has no generation.
func (s *Snapshot) rowBehind(c *structs.Condition) (generation structs.Generation, exists bool) {
	switch {
	case c.Plugin != "":
		node := s.node(c.Node)
		return 0, node != nil && node.Plugin(c.Plugin) != nil
	case c.Node != "":
		if a := s.Attachment(structs.AttachmentKey{Volume: c.Volume, Node: c.Node}); a != nil {
			return a.Generation, true
		}
	default:
		if v := s.Volume(c.Volume); v != nil && v.Status.SameAs == nil {
			return v.Status.Generation, true
		}
	}
	return 0, false
}

// setConditions makes the symptoms all the conditions of a subject.
func (t *txn) setConditions(subject structs.Condition, symptoms []structs.Symptom) {
	// The end of each attachment comes here, and in a healthy cluster must cost nothing.
	if t.conditionCount > 0 {
		for old := range conditions.scan(t.tx, byID, subjectKey(&subject)) {
			if !slices.ContainsFunc(symptoms, func(s structs.Symptom) bool { return s.Kind == old.Kind }) {
				t.endCondition(old)
			}
		}
	}
	for _, symptom := range symptoms {
		next := subject
		next.Kind, next.Message, next.Since = symptom.Kind, structs.Internal(private.Access{}).PrintableSymptom(symptom).Message, t.entry.Time
		if conditions.get(t.tx, conditionKey(&next)) == nil {
			conditions.put(t.tx, &next)
			t.conditionCount++
			t.announceCondition(structs.EventConditionBegan, &next, next.Message)
		}
	}
}

func (t *txn) endCondition(c *structs.Condition) {
	conditions.drop(t.tx, c)
	t.conditionCount--
	t.announceCondition(structs.EventConditionEnded, c, "")
}

func (t *txn) announceCondition(kind structs.EventKind, c *structs.Condition, message string) {
	detail := string(c.Kind)
	if c.Plugin != "" {
		detail += fmt.Sprintf(" (plugin %q)", c.Plugin)
	} else {
		t.wake(VolumeTopic(c.Volume))
	}
	if message != "" {
		detail += ": " + message
	}
	if c.Node != "" {
		t.wake(NodeTopic(c.Node))
	}
	t.emit(structs.Event{Kind: kind, Volume: c.Volume, Node: c.Node, Detail: detail})
}

// endUnwatchedConditions ends those that a node can no longer take back: it has gone, has
// lost the plugin, or has gone back to a build that reads no health.
func (t *txn) endUnwatchedConditions(old, next *structs.Node) {
	if old == nil || t.conditionCount == 0 {
		return
	}
	for c := range t.ConditionsSeenBy(old.ID) {
		if next == nil || next.Level < old.Level || c.Plugin != "" && next.Plugin(c.Plugin) == nil {
			t.endCondition(c)
		}
	}
}

func (s *Snapshot) checkConditions() error {
	count := 0
	for c := range conditions.all(s.tx) {
		if _, exists := s.rowBehind(c); !exists {
			return fmt.Errorf("the condition %q of volume %s on node %q belongs to no row", c.Kind, c.Volume, c.Node)
		}
		count++
	}
	if count != s.conditionCount {
		return fmt.Errorf("there are %d conditions, and %d are counted", count, s.conditionCount)
	}
	return nil
}
