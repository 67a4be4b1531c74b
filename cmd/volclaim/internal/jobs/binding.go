package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// The reader can't know which disk a claim gets. This file tells what came of the files'
// claims and disks, from the state in which they are registered.

// idleDisks tells of the files' disks that the claim which is meant to have them won't get.
func idleDisks(files *spec.Bundle, s *state.Snapshot) (warnings []spec.Warning) {
	for i := range files.Disks {
		d := s.Disk(files.Disks[i].ID)
		var text string
		switch v := s.Volume(d.Spec.ReservedFor); {
		case d.State == structs.DiskReleased:
			text = fmt.Sprintf("disk %s is released, and may hold a deleted claim's data; `volclaim disk reuse` offers it again", d.Spec.ID)
		case d.State == structs.DiskAvailable && v != nil && v.Status.State != structs.VolumePending:
			text = fmt.Sprintf("disk %s stays unused: it is reserved for volume %s, which has another disk", d.Spec.ID, v.Key())
		default:
			continue
		}
		warnings = append(warnings, spec.Warning{Position: files.DiskPosition(d.Spec.ID), Text: text})
	}
	return warnings
}

// waitingClaims tells of the files' claims that have no disk, and can't have one created.
func waitingClaims(files *spec.Bundle, s *state.Snapshot) (warnings []spec.Warning) {
	for i := range files.Volumes {
		v := s.Volume(files.Volumes[i].Key())
		if v.Status.State != structs.VolumePending || v.Spec.Match == nil || v.Spec.Match.OrCreate {
			continue
		}
		// The state words the reason, as it would for any workload.
		request := structs.Request{
			Owner:   structs.Owner{ID: "any", Namespace: v.Spec.Namespace},
			Volumes: []structs.VolumeRequest{{Source: v.Spec.ID, Widest: true}},
		}
		if admission, err := s.Admit(&request, true); err == nil && admission.Hopeless() {
			reason := admission.Refuse(maps.All(map[*structs.NodeFacts]int{})).Reasons[0]
			warnings = append(warnings, spec.Warning{Position: files.VolumePosition(v.Key()), Text: reason.Message})
		}
	}
	return warnings
}

// secretsOfClaims lists the Secrets that the files lack, and that their claims need from a
// disk or class among them.
func secretsOfClaims(files *spec.Bundle, s *state.Snapshot) (missing []spec.Missing) {
	claims := slices.Clone(files.Volumes)
	for i := range files.Workloads {
		// The last replica is the least likely to have a claim of its own among the files.
		request := files.Workloads[i].Request(max(files.Workloads[i].Count-1, 0))
		if templates := request.TemplateVolumes(); len(templates) > 0 && (files.Workloads[i].Count > 0 || files.Workloads[i].PerNode) {
			if next, err := s.With(&structs.RegisterVolumes{Volumes: templates, KeepExisting: true}); err == nil {
				s, claims = next, append(claims, templates...)
			}
		}
	}
	hasFreeDisk := make(map[structs.ClassID]bool)
	for d := range s.Disks() {
		hasFreeDisk[d.Spec.Volume.Class] = hasFreeDisk[d.Spec.Volume.Class] || d.State == structs.DiskAvailable
	}
	listed := make(map[structs.SecretRef]bool)
	for i := range claims {
		v := s.Volume(claims[i].Key())
		if claims[i].Match == nil || v.Status.State == structs.VolumePending && mayYetBind(v, hasFreeDisk[v.Spec.Class]) {
			continue
		}
		at := files.DiskPosition(v.Status.Disk)
		if v.Status.CreateName != "" {
			at = cmp.Or(at, files.ClassPosition(v.Spec.Class))
		}
		for _, use := range slices.Sorted(maps.Keys(v.Spec.Secrets.Refs)) {
			ref := v.Spec.Secrets.Refs[use]
			if _, given := files.Secrets[ref]; !given && !listed[ref] && at != (spec.Position{}) {
				listed[ref] = true
				text := fmt.Sprintf("volume %s needs Secret %s, which is not among the files", v.Key(), ref)
				missing = append(missing, spec.Missing{Secret: ref, Warning: spec.Warning{Position: at, Text: text}})
			}
		}
	}
	return missing
}

// mayYetBind reports whether a pending volume may never be created from its class.
func mayYetBind(v *structs.Volume, classHasFreeDisk bool) bool {
	return v.Spec.Match != nil && (!v.Spec.Match.OrCreate || v.Spec.Binding == structs.BindOnFirstUse && classHasFreeDisk)
}
