package raftfsm

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/internal/testkit/property"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerVariable); dir != "" {
		writeUntilKilled(dir)
	}
	property.Seed(100)
	mounttest.Main(leakChecked{m})
}

type leakChecked struct{ tests *testing.M }

func (l leakChecked) Run() (code int) {
	before := goleak.IgnoreCurrent()
	// The fuzzer starts the signal handler, which never ends.
	goleak.VerifyTestMain(l.tests, before, goleak.IgnoreAnyFunction("os/signal.loop"),
		goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"), goleak.Cleanup(func(c int) { code = c }))
	return code
}
