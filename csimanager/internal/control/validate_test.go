package control

import (
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func existing(id structs.VolumeID) structs.VolumeSpec {
	s := spec(id)
	s.ExternalID = structs.ExternalID(id)
	return s
}

func TestValidationWithoutAnAnswerEndsAndLeavesNoProblem(t *testing.T) {
	for outcome, calls := range map[Outcome]int{NotFound: 1, Final: 1, Unknown: 3, Retry: 3, Unsent: 3} {
		r := newRig(t, Config{})
		r.do(healthy("a", allFeatures), register(existing("x")))
		for range calls {
			if r.answer(OpValidate, ended(outcome)); r.volume("x").Status.Failure != nil {
				t.Errorf("%s: the status shows %v", outcome, r.volume("x").Status.Failure)
			}
			r.pass(time.Second / 2)
		}
		if r.wantOpen(); !r.volume("x").Settled() {
			t.Errorf("%s: the volume is %+v", outcome, r.volume("x").Status)
		}
		r.do(reserve("x", "a"))
		r.wantOpen(OpAttach)
	}
}

func TestAttachGoesAheadOfAValidationThatIsToBeRepeated(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), register(existing("x")))
	if call := r.answer(OpValidate, ended(Retry)).Call; call.Deadline.Time().Sub(r.now) != validateTimeout {
		t.Errorf("the validation may hold up an attach until %v", call.Deadline.Time())
	}
	r.do(reserve("x", "a"))
	r.wantOpen(OpAttach)
}

func TestValidationThatHangsIsNotRepeated(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), register(existing("x")))
	r.pass(validateTimeout - time.Millisecond)
	if r.answer(OpValidate, ended(Unknown)); !r.volume("x").Settled() {
		t.Errorf("the volume is %+v", r.volume("x").Status)
	}
}
