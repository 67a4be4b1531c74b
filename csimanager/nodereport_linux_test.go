package csimanager_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestReportThatIsStoredDifferentlyIsRepeatedOnlySlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, plugins := state.NewStore(), csimanager.NewPlugins(csimanager.PluginsConfig{Node: "n1"})
		defer plugins.Close()
		if _, err := store.Propose(t.Context(), &structs.Release{}); err != nil {
			t.Fatal(err)
		}
		// These servers store a plugin that the node never reported.
		var reports atomic.Int64
		altering := controlProposer(func(ctx context.Context, command structs.Command) (structs.Index, error) {
			report := command.(*structs.ReportNodes).Nodes[0]
			report.Plugins = []structs.PluginReport{{ID: "extra"}}
			reports.Add(1)
			time.Sleep(10 * time.Millisecond) // Without it, a loop would keep virtual time from passing.
			return store.Propose(ctx, &structs.ReportNodes{Nodes: []structs.NodeReport{report}})
		})
		node, err := csimanager.OpenNodeWithoutMounts(csimanager.NodeConfig{
			Dir: t.TempDir(), Plugins: plugins, Link: csimanager.NewLink(store, altering),
			Stop: func(context.Context, structs.OwnerID, csimanager.StopReason) error { return nil },
		})
		if err != nil {
			t.Fatal(err)
		}
		defer node.Close()

		// The second report follows the change to the node's row that the first one made.
		time.Sleep(9 * time.Second)
		first := reports.Load()
		time.Sleep(time.Minute)
		if later := reports.Load() - first; first > 2 || later != 6 {
			t.Errorf("the node reported %d times at first and %d times in the next minute, want at most 2 and then 6", first, later)
		}
	})
}
