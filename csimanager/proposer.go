package csimanager

import (
	"context"

	"github.com/volclaim/volclaim/structs"
)

// Proposer writes to the state. Propose returns once the command is committed and
// applied to the local store, with its refusal or error. It must be safe for
// concurrent use.
type Proposer interface {
	Propose(ctx context.Context, command structs.Command) (structs.Index, error)
}
