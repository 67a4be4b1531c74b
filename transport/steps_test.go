package transport

import (
	"errors"
	"reflect"
	"testing"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

func stepsOf(commands ...structs.Command) *structs.ReportSteps {
	report := &structs.ReportSteps{Steps: make([]structs.ReportedStep, len(commands))}
	for i, command := range commands {
		report.Steps[i], _ = structs.Internal(private.Access{}).StepOf(command)
	}
	return report
}

func TestNodesStepsHoldOnlyWhatItMaySendSingly(t *testing.T) {
	r := newRig(t, Limits{})
	n1, view := r.client(node1), r.Store().Snapshot().NodeView("n1")
	own, attachment := &structs.BeginPublish{Claim: view.Claims[0].Ref()}, view.Attachments[0].Ref()
	others := append(r.commandsOf("n2"), &structs.FinishDetach{Attachment: attachment},
		&structs.FailAttachment{Attachment: attachment, State: structs.AttachmentDetaching})
	for _, command := range wire.Commands() {
		if _, listed := nodesOf(r.Store().Snapshot(), command); !listed {
			others = append(others, command)
		}
	}
	for _, other := range others {
		if _, fits := structs.Internal(private.Access{}).StepOf(other); !fits {
			continue
		}
		if _, err := n1.Propose(t.Context(), stepsOf(own, other)); !errors.Is(err, structs.ErrDenied) {
			t.Errorf("beside %T: %v", other, err)
		}
	}
	two := &structs.ReportSteps{Steps: []structs.ReportedStep{{BeginPublish: own, FinishDetach: &structs.FinishDetach{Attachment: attachment}}}}
	if _, err := n1.Propose(t.Context(), two); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("two commands in one step gave %v", err)
	}
	if state := r.Store().Snapshot().NodeView("n1").Claims[0].State; state != structs.ClaimReserved {
		t.Errorf("the claim is %s", state)
	}
}

func TestNodesStepsAboutUnknownClaimsAreAnsweredBesideTheOthers(t *testing.T) {
	r := newRig(t, Limits{})
	n1, own := r.client(node1), r.Store().Snapshot().NodeView("n1").Claims[0].Ref()
	gone := own
	gone.Generation += 100
	failedSteps := func(command structs.Command) (steps []int) {
		_, err := n1.Propose(t.Context(), command)
		partial, ok := errors.AsType[*structs.PartialError](err)
		if !ok {
			t.Fatalf("got %v", err)
		}
		for _, skipped := range partial.Skipped {
			if steps = append(steps, skipped.Step); !errors.Is(skipped.Error, structs.ErrStale) {
				t.Errorf("step %d: %v", skipped.Step, skipped.Error)
			}
		}
		return steps
	}

	r.lose.Store(1)
	if got := failedSteps(stepsOf(&structs.FinishUnpublish{Claim: gone}, &structs.BeginPublish{Claim: gone})); !reflect.DeepEqual(got, []int{1}) || r.lose.Load() != 1 {
		t.Errorf("the steps %v failed, and %d commands were submitted", got, 1-r.lose.Load())
	}
	// The first answer is lost, so this one comes from the receipt.
	got := failedSteps(stepsOf(&structs.BeginPublish{Claim: gone}, &structs.FinishPublish{Claim: own}, &structs.BeginPublish{Claim: own},
		&structs.FinishUnpublish{Claim: gone}, &structs.FinishPublish{Claim: gone}))
	if !reflect.DeepEqual(got, []int{0, 1, 4}) {
		t.Errorf("the steps %v failed", got)
	}
	if state := r.Store().Snapshot().Claim(own.Key).State; state != structs.ClaimPublishing {
		t.Errorf("the claim is %s", state)
	}
}
