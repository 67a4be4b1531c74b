package jobs

import (
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// findUnapplied notes what the files change and the storage won't follow. The state is the
// one before the submission.
func (sub *submission) findUnapplied(files *spec.Bundle, s *state.Snapshot) {
	for _, u := range s.Unapplied(sub.registrations...) {
		at := files.VolumePosition(u.Volume)
		if u.Class != nil && u.Class.Kind != "" {
			at = files.OtherClassPosition(u.Class)
		} else if u.Class != nil {
			at = files.ClassPosition(u.Class.ID)
		}
		sub.unapplied = append(sub.unapplied, spec.Warning{Position: at, Text: u.Text})
	}
	positionOf := workloadPositions(files)
	for i := range sub.requests {
		r := &sub.requests[i]
		exists := func(v structs.VolumeRequest) bool { return v.Template != nil && s.Volume(v.VolumeKey(r.Owner)) != nil }
		if !slices.ContainsFunc(r.Volumes, exists) {
			continue
		}
		for _, u := range sub.registered.Unapplied(templatesOf(r)) {
			sub.unapplied = append(sub.unapplied, spec.Warning{Position: positionOf(r.Owner), Text: u.Text})
		}
	}
}

// checkAttributes refuses a template whose attributes class is missing or another plugin's,
// which the scheduler would find only after the other files had been registered.
func (sub *submission) checkAttributes(files *spec.Bundle) error {
	for i := range sub.requests {
		r := &sub.requests[i]
		if slices.ContainsFunc(r.Volumes, func(v structs.VolumeRequest) bool { return v.Template != nil && v.Template.AttributesClass != "" }) {
			if _, err := sub.registered.With(templatesOf(r)); err != nil {
				return fmt.Errorf("%s: %w", workloadPositions(files)(r.Owner), err)
			}
		}
	}
	return nil
}

func templatesOf(r *structs.Request) structs.Command {
	return &structs.RegisterVolumes{Volumes: r.TemplateVolumes(), KeepExisting: true}
}

// workloadPositions returns a function that says where an owner's workload is declared.
func workloadPositions(files *spec.Bundle) func(structs.Owner) spec.Position {
	type group struct {
		namespace structs.Namespace
		job, name string
	}
	positions := make(map[group]spec.Position, len(files.Workloads))
	for _, w := range files.Workloads {
		positions[group{w.Namespace, w.Job, w.Group}] = w.Position
	}
	return func(o structs.Owner) spec.Position { return positions[group{o.Namespace, o.Job, o.Group}] }
}
