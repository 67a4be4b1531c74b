package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// CheckInvariants recounts everything from the rows, and checks the rules that
// hold between them. It reads the whole state, so it is for tests and audits.
func (s *Snapshot) CheckInvariants() error {
	r, err := s.recount(slices.Collect(s.storedAttachments()))
	if err != nil {
		return err
	}
	if part := s.difference(&r.derived); part != "" {
		return fmt.Errorf("the %s differ from a recount of the rows", part)
	}
	return s.checkRows(r)
}

func (s *Snapshot) checkRows(r *recount) error {
	for v := range s.Volumes() {
		if problem := cmp.Or(s.volumeProblem(v), s.shareProblem(v)); problem != "" {
			return fmt.Errorf("volume %s %s", v.Key(), problem)
		}
	}
	for d := range s.Disks() {
		if problem := s.diskProblem(d); problem != "" {
			return fmt.Errorf("disk %s %s", d.Spec.ID, problem)
		}
	}
	for snapshot := range s.VolumeSnapshots() {
		if problem := cmp.Or(s.groupProblem(snapshot), snapshotProblem(snapshot)); problem != "" {
			return fmt.Errorf("snapshot %s %s", snapshot.Key, problem)
		}
	}
	if err := r.checkClaims(); err != nil {
		return err
	}
	return cmp.Or(s.checkHolds(), s.checkConditions())
}

func (s *Snapshot) volumeProblem(v *structs.Volume) string {
	usage, status := s.usageOf(v), &v.Status
	switch {
	case !oneOf(status.State, structs.VolumePending, structs.VolumeCreating, structs.VolumeReady, structs.VolumeDeleting):
		return "is in an unknown state"
	case status.Validation != structs.ValidationRejected && s.hasSpecialRows() && slices.ContainsFunc(s.rivalsOf(v), func(twin *structs.Volume) bool {
		return twin.Status.Validation != structs.ValidationRejected && sameShare(v, twin) && !namesOfOneShare(v, twin)
	}):
		return "is the same disk as another"
	case status.Disk != "" && (s.Disk(status.Disk) == nil || s.Disk(status.Disk).State != structs.DiskBound || s.Disk(status.Disk).Volume != v.Key()):
		return "has a disk that isn't bound to it"
	case !usage.Valid(&v.Spec):
		return "has more claims or nodes than a mode or maximum allows"
	case status.State == structs.VolumeDeleting && usage != structs.Usage{}:
		return "is claimed while it is deleted"
	case status.State == structs.VolumeReady && status.ExternalID == "":
		return "is ready without an external ID"
	case status.Validation == structs.ValidationRejected && status.Failure == nil:
		return "is rejected without a reason"
	case status.Modification != nil && (status.ExternalID == "" || len(status.Modification.Parameters) == 0):
		return "is to be modified without a disk or without parameters"
	case v.Spec.AttributesClass != "" && status.State != structs.VolumeDeleting && !s.followsAttributes(&v.Spec):
		return "doesn't follow its attributes class"
	}
	return ""
}

func snapshotProblem(s *structs.VolumeSnapshot) string {
	switch {
	case !oneOf(s.State, structs.SnapshotPending, structs.SnapshotCreating, structs.SnapshotReady, structs.SnapshotDeleting):
		return "is in an unknown state"
	case (s.State == structs.SnapshotReady || s.Imported) && s.ExternalID == "":
		return "is ready or imported without an external ID"
	case s.State != structs.SnapshotPending && (s.Plugin == "" || s.Volume != "" && s.VolumeExternalID == ""):
		return "has begun without a plugin or a disk"
	}
	return ""
}

func attachmentProblem(v *structs.Volume, a *structs.Attachment, holders []*structs.Claim) string {
	switch {
	case !oneOf(a.State, structs.AttachmentWanted, structs.AttachmentAttaching, structs.AttachmentAttached, structs.AttachmentDetaching):
		return "is in an unknown state"
	case len(holders) == 0:
		return "has no claim"
	case !slices.Contains(v.Spec.Capabilities, a.Capability) && holders[0].Alias == nil:
		return "has a capability that the volume doesn't declare"
	case a.Foreign != 0 && a.State == structs.AttachmentDetaching:
		return "is detaching under a foreign mount"
	case a.Staging != 0 && a.State != structs.AttachmentAttached:
		return "may be staged while it is not attached"
	case a.ExternalID != "" && a.ExternalID != v.Status.ExternalID || a.ExternalID == "" && a.State != structs.AttachmentWanted:
		return "is not of the volume's disk"
	case a.Staging == 0 && a.State != structs.AttachmentDetaching && holders[0].Unmounted:
		return "is idle, and not detaching"
	}
	return ""
}

func claimProblem(c *structs.Claim, allocation *structs.Allocation, a *structs.Attachment) string {
	switch {
	case !oneOf(c.State, structs.ClaimReserved, structs.ClaimPublishing, structs.ClaimPublished, structs.ClaimReleasing):
		return "is in an unknown state"
	case c.Unmounted && c.State != structs.ClaimReleasing:
		return "is unmounted without being released"
	case c.Foreign && (c.State != structs.ClaimReserved || a.Foreign == 0) || !c.Foreign && c.Paths != nil:
		return "is foreign only in part"
	case allocation == nil || allocation.Node != c.Node:
		return "has no allocation on its node"
	case allocation.Releasing && c.State != structs.ClaimReleasing:
		return "is not released together with its allocation"
	case c.Capability != a.Capability || !c.ReadOnly && a.ReadOnly:
		return "can't be served by its attachment"
	case c.State != structs.ClaimReserved && !c.Unmounted && a.Staging == 0:
		return "may be mounted while its attachment is unstaged"
	}
	return ""
}

func oneOf[T comparable](value T, allowed ...T) bool { return slices.Contains(allowed, value) }
