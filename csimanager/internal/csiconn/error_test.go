package csiconn

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/csimanager/internal/control"
)

func TestErrorsAreReadAsTheSpecificationSays(t *testing.T) {
	for outcome, c := range map[control.Outcome]struct {
		class Class
		codes []codes.Code
	}{
		control.Final:    {Final, []codes.Code{codes.InvalidArgument, codes.Unimplemented, codes.OutOfRange}},
		control.Conflict: {Final, []codes.Code{codes.AlreadyExists}},
		control.Unknown:  {Unknown, []codes.Code{codes.DeadlineExceeded, codes.Canceled, codes.Unavailable}},
		control.NotFound: {Retry, []codes.Code{codes.NotFound}},
		control.NoRoom:   {Retry, []codes.Code{codes.ResourceExhausted}},
		control.Retry:    {Retry, []codes.Code{codes.Aborted, codes.FailedPrecondition, codes.Internal, codes.Unauthenticated, codes.PermissionDenied}},
	} {
		for _, code := range c.codes {
			if err := fmt.Errorf("wrapped: %w", &callError{code: code}); Classify(err) != c.class || outcomeOf(err) != outcome {
				t.Errorf("%v is class %d and %s, want %d and %s", code, Classify(err), outcomeOf(err), c.class, outcome)
			}
		}
	}
}
