package control

import "github.com/volclaim/volclaim/structs"

// snapshotRow is a volume snapshot that is to be taken or deleted.
type snapshotRow struct{ *structs.VolumeSnapshot }

func (s snapshotRow) op() Op {
	switch {
	case s.State == structs.SnapshotCreating || s.ExternalID == "":
		return OpSnapshot
	case s.State == structs.SnapshotDeleting:
		return OpDeleteSnapshot
	}
	return ""
}

func (s snapshotRow) generation() structs.Generation { return s.Generation }
func (s snapshotRow) failure() *structs.Failure      { return s.Failure }
func (s snapshotRow) home(*Core) instance            { return instance{s.Plugin, s.Node} }
func (snapshotRow) intent() structs.Command          { return barrier() }

func (s snapshotRow) lanes() lanes {
	return lanes{volumeLane(structs.VolumeKey{Namespace: s.Key.Namespace, ID: s.Volume}), diskLane(s.Plugin, s.VolumeExternalID, s.Node)}
}

// held spaces the calls that ask whether a snapshot is ready yet.
func (s snapshotRow) held(c *Core) bool {
	return !c.reached(c.holdFor(holdKey{s.op(), s.Generation}, 0).until)
}

func (s snapshotRow) review(c *Core, to route) (structs.Command, bool) {
	if s.op() == OpDeleteSnapshot {
		if instead, call := reviewDoubt(c, s, s.Unsure, s.UnsureAt); !call {
			return instead, false
		}
	} else if s.State == structs.SnapshotDeleting && to.wait == "" && !to.features.Has(structs.FeatureSnapshot) {
		return &structs.FinishSnapshotDelete{Snapshot: s.Ref()}, false // It can't have been taken.
	}
	return reviewNeed(c, s, to, structs.FeatureSnapshot, cannot+"take or delete snapshots")
}

func (s snapshotRow) reread(c *Core) row {
	if current := c.state.VolumeSnapshot(s.Key); current != nil && current.Generation == s.Generation {
		return snapshotRow{current}
	}
	return nil
}

func (s snapshotRow) call(*Core) *Call {
	if s.op() == OpDeleteSnapshot {
		return &Call{ExternalID: s.ExternalID, Secrets: s.Secrets}
	}
	return &Call{ExternalID: s.VolumeExternalID, Name: s.CreateName, Parameters: s.Parameters, Secrets: s.Secrets}
}

func (s snapshotRow) result(c *Core, reply Reply, failure *structs.Failure) structs.Command {
	if s.op() == OpDeleteSnapshot {
		if failure != nil {
			return s.fail(c, *failure)
		}
		return &structs.FinishSnapshotDelete{Snapshot: s.Ref()}
	}

	if reply.Outcome == Unknown {
		c.doubt(s.Generation)
	}
	switch absent := s.State == structs.SnapshotDeleting && reply.Outcome.madeNothing(); {
	case failure == nil:
		c.backOff(holdKey{OpSnapshot, s.Generation})
		return &structs.FinishSnapshot{
			Snapshot: s.Ref(), ExternalID: reply.ExternalID, SizeBytes: reply.Bytes, Ready: reply.Ready, Unsure: c.doubted(s.Generation),
		}
	case absent && c.doubted(s.Generation):
		failure.Final, failure.RetryAt = false, structs.TimestampOf(c.retryAt(failure.Attempts))
	case absent:
		return &structs.FinishSnapshotDelete{Snapshot: s.Ref()}
	case reply.Outcome == NoRoom:
		// Taken whenever there is room again, it would not show the moment that was asked for.
		failure.Final, failure.RetryAt = true, 0
	}
	return s.fail(c, *failure)
}

func (s snapshotRow) fail(_ *Core, failure structs.Failure) structs.Command {
	return &structs.FailSnapshot{Snapshot: s.Ref(), State: s.State, Failure: failure}
}
