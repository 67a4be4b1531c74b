package control

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestFailureSaysNotFoundWhereTheLevelHasTheField(t *testing.T) {
	for _, c := range []struct {
		level   structs.Level
		outcome Outcome
		want    bool
	}{{2, NotFound, true}, {2, Retry, false}, {1, NotFound, false}} {
		r := newRigAt(t, c.level, Config{})
		r.do(healthy("a", allFeatures))
		r.ready("x")
		r.do(reserve("x", "a"))
		r.answer(OpAttach, ended(Done))
		r.do(release("x", "a"))
		r.answer(OpDetach, ended(c.outcome))
		if f := r.attachment("x", "a").Failure; f == nil || f.NotFound != c.want {
			t.Errorf("%s at level %d is stored as %#v", c.outcome, c.level, f)
		}
	}
}
