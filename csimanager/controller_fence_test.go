//go:build linux

package csimanager_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestProblemsSayWhileTimedFencesAreStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &controlRig{t: t, store: state.NewStore()}
		for _, node := range []structs.NodeID{"a", "b"} {
			r.do(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: node}}})
			r.do(&structs.Reserve{Requests: []structs.Request{{Owner: structs.Owner{ID: structs.OwnerID(node)}, Node: node}}})
		}
		var firstIsBack atomic.Bool
		controller, term := r.controller(csimanager.ControllerConfig{FenceAfter: time.Minute, LastHeard: func(node structs.NodeID) time.Time {
			if node == "a" && firstIsBack.Load() {
				return time.Now()
			}
			return time.Time{}
		}})
		go controller.Run(t.Context(), term)
		fences := func() [2]structs.FenceReason {
			s := r.store.Snapshot()
			return [2]structs.FenceReason{s.Node("a").Node().Fence, s.Node("b").Node().Fence}
		}

		time.Sleep(time.Hour)
		problems := controller.Problems()
		if len(problems) != 1 || problems[0].Kind != structs.ProblemFencesStopped || !strings.Contains(problems[0].Message, "2 of 2 nodes") {
			t.Errorf("during the outage, the problems are %v", problems)
		}
		if got := fences(); got != [2]structs.FenceReason{} {
			t.Errorf("during the outage, the fences are %q", got)
		}

		firstIsBack.Store(true)
		time.Sleep(2 * time.Minute)
		if problems, got := controller.Problems(), fences(); len(problems) > 0 || got != [2]structs.FenceReason{"", structs.FenceTimeout} {
			t.Errorf("after the outage, the problems are %v and the fences %q", problems, got)
		}
	})
}
