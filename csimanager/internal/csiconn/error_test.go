package csiconn

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/csimanager/internal/control"
)

func TestErrorsAreReadAsTheSpecificationSays(t *testing.T) {
	for outcome, list := range map[control.Outcome][]codes.Code{
		control.Final:    {codes.InvalidArgument, codes.Unimplemented, codes.OutOfRange},
		control.Conflict: {codes.AlreadyExists},
		control.Unknown:  {codes.DeadlineExceeded, codes.Canceled, codes.Unavailable},
		control.NotFound: {codes.NotFound},
		control.NoRoom:   {codes.ResourceExhausted},
		control.Retry:    {codes.Aborted, codes.FailedPrecondition, codes.Internal, codes.Unauthenticated, codes.PermissionDenied},
	} {
		for _, code := range list {
			if got := OutcomeOf(fmt.Errorf("wrapped: %w", &callError{code: code})); got != outcome {
				t.Errorf("%v is %s, want %s", code, got, outcome)
			}
		}
	}
}
