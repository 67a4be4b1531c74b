package structs

import "cmp"

// RegisterSnapshots declares volume snapshots. Each is taken once, as soon as its class and
// volumes are ready. Registering one again can change its secrets and reclaim policy, and retries
// it after a final failure. Any other change fails with [ErrConflict].
type RegisterSnapshots struct {
	Snapshots []SnapshotSpec `json:"snapshots" level:"2,always"`
}

// FinishSnapshotGroup is like [FinishSnapshot] for what CreateVolumeGroupSnapshot returned.
type FinishSnapshotGroup struct {
	Group   FinishSnapshot `json:"group" level:"2,always"`
	Members []TakenMember  `json:"members"`
}

func (c *RegisterSnapshots) validate() error {
	return validateEach(c.Snapshots, (*SnapshotSpec).Validate)
}

func (c *FinishSnapshotGroup) validate() error {
	err := c.Group.validate()
	for _, m := range c.Members {
		err = cmp.Or(err, checkID("a member's external ID", m.ExternalID))
	}
	return err
}
