package volclaim

import (
	"context"
	"io"

	"github.com/volclaim/volclaim/raftfsm"
)

// Backup writes what [Cluster.Snapshot] returns, for [Restore]. It holds inline secrets, and
// is sealed if this server has a key.
func (c *Cluster) Backup(ctx context.Context, w io.Writer) error {
	snapshot, err := c.Snapshot(ctx)
	if err != nil {
		return err
	}
	sealed := c.raft.Keys().NewWriter(w)
	if err := raftfsm.WriteSnapshot(sealed, snapshot); err != nil {
		return err
	}
	return sealed.Close()
}
