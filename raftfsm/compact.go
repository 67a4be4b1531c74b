package raftfsm

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"
)

// Compact takes a snapshot now, and drops the entries before it but for the last
// [Config.SnapshotEntries].
func (s *Server) Compact(ctx context.Context) error {
	err := s.await(ctx, func() error { return s.raft.Snapshot().Error() })
	if errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return nil
	}
	return err
}

func (s *Server) snapshotDue() bool {
	var covered uint64
	if snapshots, _ := s.disk.snapshots.List(); len(snapshots) > 0 {
		covered = snapshots[0].Index
	}
	return s.raft.AppliedIndex() >= covered+s.config.SnapshotEntries
}
