package csimanager

import (
	"context"
	"time"

	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const gaugeInterval = 10 * time.Second

// keepGauges counts from a snapshot beside the controller, so it holds nothing up.
func (c *Controller) keepGauges(ctx context.Context) {
	ticker := time.NewTicker(gaugeInterval)
	defer ticker.Stop()
	// The next leader reports from now on, and a sink may repeat a last value for ever.
	defer c.setGauges(nil, 0)
	for {
		c.setGauges(takeCensus(c.cfg.Store.Snapshot(), time.Now()))
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (c *Controller) setGauges(claims map[structs.ClaimState]int, oldest time.Duration) {
	for _, s := range []structs.ClaimState{structs.ClaimReserved, structs.ClaimPublishing, structs.ClaimPublished, structs.ClaimReleasing} {
		c.cfg.Metrics.SetGaugeWithLabels([]string{"volclaim", "claims"}, float32(claims[s]), []metrics.Label{{Name: "state", Value: string(s)}})
	}
	c.cfg.Metrics.SetGauge([]string{"volclaim", "oldest_step_seconds"}, float32(oldest.Seconds()))
}

// takeCensus counts the claims by state, and finds the age of the oldest unfinished
// step. A pending volume waits for its user, so it has no step under way.
func takeCensus(s *state.Snapshot, now time.Time) (claims map[structs.ClaimState]int, oldest time.Duration) {
	note := func(unfinished bool, since structs.Timestamp) {
		if unfinished && since != 0 {
			oldest = max(oldest, now.Sub(since.Time()))
		}
	}
	claims = map[structs.ClaimState]int{}
	for c := range s.Claims() {
		claims[c.State]++
		note(c.State == structs.ClaimPublishing || c.State == structs.ClaimReleasing, c.Since)
	}
	for a := range s.UnsettledAttachments() {
		note(true, a.Since)
	}
	for v := range s.UnsettledVolumes() {
		note(v.Status.State != structs.VolumePending, v.Status.Since)
	}
	for snapshot := range s.UnsettledSnapshots() {
		note(true, snapshot.Since)
	}
	return claims, oldest
}
