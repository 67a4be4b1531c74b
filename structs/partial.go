package structs

import "fmt"

// PartialError says which steps of a partial [Commit], or of a [ReportSteps], were left out. Unlike any other
// error it doesn't mean that nothing has changed: all other steps were applied.
type PartialError struct {
	Skipped []SkippedStep `json:"skipped"`
}

// SkippedStep is a step that was left out, with its refusal or its error. A repeated
// proposal gets the cause of only the first, and of each other error the kind.
type SkippedStep struct {
	// Step is the position in [Commit.Steps] or [ReportSteps.Steps].
	Step    int      `json:"step"`
	Refusal *Refusal `json:"refusal,omitempty"`
	Error   *Error   `json:"error,omitempty"`
}

func (e *PartialError) Error() string {
	message := fmt.Sprintf("the command was applied without %d of its steps", len(e.Skipped))
	if len(e.Skipped) > 0 {
		message += fmt.Sprintf("; the first because: %v", Result{Refusal: e.Skipped[0].Refusal, Error: e.Skipped[0].Error}.Err())
	}
	return message
}
