package chaos

import (
	"errors"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

func (c *cluster) awaitSigned(v volume, request structs.Request) {
	c.Helper()
	if !c.eventually(func() bool { return slices.Contains(c.signed(v), string(request.Owner.ID)) }) {
		c.Fatalf("%s never ran", request.Owner)
	}
}

func TestLeaderKilledInTheMiddleOfAnAttachStillEndsInAMount(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	v := c.create(0, 1)
	for _, p := range c.plugins {
		pause.begin(p)
	}
	request := v.request(1, c.agents[0])
	c.do(&structs.Reserve{Requests: []structs.Request{request}})
	c.await("the attach has begun", func(s *state.Snapshot) bool {
		return s.Attachment(structs.AttachmentKey{Volume: v.key(), Node: request.Node}).State == structs.AttachmentAttaching
	})
	c.leader(t.Context()).kill()
	for _, p := range c.plugins {
		pause.end(p)
	}
	c.awaitSigned(v, request)
	c.finish(v)
}

func TestKilledAgentKeepsItsWriterSlotUntilItIsFenced(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	v, dead := c.create(0, 1), c.agents[0]
	first, second := v.request(1, dead), v.request(2, c.agents[1])
	c.do(&structs.Reserve{Requests: []structs.Request{first}})
	c.awaitSigned(v, first)

	dead.kill()
	c.awaitIdle(dead)
	c.do(&structs.Release{Owners: []structs.OwnerID{first.Owner.ID}})
	waited := make(chan error, 1)
	go func() {
		_, err := c.operator.PlaceWith(t.Context(), second, scheduler.Options{Wait: scheduler.WaitUntilFits})
		waited <- err
	}()
	if !c.eventually(func() bool {
		silent, _ := c.operator.SilentNodes(t.Context())
		return slices.ContainsFunc(silent, func(s transport.SilentNode) bool { return s.Node == first.Node })
	}) {
		t.Fatal("the node was never called silent")
	}
	_, err := c.operator.Place(t.Context(), v.request(3, c.agents[2]))
	if refusal, ok := errors.AsType[*structs.Refusal](err); !ok || refusal.Reasons[0].Code != structs.CodeWritersExhausted || len(waited) > 0 {
		t.Fatalf("before the fence, placing gave %v, and %d waits have ended", err, len(waited))
	}

	c.do(&structs.FenceNode{Node: first.Node, Reason: structs.FenceOperator})
	c.ok(<-waited)
	c.awaitSigned(v, second)
	// The agent that comes back unmounts, and runs nothing.
	dead.start()
	if writes := c.finish(v); writes != 2 {
		t.Errorf("the volume has %d writes, want one of each job", writes)
	}
}

func TestLeaderThatIsCutOffIsReplacedAndCatchesUp(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	old := c.leader(t.Context())
	partition.begin(old)
	if !c.eventually(func() bool { return c.leader(t.Context()) != old }) {
		t.Fatal("the cut changed nothing")
	}
	v := c.create(0, 1)

	// With another server gone, each commit needs the old leader.
	partition.end(old)
	c.servers[(slices.Index(c.servers[:], old)+1)%size].kill()
	request := v.request(1, c.agents[0])
	c.do(&structs.Reserve{Requests: []structs.Request{request}})
	c.awaitSigned(v, request)
	c.finish(v)
}
