package volclaim

import (
	"context"

	"github.com/volclaim/volclaim/raftfsm/seal"
)

// SetKeys replaces this server's keys while calls go on, and returns once its files are
// sealed with the first and need no other. Each server has keys of its own, so call it on
// all of them, in any order. It fails with [seal.ErrKeyMissing] if keys lacks one that is
// still needed; see [raftfsm.Server.SetKeys].
func (c *Cluster) SetKeys(ctx context.Context, keys *seal.Keyring) error {
	return c.raft.SetKeys(ctx, keys)
}
