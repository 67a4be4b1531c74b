package control

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func TestVolumeWhoseCreatesWereAllRefusedGoesAtOnce(t *testing.T) {
	forbidden := Reply{Outcome: Retry, Message: "forbidden", Refused: true}
	for name, test := range map[string]struct {
		replies []Reply
		gone    bool
	}{
		"invalid":                {[]Reply{ended(Final)}, true},
		"each kind of refusal":   {[]Reply{ended(NoRoom), ended(NotFound), ended(Unsent), forbidden, ended(Final)}, true},
		"exists":                 {[]Reply{ended(Conflict)}, false},
		"internal error, before": {[]Reply{ended(Retry), ended(Final)}, false},
		"timeout, before":        {[]Reply{ended(Unknown), ended(Final)}, false},
	} {
		for _, command := range []structs.Command{&structs.DeleteVolume{Volume: key("x")}, &structs.DeregisterVolume{Volume: key("x")}} {
			r := newRig(t, Config{})
			r.do(healthy("a", allFeatures), register(spec("x")))
			for _, reply := range test.replies {
				r.pass(time.Minute)
				r.answer(OpCreate, reply)
			}
			r.elect()
			if err := r.apply(command); (r.volume("x") == nil) != test.gone {
				t.Errorf("%s: after %T, which gave %v, the volume is %+v", name, command, err, r.volume("x"))
			}
		}
	}
}

func TestVolumeThatIsDeletedDuringItsCreateGoesWithTheRefusal(t *testing.T) {
	r := newRig(t, Config{})
	r.do(healthy("a", allFeatures), register(spec("x")))
	r.do(&structs.DeleteVolume{Volume: key("x")})
	if r.answer(OpCreate, ended(Final)); r.volume("x") != nil {
		t.Errorf("the volume is %+v", r.volume("x").Status)
	}
	r.wantOpen()
}

func TestWaitForALostCreateDoesNotBeginAnewWithEachLeader(t *testing.T) {
	r := newRig(t, Config{SettleTime: time.Hour})
	r.do(healthy("a", allFeatures), register(spec("x")))
	r.elect() // The first leader's call is never answered.
	r.answer(OpCreate, ended(Final))
	r.do(&structs.DeleteVolume{Volume: key("x")})
	for _, gone := range []bool{false, false, true} {
		r.answer(OpCreate, ended(Final))
		if got := r.volume("x") == nil; got != gone {
			t.Fatalf("at %v, the volume is gone: %v", r.now, got)
		}
		r.now = r.now.Add(31 * time.Minute)
		r.elect()
	}
}

func TestDeletingVolumeWhoseIDCannotBeLearnedCanBeGivenUp(t *testing.T) {
	r, giveUp := newRig(t, Config{}), &structs.DeregisterVolume{Volume: key("x")}
	r.do(healthy("a", allFeatures), register(spec("x")))
	r.answer(OpCreate, ended(Retry))
	r.do(&structs.DeleteVolume{Volume: key("x")})
	if err := r.apply(giveUp); !errors.Is(err, structs.ErrInUse) {
		t.Fatalf("during a call, got %v", err)
	}
	r.answer(OpCreate, ended(Retry))
	if r.do(giveUp); r.volume("x") != nil {
		t.Errorf("the volume is %+v", r.volume("x").Status)
	}
}

func TestCopyThatMayBeEmptyIsNeverAskedForAgain(t *testing.T) {
	empty := Reply{Outcome: Conflict, Message: "no source", ExternalID: "blank", Empty: true}
	start := func(level structs.Level) (*rig, structs.VolumeSpec) {
		r, x := newRigAt(t, level, Config{}), spec("x")
		x.Source.ExternalSnapshot = "monday"
		r.do(healthy("a", allFeatures), register(x))
		r.answer(OpCreate, empty)
		r.pass(time.Hour)
		r.wantOpen()
		return r, x
	}
	start(1)

	// A repeat could return the same disk and name the source, as after the plugin's upgrade.
	r, x := start(2)
	r.do(register(x))
	r.elect()
	if r.wantOpen(); !r.volume("x").Status.Failure.Final || !strings.Contains(r.volume("x").Status.Failure.Message, "may be empty") {
		t.Errorf("the status shows %v", r.volume("x").Status.Failure)
	}
	r.do(&structs.FinishCreate{Volume: r.volume("x").Ref(), ExternalID: "blank"})
	if state := r.volume("x").Status.State; state != structs.VolumeCreating {
		t.Fatalf("a late reply made the volume %s", state)
	}

	r.do(register(spec("x")))
	if r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "blank"}); r.volume("x").Status.State != structs.VolumeReady {
		t.Errorf("without a source, the volume is %+v", r.volume("x").Status)
	}
}
