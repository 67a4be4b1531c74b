package jobs

import (
	"fmt"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// unfilledTemplates warns of the classes and volumes whose parameters have a template that
// the plugin can't fill in, or couldn't when it made the volume.
func unfilledTemplates(files *spec.Bundle, s *state.Snapshot) (warnings []spec.Warning) {
	for _, class := range files.Classes {
		if why := (&structs.VolumeSpec{Parameters: class.Parameters}).WhyNotFilled(s.Level()); why != "" {
			warnings = append(warnings, spec.Warning{Position: files.ClassPosition(class.ID), Text: fmt.Sprintf("class %s: %s", class.ID, why)})
		}
	}
	for i := range files.Volumes {
		v, why := s.Volume(files.Volumes[i].Key()), ""
		switch {
		case v == nil:
		case v.Status.State == structs.VolumePending:
			why = v.Spec.WhyNotFilled(s.Level())
		case v.MayShareDirectory():
			key, _ := v.Spec.PathTemplate()
			why = fmt.Sprintf("it was made at level 1, where the template in its parameter %.64q stays unfilled, so it may share its directory", key)
		}
		if why != "" {
			warnings = append(warnings, spec.Warning{Position: files.VolumePosition(v.Key()), Text: fmt.Sprintf("volume %s: %s", v.Key(), why)})
		}
	}
	return warnings
}
