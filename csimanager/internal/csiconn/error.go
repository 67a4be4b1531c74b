package csiconn

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/structs"
)

// OutcomeOf reads a failed call's error as the specification's tables do.
func OutcomeOf(err error) control.Outcome {
	switch status.Code(err) {
	case codes.NotFound:
		return control.NotFound
	case codes.ResourceExhausted:
		return control.NoRoom
	case codes.AlreadyExists:
		return control.Conflict
	case codes.InvalidArgument, codes.Unimplemented, codes.OutOfRange:
		return control.Final
	case codes.DeadlineExceeded, codes.Canceled, codes.Unavailable:
		return control.Unknown
	}
	if errors.Is(err, structs.ErrInvalid) {
		return control.Final
	}
	return control.Retry
}

// isRefusal reports whether an error that is worth a retry says that the call did nothing.
func isRefusal(err error) bool {
	code := status.Code(err)
	return code == codes.PermissionDenied || code == codes.Unauthenticated || code == codes.FailedPrecondition
}

// callError is a failed call, with a message that is safe to show.
type callError struct {
	method  string
	code    codes.Code
	message string
	// unsendable means that the request can never reach the plugin.
	unsendable bool
}

func (e *callError) Error() string {
	return e.method + ": " + e.code.String() + ": " + structs.Failure{Message: e.message}.Printable().Message
}

// GRPCStatus serves [status.Code].
func (e *callError) GRPCStatus() *status.Status { return status.New(e.code, e.message) }
