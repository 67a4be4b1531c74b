package control

import (
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func TestOnlyTheFencedMachinesRejoinMakesADetachClean(t *testing.T) {
	reportAs := func(agent structs.AgentID, machine structs.CSINodeID) structs.Command {
		command := worker("b").(*structs.ReportNodes)
		command.Nodes[0].Agent, command.Nodes[0].Plugins[0].CSINode = agent, machine
		return command
	}
	for name, test := range map[string]struct {
		rejoiner structs.Command
		want     structs.FenceReason
	}{
		"the same machine": {reportAs("first", "i-1"), ""},
		"a clone":          {reportAs("clone", "i-1"), structs.FenceOperator},
		"a moved disk":     {reportAs("first", "i-2"), structs.FenceOperator},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			r.do(&structs.RaiseLevel{To: structs.NewestLevel()}, healthy("a", allFeatures), reportAs("first", "i-1"))
			r.ready("x")
			r.do(reserve("x", "b"))
			r.answer(OpAttach, ended(Done))
			r.do(&structs.BeginPublish{Claim: r.store.Snapshot().NodeView("b").Claims[0].Ref()})
			r.do(&structs.FenceNode{Node: "b", Reason: structs.FenceOperator}, test.rejoiner)
			r.answer(OpDetach, ended(Retry))
			r.do(&structs.Rejoin{Node: "b", Challenge: r.store.Snapshot().Node("b").Node().Challenge})
			r.pass(time.Minute)
			if got := r.answer(OpDetach, ended(Done)).Call.Fence; got != test.want {
				t.Errorf("the detach gives the fence as %q, want %q", got, test.want)
			}
		})
	}
}
