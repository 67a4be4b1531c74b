package volclaim

import (
	"cmp"
	"context"
	"fmt"

	"github.com/volclaim/volclaim/structs"
)

// Live returns nil if this server runs and isn't stuck, as it is while a write to its disk
// hangs. It needs no leader, since a restart of this server would bring none.
func (c *Cluster) Live(ctx context.Context) error {
	return cmp.Or(c.Err(), c.raft.Live(ctx))
}

// Ready returns nil once this server follows or is a leader that has a quorum, and has applied
// all that was committed before the call. A rolling restart should wait for that.
func (c *Cluster) Ready(ctx context.Context) error {
	if err := c.Err(); err != nil {
		return err
	}
	if _, known := c.raft.Leader(); !known {
		return structs.Errorf(structs.ErrNotLeader, "server %q knows of no leader", c.raft.Self().ID)
	}
	if _, err := c.Snapshot(ctx); err != nil {
		return fmt.Errorf("server %q can't catch up with a leader: %w", c.raft.Self().ID, err)
	}
	return nil
}
