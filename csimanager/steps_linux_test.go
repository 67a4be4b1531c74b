package csimanager_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestNodeJoinsItsStepsAndServesALinkThatRefusesThat(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		t.Run(fmt.Sprint("refuses=", refuses), func(t *testing.T) {
			s := newSite(t)
			m := s.add()
			var volumes []structs.VolumeRequest
			for _, id := range []structs.VolumeID{"a", "b", "c"} {
				s.create(id, structs.SingleNodeWriter)
				volumes = append(volumes, structs.VolumeRequest{Source: id})
			}
			s.do(m.request("web", volumes...))
			s.await(func(now *state.Snapshot) bool {
				for range now.UnsettledAttachments() {
					return false
				}
				return true
			})
			var joined atomic.Bool
			m.link.set(func() {
				m.link.intercept = func(_ context.Context, command structs.Command, commit func() error) error {
					if _, ok := command.(*structs.ReportSteps); ok {
						if joined.Store(true); refuses {
							return errors.New("no such command")
						}
					}
					return commit()
				}
			})
			// All three begin at once, so at least two wait for the same entry.
			if mounts, err := m.Mount(s.ctx, "web"); err != nil || len(mounts) != 3 || !joined.Load() {
				t.Errorf("got %v, %v; steps were joined: %t", mounts, err, joined.Load())
			}
		})
	}
}

func TestControllerJoinsItsStepsOnlyFromLevel2(t *testing.T) {
	for _, level := range []structs.Level{1, 2} {
		r := newControlRig(t)
		r.must(r.store.Apply(state.Entry{Index: 1, Proposal: structs.Proposal{Level: level, Command: &structs.Release{}}})[0].Err())
		r.do(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "a", Plugins: []structs.PluginReport{
			{ID: "disk", Healthy: true, Features: structs.FeatureController},
		}}}})
		register := &structs.RegisterVolumes{}
		for i := range 100 {
			register.Volumes = append(register.Volumes, structs.VolumeSpec{
				ID: structs.VolumeID(fmt.Sprint("v", i)), Plugin: "disk",
				Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
			})
		}
		r.do(register)
		var joined atomic.Bool
		stop := r.lead(csimanager.ControllerConfig{Proposer: controlProposer(func(ctx context.Context, command structs.Command) (structs.Index, error) {
			if _, ok := command.(*structs.ReportSteps); ok {
				joined.Store(true)
			}
			return r.Propose(ctx, command)
		})})
		// The report says that the plugin can't create volumes, so one step refuses them all.
		_, err := r.store.WaitFor(t.Context(), func(s *state.Snapshot) bool {
			for v := range s.Volumes() {
				if v.Status.Failure == nil {
					return false
				}
			}
			return true
		}, state.AnyTopic())
		r.must(err)
		if stop(); joined.Load() != (level == 2) {
			t.Errorf("at level %d, steps were joined: %t", level, joined.Load())
		}
	}
}
