package state

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// keepDisk turns what a volume asks for anew into a spec for the disk that it has. No
// change moves a volume to another disk: one that its own disk can't serve is refused.
func (t *txn) keepDisk(old *structs.Volume, request structs.VolumeSpec) (structs.VolumeSpec, error) {
	d := t.Disk(old.Status.Disk)
	switch {
	case old.Status.State == structs.VolumePending || old.Status.Unnamed || old.Spec.Inline || request.Inline || d == nil && request.Match == nil:
		return request, nil
	case request.Match == nil && (old.Status.CreateName != "" || request.ExternalID != "" || request.Node != "" || d.Request == nil):
		// The spec describes the disk itself, as it did before that was registered.
		if old.Status.CreateName == "" && request.Plugin != "" && !sameDisk(old, &request) {
			return request, keepsItsDisk(old, "name another")
		}
		return request, nil
	case request.Match == nil:
		// A static class has supplied the match.
		request.Match = d.Request.Match
	}
	if name := request.Match.Disk; name != "" && name != old.Status.Disk && (d != nil || t.Disk(name) != nil) {
		return request, keepsItsDisk(old, "move to disk "+name.String())
	}
	switch {
	case d != nil:
		spec, err := specFor(old, d, &request)
		t.putDisk(d, changed(d, func(d *structs.Disk) { d.Request = &request }))
		return spec, err
	case old.Status.CreateName == "":
		// The volume was registered with its external ID, so its own spec stands for the disk's.
		return specFor(old, &structs.Disk{Spec: structs.DiskSpec{Volume: old.Spec}}, &request)
	case old.Spec.Match != nil && !reflect.DeepEqual(old.Spec.Match.Selector, request.Match.Selector):
		return request, keepsItsDisk(old, "change its selector")
	case old.Status.State == structs.VolumeCreating && !request.Match.OrCreate:
		return request, keepsItsDisk(old, "wait for a registered one")
	}
	return request, nil
}

func keepsItsDisk(v *structs.Volume, what string) error {
	return structs.Errorf(structs.ErrConflict, "volume %s has its disk, and can't %s; delete it first", v.Key(), what)
}

// specFor holds only what has changed against the disk, since a volume has one that was
// meant for it even if the two don't match.
func specFor(old *structs.Volume, d *structs.Disk, request *structs.VolumeSpec) (structs.VolumeSpec, error) {
	former, offered, match := cmp.Or(d.Request, request), &d.Spec.Volume, request.Match
	var refused string
	switch {
	case match.UID != "" && former.Match.UID != "" && match.UID != former.Match.UID:
		refused = "pass it to a volume with another UID"
	case request.Plugin != "" && request.Plugin != offered.Plugin && (d.Request == nil || request.Plugin != former.Plugin):
		refused = "change its plugin"
	case request.Class != "" && request.Class != former.Class && request.Class != offered.Class:
		refused = "change its class"
	case request.Source != former.Source && request.Source != structs.ContentSource{}:
		refused = "be filled from a source"
	case !slices.Equal(request.Capabilities, former.Capabilities) && !hasCapabilities(offered, request):
		refused = "get a capability that the disk lacks"
	case !reflect.DeepEqual(match.Selector, former.Match.Selector) && !keepsSelector(d, match):
		refused = "take a selector that the disk doesn't match"
	}
	if refused != "" {
		return *request, keepsItsDisk(old, refused)
	}
	// The volume may have grown since, and an unchanged size is no wish to shrink it. If
	// the former size isn't known, only a disk that was meant for the volume can be too small.
	spec, asked := boundSpec(d, request), request.Capacity
	meant := old.Status.CreateName == "" && (match.Disk != "" || d.Spec.ReservedFor.ID != "")
	switch {
	case d.Request != nil && asked == former.Capacity, d.Request == nil && (meant || asked.MinBytes <= old.Spec.Capacity.MinBytes):
		spec.Capacity = old.Spec.Capacity
	case asked.MinBytes > spec.Capacity.MinBytes:
		spec.Capacity = asked
	}
	return spec, nil
}
