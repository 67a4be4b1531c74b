package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func ownerClaims(s *state.Snapshot, owner structs.OwnerID) (of structs.OwnerClaims) {
	for c := range s.Claims() {
		if c.Owner == owner {
			of.Node, of.Agent, of.Claims = c.Node, s.Node(c.Node).Node().Agent, append(of.Claims, c.Ref())
		}
	}
	return of
}

func handBack(of structs.OwnerClaims) *structs.HandBack {
	command := &structs.HandBack{Of: of}
	for range of.Claims {
		command.Paths = append(command.Paths, structs.MountPaths{Target: "/mnt/data"})
	}
	return command
}

func reserveForeign(owner structs.OwnerID, volumes ...structs.VolumeID) *structs.Reserve {
	command := reserve(owner, "n1", volumes...)
	command.Requests[0].Adopt = true
	return command
}

func newAdoptingCluster(t *testing.T, specs ...structs.VolumeSpec) *cluster {
	c := newCluster(t, specs...)
	c.do(reportAs("first", "n1", diskPlugin()))
	return c
}

func (c *cluster) of(owner structs.OwnerID) structs.OwnerClaims {
	return ownerClaims(c.Snapshot(), owner)
}

// beginAdoption returns the command that ends the adoption of an owner of "data".
func (c *cluster) beginAdoption(owner structs.OwnerID) *structs.FinishAdopt {
	c.do(reserveForeign(owner, "data"))
	c.do(&structs.BeginAdopt{Of: c.of(owner)})
	c.settle()
	return &structs.FinishAdopt{Of: c.of(owner), Alone: []structs.Generation{c.attachment("data", "n1").Foreign}}
}

// endsWithDetach releases the owners, and reports whether "data" is then detached from n1.
func (c *cluster) endsWithDetach(owners ...structs.OwnerID) (detached bool) {
	c.do(release(owners...))
	for steps := dueSteps(c.Snapshot()); len(steps) > 0; steps = dueSteps(c.Snapshot()) {
		_, detaches := steps[0].(*structs.FinishDetach)
		c.do(steps[0])
		detached = detached || detaches
	}
	equal(c.t, c.attachment("data", "n1"), nil)
	return detached
}

func TestForeignClaimHoldsItsSlotAndGetsNoCall(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	c.do(reserveForeign("db", "data"), &structs.ReleaseOrphans{AsOf: 1000})
	c.refuses(reserve("rival", "n2", "data"), structs.CodeWritersExhausted)
	c.fails(&structs.BeginAttach{Attachment: c.attachment("data", "n1").Ref()}, structs.ErrStale, "not to be attached")
	c.beginAdoption("db")
	c.fails(&structs.BeginPublish{Claim: c.claim("db", "data").Ref(), Agent: "first"}, structs.ErrStale, "another system")
	equal(t, c.endsWithDetach("db"), false)
}

func TestAdoptedClaimEndsWithADetach(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	c.do(c.beginAdoption("db"))
	c.ignores(&structs.CancelAdopt{Of: c.of("db")})
	equal(t, c.endsWithDetach("db"), true)
}

func TestForeignMountThatCameAfterTheCheckWardsOffTheDetach(t *testing.T) {
	c := newAdoptingCluster(t, shared("data"))
	finish := c.beginAdoption("db")
	c.do(reserveForeign("other", "data"), release("other"), finish)
	equal(t, c.endsWithDetach("db"), false)
}

func TestRepeatedAdoptionThatFindsNoOtherMountAllowsTheDetach(t *testing.T) {
	c := newAdoptingCluster(t, shared("data"))
	c.do(reserveForeign("other", "data"))
	c.do(c.beginAdoption("db"), release("other"))
	c.do(c.beginAdoption("db"))
	equal(t, c.endsWithDetach("db"), true)
}

func TestLateAdoptionCannotUndoAHandBack(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	late := c.beginAdoption("db")
	c.do(handBack(c.of("db")))
	c.fails(late, structs.ErrStale, "has been released")
}

func TestNoMountBecomesForeignWhileAnEarlierDetachMayLand(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	c.do(reserve("old", "n1", "data"))
	old := c.attachment("data", "n1").Ref()
	c.do(&structs.BeginAttach{Attachment: old}, release("old"), &structs.FinishDetach{Attachment: old, Unsure: true})
	c.fails(reserveForeign("db", "data"), structs.ErrInUse, "still to be repeated")

	c.do(reserve("db", "n1", "data"))
	live, claim := c.attachment("data", "n1").Ref(), c.claim("db", "data").Ref()
	c.do(&structs.BeginAttach{Attachment: live}, &structs.FinishAttach{Attachment: live}, &structs.BeginPublish{Claim: claim})
	c.fails(handBack(c.of("db")), structs.ErrInUse, "still to be repeated")
	c.do(&structs.FinishSweep{Attachment: old, Successor: &live}, handBack(c.of("db")))
	equal(t, c.claim("db", "data").Foreign, true)
}

func TestOnlyAFenceAsOffFreesAForeignClaim(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	c.beginAdoption("db")
	c.fails(&structs.FenceNode{Node: "n1", Reason: structs.FenceOperator}, structs.ErrInUse, "another system")
	c.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceTimeout})
	c.refuses(reserve("rival", "n2", "data"), structs.CodeWritersExhausted)
	c.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceOff}, reserve("rival", "n2", "data"))
}

func TestOnlyTheClaimsOwnAgentMovesIt(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"), disk("logs"))
	c.do(reportAs("second", "n2", diskPlugin()), reserveForeign("db", "data", "logs"))
	all := c.of("db").Claims
	for _, of := range []structs.OwnerClaims{
		{Node: "n2", Agent: "second", Claims: all}, {Node: "n1", Agent: "clone", Claims: all},
		{Node: "n1", Agent: "first", Claims: all[:1]}, {Node: "n1", Agent: "first", Claims: []structs.ClaimRef{all[0], all[0]}},
	} {
		for _, command := range []structs.Command{&structs.BeginAdopt{Of: of}, &structs.FinishAdopt{Of: of}, &structs.CancelAdopt{Of: of}, handBack(of)} {
			c.fails(command, structs.ErrStale, "")
		}
	}
}

func TestWhatCannotBeMountedAlreadyIsNotReservedForAdoption(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"), disk("logs"), disk("more"), newDisk("unmade"), with(disk("scratch"), func(v *structs.VolumeSpec) { v.Owner = "db" }))
	c.fails(reserveForeign("db", "unmade"), structs.ErrConflict, "has no disk yet")
	c.fails(reserveForeign("db", "scratch"), structs.ErrConflict, "is deleted when its owner")
	c.do(reserve("new", "n1", "logs"), reserveForeign("db", "data"))
	c.fails(reserveForeign("new", "logs"), structs.ErrConflict, "as a new workload")
	c.fails(reserveForeign("new", "more"), structs.ErrConflict, "that volclaim manages")
	c.fails(reserve("db", "n1", "more"), structs.ErrConflict, "adopt them before")
}

func TestForeignOwnerIsNoVictim(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	finish, urgent := c.beginAdoption("db"), request("urgent", "n1", "data")
	if victims, err := c.Snapshot().Internal(private.Access{}).Victims(&urgent, false, nil); err == nil {
		t.Errorf("the victims are %v", victims)
	}
	c.do(finish)
	victims, _ := c.Snapshot().Internal(private.Access{}).Victims(&urgent, false, nil)
	equal(t, victims, []structs.OwnerID{"db"})
}

func TestOwnerThatAFenceHasReleasedIsNotHandedBack(t *testing.T) {
	c := newAdoptingCluster(t, shared("data"))
	c.do(reserveForeign("other", "data"))
	c.do(c.beginAdoption("db"), &structs.FenceNode{Node: "n1", Reason: structs.FenceTimeout}, release("db"))
	c.fails(handBack(c.of("db")), structs.ErrStale, "has been released")
}

// A fence as off would otherwise be about the clone, and free the slot of a mount on the original.
func TestCloneCannotTakeANodeThatHasAForeignClaim(t *testing.T) {
	c := newAdoptingCluster(t, disk("data"))
	c.do(reserveForeign("db", "data"))
	c.fails(reportAs("clone", "n1", diskPlugin()), structs.ErrConflict, "belongs to another machine")
}
