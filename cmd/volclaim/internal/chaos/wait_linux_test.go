package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// eventually polls, since other processes' files give no event. A poll may download the
// whole state, so it rests for longer than it took, and leaves the CPU to the cluster.
func (c *cluster) eventually(done func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		began := time.Now()
		if done() {
			return true
		}
		time.Sleep(pollInterval + min(4*time.Since(began), time.Second/2))
	}
	return false
}

// expect waits until check returns nil, and reports whether it has. Unlike await it
// may run on any goroutine, so it gives up at once in a test that has failed.
func (c *cluster) expect(what string, check func() error) bool {
	c.Helper()
	var err error
	if !c.eventually(func() bool { err = check(); return err == nil || c.Failed() }) {
		c.Errorf("waited in vain until %s: %v", what, err)
	}
	return err == nil
}

// expectState is like expect, for a check of the leader's state.
func (c *cluster) expectState(what string, check func(*state.Snapshot) error) bool {
	c.Helper()
	return c.expect(what, func() error {
		s, err := c.operator.Snapshot(c.Context())
		if err != nil {
			return err
		}
		return check(s)
	})
}

// expectNode waits until the state's row for an agent's node is as wanted, and returns the last that it saw.
func (c *cluster) expectNode(agent *process, what string, wanted func(*structs.Node) bool) (node structs.Node) {
	c.Helper()
	c.expectState(agent.name+" "+what, func(s *state.Snapshot) error {
		if node = *s.Node(agent.node()).Node(); !wanted(&node) {
			return fmt.Errorf("it is %+v", node)
		}
		return nil
	})
	return node
}

// expectProblems waits until the problems of a kind are about just these servers or nodes.
func (c *cluster) expectProblems(kind structs.ProblemKind, about ...*process) {
	c.Helper()
	want := make(map[string]bool)
	for _, p := range about {
		want[p.name] = true
	}
	c.expect(fmt.Sprintf("the problems of kind %s are about %v", kind, slices.Sorted(maps.Keys(want))), func() error {
		problems, err := c.operator.Problems(c.Context())
		got := make(map[string]bool)
		for _, p := range problems {
			if p.Kind == kind {
				got[cmp.Or(p.Server, string(p.Node))] = true
			}
		}
		if err == nil && !maps.Equal(got, want) {
			return fmt.Errorf("the problems are %+v", problems)
		}
		return err
	})
}

func (c *cluster) snapshot() *state.Snapshot {
	c.Helper()
	s, err := c.operator.Snapshot(c.Context())
	c.ok(err)
	return s
}

func (c *cluster) await(what string, done func(*state.Snapshot) bool) (s *state.Snapshot) {
	c.Helper()
	if c.eventually(func() bool { s = c.snapshot(); return done(s) }) {
		return s
	}
	for claim := range s.Claims() {
		c.Logf("%+v: %v", claim, claim.Failure)
	}
	for a := range s.Attachments() {
		c.Logf("%+v: %v", a, a.Failure)
	}
	c.Fatalf("waited in vain until %s", what)
	return nil
}
