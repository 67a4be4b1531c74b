package state

import "github.com/volclaim/volclaim/structs"

// replacesInline reports whether spec takes the place of an inline volume that a refused
// request left. Such a volume holds nothing until it is claimed, and the request may have
// been corrected since.
func (t *txn) replacesInline(old *structs.Volume, spec *structs.VolumeSpec) bool {
	return old.Spec.Inline && spec.Inline && old.Spec.Owner == spec.Owner && t.usageOf(old) == structs.Usage{} && !spec.Equal(&old.Spec)
}

// holdsOtherInline reports whether the volume of a held claim isn't the inline one that v asks for.
func (s *Snapshot) holdsOtherInline(owner structs.Owner, v *structs.VolumeRequest) bool {
	if v.Template == nil || !v.Template.Inline {
		return false
	}
	asked := (&structs.Request{Owner: owner, Volumes: []structs.VolumeRequest{*v}}).TemplateVolumes()[0].Normalized()
	return !asked.Equal(&s.Volume(asked.Key()).Spec)
}
