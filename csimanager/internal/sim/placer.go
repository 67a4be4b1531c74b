package sim

import (
	"context"
	"slices"
	"testing/synctest"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// placer runs the real [scheduler.Placer], whose goroutines are the only ones beside the
// history's own. They run only while that one waits in settle, one cause at a time, and
// draw no random number, so a seed still replays exactly.
type placer struct {
	*host
	real  *scheduler.Placer
	calls []*placeCall
	// commit is the command that the placer waits for, and sent the last that went to the log.
	commit, sent *placerCommit
}

type placeCall struct {
	workload *workload
	cancel   context.CancelFunc

	returned  bool
	placement *structs.Placement
	err       error
}

type placerCommit struct {
	command structs.Command
	result  chan error
}

// Propose implements [scheduler.Proposer]. The placer doesn't use the index.
func (p *placer) Propose(ctx context.Context, command structs.Command) (structs.Index, error) {
	commit := &placerCommit{command, make(chan error, 1)}
	p.commit = commit
	defer func() { p.commit = nil }()
	select {
	case err := <-commit.result:
		return 0, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (p *placer) place(w *workload) {
	ctx, cancel := context.WithCancel(context.Background())
	call := &placeCall{workload: w, cancel: cancel}
	w.stage, p.calls = waiting, append(p.calls, call)
	go func() {
		call.placement, call.err = p.real.Place(ctx, w.request, scheduler.Options{Wait: scheduler.WaitUntilFits})
		call.returned = true
	}()
	p.settle()
}

// cancel ends the call of one workload, or with nil all calls, as an election does.
func (p *placer) cancel(w *workload) {
	for _, call := range slices.Clone(p.calls) {
		if w == nil || call.workload == w {
			call.cancel()
			p.settle()
		}
	}
}

// settle follows each input to the placer, and each change to the store that it watches.
func (p *placer) settle() {
	if len(p.calls) == 0 {
		return
	}
	synctest.Wait()
	p.calls = slices.DeleteFunc(p.calls, func(call *placeCall) bool {
		if call.returned {
			call.cancel()
			p.after(0, func() { p.finish(call) })
		}
		return call.returned
	})
	if commit := p.commit; commit != nil && commit != p.sent {
		p.sent = commit
		p.log.propose(p.host, commit.command, linkTimeout, func(_ structs.Index, err error) {
			commit.result <- err
			p.settle()
		})
	}
}

func (p *placer) finish(call *placeCall) {
	switch w := call.workload; {
	case w.stage != waiting:
	case call.err != nil:
		w.stage, w.refusal, p.planned = queued, call.err, 0
	default:
		p.note("placed by the placer")
		w.machine, w.placedAt = p.machine(call.placement.Node), p.log.state().Index()
		w.mount()
	}
}

// judgeWaiter finds a lost wake-up. Only the oldest waiter is sure to be next: a later
// one may be refused for a place that is being kept.
func (p *placer) judgeWaiter() {
	if len(p.calls) == 0 || p.commit != nil {
		return
	}
	w, plan := p.calls[0].workload, scheduler.NewPlan(p.log.state(), scheduler.PlanOptions{})
	if _, w.refusal = plan.Add(w.request, nil); w.refusal == nil {
		p.fail(checkWakeUp, "%v fits, and the placer lets it wait: %v", w, shown{w.request})
	}
	p.note("waiter rightly waits")
}
