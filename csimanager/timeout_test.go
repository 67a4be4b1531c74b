package csimanager

import (
	"errors"
	"testing"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

func TestMostSpecificTimeoutWins(t *testing.T) {
	timeouts := Timeouts{{"", "", 1}, {"disk", "", 2}, {"", CallCreate, 3}, {"disk", CallCreate, 4}, {"nfs", CallCopy, 5}}
	for _, want := range []Timeout{
		{"lvm", CallAttach, 1}, {"disk", CallAttach, 2}, {"lvm", CallCreate, 3}, {"disk", CallCreate, 4},
		{"disk", CallCopy, 4}, {"nfs", CallCopy, 5}, {"nfs", CallCreate, 3}, {"disk", CallValidate, 0},
	} {
		if got := timeouts.of(want.Plugin, want.Call); got != want.Duration {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestEachKindOfCallTakesItsTimeout(t *testing.T) {
	for op, call := range map[control.Op]CallKind{
		control.OpCreate: CallCreate, control.OpDelete: CallDelete, control.OpAttach: CallAttach, control.OpDetach: CallDetach,
		control.OpExpand: CallExpand, control.OpModify: CallModify, control.OpValidate: CallValidate,
		control.OpSnapshot: CallSnapshot, control.OpDeleteSnapshot: CallDeleteSnapshot,
	} {
		c := Controller{cfg: ControllerConfig{Timeouts: Timeouts{{"disk", call, time.Hour}}}}
		if got := c.rules(1).Timeout("disk", op); got != time.Hour {
			t.Errorf("%s has %v", op, got)
		}
	}
	for action, call := range map[*mounter.Action]CallKind{
		{Kind: mounter.Stage}: CallStage, {Kind: mounter.Publish}: CallPublish, {Kind: mounter.Expand}: CallNodeExpand,
		{Kind: mounter.Unpublish}: CallUnpublish, {Kind: mounter.Unstage}: CallUnstage,
	} {
		action.Disk.Plugin = "disk"
		config := NodeConfig{Timeouts: Timeouts{{"disk", call, time.Hour}}}
		if got := config.timeout(action); got != time.Hour {
			t.Errorf("%s has %v", action.Kind, got)
		}
	}
}

func TestSenselessTimeoutsAreRefused(t *testing.T) {
	for _, timeouts := range []Timeouts{
		{{"disk", "clone", time.Hour}}, {{"disk", CallCopy, 0}}, {{"", "", 8 * 24 * time.Hour}}, {{"disk", CallCopy, 1}, {"disk", CallCopy, 2}},
	} {
		if err := timeouts.Validate(); !errors.Is(err, structs.ErrInvalid) {
			t.Errorf("%v gave %v", timeouts, err)
		}
	}
}
