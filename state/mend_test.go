package state_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// newMendingCluster has the created volume "data", which "db" has mounted on n1.
func newMendingCluster(t *testing.T) *cluster {
	c := newCluster(t, newDisk("data"), disk("registered"))
	c.settle()
	c.do(reserve("db", "n1", "data"))
	c.settle()
	return c
}

// mend is what an audit would propose that has just ended.
func (c *cluster) mend(action structs.MendAction, id structs.VolumeID, node structs.NodeID) *structs.BeginSweep {
	return &structs.BeginSweep{
		Action: action, Attachment: structs.AttachmentKey{Volume: key(id), Node: node}, CSINode: structs.CSINodeID(node), AsOf: c.Snapshot().Index(),
	}
}

func (c *cluster) sweeps() []*structs.Attachment { return slices.Collect(c.Snapshot().Sweeps()) }

func TestMendIsOneSweepThatKeepsItsFailure(t *testing.T) {
	c := newMendingCluster(t)
	c.do(c.mend(structs.MendDetach, "data", "n2"))
	c.ignores(c.mend(structs.MendDetach, "data", "n2"))
	equal(t, len(c.sweeps()), 1)
	c.do(&structs.FailAttachment{Attachment: c.sweeps()[0].Ref(), Failure: broken("busy", false)})
	equal(t, c.sweeps()[0].Failure.Message, "busy")
	c.do(&structs.FinishSweep{Attachment: c.sweeps()[0].Ref()})
	equal(t, c.sweeps(), nil)
}

func TestMendIsRefusedOnceTheAuditIsOutOfDate(t *testing.T) {
	c := newMendingCluster(t)
	c.fails(c.mend(structs.MendDetach, "data", "n1"), structs.ErrStale, "has a claim")
	c.fails(c.mend(structs.MendAttach, "data", "n2"), structs.ErrStale, "no longer to be attached")
	c.fails(c.mend(structs.MendDetach, "data", "n3"), structs.ErrStale, "is gone")
	c.do(release("db"))
	c.settle()

	// A claim comes and is forgotten, so the rows are as the audit saw them, and the node isn't.
	old := c.mend(structs.MendDetach, "data", "n2")
	c.do(reserve("next", "n2", "data"))
	c.settle()
	c.do(&structs.ForgetAttachment{Attachment: old.Attachment})
	c.fails(old, structs.ErrStale, "changed during the audit")
}

func TestMendSeesWhatItsOwnBatchHasChanged(t *testing.T) {
	c := newMendingCluster(t)
	old := c.mend(structs.MendDetach, "data", "n2")
	var batch []state.Entry
	for i, command := range []structs.Command{&structs.ForgetAttachment{Attachment: c.attachment("data", "n1").Key()}, old} {
		batch = append(batch, state.Entry{Index: old.AsOf + 1 + structs.Index(i), Proposal: structs.Proposal{Command: command}})
	}
	results := c.Apply(batch...)
	equal(t, results[0].Err() == nil && errors.Is(results[1].Err(), structs.ErrStale), true)
}

func TestMendIsRefusedWhereTheNodeCannotBeTrusted(t *testing.T) {
	c := newMendingCluster(t)
	other := c.mend(structs.MendDetach, "data", "n2")
	other.CSINode = "another-machine"
	c.fails(other, structs.ErrConflict, "may not be the machine")
	c.do(&structs.FenceNode{Node: "n2", Reason: structs.FenceOperator})
	c.fails(c.mend(structs.MendDetach, "data", "n2"), structs.ErrConflict, "has yet to clean up")

	c.do(&structs.MarkRestored{Epoch: 1000})
	c.do(&structs.Rejoin{Node: "n1", Challenge: c.Snapshot().NodeView("n1").Node.Challenge})
	c.fails(c.mend(structs.MendAttach, "data", "n1"), structs.ErrConflict, "after the restore")
}

func TestPausedVolumeIsNotAttachedAgain(t *testing.T) {
	c := newMendingCluster(t)
	c.do(&structs.PauseVolume{Volume: key("data"), Paused: true})
	c.fails(c.mend(structs.MendAttach, "data", "n1"), structs.ErrConflict, "paused")
}

func TestDiskThatAnotherSystemMayUseIsDetachedOnlyOnAnOperatorsWord(t *testing.T) {
	c := newAdoptingCluster(t, newDisk("data"), disk("registered"))
	c.settle()
	vouched := func(id structs.VolumeID) *structs.BeginSweep {
		command := c.mend(structs.MendDetach, id, "n1")
		command.NoOtherSystem = true
		return command
	}
	c.fails(c.mend(structs.MendDetach, "registered", "n1"), structs.ErrConflict, "--no-other-system")

	// While the state knows of a foreign mount on the node, no word will do.
	c.do(reserveForeign("db", "data"))
	c.fails(vouched("registered"), structs.ErrConflict, "another system manages")

	// Its release doesn't say that the mount is gone.
	c.do(release("db"))
	c.fails(c.mend(structs.MendDetach, "data", "n1"), structs.ErrConflict, "--no-other-system")
	c.do(vouched("data"), vouched("registered"))
	equal(t, len(c.sweeps()), 2)
}

func TestMendEndsWithAForgottenClaimAndWithARestore(t *testing.T) {
	c := newMendingCluster(t)
	c.do(c.mend(structs.MendAttach, "data", "n1"), c.mend(structs.MendDetach, "data", "n2"))
	c.do(&structs.ForgetClaim{Claim: c.claim("db", "data").Key()})
	equal(t, len(c.sweeps()), 1)
	c.do(&structs.MarkRestored{Epoch: 1000})
	equal(t, c.sweeps(), nil)
}

func (s *corpusStory) modifyAndMend() {
	plugin := diskPlugin()
	plugin.Features |= structs.FeatureModify
	s.report("n1", plugin)
	s.do(register(newDisk("data")))
	s.settle()
	s.do(modify("9000"))
	s.settle()
	s.do(&structs.BeginSweep{
		Action: structs.MendDetach, Attachment: structs.AttachmentKey{Volume: key("data"), Node: "n1"}, CSINode: "n1", AsOf: s.store.Snapshot().Index(),
	})
}
