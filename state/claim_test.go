package state_test

import (
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestClaimHoldsItsSlotFromReservationToConfirmedDetach(t *testing.T) {
	c := newCluster(t, disk("data"))
	start := c.Snapshot().Index()
	c.do(reserve("a", "n1", "data"))
	c.holds("a=reserved data@n1=wanted")
	claim, attachment := c.claim("a", "data").Ref(), c.attachment("data", "n1").Ref()
	step := func(command structs.Command, want string) {
		t.Helper()
		c.refuses(reserve("b", "n2", "data"), structs.CodeWritersExhausted)
		c.do(command)
		c.holds(want)
	}

	step(&structs.BeginAttach{Attachment: attachment}, "a=reserved data@n1=attaching")
	step(&structs.FinishAttach{Attachment: attachment, PublishContext: map[string]string{"device": "/dev/sdb"}}, "a=reserved data@n1=attached")
	step(&structs.BeginPublish{Claim: claim}, "a=publishing data@n1=attached")
	step(&structs.FinishPublish{Claim: claim}, "a=published data@n1=attached")
	step(release("a"), "a=releasing data@n1=attached")
	step(&structs.FinishUnpublish{Claim: claim}, "a=releasing data@n1=attached")
	step(&structs.FinishUnstage{Attachment: attachment, Staging: c.attachment("data", "n1").Staging}, "a=releasing data@n1=detaching")
	equal(t, c.attachment("data", "n1").PublishContext["device"], "/dev/sdb")
	step(&structs.FinishDetach{Attachment: attachment}, "")

	equal(t, c.Snapshot().Allocation("a"), nil)
	equal(t, c.eventsAfter(start), "claimed attached published detached released")
	c.do(reserve("b", "n2", "data"))
}

func TestClaimThatNoCallWasMadeForFreesAtOnce(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"))
	attachment := c.attachment("data", "n1").Ref()
	c.do(release("a"))
	c.holds("")
	c.fails(&structs.BeginAttach{Attachment: attachment}, structs.ErrStale, "not to be attached")
}

func TestAttachThatWasBegunIsUndoneEvenIfItNeverSucceeded(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"))
	attachment := c.attachment("data", "n1").Ref()
	c.do(&structs.BeginAttach{Attachment: attachment}, release("a"))
	c.holds("a=releasing data@n1=detaching")
	c.ignores(&structs.FinishAttach{Attachment: attachment})
	c.fails(&structs.BeginAttach{Attachment: attachment}, structs.ErrStale, "not to be attached")
}

func TestNodeMayNotPublishBeforeTheAttach(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"))
	claim := c.claim("a", "data").Ref()
	c.fails(&structs.BeginPublish{Claim: claim}, structs.ErrStale, `volume "data" is wanted on node "n1"`)
	c.fails(&structs.FinishPublish{Claim: claim}, structs.ErrStale, "never began")
}

func TestReleaseDuringAPublishWaitsForTheNode(t *testing.T) {
	c := newCluster(t, with(disk("data"), func(s *structs.VolumeSpec) { s.Plugin = "nfs" }))
	c.do(reserve("a", "n1", "data"))
	c.holds("a=reserved data@n1=attached")
	claim := c.claim("a", "data").Ref()
	c.do(&structs.BeginPublish{Claim: claim}, release("a"))
	c.fails(&structs.FinishPublish{Claim: claim}, structs.ErrStale, "has been released")
	c.holds("a=releasing data@n1=attached")
	c.settle()
	c.holds("")
}

func TestOnlyTheLastClaimOnANodeWaitsForTheDetach(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"), reserve("b", "n1", "data"))
	c.settle()
	c.do(release("a"), &structs.FinishUnpublish{Claim: c.claim("a", "data").Ref()})
	c.holds("b=published data@n1=attached")
	a := c.attachment("data", "n1")
	c.ignores(&structs.FinishUnstage{Attachment: a.Ref(), Staging: a.Staging})
}

func TestClaimDuringADetachGetsANewAttachmentAfterIt(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"))
	old := c.attachment("data", "n1").Ref()
	c.do(&structs.BeginAttach{Attachment: old}, release("a"), reserve("b", "n1", "data"))
	c.holds("a=releasing b=reserved data@n1=detaching")
	c.fails(&structs.BeginPublish{Claim: c.claim("b", "data").Ref()}, structs.ErrStale, "detaching")

	c.do(&structs.FinishDetach{Attachment: old})
	c.holds("b=reserved data@n1=wanted")
	c.fails(&structs.BeginAttach{Attachment: old}, structs.ErrStale, "not to be attached")
}

func TestClaimBeforeTheDetachKeepsTheAttachment(t *testing.T) {
	c := newCluster(t, shared("data"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	a := c.attachment("data", "n1")
	c.do(release("a"), &structs.FinishUnpublish{Claim: c.claim("a", "data").Ref()}, reserve("b", "n1", "data"))
	c.holds("b=reserved data@n1=attached")

	// The node's word that it has unstaged dates from before it staged for b.
	c.settle()
	c.do(release("b"), &structs.FinishUnpublish{Claim: c.claim("b", "data").Ref()})
	c.ignores(&structs.FinishUnstage{Attachment: a.Ref(), Staging: a.Staging})
	equal(t, c.attachment("data", "n1").Generation, a.Generation)
}

func TestLateMessagesCannotTouchASuccessor(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	claim, attachment := c.claim("a", "data").Ref(), c.attachment("data", "n1").Ref()
	c.do(release("a"))
	c.settle()

	// The successor has the same keys, and meets the messages in each of its states.
	c.do(reserve("a", "n1", "data"))
	for c.claim("a", "data") != nil {
		c.fails(&structs.BeginAttach{Attachment: attachment}, structs.ErrStale, "")
		c.fails(&structs.BeginPublish{Claim: claim}, structs.ErrStale, "")
		c.fails(&structs.FinishPublish{Claim: claim}, structs.ErrStale, "")
		now := c.attachment("data", "n1")
		c.ignores(
			&structs.FinishAttach{Attachment: attachment}, &structs.FinishDetach{Attachment: attachment},
			&structs.FinishUnpublish{Claim: claim}, &structs.FinishUnstage{Attachment: attachment, Staging: now.Staging},
			&structs.FailClaim{Claim: claim, Failure: broken("late", true)},
			&structs.FailAttachment{Attachment: attachment, State: now.State, Failure: broken("late", true)})
		c.do(append(dueSteps(c.Snapshot()), release("a"))[0])
	}
}

func TestEveryStepCanBeRepeated(t *testing.T) {
	c := newCluster(t, newDisk("data"))
	twice := func() {
		for steps := dueSteps(c.Snapshot()); len(steps) > 0; steps = dueSteps(c.Snapshot()) {
			c.do(steps[0])
			c.ignores(steps[0])
		}
	}
	twice()
	c.do(reserve("a", "n1", "data"), &structs.CreateSnapshot{Volume: key("data"), ID: "monday"})
	twice()
	c.holds("a=published data@n1=attached")
	c.do(release("a"))
	c.ignores(release("a"), release("nobody"), release())
	twice()
	c.do(&structs.DeleteVolume{Volume: key("data")})
	twice()
	equal(t, c.volume("data"), nil)
}

func TestUnsureCallLeavesASweepThatHoldsNoSlot(t *testing.T) {
	for name, doubt := range map[string]func(*cluster, structs.AttachmentRef){
		"a call timed out": func(c *cluster, a structs.AttachmentRef) {
			c.do(&structs.FailAttachment{Attachment: a, State: structs.AttachmentAttaching, Failure: broken("timeout", false), Unsure: true})
		},
		"the leader changed": func(c *cluster, _ structs.AttachmentRef) { c.term++ },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, disk("data"))
			sweeps := func() int { return len(slices.Collect(c.Snapshot().Sweeps())) }
			c.do(reserve("a", "n1", "data"))
			first := c.attachment("data", "n1").Ref()
			c.do(&structs.BeginAttach{Attachment: first})
			doubt(c, first)
			c.do(release("a"), &structs.FinishDetach{Attachment: first})
			equal(t, sweeps(), 1)

			// The sweep outlasts a new attach, which a late detach could undo.
			c.do(reserve("b", "n1", "data"))
			second := c.attachment("data", "n1").Ref()
			c.do(&structs.BeginAttach{Attachment: second}, &structs.FinishAttach{Attachment: second})
			equal(t, sweeps(), 1)
			device := map[string]string{"device": "sdc"}
			c.do(&structs.FinishSweep{Attachment: first, Successor: &second, PublishContext: device})
			equal(t, sweeps(), 0)
			equal(t, c.attachment("data", "n1").PublishContext, device)
			c.ignores(&structs.FinishSweep{Attachment: first, Successor: &second})
		})
	}
}

func TestSureDetachLeavesNoSweep(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	c.term++
	c.do(release("a"))
	for c.claim("a", "data") != nil {
		c.do(dueSteps(c.Snapshot())[0])
	}
	equal(t, slices.Collect(c.Snapshot().Sweeps()), nil)
}

func TestFailedMountKeepsItsSlotAndIsShownAsPlainText(t *testing.T) {
	c := newCluster(t, disk("data"))
	c.do(reserve("a", "n1", "data"))
	c.settle()
	start, claim := c.Snapshot().Index(), c.claim("a", "data").Ref()
	for _, final := range []bool{false, false, false, true} {
		c.do(&structs.FailClaim{Claim: claim, Failure: broken("lost\x1b[2J", final)})
	}
	equal(t, c.eventsAfter(start), "failed failed")
	equal(t, c.claim("a", "data").Failure.Message, "lost [2J")
	c.refuses(reserve("b", "n2", "data"), structs.CodeWritersExhausted)
	c.do(&structs.FinishPublish{Claim: claim})
	equal(t, c.claim("a", "data").Failure, nil)
}

func TestAttachmentCanBeUndoneAfterThePluginsReportIsGone(t *testing.T) {
	c := newCluster(t, with(disk("data"), func(s *structs.VolumeSpec) { s.Context, s.Secrets = map[string]string{"pool": "7"}, password("one") }))
	plugin := diskPlugin()
	plugin.CSINode = "i-123"
	c.do(report("n1", plugin), reserve("a", "n1", "data"))
	c.settle()
	c.do(report("n1"), report("n2"), release("a"))
	a := c.attachment("data", "n1")
	equal(t, []string{string(a.CSINode), string(a.ExternalID), a.Context["pool"], a.Secrets.Inline["password"].Reveal()},
		[]string{"i-123", "ext-data", "7", "one"})
	c.settle()
	c.holds("")
}
