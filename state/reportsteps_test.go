package state_test

import (
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// reportSteps has an empty step in the place of a command that no step can hold.
func (c chooser) reportSteps() *structs.ReportSteps {
	report := &structs.ReportSteps{}
	for range 1 + c.number(5) {
		step, _ := structs.Internal(private.Access{}).StepOf(c.nextStep())
		if c.oneIn(4) {
			step, _ = structs.Internal(private.Access{}).StepOf(pick[structs.Command](c,
				&structs.BeginPublish{Claim: c.claim().Ref()}, &structs.FinishPublish{Claim: c.claim().Ref()},
				&structs.FailClaim{Claim: c.claim().Ref(), Failure: c.failure()}, &structs.BeginAttach{Attachment: c.attachment().Ref()},
				&structs.FinishCreate{Volume: c.volume().Ref(), ExternalID: c.disk()}))
		}
		report.Steps = append(report.Steps, step)
	}
	return report
}

// With gives each command the same index, so equal states have equal rows.
func TestReportedStepsEndAsEntriesOfTheirOwnWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := play(t, applyOne)
		for i, before := range h.states[100:] {
			if before.Level() < 2 {
				continue
			}
			report := chooser{t: t, now: before, past: h.states[90+i]}.reportSteps()
			want, failed := before, []structs.SkippedStep(nil)
			for i := range report.Steps {
				if command := report.Steps[i].Command(); command == nil {
					continue
				} else if next, err := want.With(command); err == nil {
					want = next
				} else {
					cause, _ := errors.AsType[*structs.Error](err)
					failed = append(failed, structs.SkippedStep{Step: i, Error: cause})
				}
			}
			got, err := before.With(report)
			if (err != nil) != (failed != nil) || err != nil && !reflect.DeepEqual(err, &structs.PartialError{Skipped: failed}) {
				t.Fatalf("got %v, want the failures %v", err, failed)
			}
			if !reflect.DeepEqual(contents(got), contents(want)) {
				t.Fatal("the entry gave another state than its steps")
			}
		}
	})
}

func TestRepeatedReportOfStepsGetsEachKindOfErrorAndChangesNothing(t *testing.T) {
	c := newCluster(t, disk("db"))
	c.do(reserve("web", "n1", "db"))
	attachment := c.Snapshot().NodeView("n1").Attachments[0].Ref()
	entry := state.Entry{Index: c.Snapshot().Index() + 1}
	entry.ID, entry.Command = "steps", &structs.ReportSteps{Steps: []structs.ReportedStep{
		{BeginPublish: &structs.BeginPublish{Claim: c.Snapshot().NodeView("n1").Claims[0].Ref()}}, // It isn't attached yet.
		{BeginAttach: &structs.BeginAttach{Attachment: attachment}},
		{},
		{FinishCreate: &structs.FinishCreate{}},
		{FinishAttach: &structs.FinishAttach{Attachment: attachment}},
		{BeginAttach: &structs.BeginAttach{Attachment: attachment}},
	}}
	for first := entry.Index; entry.Index < first+2; entry.Index++ {
		result, kinds := c.Apply(entry)[0], map[int]structs.ErrorKind{}
		for _, skipped := range result.Partial.Skipped {
			kinds[skipped.Step] = skipped.Error.Kind
		}
		equal(t, result.Index, first)
		equal(t, kinds, map[int]structs.ErrorKind{0: structs.ErrStale, 3: structs.ErrInvalid, 5: structs.ErrStale})
		view := c.Snapshot().NodeView("n1")
		equal(t, view.Attachments[0].State, structs.AttachmentAttached)
		equal(t, view.Claims[0].State, structs.ClaimReserved)
	}
}

func TestReportOfStepsIsRefusedWholeIfNoStateCouldTakeIt(t *testing.T) {
	newClusterAt(t, 1).fails(&structs.ReportSteps{}, structs.ErrOutdated, "needs level 2")
	both := structs.ReportedStep{FinishPublish: &structs.FinishPublish{}, FinishDetach: &structs.FinishDetach{}}
	newCluster(t).fails(&structs.ReportSteps{Steps: []structs.ReportedStep{both}}, structs.ErrInvalid, "more than one command")
	if _, err := state.NewStore().Propose(t.Context(), &structs.ReportSteps{Steps: make([]structs.ReportedStep, 257)}); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("257 steps gave %v", err)
	}
}

func TestEachFieldOfAStepHoldsItsCommand(t *testing.T) {
	for i := range reflect.TypeFor[structs.ReportedStep]().NumField() {
		var step structs.ReportedStep
		field := reflect.ValueOf(&step).Elem().Field(i)
		field.Set(reflect.New(field.Type().Elem()))
		if again, ok := structs.Internal(private.Access{}).StepOf(step.Command()); !ok || again != step {
			t.Errorf("a %s is lost", field.Type())
		}
	}
}
