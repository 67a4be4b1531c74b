package jobs

import (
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
	type group struct {
		namespace structs.Namespace
		job, name string
	}
	positions := make(map[group]spec.Position, len(files.Workloads))
	for _, w := range files.Workloads {
		positions[group{w.Namespace, w.Job, w.Group}] = w.Position
	}
	for i := range sub.requests {
		r := &sub.requests[i]
		exists := func(v structs.VolumeRequest) bool { return v.Template != nil && s.Volume(v.VolumeKey(r.Owner)) != nil }
		if !slices.ContainsFunc(r.Volumes, exists) {
			continue
		}
		for _, u := range sub.registered.Unapplied(&structs.RegisterVolumes{Volumes: r.TemplateVolumes(), KeepExisting: true}) {
			sub.unapplied = append(sub.unapplied, spec.Warning{Position: positions[group{r.Owner.Namespace, r.Owner.Job, r.Owner.Group}], Text: u.Text})
		}
	}
}
