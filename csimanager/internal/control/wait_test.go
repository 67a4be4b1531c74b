package control

import (
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func TestFinalFailureIsTriedAgainSlowly(t *testing.T) {
	for op, start := range map[Op]func(*rig){
		OpCreate: func(r *rig) { r.do(register(spec("y"))) },
		OpAttach: func(r *rig) { r.do(reserve("x", "a")) },
		OpExpand: func(r *rig) { r.do(expand("x", 1<<30)) },
		OpDelete: func(r *rig) { r.do(&structs.DeleteVolume{Volume: key("x")}) },
		OpDetach: func(r *rig) {
			r.do(reserve("x", "a"))
			r.answer(OpAttach, ended(Done))
			r.do(release("x", "a"))
		},
	} {
		t.Run(string(op), func(t *testing.T) {
			r := newRig(t, Config{})
			r.do(healthy("a", allFeatures))
			r.ready("x")
			start(r)
			for _, seconds := range []time.Duration{10, 20, 40, 80, 160, 300, 300} {
				pause := seconds * time.Second
				r.answer(op, ended(Final))
				r.pass(pause*3/4 - time.Millisecond)
				r.wantOpen()
				r.pass(pause/4 + time.Millisecond)
				r.wantOpen(op)
			}
		})
	}
}

func TestSnapshotThatFailedForGoodIsNotTakenAtALaterMoment(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures))
	r.ready("x")
	r.do(&structs.CreateSnapshot{Volume: key("x"), ID: "monday"})
	r.answer(OpSnapshot, ended(Final))
	r.pass(24 * time.Hour)
	r.wantOpen()
}

func TestLongerTimeoutOfACopyLengthensItsSettleTime(t *testing.T) {
	r, x := newRig(t, Config{Timeout: func(_ structs.PluginID, op Op) time.Duration {
		return map[Op]time.Duration{opCopy: time.Hour}[op]
	}}), spec("x")
	r.do(healthy("a", allFeatures), register(spec("plain")))
	wantDeadline := func(action Action, d time.Duration) {
		t.Helper()
		if got := action.Call.Deadline.Time().Sub(r.now); got != d {
			t.Errorf("the call has %v, want %v", got, d)
		}
	}
	wantDeadline(r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "plain"}), 2*time.Minute)

	x.Source.ExternalSnapshot = "monday"
	r.do(register(x))
	wantDeadline(r.answer(OpCreate, ended(Unknown)), time.Hour)
	r.do(&structs.DeleteVolume{Volume: key("x")})
	r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "x"})
	r.pass(63 * time.Minute)
	r.wantOpen()
	r.pass(time.Minute)
	r.wantOpen(OpDelete)
}
