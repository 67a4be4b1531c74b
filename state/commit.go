package state

import (
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/structs"
)

// prepareReserve does what a Reserve asks for ahead of its requests. Each part is a step
// of its own, so the outcome is that of the same commands in separate entries.
func (t *txn) prepareReserve(c *structs.Reserve) error {
	var parts []structs.Command
	if len(c.Release) > 0 {
		parts = append(parts, &structs.Release{Owners: c.Release})
	}
	if len(c.Volumes) > 0 {
		parts = append(parts, &structs.RegisterVolumes{Volumes: c.Volumes, KeepExisting: true})
	}
	for i := range c.Selections {
		parts = append(parts, &c.Selections[i])
	}
	for _, part := range parts {
		if err := t.step(part); err != nil {
			return err
		}
	}
	return nil
}

// applySteps applies all steps of a Commit, or fails.
func (t *txn) applySteps(c *structs.Commit) error {
	for i := range c.Steps {
		if err := t.step(&c.Steps[i]); err != nil {
			return err
		}
	}
	return nil
}

// appliesPartly reports whether each step of a command succeeds or fails by itself.
func appliesPartly(command structs.Command) bool {
	switch c := command.(type) {
	case *structs.Commit:
		return c.Partial
	case *structs.ReportSteps:
		return true
	}
	return false
}

// applyPartly applies each step of such a command as if it were an entry. A transaction can't
// take back one step and keep the others, but those who apply entries can.
func applyPartly(entry Entry, at structs.Level, apply func(Entry) error) error {
	if err := level.Require(entry.Command, at); err != nil {
		return err
	}
	var partial structs.PartialError
	note := func(step int, err error) {
		if err != nil {
			cause := resultOf(entry, err)
			partial.Skipped = append(partial.Skipped, structs.SkippedStep{Step: step, Refusal: cause.Refusal, Error: cause.Error})
		}
	}
	switch c := entry.Command.(type) {
	case *structs.Commit:
		for i := range c.Steps {
			entry.Command = &c.Steps[i]
			note(i, apply(entry))
		}
	case *structs.ReportSteps:
		for i := range c.Steps {
			if entry.Command = c.Steps[i].Command(); entry.Command == nil {
				continue
			}
			err := structs.Proposal{Command: entry.Command}.Validate()
			if err == nil {
				err = apply(entry)
			}
			note(i, err)
		}
	}
	if len(partial.Skipped) == 0 {
		return nil
	}
	return &structs.PartialError{Skipped: partial.Skipped}
}
