package transport

import (
	"context"
	"errors"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// Query implements [query.Source] on the leader. An answer holds no secret, and a first page
// holds every command that was acknowledged before the call.
//
// A leader of the first release answers no queries, so the client then copies its whole state
// and answers from that, without waiters or usage.
func (c *Client) Query(ctx context.Context, request query.Request) (result *query.Result, err error) {
	_, err = c.onLeader(ctx, func(s *session) (err error) {
		if s.supports() == level.First {
			return errFirstRelease
		}
		result, err = queryCall.invoke(ctx, s, request)
		return err
	})
	if errors.Is(err, errFirstRelease) {
		return c.queryCopy(ctx, request)
	}
	return result, err
}

var errFirstRelease = errors.New("the leader answers no queries")

func (s *Server) queryConfig(placer *scheduler.Placer) query.Config {
	if own, ok := s.backend.(*ownLog); ok && placer == nil {
		placer = own.placer
	}
	return query.Config{
		Store: s.backend.Store(), Read: s.backend.Read, Placer: placer, SilentSince: s.silentSince, Problems: s.leaderProblems,
		Usage: func(ctx context.Context, attachment structs.AttachmentKey) (query.Usage, error) {
			space, err := s.ReadUsage(ctx, attachment)
			return query.Usage(space), err
		},
	}
}

// Internal answers queries from this server's own state. It doesn't confirm that the server
// leads, which costs a log entry. A host can't call it.
func (s *Server) Internal(private.Access) query.Source { return s.ownQueries }

func (s *Server) query(ctx context.Context, _ caller, request query.Request) (*query.Result, error) {
	return s.queries.Query(ctx, request)
}
