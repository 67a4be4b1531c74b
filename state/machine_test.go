package state_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func reportAs(agent structs.AgentID, node structs.NodeID, plugins ...structs.PluginReport) *structs.ReportNodes {
	return &structs.ReportNodes{Nodes: []structs.NodeReport{{ID: node, Agent: agent, Level: structs.NewestLevel(), Plugins: plugins}}}
}

func diskOn(machine structs.CSINodeID) structs.PluginReport {
	plugin := diskPlugin()
	plugin.CSINode = machine
	return plugin
}

// hasProblems checks the problems, written as "node:kind".
func (c *cluster) hasProblems(want string) {
	c.t.Helper()
	var got []string
	for _, p := range c.Snapshot().Problems() {
		got = append(got, fmt.Sprintf("%s:%s", p.Node, p.Kind))
	}
	equal(c.t, strings.Join(got, " "), want)
}

func TestSecondAgentIsRefusedWhileTheFirstMayHaveMounts(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"))
	c.do(reportAs("first", "n1", diskPlugin()), reserve("db", "n1", "data"))
	c.settle()
	c.fails(reportAs("clone", "n1", diskPlugin()), structs.ErrConflict, "fence the node")
	c.fails(&structs.BeginPublish{Claim: c.claim("db", "data").Ref(), Agent: "clone"}, structs.ErrStale, "another agent")
	c.ignores(reportAs("first", "n1", diskPlugin()), &structs.BeginPublish{Claim: c.claim("db", "data").Ref(), Agent: "first"})

	c.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceOperator})
	challenge := c.Snapshot().Node("n1").Node().Challenge
	c.do(reportAs("clone", "n1", diskPlugin()))
	if node := c.Snapshot().Node("n1").Node(); node.Agent != "clone" || node.Challenge == challenge {
		t.Errorf("after the fence, the node is %+v; want the clone's, with a new challenge", node)
	}
}

func TestIdleNodeGoesToTheAgentThatReports(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reportAs("first", "n1", diskPlugin()), reserve("db", "n1", "data"), reportAs("second", "n1", diskPlugin()))
	c.fails(&structs.BeginPublish{Claim: c.claim("db", "data").Ref(), Agent: "first"}, structs.ErrStale, "another agent")
}

func TestPluginsNodeIDIsUniqueWhereItAttaches(t *testing.T) {
	c := newCluster(t, disk("data"))
	nfs := nfsPlugin()
	nfs.CSINode = "localhost"
	c.do(report("n1", diskOn("i-1"), nfs), report("n2", diskOn("i-1"), nfs))
	c.hasProblems("n2:plugin-conflict")
	if reason := c.refuses(reserve("db", "n2", "data"), structs.CodePluginUnhealthy); !strings.Contains(reason.Message, `node "n1" too`) {
		t.Errorf("the refusal says %q", reason.Message)
	}
	c.do(reserve("db", "n1", "data"))
	c.do(report("n2", diskOn("i-2"), nfs))
	c.hasProblems("")
}

func TestRebuiltMachineWaitsForAFence(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(report("n1", diskOn("i-old")), reserve("db", "n1", "data"))
	c.settle()
	c.do(report("n1", diskOn("i-new")))
	c.hasProblems("n1:machine-replaced")
	c.fails(&structs.BeginPublish{Claim: c.claim("db", "data").Ref()}, structs.ErrStale, "fence the node")
	c.do(release("db"))
	c.fails(&structs.FinishUnpublish{Claim: c.claim("db", "data").Ref()}, structs.ErrStale, "fence the node")
	c.do(report("n2", diskOn("i-old")))
	c.hasProblems("n1:machine-replaced n2:plugin-conflict")

	c.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceOff})
	equal(t, c.attachment("data", "n1").CSINode, "i-old")
	c.settle()
	c.do(report("n2", diskOn("i-old")), reserve("db-2", "n1", "data"))
	c.hasProblems("")
	equal(t, c.attachment("data", "n1").CSINode, "i-new")
}

func TestUnmountedAttachmentFollowsTheMachine(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(report("n1", diskOn("i-old")), reserve("db", "n1", "data"))
	c.do(&structs.BeginAttach{Attachment: c.attachment("data", "n1").Ref()}, &structs.FinishAttach{Attachment: c.attachment("data", "n1").Ref()})
	c.do(report("n1", diskOn("i-new")))
	c.holds("db=reserved data@n1=detaching")
	equal(t, c.attachment("data", "n1").CSINode, "i-old")
	c.settle()
	c.holds("db=published data@n1=attached")
	equal(t, c.attachment("data", "n1").CSINode, "i-new")
}

func TestNothingIsMountedThroughAPluginInConflict(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(report("n1", diskOn("i-old")), report("n2", diskOn("i-2")), reserve("db", "n1", "data"))
	c.do(&structs.BeginAttach{Attachment: c.attachment("data", "n1").Ref()}, &structs.FinishAttach{Attachment: c.attachment("data", "n1").Ref()})
	c.do(reportAs("rebuilt", "n1", diskOn("i-2")))
	c.fails(&structs.BeginPublish{Claim: c.claim("db", "data").Ref(), Agent: "rebuilt"}, structs.ErrStale, `that of node "n2" too`)
	c.do(reportAs("rebuilt", "n1", diskOn("i-new")))
	c.settle()
	c.holds("db=published data@n1=attached")
	equal(t, c.attachment("data", "n1").CSINode, "i-new")
}

func TestRenamedMachineStillControlsTheDetachThatItWaitsFor(t *testing.T) {
	c := newCluster(t, disk("data"))
	worker := diskOn("i-2")
	worker.Features = structs.Internal(private.Access{}).WithoutController(worker.Features)
	c.do(report("n1", diskOn("i-1")), report("n2", worker), reserve("db", "n1", "data"))
	c.settle()
	c.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceOff}, report("renamed", diskOn("i-1")))
	c.hasProblems("renamed:plugin-conflict")
	equal(t, c.Snapshot().Plugin("disk").HealthyControllers, 1)
	c.do(&structs.FinishDetach{Attachment: c.attachment("data", "n1").Ref()})
	c.refuses(reserve("db", "renamed", "data"), structs.CodePluginMissing)
	c.do(report("renamed", diskOn("i-1")), reserve("db", "renamed", "data"))
	c.holds("db=reserved data@renamed=wanted")
}

func TestOneNodeCannotMakeAPluginNodeLocal(t *testing.T) {
	c := newCluster(t)
	local := diskPlugin()
	local.Features |= structs.FeatureNodeLocal
	c.do(report("n3", local, nfsPlugin()))
	c.hasProblems("n3:plugin-conflict")
	equal(t, c.Snapshot().Plugin("disk").Features.Has(structs.FeatureNodeLocal), false)
	equal(t, c.Snapshot().Node("n3").Node().Plugin("nfs").Healthy, true)
}

func TestLevel1KeepsItsRulesUntilItIsRaised(t *testing.T) {
	c := newClusterAt(t, 1, disk("data"))
	c.do(report("n1", diskOn("i-1")), report("n2", diskOn("i-1")), reserve("db", "n2", "data"))
	c.hasProblems("")
	c.fails(reportAs("first", "n1", diskPlugin()), structs.ErrOutdated, "needs level 2")
	c.fails(&structs.RaiseLevel{To: structs.NewestLevel() + 1}, structs.ErrOutdated, "supports levels up to")

	// The node that has a disk attached under the shared ID keeps it.
	c.do(&structs.RaiseLevel{To: 2}, &structs.RaiseLevel{To: 1})
	equal(t, c.Snapshot().Level(), 2)
	c.hasProblems("n1:plugin-conflict")
}

func TestWorkThatNeedsANewerAgentWaitsForIt(t *testing.T) {
	c := newCluster(t, disk("data"))
	command := reserve("db", "n1", "data")
	command.Requests[0].NodeLevel = 2
	equal(t, c.refuses(command, structs.CodeNodeOutdated).Fix, "upgrade its agent")
	c.do(reportAs("first", "n1", diskPlugin()), command)
}

func TestRememberedRefusalKeepsOnlyItsFirstReasonAndHolder(t *testing.T) {
	c := newCluster(t, with(shared("data"), func(s *structs.VolumeSpec) { s.MaxWriters = structs.AtMost(50) }))
	for i := range 50 {
		c.do(reserve(structs.OwnerID(fmt.Sprintf("%036d", i)), "n1", "data"))
	}
	late := c.proposal("retried", reserve("late", "n2", "data"))
	results := c.append(late, late)
	first, again := results[0].Refusal.Reasons[0], results[1].Refusal.Reasons[0]
	equal(t, len(first.Holders), 50)
	equal(t, again.Holders, first.Holders[:1])
	if again.Code != first.Code || len(again.Message) > 128 {
		t.Errorf("the repeat of a %s refusal is %+v", first.Code, again)
	}
}
