package csimanager_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestLinkWaitsForNewsOfItsOwnNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.NewStore()
		link := csimanager.NewLink(store, store)
		propose := func(command structs.Command) {
			if _, err := link.Propose(t.Context(), command); err != nil {
				t.Error(err)
			}
		}
		read := func(epoch structs.Epoch, after structs.Index) (*structs.NodeView, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			return link.NodeView(ctx, "mine", epoch, after)
		}
		propose(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "mine"}, {ID: "other"}}})
		backup := store.Snapshot()
		view, err := read(0, 0)
		if err != nil || view.Node == nil {
			t.Fatalf("the first read gave %v, %v", view, err)
		}

		for range 3 {
			propose(&structs.DrainNode{Node: "other", Draining: true})
		}
		if got, err := read(0, view.Index); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("another node's change gave %v, %v", got, err)
		}
		time.AfterFunc(time.Minute, func() { propose(&structs.DrainNode{Node: "mine", Draining: true}) })
		for _, reader := range []string{"a waiting reader", "a late reader"} {
			if got, err := read(0, view.Index); err != nil || !got.Node.Draining {
				t.Errorf("%s got %v, %v", reader, got, err)
			}
		}

		last := store.Snapshot().Index()
		store.Restore(backup)
		propose(&structs.MarkRestored{Epoch: 7})
		if got, err := read(0, last); err != nil || got.Epoch != 7 || got.Index >= last {
			t.Errorf("after a restore, got %v, %v", got, err)
		}
	})
}
