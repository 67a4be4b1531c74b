package chaos

import (
	"fmt"
	"maps"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/volclaim/volclaim/structs"
)

// owners maps allocations to their nodes.
type owners map[structs.OwnerID]structs.NodeID

// holders is who has one volume's writer slots. Those that are leaving go by
// themselves, at a time that only a later answer reveals.
type holders struct{ staying, leaving owners }

type verb string

const (
	placed   verb = "placed"
	refused  verb = "refused"
	released verb = "released"
	fenced   verb = "fenced"
	read     verb = "read"
)

// answer is a call on one volume, with what the client was told.
type answer struct {
	verb  verb
	owner structs.OwnerID
	node  structs.NodeID
	seen  holders
}

func (h holders) after(a answer, slots int) (possible bool, next holders) {
	next = holders{owners{}, owners{}}
	maps.Copy(next.staying, h.staying)
	maps.Copy(next.leaving, h.leaving)
	switch a.verb {
	case placed:
		if next.staying[a.owner] = a.node; len(next.staying) == slots {
			clear(next.leaving)
		}
		return len(next.staying) <= slots, next
	case refused:
		return len(h.staying)+len(h.leaving) >= slots, h
	case read:
		for owner, node := range a.seen.leaving {
			if h.leaving[owner] != node {
				return false, h
			}
		}
		return maps.Equal(h.staying, a.seen.staying) && len(a.seen.staying)+len(a.seen.leaving) <= slots, a.seen
	}
	for owner, node := range h.staying {
		if a.verb == released && owner == a.owner || a.verb == fenced && node == a.node {
			delete(next.staying, owner)
			next.leaving[owner] = node
		}
	}
	return true, next
}

func volumeModel(slots int) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return holders{} },
		Step: func(state, input, _ any) (bool, any) { return state.(holders).after(input.(answer), slots) },
		Equal: func(a, b any) bool {
			return maps.Equal(a.(holders).staying, b.(holders).staying) && maps.Equal(a.(holders).leaving, b.(holders).leaving)
		},
		DescribeOperation: func(input, _ any) string { return fmt.Sprint(input) },
	}
}

func TestModelAcceptsOnlyWhatOneServerCouldHaveSaid(t *testing.T) {
	a, b := answer{verb: placed, owner: "a", node: "n1"}, answer{verb: placed, owner: "b", node: "n2"}
	release, refusal := answer{verb: released, owner: "a"}, answer{verb: refused}
	nobody, onlyA := answer{verb: read}, answer{verb: read, seen: holders{staying: owners{"a": "n1"}}}
	for name, c := range map[string]struct {
		answers []answer
		want    bool
	}{
		"a handover":               {[]answer{a, onlyA, release, refusal, b}, true},
		"a handover by fence":      {[]answer{a, {verb: fenced, node: "n1"}, b}, true},
		"a fence of another node":  {[]answer{a, {verb: fenced, node: "n3"}, b}, false},
		"two writers":              {[]answer{a, b}, false},
		"a lost claim":             {[]answer{a, nobody}, false},
		"a stale read":             {[]answer{a, release, onlyA}, false},
		"a refusal of a free slot": {[]answer{a, release, nobody, refusal}, false},
	} {
		var history []porcupine.Operation
		for i, answer := range c.answers {
			history = append(history, porcupine.Operation{Input: answer, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if got := porcupine.CheckOperations(volumeModel(1), history); got != c.want {
			t.Errorf("%s: linearizable is %t", name, got)
		}
	}
}
