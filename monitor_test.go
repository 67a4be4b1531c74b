package volclaim_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/structs"
)

func eventually(t *testing.T, check func() error) {
	t.Helper()
	_, err := backoff.Retry(t.Context(), func() (struct{}, error) { return struct{}{}, check() },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	ok(t, err)
}

// lastGauges keeps each gauge's last value for ever, as Prometheus' sink and statsd do.
type lastGauges struct {
	metrics.BlackholeSink
	values sync.Map
}

func (g *lastGauges) SetGauge(key []string, value float32) { g.SetGaugeWithLabels(key, value, nil) }

func (g *lastGauges) SetGaugeWithLabels(key []string, value float32, labels []metrics.Label) {
	name := strings.Join(key[1:], ".")
	for _, label := range labels {
		name += " " + label.Value
	}
	g.values.Store(name, value)
}

func (g *lastGauges) are(want map[string]float32) error {
	for name, value := range want {
		if got, _ := g.values.Load(name); got != value {
			return fmt.Errorf("the gauge %s is %v, want %v", name, got, value)
		}
	}
	return nil
}

func TestDeposedLeaderIsLiveButNotReadyAndShowsNoOldFigures(t *testing.T) {
	f := newFleet(t, 1)
	gauges, config := new(lastGauges), f.config("first")
	config.Metrics, config.HoldLevel, config.Network.Bootstrap = gauges, 1, []raftfsm.Peer{{ID: "first"}}
	first := open(t, config)
	eventually(t, func() error {
		return gauges.are(map[string]float32{"is_leader": 1, "has_leader": 1, "problems level-behind": 1})
	})
	second := open(t, f.config("second"))
	if err := second.Ready(t.Context()); !errors.Is(err, structs.ErrNotLeader) {
		t.Errorf("a server that has yet to be added gives %v", err)
	}
	ok(t, first.AddMember(t.Context(), raftfsm.Peer{ID: "second", Address: second.Address()}))
	eventually(t, func() error { return errors.Join(first.Ready(t.Context()), second.Ready(t.Context())) })

	ok(t, second.Close())
	eventually(t, func() error {
		return gauges.are(map[string]float32{"is_leader": 0, "has_leader": 0, "problems level-behind": 0})
	})
	ok(t, first.Live(t.Context()))
	if ready, live := first.Ready(t.Context()), second.Live(t.Context()); ready == nil || !errors.Is(live, structs.ErrClosed) {
		t.Errorf("without a quorum Ready gives %v, and after Close Live gives %v", ready, live)
	}
}

func TestDeadServerAndSilentNodesShowInMembersProblemsAndGauges(t *testing.T) {
	f := newFleet(t, 3)
	must(f.operator.Propose(t.Context(), &structs.FenceNode{Node: "n2", Reason: structs.FenceOff}))
	_, followers := f.roles()
	ok(t, followers[0].Close())
	eventually(t, func() error {
		gauges := new(lastGauges)
		leader, _ := f.roles()
		leader.UpdateGauges(t.Context(), gauges)
		return gauges.are(map[string]float32{"unreachable_servers": 1, "problems server-unreachable": 1, "silent_nodes": 1})
	})
	eventually(t, func() error {
		for _, m := range must(followers[1].MemberHealth(t.Context())) {
			if dead := m.Address == followers[0].Address(); dead != (m.Health.Contact == raftfsm.Unreachable) || !m.Health.Votes {
				return fmt.Errorf("got %+v", m)
			}
		}
		return nil
	})
}

func TestScheduledAuditListsItsFindingsAsProblems(t *testing.T) {
	c := open(t, volclaim.Config{DataDir: t.TempDir(), Audit: csimanager.AuditSchedule{Interval: 10 * time.Millisecond}})
	furnish(t, c)
	eventually(t, func() error {
		problems := must(c.Problems(t.Context()))
		if !slices.ContainsFunc(problems, func(p structs.Problem) bool { return p.Kind == structs.ProblemAuditFinding && p.Node == "n1" }) {
			return fmt.Errorf("the problems are %v", problems)
		}
		return nil
	})
	for _, config := range []volclaim.Config{
		{Audit: csimanager.AuditSchedule{Mend: true}},
		{Audit: csimanager.AuditSchedule{Interval: -1}},
		{Audit: csimanager.AuditSchedule{Interval: time.Hour, Mend: true}, NoController: true},
	} {
		config.DataDir = t.TempDir()
		if _, err := volclaim.Open(t.Context(), config); !errors.Is(err, structs.ErrInvalid) {
			t.Errorf("%+v gives %v", config.Audit, err)
		}
	}
}

func TestGaugesWriteNothingToTheLog(t *testing.T) {
	const updates = 100
	leader, _ := newFleet(t, 3).roles()
	before := must(leader.Propose(t.Context(), &structs.Release{}))
	for range updates {
		leader.UpdateGauges(t.Context(), new(lastGauges))
	}
	// The nodes may still be reporting.
	if after := must(leader.Propose(t.Context(), &structs.Release{})); after-before >= updates {
		t.Errorf("%d updates of the gauges took the log from index %d to %d", updates, before, after)
	}
}
