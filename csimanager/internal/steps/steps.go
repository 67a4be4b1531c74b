// Package steps puts the commands of a node or a controller into as few log entries as it
// can, and gives each its own result. See [structs.ReportSteps].
//
// The package imports structs, level and limits.
package steps

import (
	"errors"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// maxBytes keeps a full entry far below the limits on a message. A larger step goes alone.
const maxBytes = 4 << 10

// Fits reports whether a command may share an entry in a state of the level.
func Fits(command structs.Command, at structs.Level) bool {
	if at < level.Steps {
		return false
	}
	// The controller's barrier becomes an empty step.
	if release, ok := command.(*structs.Release); ok {
		return len(release.Owners) == 0
	}
	_, ok := structs.Internal(private.Access{}).StepOf(command)
	return ok && limits.Size(command) <= maxBytes
}

// Join returns one command for several that fit, and a lone command as it is.
func Join(commands []structs.Command) structs.Command {
	if len(commands) == 1 {
		return commands[0]
	}
	joined := &structs.ReportSteps{Steps: make([]structs.ReportedStep, len(commands))}
	for i, command := range commands {
		joined.Steps[i], _ = structs.Internal(private.Access{}).StepOf(command)
	}
	return joined
}

// ErrorOf returns the error of one of the joined commands, given that of their entry.
func ErrorOf(step int, err error) error {
	partial, ok := errors.AsType[*structs.PartialError](err)
	if !ok {
		return err
	}
	for _, skipped := range partial.Skipped {
		if skipped.Step != step {
			continue
		}
		if own := (structs.Result{Refusal: skipped.Refusal, Error: skipped.Error}).Err(); own != nil {
			return own
		}
		return err
	}
	return nil
}
