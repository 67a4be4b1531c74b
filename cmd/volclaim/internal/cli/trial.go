package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// minUndoTime keeps a short --timeout from leaving mounts behind.
const minUndoTime = 15 * time.Second

// trial takes requests from their placement to their commands' exit, and back.
type trial struct {
	site      *site
	script    string
	requests  []structs.Request
	workloads workloads

	// report shows the state while the commands ran.
	report *report
	failed bool
}

func (t *trial) fail(cmd *cobra.Command, format string, args ...any) {
	t.failed = true
	notef(cmd, format, args...)
}

// run waits for volumes and mounts until the patience ends.
func (t *trial) run(patience context.Context, cmd *cobra.Command, filter scheduler.Filter) error {
	ctx, l := cmd.Context(), t.site.state
	// With all volumes made first, the workloads are placed in the order given.
	t.awaitVolumes(patience)
	outcomes, err := placeUntil(patience, ctx, l, t.requests, scheduler.Options{Wait: scheduler.WaitWhilePassing, Filter: filter})
	if err != nil {
		return err
	}
	mounted := t.mount(patience, outcomes)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	var unmounted []structs.OwnerID
	for _, outcome := range outcomes {
		if outcome.Placement == nil {
			unmounted = append(unmounted, outcome.Refusal.Owner.ID)
		}
	}
	// If their claims are slow to go, undo says so at the end.
	s, _ := t.release(unmounted, pluginWait)
	t.report = reportOutcomes(s, outcomes)
	for v := range s.UnsettledVolumes() {
		t.failed = t.failed || v.Status.State == structs.VolumeCreating || v.Status.Failure != nil
	}
	if t.script != "" {
		t.execute(cmd, mounted)
	}
	return context.Cause(ctx)
}

// awaitVolumes returns once each volume that can be made without a workload has been.
func (t *trial) awaitVolumes(patience context.Context) {
	_, _ = await(patience, t.site.state, func(s *state.Snapshot) bool {
		for v := range s.UnsettledVolumes() {
			plugin, failure := s.Plugin(v.Spec.Plugin), v.Status.Failure
			stuck := failure != nil && failure.Final || plugin.HealthyControllers == 0 || v.Spec.Unavailable != ""
			if v.Status.State == structs.VolumePending {
				stuck = stuck || v.AwaitsNode(plugin) || !s.Creatable(v)
			}
			if !stuck && v.Status.State != structs.VolumeDeleting {
				return false
			}
		}
		return true
	})
}

// mount mounts all that is placed, and turns each failure into a refusal.
func (t *trial) mount(patience context.Context, outcomes []scheduler.Outcome) []*workload {
	mounted := make([]*workload, len(outcomes))
	shown := startProgress("mounting", len(outcomes))
	defer shown.end()
	var all sync.WaitGroup
	for i, outcome := range outcomes {
		all.Go(func() {
			defer shown.add(1)
			p := outcome.Placement
			if p == nil {
				return
			}
			mounts, err := t.site.mount(patience, p)
			if err != nil {
				outcomes[i] = scheduler.Outcome{Refusal: refusalOf(p, err)}
				return
			}
			position := func(m csimanager.Mount) int {
				return slices.IndexFunc(t.requests[i].Volumes, func(v structs.VolumeRequest) bool { return v.ClaimName() == m.Claim })
			}
			slices.SortFunc(mounts, func(a, b csimanager.Mount) int { return position(a) - position(b) })
			mounted[i] = &workload{p.Owner, p.Node, mounts}
		})
	}
	all.Wait()
	return slices.DeleteFunc(mounted, func(w *workload) bool { return w == nil })
}

func refusalOf(p *structs.Placement, err error) *structs.Refusal {
	reason := structs.Reason{Code: structs.CodePluginError, Nodes: 1, Message: err.Error()}
	if failed, ok := errors.AsType[*csimanager.MountError](err); ok {
		reason.Volume, reason.Message = failed.Volume, "volume "+failed.Volume.String()+" is not mounted on "+string(p.Node)
		if failed.Failure != nil {
			reason.Code, reason.Message = failed.Failure.Code, reason.Message+": "+failed.Failure.Message
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		reason.Fix = "repair the plugin, or wait longer with --timeout"
	}
	return &structs.Refusal{Owner: p.Owner, Reasons: []structs.Reason{reason}}
}

func (t *trial) execute(cmd *cobra.Command, mounted []*workload) {
	errs := make([]error, len(mounted))
	var all sync.WaitGroup
	for i, w := range mounted {
		all.Go(func() { errs[i] = t.workloads.run(cmd.Context(), w, t.script) })
	}
	all.Wait()
	for i, err := range errs {
		if err != nil && cmd.Context().Err() == nil {
			t.fail(cmd, "the command of %s failed: %v", mounted[i].owner, err)
		}
	}
}

// release outlasts a Ctrl-C, and returns the state once the owners have let go.
func (t *trial) release(owners []structs.OwnerID, timeout time.Duration) (*state.Snapshot, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := proposeAll(ctx, t.site.state, releases(owners))
	s, waitErr := await(ctx, t.site.state, func(s *state.Snapshot) bool { return allGone(s, owners) })
	return s, cmp.Or(err, waitErr)
}

func (t *trial) undo(cmd *cobra.Command, owners []structs.OwnerID, timeout time.Duration) {
	shown := startProgress("unmounting", len(owners))
	s, err := t.release(owners, timeout)
	shown.end()
	if err == nil {
		return
	}
	t.fail(cmd, "not all was undone within %s", timeout)
	for _, p := range problemsOf(s) {
		notef(cmd, "  %s", p.Message)
	}
}
