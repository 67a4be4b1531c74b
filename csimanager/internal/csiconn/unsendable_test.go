package csiconn

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

func TestAnswerThatCannotBeStoredFailsAndKeepsAUsableID(t *testing.T) {
	large := strings.Repeat("x", limits.AnswerBytes)
	for name, c := range map[string]struct {
		reply   control.Reply
		outcome control.Outcome
		id      structs.ExternalID
	}{
		"a context that fits": {control.Reply{ExternalID: "v", Context: map[string]string{"k": large[100:]}}, control.Done, "v"},
		"a long list":         {control.Reply{Volumes: []control.Published{{ExternalID: structs.ExternalID(large)}}}, control.Done, ""},
		"a large context":     {control.Reply{ExternalID: "v", Context: map[string]string{"k": large}}, control.Conflict, "v"},
		"many topologies":     {control.Reply{ExternalID: "v", Topologies: make([]structs.Topology, limits.Items+1)}, control.Conflict, "v"},
		"a large ID":          {control.Reply{ExternalID: structs.ExternalID(large)}, control.Conflict, ""},
	} {
		c.reply.Outcome = control.Done
		if got := storable(c.reply); got.Outcome != c.outcome || got.ExternalID != c.id {
			t.Errorf("%s: got %s with the ID %.20q", name, got.Outcome, got.ExternalID)
		}
	}
}

// A node reports again for as long as the stored message differs from its own.
func TestShortenedMessageIsStoredAsItIs(t *testing.T) {
	for _, unit := range []string{"x", "é", "…", "😀", "\xff", "x\xff", "\x1b"} {
		for _, count := range []int{1, 682, 683, 2047, 2048, 2049, 1 << 20} {
			for _, prefix := range []string{"", "a", "ab", "abc"} {
				short := Shorten(prefix + strings.Repeat(unit, count))
				if stored := (structs.Failure{Message: short}).Printable().Message; stored != short || len(short) > 2048+len("…") {
					t.Errorf("%q and %d of %q: %d bytes are stored as %d", prefix, count, unit, len(short), len(stored))
				}
			}
		}
	}
}
