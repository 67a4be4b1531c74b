package csiconn

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/structs"
)

// Class says what a caller may do after an error.
type Class int

const (
	// Retry means that the call is over, and may succeed later. It may have had
	// part of its effect, so it must still be undone.
	Retry Class = iota
	// Final means that the same call would fail again.
	Final
	// Unknown means that the call may have succeeded, or may yet.
	Unknown
)

// Classify reads a call's error as the specification's tables do. Any error that
// isn't a plugin's is Retry.
func Classify(err error) Class {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.Unimplemented, codes.AlreadyExists, codes.OutOfRange:
		return Final
	case codes.DeadlineExceeded, codes.Canceled, codes.Unavailable:
		return Unknown
	}
	return Retry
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
