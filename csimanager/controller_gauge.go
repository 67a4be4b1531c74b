package csimanager

import (
	"context"
	"time"

	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const gaugeInterval = 10 * time.Second

// keepGauges counts from a snapshot beside the controller, so it holds nothing up.
func (c *Controller) keepGauges(ctx context.Context) {
	ticker := time.NewTicker(gaugeInterval)
	defer ticker.Stop()
	// The next leader reports from now on, and a sink may repeat a last value for ever.
	defer c.setGauges(census{})
	for {
		c.setGauges(takeCensus(c.cfg.Store.Snapshot(), time.Now()))
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (c *Controller) setGauges(count census) {
	for _, s := range []structs.ClaimState{structs.ClaimReserved, structs.ClaimPublishing, structs.ClaimPublished, structs.ClaimReleasing} {
		c.cfg.Metrics.SetGaugeWithLabels([]string{"volclaim", "claims"}, float32(count.claims[s]), []metrics.Label{{Name: "state", Value: string(s)}})
	}
	c.cfg.Metrics.SetGauge([]string{"volclaim", "oldest_step_seconds"}, float32(count.oldest.Seconds()))
	c.cfg.Metrics.SetGauge([]string{"volclaim", "failing_steps"}, float32(count.failing))
}

type census struct {
	claims map[structs.ClaimState]int
	// oldest is the age of the oldest unfinished step, and failing counts the steps whose last
	// attempt failed.
	oldest  time.Duration
	failing int
}

// takeCensus leaves out the age of a pending volume, which waits for its user, and that of a
// sweep, which waits by design.
func takeCensus(s *state.Snapshot, now time.Time) census {
	count := census{claims: map[structs.ClaimState]int{}}
	noteAge := func(unfinished bool, since structs.Timestamp) {
		if unfinished && since != 0 {
			count.oldest = max(count.oldest, now.Sub(since.Time()))
		}
	}
	noteFailure := func(f *structs.Failure) {
		if f != nil {
			count.failing++
		}
	}
	for c := range s.Claims() {
		count.claims[c.State]++
		noteAge(c.State == structs.ClaimPublishing || c.State == structs.ClaimReleasing, c.Since)
	}
	for a := range s.UnsettledAttachments() {
		noteAge(true, a.Since)
	}
	for v := range s.UnsettledVolumes() {
		noteAge(v.Status.State != structs.VolumePending, v.Status.Since)
	}
	for snapshot := range s.UnsettledSnapshots() {
		noteAge(true, snapshot.Since)
		if snapshot.Group == "" { // A member only repeats the failure of its group.
			noteFailure(snapshot.Failure)
		}
	}
	// A row can be settled for the controller and have a failure, such as a node's expansion.
	for _, row := range s.Internal(private.Access{}).Failing("") {
		if row.Volume != nil || row.Attachment != nil || row.Claim != nil {
			count.failing++
		}
	}
	for sweep := range s.Sweeps() {
		noteFailure(sweep.Failure)
	}
	return count
}
