package structs

import "cmp"

// RegisterVolumes adds volumes or updates their specs. An update keeps claims
// and status, and fails with [ErrInUse] where it would invalidate a claim. A
// larger minimum capacity expands the volume, and other mutable parameters modify it. A
// change that the disk can't follow fails with [ErrConflict].
//
// One (plugin, external ID) is one disk, so a second registration of it fails
// with [ErrConflict], unless both have contexts and these differ, or they are names
// for one share; see [VolumeStatus.SameAs].
type RegisterVolumes struct {
	Volumes []VolumeSpec `json:"volumes"`
	// KeepExisting leaves a volume that exists as it is.
	KeepExisting bool `json:"keep_existing,omitempty"`
	// IfVersions makes the write conditional; see [Version].
	IfVersions []Version `json:"if_versions,omitempty" level:"2"`
}

// DeregisterVolume drops an unclaimed volume and keeps its disk.
type DeregisterVolume struct {
	Volume VolumeKey `json:"volume"`
	// IfVersion makes the write conditional; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// DeleteVolume drops an unclaimed volume. Its disk is deleted too if volclaim
// created it and its reclaim policy isn't retain.
type DeleteVolume struct {
	Volume VolumeKey `json:"volume"`
	// Destroy deletes the disk in any case.
	Destroy bool `json:"destroy,omitempty"`
	// IfVersion makes the write conditional; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// ExpandVolume grows a ready volume. It never shrinks one, but may lower the size that an
// unfinished expansion aims at.
type ExpandVolume struct {
	Volume   VolumeKey     `json:"volume"`
	Capacity CapacityRange `json:"capacity"`
	// IfVersion makes the write conditional; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// PauseVolume makes a volume refuse new claims, or take them again. Its holders
// keep theirs.
type PauseVolume struct {
	Volume VolumeKey `json:"volume"`
	Paused bool      `json:"paused,omitempty"`
	// IfVersion makes the write conditional; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// RegisterClass adds or replaces a class, and gives it to the volumes that wait
// for it. Volumes that have taken it keep their copy, but for new secrets.
// New parameters in an attributes class modify the volumes that name it.
type RegisterClass struct {
	Class Class `json:"class"`
	// IfVersion makes the write conditional; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// DeregisterClass drops a class. Volumes that took it keep their copy. An
// attributes class that a volume names fails with [ErrInUse].
type DeregisterClass struct {
	Class ClassID   `json:"class"`
	Kind  ClassKind `json:"kind,omitempty" level:"2"`
	// IfVersion makes the write conditional; see [Version].
	IfVersion *Version `json:"if_version,omitempty" level:"2"`
}

// CreateSnapshot asks the plugin for a [VolumeSnapshot] of a ready volume, in the same
// namespace.
type CreateSnapshot struct {
	Volume     VolumeKey         `json:"volume"`
	ID         SnapshotID        `json:"id"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// DeleteSnapshot drops a volume snapshot, or a group with its members. The data is deleted
// too, unless the reclaim policy is retain or another snapshot names the same.
type DeleteSnapshot struct {
	Snapshot SnapshotKey `json:"snapshot"`
	// Destroy deletes the data whatever the reclaim policy.
	Destroy bool `json:"destroy,omitempty" level:"2"`
}

func (c *RegisterVolumes) validate() error {
	return cmp.Or(checkVersions(c.IfVersions, c.Volumes), validateEach(c.Volumes, (*VolumeSpec).Validate))
}

func (*DeregisterVolume) validate() error { return nil }
func (*DeleteVolume) validate() error     { return nil }
func (*PauseVolume) validate() error      { return nil }
func (c *RegisterClass) validate() error  { return c.Class.Validate() }
func (*DeregisterClass) validate() error  { return nil }
func (c *CreateSnapshot) validate() error { return checkID("the snapshot's ID", c.ID) }
func (*DeleteSnapshot) validate() error   { return nil }

func (c *ExpandVolume) validate() error {
	return cmp.Or(require(c.Capacity.MinBytes > 0, "the new size is missing"), c.Capacity.validate())
}
