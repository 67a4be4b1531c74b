package state

import (
	"cmp"

	"github.com/agext/levenshtein"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Admit judges a request against the snapshot. Claims that the owner holds
// already are left out of it, and so is its hold; it fails with ErrConflict if the request now asks
// for something else under one of their names. An update is judged without the claims that it
// drops instead. Early is [structs.Reserve.Early].
func (s *Snapshot) Admit(request *structs.Request, early bool) (*structs.Admission, error) {
	if err := cmp.Or(request.Validate(), level.Require(request, s.Level())); err != nil {
		return nil, err
	}
	placed := s.Allocation(request.Owner.ID)
	if isUpdate(request, placed) {
		return s.admitUpdate(s.onNode(request, placed.Node), placed, early)
	}
	return s.withoutHoldOf(request.Owner.ID).admit(request, placed, early)
}

func (s *Snapshot) admit(request *structs.Request, placed *structs.Allocation, early bool) (*structs.Admission, error) {
	if err := s.checkAdoption(request, placed); err != nil {
		return nil, err
	}
	options := structs.AdmitOptions{Early: early, Releasing: placed != nil && placed.Releasing}
	structs.Internal(private.Access{}).SetForHold(&options, s.trial.released)
	if err := s.checkOwner(request.Owner, request.IfVersion); err != nil {
		return nil, err
	}
	if placed == nil || placed.Releasing {
		return structs.Admit(facts{s}, s.onNode(request, ""), options), nil
	}
	request = s.onNode(request, placed.Node)
	if placed.Owner.Compare(request.Owner) != 0 {
		return nil, structs.Errorf(structs.ErrConflict, "the owner ID %q belongs to %s already", placed.Owner.ID, placed.Owner)
	}
	if placed.Updating && !request.Exact {
		return nil, structs.Errorf(structs.ErrConflict, "%s is in the middle of an update, which only an exact request can change", placed.Owner)
	}
	rest := *request
	rest.Volumes = nil
	for _, v := range request.Volumes {
		switch held := s.Claim(structs.ClaimKey{Owner: request.Owner.ID, Name: v.ClaimName()}); {
		case held == nil || s.trial.released && !stays(held):
			rest.Volumes = append(rest.Volumes, v)
		case !stays(held):
			return nil, structs.Errorf(structs.ErrConflict,
				"an update is still releasing the claim %q of %s, which only an exact request can wait for", held.Name, placed.Owner)
		case held.Publish != nil && !held.Publish.Equal(v.Publish):
			// A claim without options may be from before level 2, and the same files must still apply.
			return nil, structs.Errorf(structs.ErrConflict,
				"%s holds %q with another group, context or pod information than it now asks for; release it first", placed.Owner, held.Name)
		case !held.Satisfies(request.Owner, &v) || s.holdsOtherInline(request.Owner, &v):
			return nil, structs.Errorf(structs.ErrConflict,
				"%s holds %q as another volume or in another mode than it now asks for; release it first", placed.Owner, held.Name)
		}
	}
	return structs.Admit(facts{s}, &rest, options), nil
}

// facts shows a snapshot to admission.
type facts struct{ s *Snapshot }

func (f facts) Volume(k structs.VolumeKey) structs.VolumeFacts {
	return f.s.factsOfVolume(f.s.Volume(k))
}

func (s *Snapshot) factsOfVolume(v *structs.Volume) structs.VolumeFacts {
	if v == nil {
		return structs.VolumeFacts{}
	}
	var request *structs.VolumeSpec
	if v.Status.Disk != "" {
		request = s.Disk(v.Status.Disk).Request
	}
	if v.Status.SameAs != nil || v.Status.Shared {
		v = s.asAdmitted(v)
	}
	if places, differs := s.reachOf(v); differs {
		v = changed(v, func(v *structs.Volume) { v.Status.Topologies = places })
	}
	found := structs.VolumeFacts{Volume: v, Usage: s.usageOf(v), Plugin: s.Plugin(v.Spec.Plugin)}
	rules := structs.Internal(private.Access{})
	rules.SetRequest(&found, request)
	if v.Status.State == structs.VolumePending {
		source := s.sourceOf(v)
		found.SourceMissing, found.SourceBusy, found.SourceNode = source.missing, source.busy, source.node
		if rules.SetOverQuota(&found, s.waitsForQuota(v)); s.reservesRoom() {
			rules.SetPools(&found, facts{s})
		}
		if s.mayBind(v) {
			rules.SetDisks(&found, s.Disk(v.Spec.Match.Disk), s.freeDisk(v) != nil)
		}
	}
	return found
}

// Nearest looks only at the name's neighbours in the namespace, so that a refusal
// stays cheap among many volumes.
func (f facts) Nearest(k structs.VolumeKey) structs.VolumeID {
	const neighbours = 64
	var nearest structs.VolumeID
	least := 0
	for _, direction := range []query{f.s.tx.ReverseLowerBound, f.s.tx.LowerBound} {
		seen := 0
		for v := range volumes.iterate(direction, byID, volumeKey(k)) {
			if seen++; seen > neighbours || v.Spec.Namespace != k.Namespace {
				break
			}
			distance := levenshtein.Distance(string(k.ID), string(v.Spec.ID), nil)
			if nearest == "" || cmp.Or(cmp.Compare(distance, least), cmp.Compare(v.Spec.ID, nearest)) < 0 {
				nearest, least = v.Spec.ID, distance
			}
		}
	}
	return nearest
}
