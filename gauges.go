package volclaim

import (
	"context"
	"time"

	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/structs"
)

const gaugeInterval = 10 * time.Second

// serverGauges sets the gauges of one server. A sink may repeat a last value for ever, so a
// server that doesn't lead sets the leader's gauges too, to zero.
type serverGauges struct {
	cluster *Cluster
	sink    metrics.MetricSink
	// kinds has each kind of problem that the sink has been told of.
	kinds map[structs.ProblemKind]bool
}

// leaderFigures is what only the leader knows.
type leaderFigures struct {
	problems    map[structs.ProblemKind]int
	unreachable int
	maxLag      uint64
}

func newServerGauges(c *Cluster, sink metrics.MetricSink) serverGauges {
	// One kind is there from the start, so that a rule has a series to look at.
	g := serverGauges{c, sink, map[structs.ProblemKind]bool{structs.ProblemServerUnreachable: true}}
	g.reset(false)
	return g
}

// keep runs until the server stops. It doesn't wait out the interval after an election.
func (g serverGauges) keep() {
	defer g.reset(false)
	for c := g.cluster; c.Err() == nil && c.raft.Err() == nil; {
		view, release := c.raft.Internal(private.Access{}).UntilLeaderChanges(c.life)
		ctx, cancel := context.WithTimeout(view, gaugeInterval)
		g.update(ctx)
		<-ctx.Done()
		cancel()
		release()
	}
}

func (g serverGauges) update(ctx context.Context) {
	if leader, known := g.cluster.raft.Leader(); leader.ID != g.cluster.raft.Self().ID {
		g.reset(known)
		return
	}
	g.setRole(true, true)
	// After an error the last figures stay, since zeros would say that all is well.
	if figures, err := g.cluster.leaderFigures(ctx); err == nil {
		g.setFigures(figures)
	}
}

func (g serverGauges) reset(hasLeader bool) {
	g.setFigures(leaderFigures{})
	g.setRole(hasLeader, false)
}

// leaderFigures counts what `volclaim status` shows.
func (c *Cluster) leaderFigures(ctx context.Context) (leaderFigures, error) {
	figures := leaderFigures{problems: map[structs.ProblemKind]int{}}
	// A confirmed read would write to the log of an idle cluster at each interval.
	var source query.Source = c
	if c.server != nil {
		source = c.server.Internal(private.Access{})
	}
	for page, err := range query.Pages(ctx, source, query.Request{Subject: query.Problems, Limit: query.MaxLimit}) {
		if err != nil {
			return figures, err
		}
		for _, p := range page.Problems {
			figures.problems[p.Kind]++
		}
	}
	for _, server := range c.raft.Health() {
		if server.Health.Contact == raftfsm.Unreachable {
			figures.unreachable++
		} else {
			figures.maxLag = max(figures.maxLag, server.Health.Lag)
		}
	}
	return figures, nil
}

func (g serverGauges) setFigures(figures leaderFigures) {
	for kind := range figures.problems {
		g.kinds[kind] = true
	}
	for kind := range g.kinds {
		g.sink.SetGaugeWithLabels([]string{"volclaim", "problems"}, float32(figures.problems[kind]), []metrics.Label{{Name: "kind", Value: string(kind)}})
	}
	g.sink.SetGauge([]string{"volclaim", "silent_nodes"}, float32(figures.problems[structs.ProblemNodeSilent]))
	g.sink.SetGauge([]string{"volclaim", "unreachable_servers"}, float32(figures.unreachable))
	g.sink.SetGauge([]string{"volclaim", "follower_lag_entries"}, float32(figures.maxLag))
}

func (g serverGauges) setRole(hasLeader, leads bool) {
	number := map[bool]float32{true: 1}
	g.sink.SetGauge([]string{"volclaim", "has_leader"}, number[hasLeader])
	g.sink.SetGauge([]string{"volclaim", "is_leader"}, number[leads])
}
