package transport

import (
	"context"
	"sync"
	"time"

	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// stateCopy keeps a downloaded state for a short while, so that the pages of a list share it.
type stateCopy struct {
	mu       sync.Mutex
	snapshot *state.Snapshot
	expiry   *time.Timer
}

const stateCopyLife = 5 * time.Second

func (c *Client) queryCopy(ctx context.Context, request query.Request) (*query.Result, error) {
	var silent map[structs.NodeID]time.Time
	return query.NewService(query.Config{
		SilentSince: func(node structs.NodeID) time.Time { return silent[node] },
		Read: func(ctx context.Context) (*state.Snapshot, error) {
			nodes, err := c.SilentNodes(ctx)
			if err != nil {
				return nil, err
			}
			silent = make(map[structs.NodeID]time.Time, len(nodes))
			for _, n := range nodes {
				silent[n.Node] = time.Now().Add(-n.For).Round(time.Second)
			}
			return c.copied.get(ctx, c, request.After != "" && !request.Wait)
		},
	}).Query(ctx, request)
}

// get downloads the state unless the copy is the latest, or any copy will do.
func (s *stateCopy) get(ctx context.Context, c *Client, anyWillDo bool) (*state.Snapshot, error) {
	s.mu.Lock()
	snapshot := s.snapshot
	s.mu.Unlock()
	if snapshot == nil || !anyWillDo {
		index, err := c.ReadIndex(ctx)
		if err == nil && (snapshot == nil || snapshot.Index() != index) {
			snapshot, err = c.Snapshot(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot = snapshot; s.expiry != nil {
		s.expiry.Stop()
	}
	s.expiry = time.AfterFunc(stateCopyLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.snapshot = nil
	})
	return snapshot, nil
}
