package csifault

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Fault is what happens to a call on its way. Nil lets it through.
type Fault interface {
	// apply may call forward, which hands the call to the plugin. ctx ends with the proxy, not with the call.
	apply(ctx context.Context, forward func() error) error
}

type faultFunc func(forward func() error) error

func (f faultFunc) apply(_ context.Context, forward func() error) error { return f(forward) }

// Fail answers with the code, and the plugin never sees the call.
func Fail(code codes.Code) Fault { return FailWith(status.Error(code, "injected fault")) }

// FailWith is Fail with a status error of the test's own.
func FailWith(err error) Fault { return faultFunc(func(func() error) error { return err }) }

// DropReply lets the plugin carry out the call, and answers DEADLINE_EXCEEDED, so that a test sees a timeout
// without waiting for one.
func DropReply() Fault {
	return faultFunc(func(forward func() error) error {
		_ = forward()
		return status.Error(codes.DeadlineExceeded, "injected fault: the reply was lost")
	})
}

// A Gate is a fault that keeps calls waiting until Release.
type Gate struct {
	afterPlugin              bool
	reached, open, forwarded event
}

// Hold keeps calls from the plugin. On Release they reach it even if their caller has given up, as a call that
// timed out may.
func Hold() *Gate { return &Gate{reached: newEvent(), open: newEvent(), forwarded: newEvent()} }

// HoldReply lets the plugin carry out calls, and keeps their replies from the caller.
func HoldReply() *Gate {
	g := Hold()
	g.afterPlugin = true
	return g
}

// Reached is closed once a call waits at the gate.
func (g *Gate) Reached() <-chan struct{} { return g.reached.done }

// Forwarded is closed once the plugin has answered a call that the gate was given.
func (g *Gate) Forwarded() <-chan struct{} { return g.forwarded.done }

// Release opens the gate for good.
func (g *Gate) Release() { g.open.fire() }

func (g *Gate) apply(ctx context.Context, forward func() error) (err error) {
	if g.afterPlugin {
		err = forward()
		g.forwarded.fire()
	}
	g.reached.fire()
	select {
	case <-g.open.done:
	case <-ctx.Done():
		return status.Error(codes.Unavailable, "the proxy was closed")
	}
	if !g.afterPlugin {
		err = forward()
		g.forwarded.fire()
	}
	return err
}

type event struct {
	done chan struct{}
	fire func()
}

func newEvent() event {
	done := make(chan struct{})
	return event{done, sync.OnceFunc(func() { close(done) })}
}
