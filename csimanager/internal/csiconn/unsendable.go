package csiconn

import (
	"errors"
	"fmt"
	"maps"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// maxRequestBytes is what a gRPC server takes unless it was told otherwise.
const maxRequestBytes = 4 << 20

// whyUnsendable returns why a request that failed with the code can never reach the
// plugin's handler, or "". Such a request made nothing, and its failure is final.
// It is judged only after the attempt, since a plugin may take more than is usual.
func whyUnsendable(request any, code codes.Code) string {
	message, _ := request.(proto.Message)
	if code == codes.ResourceExhausted && proto.Size(message) > maxRequestBytes {
		return fmt.Sprintf("the call takes %d bytes, which is more than the plugin accepts", proto.Size(message))
	}
	if code == codes.Internal {
		if _, err := proto.Marshal(message); err != nil {
			return "a parameter, context, secret, topology or mount flag is not UTF-8 text, so no plugin can be sent it"
		}
	}
	return ""
}

func isUnsendable(err error) bool {
	failed, ok := errors.AsType[*callError](err)
	return ok && failed.unsendable
}

func sendableSecrets(secrets map[string]string) map[string]string {
	kept := maps.Clone(secrets)
	maps.DeleteFunc(kept, func(name, secret string) bool { return !utf8.ValidString(name) || !utf8.ValidString(secret) })
	if limits.CheckPart(kept) != nil {
		return nil
	}
	return kept
}

// storable turns an answer that is too large for the log into a failure. It keeps the
// ID of what was made, by which that can be deleted.
func storable(reply control.Reply) control.Reply {
	stored := reply
	stored.Volumes = nil // A list is only compared with the state.
	if data, err := wire.Marshal(&stored); err == nil && len(data) <= limits.AnswerBytes && wire.CheckItems(data) == nil {
		return reply
	}
	failed := control.Reply{Outcome: control.Conflict, Message: fmt.Sprintf(
		"the plugin's answer can't be stored: the limit is %d bytes and %d topologies", limits.AnswerBytes, limits.Items)}
	if limits.CheckPart(reply.ExternalID) == nil {
		failed.ExternalID = reply.ExternalID
	}
	return failed
}

// Shorten bounds a message and makes it printable, in a form that storing it leaves as it is.
func Shorten(message string) string {
	// The first pass can lengthen text, since a replacement character of three bytes stands for each invalid one.
	return structs.Failure{Message: structs.Failure{Message: message}.Printable().Message}.Printable().Message
}
